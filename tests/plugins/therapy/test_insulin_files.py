"""Sensor exports and meal diaries, in the forms that devices and people write them."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from rlapps.api import UserError
from rlapps.policy.assembly import random_policy
from rlapps_therapy.insulin.diary import menus_to_score, menus_to_train, read_diary
from rlapps_therapy.insulin.glycaemia import profile, summary
from rlapps_therapy.insulin.sensor import read_sensor
from tests.harness import setup_of

START = datetime(2024, 3, 14, 7)
MG_DL = [50, 60, 70, 100, 100, 120, 180, 181, 260, 140]
MMOL_L = [2.8, 3.3, 3.9, 5.6, 5.6, 6.7, 10.0, 10.1, 14.4, 7.8]
SHARES = {
    "below_54": 0.1,
    "below_70": 0.2,
    "time_in_range": 0.6,
    "above_180": 0.2,
    "above_250": 0.1,
}


@pytest.fixture
def write(tmp_path):
    def written(text):
        (tmp_path / "log.csv").write_text(text, encoding="utf-8")
        return tmp_path / "log.csv"

    return written


def lines(form, values, minutes=5):
    moments = (START + timedelta(minutes=minutes * i) for i in range(len(values)))
    return "".join(form.format(t=t, v=v) + "\n" for t, v in zip(moments, values, strict=True))


EXPORTS = {
    "plain": "time,glucose\n" + lines("{t},{v}", MG_DL),
    "manchester": "\ufeffbg_ts,value\n" + lines("{t:%d/%m/%Y %H:%M},{v}", MMOL_L),
    "dexcom": "Index,Timestamp (YYYY-MM-DDThh:mm:ss),Event Type,Glucose Value (mg/dL),"
    "Transmitter Time (Long Integer)\n1,,FirstName,,\n2,,Alert,250,\n"
    "3,2024-03-14T07:01:00,Calibration,300,\n" + lines("4,{t:%Y-%m-%dT%H:%M:%S},EGV,{v},9", MG_DL),
    "libre": "Glucose Data,Generated on,14-03-2024\n"
    "Device,Device Timestamp,Record Type,Historic Glucose mmol/L,Scan Glucose mmol/L\n"
    "Libre,14-03-2024 07:07,1,,20.0\n" + lines("Libre,{t:%d-%m-%Y %H:%M},0,{v},", MMOL_L, 15),
    "carelink": "Index;Date;Time;BG Reading (mmol/L);Sensor Glucose (mmol/L)\n"
    + lines("1;{t:%Y/%m/%d};{t:%H:%M:%S};;{v}", MMOL_L).replace(".", ","),
    "numbered": "id,time,glucose\n" + lines("{t:%M},{t},{v}", MG_DL),
    "american": "Date Time\tSGV\n" + lines("{t:%m/%d/%Y %I:%M %p}\t{v}", MG_DL),
}


@pytest.mark.parametrize("text", EXPORTS.values(), ids=EXPORTS)
def test_each_export_gives_the_consensus_shares(text, write, cli):
    report = cli("therapy", "glucose", write(text), "--json").json
    assert {name: report["metrics"][name] for name in SHARES} == pytest.approx(SHARES)
    assert report["metrics"]["mean_glucose"] == pytest.approx(np.mean(MG_DL), abs=0.5)
    assert (report["first"], report["coverage"]) == ("2024-03-14T07:00", 1)
    assert "research only" in report["notice"]


def test_risk_is_0_at_112_and_100_at_each_end_of_kovatchevs_scale():
    found = summary(np.array([[20.0], [112.5], [600.0]]))
    assert found["low_risk_index"] == pytest.approx([100, 0, 0], abs=0.2)
    assert found["high_risk_index"] == pytest.approx([0, 0, 100], abs=0.2)


def test_overlaps_count_once_and_gaps_not_at_all(write):
    rows = ["00:00,100", "00:05,100", "00:10,100", "00:15,100", "00:20,100"]
    rows += ["09:00,200", "09:00,200", "09:02,200", "09:05,200", "09:10,Low"]
    text = "time,glucose (mg/dL)\n" + "".join(f"2024-03-14 {row}\n" for row in reversed(rows))
    readings = read_sensor(write(text), None, None)
    found = summary(readings.mg_dl, readings.minutes)
    assert (found["time_in_range"], found["below_54"]) == pytest.approx((25 / 40, 5 / 40))
    assert readings.span_minutes == 555


def test_an_hour_counts_alike_on_a_slow_sensor_and_a_fast_one(write):
    rows = [f"{START + timedelta(minutes=m)},250" for m in range(0, 300, 15)]
    rows += [f"{START + timedelta(minutes=m)},100" for m in range(300, 600)]
    readings = read_sensor(write("\n".join(["time,glucose", *rows])), None, None)
    assert summary(readings.mg_dl, readings.minutes)["time_in_range"] == pytest.approx(0.5)


@given(values=st.lists(st.integers(55, 400), min_size=2, max_size=30), data=st.data())
def test_order_and_repeated_rows_change_nothing(values, data, tmp_path_factory):
    rows = lines("{t},{v}", values).splitlines()
    mixed = data.draw(st.permutations(rows + rows[: data.draw(st.integers(0, len(rows)))]))
    path = tmp_path_factory.getbasetemp() / "mixed.csv"
    path.write_text("\n".join(["time,glucose", *mixed]))
    readings = read_sensor(path, None, None)
    assert np.average(readings.mg_dl, weights=readings.minutes) == pytest.approx(np.mean(values))


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("time,glucose\n" + lines("{t},{v}", [30, 35, 40]), [], "Give --unit"),
        ("time,glucose (g/L)\n" + lines("{t},{v}", [1.1, 2.2]), [], "neither mg/dL nor mmol/L"),
        (EXPORTS["libre"], ["--unit", "mg/dl"], "both mg/dL and mmol/L"),
        (EXPORTS["plain"], ["--unit", "mmol/L"], "line 3: a glucose of 60 mmol/L is impossible"),
        ("time,bg\n" + lines("{t},{v}", [100, 6.5, 120]), [], "line 3: a glucose of 6.5 mg/dL"),
        ("time,bg\n" + lines("{t},{v}", [100, "oops"]), [], "line 3: glucose 'oops' is not a"),
        ("time,bg\n01/02/2024 07:00,99\n01/02/2024 07:05,99\n", [], "Give --date-order"),
        ("time,bg\n2024-03-14 07:00,99\nsoon,99\n", [], "line 3: time 'soon' is not a date"),
        ("time,bg\n2024-03-14 07:00,99\n,99\n", [], "line 3: the time is missing"),
        ("date,bg\n2024-03-14,99\n2024-03-15,99\n", [], "no times of day"),
        ("time,bg\n" + lines("{t},{v}", MG_DL, 240), [], "every 240 minutes"),
        ("id,time,bg\na,2024-03-14 07:00,99\nb,2024-03-14 07:05,99\n".replace("id", "subject"), [], "line 3: this is another person"),
        ("id,time,gl\n" + lines("a,{t},{v}", MG_DL) + lines("b,{t},{v}", MG_DL), [], "line 12: this is another person"),
        ("PtID,time,gl\n" + lines("{v},{t},{v}", MG_DL), [], "line 3: this is another person"),
        ("time,value,unit\n" + lines("{t},{v}", ["99,mg/dL", "60,count/min"]), [], "line 3: 'count/min' is neither"),
        ("when,what\n1,2\n", [], "a column for the time"),
        (EXPORTS["plain"], ["-o", "profile.txt"], "must end in"),
    ],
)  # fmt: skip
def test_a_doubtful_export_is_refused_with_its_cause(text, flags, cause, write, cli):
    assert cause in cli("therapy", "glucose", write(text), *flags, ok=False).err


def test_the_report_speaks_the_files_unit_and_draws_the_profile(write, cli, tmp_path):
    out = cli("therapy", "glucose", write(EXPORTS["libre"]), "-o", tmp_path / "day.png").out
    assert "60.0%" in out
    assert "3.9 to 10.0 mmol/L" in out
    assert "Not for treating patients" in out
    assert Image.open(tmp_path / "day.png").width > 500


def test_the_profile_wraps_around_midnight():
    bands = profile(np.array([1435.0, 0, 5, 720]), np.array([100.0, 110, 120, 200]))
    assert bands[2, [0, 48, 96]].tolist() == [110, 200, 110]
    assert np.isnan(bands[:, 24]).all()


def diary(days):
    rows = (f"{day:02}/01/2024 12:30,Lunch,{day + 20}\n" for day in days)
    return "meal_ts,meal_type,carbs_g\n" + "".join(rows)


def test_a_diary_adds_up_a_meals_parts_and_skips_days_with_no_entry(write):
    text = diary([20, 13]) + "13/01/2024 12:30,Pudding,7\n13/01/2024 18:00,Dinner,\n"
    dates, days, told = read_diary(write(text), None)
    assert dates.astype(str).tolist() == ["2024-01-13", "2024-01-20"]
    assert (days[:, 750].tolist(), days.sum()) == ([40, 40], 80)
    assert "6 day(s) with no entry" in told
    assert "1 row(s) with no carbohydrate" in told


def test_of_libreviews_two_carbohydrate_columns_the_grams_are_read(write):
    text = "Device Timestamp,Carbohydrates (servings),Carbohydrates (grams)\n"
    assert read_diary(write(text + lines("{t},1,{v}", [10, 12])), None)[1].sum() == 22


def test_a_diarys_last_days_are_held_out_and_stay_so_in_a_longer_copy(write):
    menus = menus_to_train([write(diary(range(1, 21)))], None)
    grams = [days.sum(axis=1).tolist() for days in menus[:3]]
    assert grams == [list(range(21, 33)), [33, 34, 35], list(range(36, 41))]
    policy = random_policy(
        (setup := setup_of("therapy/insulin", write(diary(range(1, 21))))).problem
    )
    assert setup.problem.facts.keys() == {"announced", "patients", "learned"}
    longer = menus_to_score(write(diary(range(10, 23))), None, policy)
    assert longer.test.sum(axis=1).tolist() == list(range(36, 43))
    with pytest.raises(UserError, match="none is held out"):
        menus_to_score(write(diary([14])), None, policy)


def test_a_training_day_that_has_lost_a_meal_is_still_no_test(write):
    meals = [f"2026-03-{d:02}T{h:02}:00,{d + h}" for d in range(1, 21) for h in (8, 13, 19)]
    setup = setup_of("therapy/insulin", write("\n".join(["time,carbs_g", *meals])))
    fewer = write("\n".join(["time,carbs_g", *(m for m in meals if "T13" not in m)]))
    assert len(menus_to_score(fewer, None, random_policy(setup.problem)).test) == 5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (diary(range(13, 16)), "training needs 10"),
        (diary(range(1, 13)), "date_order"),
        (diary([13]).replace("carbs_g", "carbs (exchanges)"), "Convert it to grams"),
        ("time,carbs\n" + lines("{t},{v}", [3, 5.5]), "could count exchanges"),
        (diary([13]).replace("carbs_g", "carbs_portions"), "one for carbohydrate"),
        (diary([13, 14]).replace(",34", ",-34"), "line 3: the carbohydrate is negative"),
        (diary([13, 14]).replace(",34", ",3400"), "line 3: no meal has over 500 g"),
    ],
)
def test_a_doubtful_diary_is_refused_with_its_cause(text, cause, write):
    with pytest.raises(UserError, match=cause):
        menus_to_train([write(text)], None)
