"""Data frames, databases, sheets and --where, through the commands that take data."""

import gc
import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sqlalchemy as sa

import rlapps
from rlapps.errors import UserError

TASK = "ads/targeting"


@pytest.fixture(scope="module")
def clicks():
    """In the north, every fifth row has a click, and in the south every second."""
    rows = np.arange(2000)
    north = rows % 4 < 2
    return pd.DataFrame(
        {
            "time": pd.Timestamp("2026-03-01") + pd.to_timedelta(rows, "min"),
            "region": np.where(north, "north", "south"),
            "ad": np.random.default_rng(0).choice(["A", "B"], len(rows)),
            "propensity": 0.5,
            "click": np.where(north, rows // 4 % 5 == 0, rows % 2 == 0),
        }
    )


def copies():
    return sorted(Path(os.environ["RLAPPS_HOME"], "snapshots/tables").glob("*.parquet"))


def test_a_frame_is_copied_for_as_long_as_its_policy_lasts(home, cli, clicks):
    assert rlapps.estimate("uniform", pl.from_pandas(clicks)).logged.mean == pytest.approx(0.35)
    gc.collect()
    assert copies() == []

    frame = clicks.copy()
    result = rlapps.train(TASK, data=frame, where={"region": "north"})
    frame["click"] = True
    trained = rlapps.load_policy(result.policy).manifest.provenance
    assert trained.options["where"] == {"region": ["north"]}
    assert [file.name for file in trained.data] == [path.name for path in copies()]
    again = cli("evaluate", result.policy, "--json").json
    assert again["baselines"]["logged"]["mean"] == pytest.approx(0.2, abs=0.02)

    policy, run = result.policy, result.run
    del result
    gc.collect()
    cli("delete", policy, run)
    assert copies() == []


def test_an_interrupted_run_resumes_without_its_frame(home, clicks):
    runs = []

    def interrupt(run, runner):
        runs.append(run)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rlapps.train(TASK, data=clicks, where={"region": "south"}, watch=interrupt)
    rlapps.estimate("uniform", clicks[:500])  # It sweeps away the copies that nothing needs.
    assert rlapps.resume(runs[0]).evaluation.rivals["logged"].score.mean == pytest.approx(0.5)


def test_every_command_takes_a_sheet_and_a_query(home, cli, clicks, tmp_path):
    german = clicks.rename(columns={"click": "Klick"})
    with pd.ExcelWriter(book := tmp_path / "book.xlsx") as writer:
        german[:1000].to_excel(writer, sheet_name="March", index=False)
        german[1000:].to_excel(writer, sheet_name="April", index=False)
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        german.to_sql("clicks", connection, index=False)
    query = f"sqlite:///{tmp_path}/shop.db#SELECT * FROM clicks WHERE time > '2026-03-02'"
    said = "--column", "reward=Klick", "--where", "region=south"

    policy = cli("train", TASK, "--data", f"{book}#March", *said, "--json").json["policy"]
    assert rlapps.load_policy(policy).manifest.provenance.data[0].name == "book.xlsx#March"
    scored = cli("evaluate", policy, "--data", f"{book}#April", "--json").json
    assert scored["baselines"]["logged"]["mean"] == 0.5
    assert cli("estimate", "uniform", "--log", query, *said, "--json").json["logged"]["mean"] == 0.5
    assert cli("inspect", query, "--task", TASK, *said, "--json").json["rows"] == 280


@pytest.mark.parametrize(
    ("task", "choices", "cause"),
    [
        (TASK, {"where": {"region": "east"}}, "it has 'north', 'south'"),
        (TASK, {"where": {"area": "north"}}, "no column 'area'"),
        (TASK, {"date_order": "backwards"}, "day-first or month-first"),
        ("classic/cliff", {"where": {"region": "north"}}, "none is read"),
    ],
)
def test_a_choice_that_fits_nothing_is_refused(home, clicks, task, choices, cause):
    with pytest.raises(UserError, match=cause):
        rlapps.train(task, data=clicks if task == TASK else (), **choices)


def test_a_policy_remembers_the_date_order_for_later_logs(home, clicks):
    local = clicks.assign(time=clicks.time.dt.strftime("%d/%m/%Y %H:%M"))
    policy = rlapps.train(TASK, data=local[:1000], date_order="day-first").policy
    assert rlapps.estimate(policy, local[1000:]).logged.mean == pytest.approx(0.35)
    assert rlapps.train(TASK, data=local, start_from=policy).policy != policy


def test_a_person_who_is_chosen_is_in_nothing_that_is_shared(home, clicks, tmp_path):
    named = clicks.assign(patient=clicks.region.map({"north": "Zelda Quill", "south": "Yann Xu"}))
    chosen = {"where": {"patient": "Zelda Quill"}, "columns": {"unit": ""}}
    result = rlapps.train(TASK, data=named, options={"ignore": "patient"}, **chosen)
    page = rlapps.report(result, output=tmp_path / "report.html").path.read_bytes()
    assert b"Zelda" not in page + rlapps.load_policy(result.policy).to_bytes()
    stored = (path for path in Path(os.environ["RLAPPS_HOME"]).rglob("*") if path.is_file())
    assert [path.suffix for path in stored if b"Zelda" in path.read_bytes()] == [".parquet"]
    with pytest.raises(UserError, match='Add --where "patient=VALUE"'):
        rlapps.evaluate(result.policy)
    assert rlapps.evaluate(result.policy, **chosen).evaluation.count == result.evaluation.count


def test_nor_is_that_person_in_what_a_sweep_keeps(home, clicks, tmp_path):
    named = clicks.assign(patient=clicks.region.map({"north": "Zelda Quill", "south": "Yann Xu"}))
    chosen = {"where": {"patient": "Zelda Quill"}, "columns": {"unit": ""}}
    small = {"agents": "thompson", "seeds": 2, "workers": 1, "output": tmp_path / "winner.toml"}
    result = rlapps.sweep(TASK, data=named, options={"ignore": "patient"}, **small, **chosen)
    assert "--where patient=VALUE" in result.config.read_text()
    stored = (path for path in Path(os.environ["RLAPPS_HOME"]).rglob("*") if path.is_file())
    telling = [path.suffix for path in (*stored, result.config) if b"Zelda" in path.read_bytes()]
    assert telling == [".parquet"]


@pytest.mark.slow
def test_postgresql_is_read_and_its_password_goes_nowhere(home, cli, clicks, postgres):
    url = sa.make_url(postgres)
    clicks.to_sql("clicks", sa.create_engine(url.set(drivername="postgresql+psycopg")), index=False)
    address = url.render_as_string(hide_password=False)
    said = [cli("train", TASK, "--data", f"{address}#clicks", "--json")]
    for wanted in ("nothing", "SELECT oops", "WITH x AS (DELETE FROM clicks RETURNING *) SELECT 1"):
        said.append(cli("estimate", "uniform", "--log", f"{address}#{wanted}", ok=False))
    like = f"{address}#SELECT * FROM clicks WHERE region LIKE 'n%'"
    assert cli("estimate", "uniform", "--log", like, "--json").json["logged"]["mean"] == 0.2
    stored = (path for path in Path(os.environ["RLAPPS_HOME"]).rglob("*") if path.is_file())
    assert not any(url.password.encode() in path.read_bytes() for path in stored)
    wrong = url.set(password="n0t#it").render_as_string(hide_password=False).replace("%23", "#")
    said.append(cli("inspect", f"{wrong}#clicks", ok=False))
    assert "password authentication failed" in said[-1].err
    assert not re.search(f"n0t|{re.escape(url.password)}", "".join(s.out + s.err for s in said))
