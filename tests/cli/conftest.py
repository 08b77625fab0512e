import pytest

from tests.cli.commands import Commands


@pytest.fixture
def cli(shared_backend):
    """The `workline` command on the backend that `app` has."""
    return Commands(shared_backend.env)


@pytest.fixture
def local(tmp_path, monkeypatch):
    """The `workline` command in an empty folder, where it uses the default SQLite file."""
    monkeypatch.chdir(tmp_path)
    return Commands({})
