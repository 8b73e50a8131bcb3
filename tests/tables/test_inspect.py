"""`rlapps inspect`."""

import os
from pathlib import Path

import pandas as pd
import pytest

import rlapps


@pytest.fixture
def prices(tmp_path):
    """Sixty days of two hubs, by the hour. Six hours of 10 January are missing."""
    times = pd.date_range("2025-01-01", periods=60 * 24, freq="h").delete(range(222, 228))
    rows = [f"{t},{hub},{50 + t.hour}\n" for t in times for hub in ("North", "West")]
    (path := tmp_path / "prices.csv").write_text(
        "Our prices\ntime,hub,price [EUR/MWh]\n" + "".join(rows) + "Average,,61.5\n"
    )
    return path


def test_it_shows_rows_roles_units_and_gaps_and_records_nothing(cli, prices, tmp_path, monkeypatch):
    monkeypatch.setenv("RLAPPS_HOME", str(tmp_path / "home"))
    asked = "inspect", prices, "--task", "power/arbitrage", "--where", "hub=west"
    found = cli(*asked, "--json").json
    assert found["rows"] == 1434
    assert found["left_out"] == {"that sum up others": 1, "with another hub": 1434}
    assert [(c["heading"], c["role"], c["kind"], c["unit"]) for c in found["columns"]] == [
        ("time", "time", "time", None),
        ("hub", None, "text", None),
        ("price [EUR/MWh]", "price", "number", "EUR/MWh"),
    ]
    assert found["time"] == {
        "first": "2025-01-01 00:00:00",
        "last": "2025-03-01 23:00:00",
        "step_seconds": 3600,
        "gap_count": 1,
        "gaps": [
            {"after": "2025-01-10 05:00:00", "until": "2025-01-10 12:00:00", "seconds": 25_200}
        ],
    }
    assert "2025-01-10 05:00:00 to 2025-01-10 12:00:00, 7 hours" in cli(*asked).out
    assert not Path(os.environ["RLAPPS_HOME"]).exists()


def test_with_no_task_it_names_those_that_can_read_a_table_or_nearly():
    clicks = pd.DataFrame({"ad": ["A", "B"] * 50, "city": "Lyon", "click": [0, 0, 0, 1] * 25})
    able = rlapps.inspect(clicks).tasks
    assert "ads/targeting" in able and "power/arbitrage" not in able
    found = rlapps.inspect(clicks.rename(columns={"ad": "Anzeige"}))
    assert (found.tasks, found.files[0]["rows"]) == ([], 100)
    assert "--column action=NAME" in found.refusals["ads/targeting"]
    assert [column["kind"] for column in found.files[0]["columns"]] == ["text", "text", "number"]


def test_what_a_task_cannot_read_is_an_error(cli, prices):
    assert "no column for action" in cli("inspect", prices, "--task", "ads/targeting", ok=False).err
    assert "takes no --data" in cli("inspect", prices, "--task", "classic/cliff", ok=False).err
    assert "no data file" in cli("inspect", "nowhere.csv", ok=False).err


def test_with_no_task_only_the_nearest_refusals_are_shown(prices):
    prices.write_text(prices.read_text().replace("North,", "North,1"))
    refusals = rlapps.inspect(prices).refusals
    assert "power/arbitrage" in refusals and not any("no column" in r for r in refusals.values())
    chosen = rlapps.inspect(prices, where={"hub": "west"})
    assert (chosen.task, chosen.refusals) == ("power/arbitrage", {})


def test_a_weekend_is_no_gap_among_working_days():
    days = pd.bdate_range("2025-01-06", periods=60).delete(7)
    (gap,) = rlapps.inspect(pd.DataFrame({"date": days, "x": 1.5})).files[0]["time"]["gaps"]
    assert (gap["after"], gap["until"]) == ("2025-01-14 00:00:00", "2025-01-16 00:00:00")
