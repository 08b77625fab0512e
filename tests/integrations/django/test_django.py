"""A real Django project, with its own worker. The assertions are in project/scenes.py."""

import json
import shutil
import sys
from pathlib import Path

import django
import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from tests.support.backends import fresh_namespace
from tests.support.servers import PostgresServer, RedisServer

needs_tasks = pytest.mark.skipif(
    django.VERSION < (6, 0),
    reason="django.tasks needs Python 3.12; `make test-django` runs these if it finds one",
)
on_both = pytest.mark.parametrize("database", ["sqlite", "postgres"], indirect=True)


@pytest.fixture
def database(request, common_server):
    """The settings for a new database."""
    if request.param == "sqlite":
        return {}
    url, name = common_server(PostgresServer).url, fresh_namespace()
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    about = {key.upper(): value for key, value in conninfo_to_dict(url).items() if key != "dbname"}
    about |= {"ENGINE": "django.db.backends.postgresql", "NAME": name, "CONN_MAX_AGE": None}
    return {"DATABASES": {"default": about}}


@pytest.fixture
def run(spawn, tmp_path):
    shutil.copytree(Path(__file__).with_name("project"), tmp_path, dirs_exist_ok=True)

    def run(*command, code=0, **settings):
        env = {"SETTINGS": json.dumps(settings), "DJANGO_SETTINGS_MODULE": "settings"}
        process = spawn(sys.executable, *command, env=env)
        assert process.wait(90) == code, process.output
        return process.output

    return run


@on_both
def test_a_send_joins_the_transaction_and_the_worker_finds_handlers(run, database):
    run("scenes.py", "transactions", **database)


def test_an_isolated_handler_inherits_no_lock_from_an_async_one(run):
    run("scenes.py", "forks_beside_queries")


def test_another_backend_sends_on_commit(run, common_server):
    about = {"URL": common_server(RedisServer).url, "NAMESPACE": fresh_namespace(), "SECRET": "s"}
    run("scenes.py", "on_commit", WORKLINE=about)


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_connections_are_renewed_and_never_shared_with_a_child(run, database):
    run("scenes.py", "stale_connections", **database)


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_the_projects_own_tests_leave_its_real_queues_alone(run, database):
    run("scenes.py", "own_tests", **database)


def test_the_projects_own_tests_run_on_a_database_in_memory(run):
    in_memory = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
    assert "Ran 3 tests" in run("manage.py", "test", DATABASES={"default": in_memory})


def test_mail_in_memory_is_no_sign_of_a_test_and_a_secret_may_have_commas(run):
    locmem = "django.core.mail.backends.locmem.EmailBackend"
    run("scenes.py", "mail_in_memory", EMAIL_BACKEND=locmem, WORKLINE={"SECRET": " one,two"})


def test_the_command_supplies_the_app_and_takes_djangos_options(run):
    assert run("manage.py", "workline", "schedules", "--settings", "settings", "--json") == "[]\n"


def test_a_wrong_setting_is_named(run):
    output = run("manage.py", "check", code=1, WORKLINE={"BROKER": "redis://"})
    assert "has no option 'BROKER'. Choose from URL" in output


@needs_tasks
@on_both
def test_tasks_run_by_priority_with_results_and_signals(run, database):
    run("scenes.py", "tasks", **database)


@needs_tasks
def test_tasks_that_fail_say_why(run, common_server):
    about = {"URL": common_server(RedisServer).url, "NAMESPACE": fresh_namespace()}
    run("scenes.py", "failing_tasks", WORKLINE=about)
