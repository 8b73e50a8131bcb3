import gc
import json
import logging
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

import rlapps_registry  # noqa: F401 (It turns MLflow's telemetry off before any test imports MLflow.)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # Spinning threads would take the other worker's core.
gc.set_threshold(100_000)  # As the command line does.


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"home", "cli", "postgres", "page"} & {*item.fixturenames}:
            item.add_marker("slow")


@pytest.fixture(autouse=True, scope="session")
def _never_the_users_registry(tmp_path_factory):
    for name in ("MLFLOW_TRACKING_URI", "RLAPPS_DATABASE_URL", "RLAPPS_ARTIFACTS", "RLAPPS_TOKEN"):
        os.environ.pop(name, None)
    os.environ["RLAPPS_HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def _empty_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("empty")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("RLAPPS", "MLFLOW"))}
    command = [sys.executable, "-m", "rlapps", "db", "upgrade"]
    subprocess.run(command, env=environment | {"RLAPPS_HOME": str(home)}, check=True)
    return home


@pytest.fixture
def home(_empty_home, tmp_path, monkeypatch):
    """A home with an empty registry, and a name that needs quoting in a URL."""
    path = shutil.copytree(_empty_home, tmp_path / "my hôme #1")
    monkeypatch.setenv("RLAPPS_HOME", str(path))
    return path


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command line in this process, which saves importing MLflow each time."""
    from rlapps.cli.main import main

    log = logging.getLogger("rlapps")
    monkeypatch.setattr(log, "propagate", True)

    def run(*arguments, ok=True):
        monkeypatch.setattr(sys, "argv", ["rlapps", *map(str, arguments)])
        monkeypatch.setattr(log, "handlers", [])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        assert (not stop.value.code) == ok, out + err
        return SimpleNamespace(
            out=out, err=err, json=json.loads(out) if out and "--json" in arguments else None
        )

    return run


@pytest.fixture(scope="session")
def _postgres_server():
    """A throwaway server that listens only on a socket in its own folder, and wants a password."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    if not any(found):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    programs, user = Path(found[0]).resolve().parent, "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text("s3cret%word")
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        call(
            "initdb",
            "--no-sync",
            "-E",
            "UTF8",
            "-U",
            "team",
            "-A",
            "scram-sha-256",
            "--pwfile=password",
        )
        options = f"-c listen_addresses='' -c fsync=off -k {folder}"
        call("pg_ctl", "-w", "-l", f"{folder}/log", "-o", options, "start")
        yield f"postgresql+psycopg://team:s3cret%25word@/{{}}?host={folder}"
        call("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture
def postgres(_postgres_server, tmp_path, monkeypatch):
    """One new database for MLflow's tables and ours. It gives the URL."""
    import sqlalchemy as sa

    name = f"test_{os.urandom(6).hex()}"
    admin = sa.create_engine(_postgres_server.format("postgres"), isolation_level="AUTOCOMMIT")
    with admin.connect() as connection:
        connection.execute(sa.text(f"CREATE DATABASE {name}"))
    admin.dispose()
    url = _postgres_server.format(name)
    monkeypatch.setenv("RLAPPS_HOME", str(tmp_path / "home"))
    for variable in ("MLFLOW_TRACKING_URI", "RLAPPS_DATABASE_URL"):
        monkeypatch.setenv(variable, url.replace("+psycopg", ""))
    return url


@pytest.fixture
def page():
    """A real browser. It reaches only this machine, and lists what it was asked for elsewhere."""
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        quiet = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=program, args=quiet)
        tab = browser.new_page(viewport={"width": 1400, "height": 900}, locale="en-US")
        tab.set_default_timeout(90_000)
        tab.outside = []
        local = ("http://127.0.0.1", "data:", "blob:")
        tab.on("request", lambda r: r.url.startswith(local) or tab.outside.append(r.url))
        yield tab
        browser.close()
