# Each target sets up its own virtual environment. Only Python 3.11+ is needed:
#   make test PYTHON=python3.13 ARGS="-k sqlite"
PYTHON ?= python3
DEV := .venv
DEMO := .venv-demo

.PHONY: demo test lint bench chaos servers constraints clean

demo: $(DEMO)/installed
	$(DEMO)/bin/workline demo $(ARGS)

test: lint servers
	$(DEV)/bin/pytest -n auto --maxprocesses 8 --dist worksteal $(ARGS)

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
constraints: $(DEV)/installed
	$(DEV)/bin/python -m pip freeze --exclude-editable > constraints.txt

clean:
	rm -rf $(DEV) $(DEMO)

$(DEV)/installed: EXTRAS := [dev]
$(DEV)/installed $(DEMO)/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("workline needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install -q --disable-pip-version-check -c constraints.txt -e '.$(EXTRAS)'
	@touch $@
