import json
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

from rlapps.data import data_path
from rlapps.errors import UserError
from rlapps.loading import decision_log
from rlapps_registry.decision_writer import Reward, Served, Writer

DAY_US = 86_400 * 10**6


def add(name, *ages_in_days, each=1):
    with decision_log() as locations:
        writer = Writer(locations.database)
    now, spaces = time.time_ns() // 1000, writer.id_of_spaces(f"as of day {ages_in_days[-1]}")
    rows = [
        Served(
            f"{name}-{age}-{i}", now - age * DAY_US + i, name, f"{name}:1", spaces, None, None,
            f'"visitor of day {age}"', None, None, None, "0", 0.5, 0.0, None, False, False,
        )
        for age in ages_in_days
        for i in range(each)
    ]  # fmt: skip
    writer.insert(rows)
    writer.close()
    return locations


def test_only_text_that_starts_with_log_names_a_log(home, cli):
    add("banner", 1)
    assert data_path("~/a.csv") == Path.home() / "a.csv"
    assert data_path(Path("log:banner")) == Path.cwd() / "log:banner"
    with pytest.raises(UserError, match="Did you mean banner"):
        data_path("log:baner")
    with pytest.raises(UserError, match="--log-decisions"):
        data_path("log:../../x")
    assert "must end in" in cli("decisions", "export", "banner", "-o", "a.xlsx", ok=False).err
    assert "banner" in cli("decisions", "list").out


def test_snapshots_are_named_for_their_content_and_stay_only_while_needed(home):
    add("banner", 3)
    first = data_path("log:banner")
    contents = first.read_bytes()
    first.unlink()
    assert (data_path("log:banner"), first.read_bytes()) == (first, contents)

    add("banner", 2)
    elsewhere = "from rlapps.data import data_path; data_path('log:banner')"
    subprocess.run([sys.executable, "-c", elsewhere], check=True)
    assert len(list(home.glob("snapshots/*.parquet"))) == 2  # This process still holds the first.
    add("banner", 1)
    third = data_path("log:banner")
    assert list(home.glob("snapshots/*.parquet")) == [third]
    assert list(pd.read_parquet(third)["decision_id"]) == [f"banner-{age}-0" for age in (3, 2, 1)]
    assert list(pd.read_parquet(third)["spaces"].fillna("")) == ["as of day 1", "", ""]


@pytest.mark.parametrize("backend", ["home", pytest.param("postgres", marks=pytest.mark.slow)])
def test_pruning_takes_old_decisions_and_their_snapshots(backend, request, cli, tmp_path):
    request.getfixturevalue(backend)
    home = add("banner", 40, 1, each=2500).home
    add("banner-2", 50)
    needed, other = data_path("log:banner"), data_path("log:banner-2")
    plan = home / "runs/a/plan.json"
    plan.parent.mkdir(parents=True)
    plan.write_text(json.dumps({"paths": [str(needed)]}))
    add("banner", 0)
    idle = data_path("log:banner")

    prune = ("decisions", "prune", "banner", "--older-than", 30)
    assert cli(*prune, "--json").json == [{"id": "banner", "decisions": 2500}]
    assert [log["decisions"] for log in cli("decisions", "--json").json] == [5001, 1]
    assert needed.name in cli(*prune, "--yes").err
    assert [log["decisions"] for log in cli("decisions", "--json").json] == [2501, 1]
    assert (needed.exists(), idle.exists(), other.exists()) == (True, False, True)
    assert not any(b"day 40" in path.read_bytes() for path in home.glob("rlapps.db*"))

    cli("decisions", "export", "log:banner", "-o", tmp_path / "rest.parquet")
    assert pd.read_parquet(tmp_path / "rest.parquet")["time"].is_monotonic_increasing
    plan.unlink()
    cli("decisions", "prune", "--older-than", 45, "--yes")
    assert [log["id"] for log in cli("decisions", "--json").json] == ["banner"]
    assert not list(home.glob("snapshots/*.parquet"))


def test_a_reward_that_loses_a_race_with_another_worker_is_a_conflict(home):
    url = add("banner", 1).database

    def other_worker_gets_in(name, reward):
        Writer(url).attach([Reward(reward.id, 1.0)], lambda *_: None)

    (outcome,) = Writer(url).attach([Reward("banner-1-0", 2.0)], other_worker_gets_in)
    assert outcome.status == "conflict"
    assert list(pd.read_parquet(data_path("log:banner"))["reward"]) == [1.0]
