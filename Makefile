# Each target sets up its own virtual environment. Only Python 3.11+ is needed:
#   make test PYTHON=python3.13 ARGS="-k sqlite"
PYTHON ?= python3
DEV := .venv
DEMO := .venv-demo
DJANGO := .venv-django
# Django's tasks need Python 3.12. This is the first such Python here, if there is one.
NEWER = $(shell for python in $(PYTHON) python3.14 python3.13 python3.12 \
	$$(pyenv root 2>/dev/null)/versions/3.1[2-9]*/bin/python; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null \
	&& echo $$python && break; done)

.PHONY: demo test test-django lint bench chaos servers constraints clean

demo: $(DEMO)/installed
	$(DEMO)/bin/workline demo $(ARGS)

test: lint servers
	$(DEV)/bin/pytest -n auto --maxprocesses 8 --dist worksteal $(ARGS)
	@test -n '$(subst ',,$(ARGS))' || $(DEV)/bin/python -c 'import django.tasks' 2>/dev/null \
		|| $(MAKE) --no-print-directory test-django

# The Django tests on Django 6, for when $(PYTHON) is too old for that.
test-django:
	@newer='$(NEWER)'; test -n "$$newer" || { echo "Skipped Django's tasks, which need Python 3.12."; exit; }; \
		$(MAKE) --no-print-directory $(DJANGO)/installed PYTHON="$$newer" \
		&& $(DJANGO)/bin/pytest tests/integrations/django $(ARGS)

lint: $(DEV)/installed
	$(DEV)/bin/ruff check
	$(DEV)/bin/ruff format --check
	$(DEV)/bin/mypy

bench: $(DEV)/installed servers
	$(DEV)/bin/python -m benchmarks $(ARGS)

chaos: $(DEV)/installed servers
	$(DEV)/bin/python -m tests.chaos $(ARGS)

servers: $(DEV)/installed
	$(DEV)/bin/python -m scripts.install_servers

# Pin what the development environment holds now, as after upgrading a package in it.
# Django's version depends on Python's, so pyproject.toml bounds it.
constraints: $(DEV)/installed
	$(DEV)/bin/python -m pip freeze --exclude-editable --exclude django > constraints.txt

clean:
	rm -rf $(DEV) $(DEMO) $(DJANGO)

$(DEV)/installed: EXTRAS := [dev]
$(DJANGO)/installed: EXTRAS := [dev-django]
$(DEV)/installed $(DEMO)/installed $(DJANGO)/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("workline needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install -q --disable-pip-version-check -c constraints.txt -e '.$(EXTRAS)'
	@touch $@
