import os
import sqlite3
from contextlib import closing

import pytest
from alembic import command
from alembic.config import Config

from rlapps.files import write_atomically
from rlapps_registry import decisions, schemas, snapshots
from rlapps_registry.databases import connected
from rlapps_registry.locations import Locations, sqlite_url
from rlapps_registry.store import Store


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return path.stat().st_mode & 0o7777


def reachable(folder):
    """The files that another user could open, from a folder that they may enter."""
    found = [path for path in folder.iterdir() if mode(path) & 0o077]
    return [p.name for path in found for p in ([path] if path.is_file() else path.rglob("*"))]


def opened(home, folders=0o755, files=0o644):
    for path in (home, *home.rglob("*")):
        path.chmod(folders if path.is_dir() else files)


def test_a_new_home_is_private(_empty_home):
    assert (mode(_empty_home), reachable(_empty_home)) == (0o700, [])
    assert mode(_empty_home / "mlflow.db") == mode(_empty_home / "rlapps.db") == 0o600


@pytest.mark.parametrize("umask", [0o022, 0o002, 0o000])
@pytest.mark.parametrize("use", [Store, decisions.prepare])
def test_a_home_that_a_umask_left_open_is_closed(home, umask, use):
    os.umask(umask)
    opened(home, 0o777 & ~umask, 0o666 & ~umask)
    use(Locations.from_environment())
    assert (mode(home), mode(home / "mlflow.db"), mode(home / "artifacts")) == (0o700, 0o600, 0o700)


@pytest.mark.parametrize("shared", [0o2770, 0o2750, 0o770, 0o775, 0o777])
def test_a_home_that_was_shared_stays_so(home, shared):
    opened(home, shared, 0o664)
    Store(Locations.from_environment())
    assert (mode(home), mode(home / "rlapps.db"), mode(home / "runs")) == (shared, 0o664, shared)


@pytest.mark.parametrize("kind", ["project", "users-home", "tmp"])
def test_a_folder_that_merely_holds_our_files_keeps_its_mode(home, kind, monkeypatch):
    opened(home)
    if kind == "project":
        (home / "notes.txt").touch()
    elif kind == "users-home":
        monkeypatch.setenv("HOME", str(home))
    else:
        home.chmod(0o1777)
    before = mode(home)
    snapshots.take(Store(Locations.from_environment()).locations, "pole")
    assert (mode(home), reachable(home)) == (before, ["notes.txt"] * (kind == "project"))


@pytest.mark.parametrize("shared", [False, True])
def test_a_database_elsewhere_with_its_journal_and_backup(home, tmp_path, monkeypatch, shared):
    (folder := tmp_path / "elsewhere").mkdir()
    folder.chmod(before := 0o2775 if shared else 0o755)
    path, config = folder / "log [1].db", Config()
    config.set_main_option("script_location", str(schemas.our_schema().scripts))
    with connected(sqlite_url(path)) as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "base+1")
    monkeypatch.setenv("RLAPPS_DATABASE_URL", f"sqlite:///{path}")
    Store(Locations.from_environment())
    with closing(sqlite3.connect(path)) as database:
        database.execute("SELECT * FROM rlapps_decisions")
        files = [path, folder / f"{path.name}-wal", *folder.glob("backups/*")]
        assert [*map(mode, files)] == [0o644 if shared else 0o600] * 3
        assert mode(folder) == before and (shared or reachable(folder) == [])


def test_a_file_that_is_replaced_keeps_its_mode(tmp_path):
    write_atomically(path := tmp_path / "report.html", b"1")
    assert mode(path) == 0o644
    path.chmod(0o640)
    write_atomically(path, b"2")
    assert (mode(path), path.read_bytes()) == (0o640, b"2")
