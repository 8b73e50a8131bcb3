import os
import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

import rlapps
from rlapps.loading import registry
from rlapps_registry import runs, schemas
from rlapps_registry.errors import RegistryError
from rlapps_registry.locations import Locations, sqlite_url
from tests.harness import ROOT, background, eventually, free_port, run_json, start, wait_for_http

MLFLOW_SERVER = pytest.param("mlflow_server", marks=pytest.mark.services)


@pytest.fixture
def mlflow_server(home, tmp_path, monkeypatch):
    folder, port = shutil.copytree(home, tmp_path / "server"), free_port()
    arguments = [
        "--backend-store-uri",
        f"sqlite:///{folder}/mlflow.db",
        "--port",
        port,
        "--workers",
        1,
    ]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with background("server", *arguments, program="mlflow", cwd=folder, env=environment) as process:
        wait_for_http(process, f"http://127.0.0.1:{port}/health")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        yield


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["home", "postgres", MLFLOW_SERVER])
def test_the_whole_loop_works_on_each_backend(cli, backend, request, tmp_path, monkeypatch):
    request.getfixturevalue(backend)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    made = [cli("train", "classic/cliff", "--agent", "optimum", "--json").json for _ in range(3)]
    for number in (1, 2):
        cli("promote", f"classic-cliff:{number}", "--to", "production")
    cli("rollback", "classic-cliff@production")
    cli("evaluate", "classic-cliff", "--episodes", 1)
    cli("delete", "classic-cliff:3", made[2]["run"])
    assert rlapps.load_policy("classic-cliff").name == "classic-cliff:2"
    assert rlapps.load_policy("classic-cliff@production").act(36).action == 0
    assert [(p["version"], p["aliases"]) for p in cli("policies", "--json").json] == [
        (1, ["production"]),
        (2, []),
    ]
    assert [run["id"] for run in cli("runs", "--json").json] == [made[1]["run"], made[0]["run"]]
    assert len(cli("history", "classic-cliff", "--json").json) == 3
    for missing in ("classic-cliff:3", "classic-cliff:0", "classic-cliff@staging"):
        assert "classic-cliff has no" in cli("evaluate", missing, ok=False).err
    assert "Did you mean classic-cliff?" in cli("evaluate", "classic-clif", ok=False).err
    assert not list(Path.cwd().iterdir())

    (part,) = cli("report", "classic-cliff@production", "--json").json["parts"]
    assert part["verdict"] == "classic-cliff:1 is better than random."
    with registry() as store:
        sweep = runs.start(store, "classic/cliff", "", {"agents": "sarsa"})
        tags = ({"sweep": sweep, "trial": number} for number in ("9", "10"))
        trials = [runs.start(store, "classic/cliff", "", its) for its in tags]
        assert [trial.id for trial in runs.trials_of(store, sweep)] == trials


CROWD = """
import gc, os, sys, rlapps, rlapps_registry, rlapps.training.runs, rlapps.evaluation.plots
# What is only slow to load is loaded once, so that they reach the databases together.
import mlflow.store.tracking.sqlalchemy_store, mlflow.store.model_registry.sqlalchemy_store
from tests.harness import learn
learn("classic/cliff", "random")
gc.freeze()
children = []
for _ in range(16):
    if not (child := os.fork()):
        rlapps.train("classic/cliff", "random")
        os._exit(0)
    children.append(child)
sys.exit(any([os.waitpid(child, 0)[1] for child in children]))
"""


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_sixteen_processes_start_on_an_empty_home(backend, request, tmp_path, monkeypatch):
    monkeypatch.setenv("RLAPPS_HOME", str(tmp_path / "new"))
    if backend == "postgres":
        request.getfixturevalue(backend)
    subprocess.run([sys.executable, "-c", CROWD], check=True, cwd=ROOT)
    assert [policy["version"] for policy in run_json("policies")] == list(range(1, 17))


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_a_kill_during_the_first_start_breaks_nothing(cli, backend, request, tmp_path, monkeypatch):
    monkeypatch.setenv("RLAPPS_HOME", str(tmp_path / "new"))
    engine = (
        sa.create_engine(request.getfixturevalue(backend), poolclass=sa.NullPool)
        if backend == "postgres"
        else None
    )

    def half_made():
        if engine:
            return sa.inspect(engine).has_table("runs")
        return any(path.stat().st_size > 100_000 for path in tmp_path.glob("new/.mlflow.db.draft"))

    process = start("runs")
    eventually(half_made)
    process.kill()
    process.communicate()
    assert (
        cli("train", "classic/cliff", "--agent", "optimum", "--json").json["policy"]
        == "classic-cliff:1"
    )


@pytest.mark.parametrize("transfer", [shutil.move, shutil.copytree])
def test_a_home_can_be_moved_or_restored_from_a_copy(cli, home, tmp_path, monkeypatch, transfer):
    rlapps.train("classic/cliff", "optimum")
    rlapps.promote("classic-cliff", "production")
    new = transfer(home, tmp_path / "élsewhere")
    monkeypatch.setenv("RLAPPS_HOME", str(new))
    assert rlapps.load_policy("classic-cliff@production").act(36).action == 0
    rlapps.train("classic/cliff", "optimum")
    assert len(list(new.rglob("policy.safetensors"))) == 2
    assert len(list(home.rglob("policy.safetensors"))) == (transfer is shutil.copytree)
    assert home.exists() == (transfer is shutil.copytree)


@pytest.fixture
def newer_schema(tmp_path, monkeypatch):
    """As if a later rlapps were installed, with one more migration."""
    scripts = shutil.copytree(ROOT / "alembic/rlapps_migrations", tmp_path / "scripts")
    newest = schemas.our_schema()._revisions[0]
    source = (
        f"from alembic import op\nrevision, down_revision = 'next', '{newest}'\ndef upgrade():\n"
    )
    migration = scripts / "versions/next.py"
    migration.write_text(source + "    op.execute('CREATE TABLE rlapps_next (id INTEGER)')\n")

    def install():
        real = schemas.files
        monkeypatch.setattr(
            schemas, "files", lambda name: scripts if name == "rlapps_migrations" else real(name)
        )
        return migration

    return install


def tables_in(path):
    with closing(sqlite3.connect(path)) as connection:
        return {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}


def test_an_embedded_store_is_backed_up_before_our_upgrade_and_survives_a_failed_one(
    cli, home, newer_schema
):
    rlapps.train("classic/cliff", "optimum")
    rlapps.promote("classic-cliff", "production")
    migration = newer_schema()
    whole = migration.read_text()
    migration.write_text(whole + "    op.execute('not sql')\n")
    cli("db", "upgrade", ok=False)
    assert "rlapps_next" not in tables_in(home / "rlapps.db")
    migration.write_text(whole)
    assert cli("db", "upgrade", "--json").json == {"MLflow": "up to date", "rlapps": "upgraded"}
    assert "rlapps_next" in tables_in(home / "rlapps.db")
    assert all(
        {"rlapps_promotions", "rlapps_next"} & tables_in(b) == {"rlapps_promotions"}
        for b in home.glob("backups/*.db")
    )
    assert list(home.glob("backups/rlapps-*.db"))
    assert len(cli("history", "classic-cliff", "--json").json) == 1


def test_a_shared_database_waits_for_db_upgrade(cli, postgres, newer_schema, tmp_path, monkeypatch):
    cli("db", "upgrade")
    newer_schema()
    monkeypatch.setenv("RLAPPS_HOME", str(tmp_path / "another machine"))
    assert "run `rlapps db upgrade`" in cli("runs", ok=False).err
    assert not sa.inspect(sa.create_engine(postgres)).has_table("rlapps_next")
    cli("db", "upgrade")
    assert cli("runs", "--json").json == []


def old_mlflow_store(url):
    """MLflow's tables as they were five migrations ago, with an experiment in them."""
    from mlflow.store.db import utils
    from mlflow.store.tracking.dbmodels.initial_models import Base

    engine, config = sa.create_engine(url), utils._get_alembic_config("")
    Base.metadata.create_all(engine)
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, schemas.mlflow_schema("")._revisions[5])
        insert = "INSERT INTO experiments (experiment_id, name, lifecycle_stage) VALUES (0, 'kept', 'active')"
        connection.execute(sa.text(insert))
    engine.dispose()


@pytest.mark.slow
def test_an_older_mlflow_store_is_backed_up_if_embedded_and_left_alone_if_shared(
    cli, tmp_path, monkeypatch, request
):
    monkeypatch.setenv("RLAPPS_HOME", str(tmp_path))
    old_mlflow_store(sqlite_url(tmp_path / "mlflow.db"))
    assert "The old database is at" in cli("runs").err
    (backup,) = tmp_path.glob("backups/mlflow-*.db")
    assert schemas.mlflow_schema("").status(sqlite_url(backup)) == "old"
    with registry() as store:
        assert store.mlflow.get_experiment("0").name == "kept"
    old_mlflow_store(request.getfixturevalue("postgres"))
    assert "older MLflow schema" in cli("runs", ok=False).err
    assert cli("db", "upgrade", "--json").json["MLflow"] == "upgraded"


def test_a_store_from_a_newer_version_is_refused_with_the_cause(home):
    with closing(sqlite3.connect(home / "mlflow.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'future'")
    with pytest.raises(RegistryError, match="newer MLflow"):
        schemas.prepare(schemas.mlflow_schema(""), Locations.from_environment().tracking)


def test_the_migrations_build_our_tables_and_autogenerate_leaves_mlflows_alone(cli, postgres):
    cli("db", "upgrade")
    command.check(Config(toml_file=ROOT / "pyproject.toml"))
    assert {"runs", "rlapps_promotions"} <= set(
        sa.inspect(sa.create_engine(postgres)).get_table_names()
    )


@pytest.mark.parametrize("backend", ["home", MLFLOW_SERVER])
def test_lists_go_past_mlflows_pages_and_leave_out_what_is_not_ours(cli, backend, request):
    request.getfixturevalue(backend)
    with registry() as store:
        ids = [runs.start(store, f"task/{i % 3}", "", {}) for i in range(7)]
        store.mlflow.create_run("0")
        assert {run.id for run in runs.newest_first(store, page_size=2)} == set(ids)
        for i in range(105):
            store.mlflow.create_registered_model(f"m{i}")
            store.mlflow.create_model_version(
                f"m{i}", "s3://bucket/m", tags={"rlapps.sha256": "x"} if i else {}
            )
            store.mlflow.set_registered_model_alias(f"m{i}", "production", "1")
    listed = cli("policies", "--json").json
    assert (len(listed), {tuple(p["aliases"]) for p in listed}) == (104, {("production",)})
    assert "not an rlapps policy" in cli("evaluate", "m0", ok=False).err
    shown = cli("runs", "--limit", 5, "--json")
    assert (len(shown.json), "Raise --limit" in shown.err) == (5, True)


def test_a_run_starts_after_its_experiment_was_deleted_in_mlflow(home):
    first = rlapps.train("classic/cliff", "optimum")
    with registry() as store:
        store.mlflow.delete_experiment(store.mlflow.get_run(first.run).info.experiment_id)
    assert rlapps.train("classic/cliff", "optimum").policy == "classic-cliff:2"


@pytest.mark.parametrize("variable", ["MLFLOW_TRACKING_URI", "RLAPPS_DATABASE_URL"])
@pytest.mark.parametrize(
    "url",
    [
        "postgresql://team:hunter2@/db?host={folder}",
        "postgresql://team@/db?host={folder}&password=hunter2",
        "postgresql://team:hunter2@hunter2@127.0.0.1:{port}/db",
        "postgresql://team:hunter2",
        "mysql://team:hunter2@127.0.0.1:{port}/db",
        "http://team:hunter2@127.0.0.1:{port}",
    ],
)
def test_a_database_that_fails_is_reported_without_its_password(
    cli, home, monkeypatch, variable, url, tmp_path
):

    with socket.socket() as closed:  # Ours, and not listening.
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv(variable, url.format(folder=tmp_path, port=closed.getsockname()[1]))
        result = cli("runs", ok=False)
    assert result.err.startswith("Error: ")
    assert "hunter2" not in result.out + result.err


def test_no_password_is_stored_or_printed_by_a_working_run(cli, postgres, tmp_path):
    printed = [
        cli(*c)
        for c in (["train", "classic/cliff", "--steps", 100], ["runs", "--json"], ["db", "upgrade"])
    ]
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any("s3cret" in result.out + result.err for result in printed)
    assert stored
    assert not any(b"s3cret" in contents for contents in stored)
