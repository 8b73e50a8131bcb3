"""Sensor exports and meal diaries, in the forms that devices and people write them."""

import gzip
import sqlite3
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import rlapps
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
    "carelink in sections": "Last Name,First Name,Patient ID,Start Date\nDoe,Jo,,14/03/2024 00:00\n\n"
    + "".join(
        f"-------,MiniMed,{section},NG1,-------\nIndex,Date,Time,New Device Time,Sensor Glucose (mg/dL)\n{rows}\n"
        for section, rows in (
            ("Pump", "0,2024/03/14,06:00:00,2024/03/14 07:00:00,\n"),
            ("Sensor", lines("1,{t:%Y/%m/%d},{t:%H:%M:%S},,{v}", MG_DL)),
        )
    ),
    "dexcom in german": '"Index";"Zeitstempel (JJJJ-MM-TTThh:mm:ss)";"Ereignisart";"Glukosewert (mmol/l)"\n'
    '"1";"";"Warnung";"13,9"\n'
    + lines('"2";"{t:%Y-%m-%dT%H:%M:%S}";"EGV";"{v}"', MMOL_L).replace(".", ","),
    "dexcom in spanish": "Marca temporal (AAAA-MM-DDThh:mm:ss),Valor de glucosa (mg/dl),Hora del transmisor\n"
    + lines("{t:%Y-%m-%dT%H:%M:%S},{v},478{t:%M}", MG_DL),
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


# The time, the history, the scans, and carbohydrate in grams and in servings.
LIBREVIEW = [
    "Gerätezeitstempel,Glukosewert-Verlauf {0},Glukose-Scan {0},Kohlenhydrate (Gramm),Kohlenhydrate (Portionen)",
    "Horodatage de l'appareil,Historique de la glycémie {0},Numérisation de la glycémie {0},Glucides (grammes),Glucides (portions)",
    "Sello de tiempo del dispositivo,Historial de glucosa {0},Escaneo de glucosa {0},Carbohidratos (gramos),Carbohidratos (porciones)",
    "Timestamp del dispositivo,Storico del glucosio {0},Scansione {0},Carboidrati (grammi),Carboidrati (porzioni)",
    "Tijdstempel apparaat,Historische glucose {0},Scan Glucose {0},Koolhydraten (gram),Koolhydraten (porties)",
]


def libreview(header):
    rows = lines('Libre,{t:%d-%m-%Y %H:%M},"{v}",,,', MMOL_L, 15).replace(".", ",")
    others = 'Libre,14-03-2024 07:07,,"20,1",,\nLibre,14-03-2024 07:20,,,"12,5","1,0"\n'
    return f"Export,Am,20-03-2024 10:00 UTC,Von,A B\nX,{header.format('mmol/L')}\n{rows}{others}"


@pytest.mark.parametrize("header", LIBREVIEW, ids=["de", "fr", "es", "it", "nl"])
def test_libreview_gives_its_history_and_its_meals_in_each_language(header, write):
    path = write(libreview(header))
    assert read_sensor(path).mg_dl == pytest.approx(MG_DL, abs=1)
    assert read_diary(path)[1][0, 440] == read_diary(path)[1].sum() == 12.5


def test_any_other_language_is_read_by_naming_its_columns(write, cli):
    path = write(libreview("Aika,Aiempi glukoosi {0},Skannattu {0},Hiilihydraatit,Annokset"))
    for flags in (
        ["Aiempi glukoosi mmol/L"],
        ["glucose=aiempi glukoosi mmol/l", "--column", "time=Aika"],
    ):
        assert cli("therapy", "glucose", path, "--column", *flags, "--json").json["readings"] == 10


def test_a_few_faulty_rows_are_left_out_and_counted(write, cli):
    rows = lines("{t},{v}", [0.1, "oops", "Niedrig", *[6] * 197])
    path = write(f"time,bg\n{rows}1970-01-01 00:00,6\n,6\n")
    report = cli("therapy", "glucose", path, "--json").json
    assert (report["readings"], report["metrics"]["below_54"]) == (198, pytest.approx(1 / 198))
    expected = {"with an impossible glucose": 2, "with an impossible date": 1, "with no time": 1}
    assert report["left_out"] == rlapps.inspect(path).files[0]["left_out"] == expected


def test_a_stray_quote_hides_no_low(write):
    rows = lines("{t},{v},", [110] * 4 + [50] * 6).replace("07:15:00,110,", '07:15:00,110,"ate')
    assert read_sensor(write("time,glucose,notes\n" + rows)).mg_dl.tolist() == [110] * 4 + [50] * 6


def test_one_of_several_people_is_read_from_any_source(tmp_path, cli):
    times = pd.date_range(START, periods=10, freq="5min").repeat(2)
    frame = pd.DataFrame({"patient": ["a", "b"] * 10, "time": times, "glucose": [60, 120] * 10})
    frame.to_excel(tmp_path / "book.xlsx", sheet_name="CGM", index=False)
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress(frame.to_csv(index=False).encode()))
    frame.to_sql("cgm", database := sqlite3.connect(tmp_path / "clinic.db"), index=False)
    database.close()
    for file in (
        f"{tmp_path}/book.xlsx#CGM",
        tmp_path / "log.csv.gz",
        f"sqlite:///{tmp_path}/clinic.db#cgm",
    ):
        told = cli("therapy", "glucose", file, "--where", "patient=b", "--json")
        assert (told.json["readings"], told.json["metrics"]["mean_glucose"]) == (10, 120)
        assert "sqlite:" not in told.out + told.err
    assert rlapps.inspect(frame, "therapy glucose", where={"patient": "a"}).files[0]["rows"] == 10


def test_only_a_series_that_speaks_of_glucose_is_offered_the_report(write):
    assert "therapy glucose" in rlapps.inspect(write(EXPORTS["manchester"])).tasks
    other = write("time,value\n" + lines("{t},{v}", MG_DL))
    assert "therapy glucose" not in rlapps.inspect(other).tasks
    assert rlapps.inspect(other, "therapy glucose").files[0]["columns"][1]["unit"] == "mg/dL"


def test_risk_is_0_at_112_and_100_at_each_end_of_kovatchevs_scale():
    found = summary(np.array([[20.0], [112.5], [600.0]]))
    assert found["low_risk_index"] == pytest.approx([100, 0, 0], abs=0.2)
    assert found["high_risk_index"] == pytest.approx([0, 0, 100], abs=0.2)


def test_a_bound_counts_as_low_or_high_and_a_spreadsheets_error_is_left_out(write):
    cells = ["100", "<40", "110", "> 400", "#VALUE!", "120"]
    rows = [f"2024-03-14 09:{5 * i:02},{cell}\n" for i, cell in enumerate(cells)]
    readings = read_sensor(write("time,glucose (mg/dL)\n" + "".join(rows)))
    assert readings.mg_dl.tolist() == [100, 39, 110, 401, 120]


def test_overlaps_count_once_and_gaps_not_at_all(write):
    rows = ["00:00,100", "00:05,100", "00:10,100", "00:15,100", "00:20,100"]
    rows += ["09:00,200", "09:00,200", "09:02,200", "09:05,200", "09:10,Low"]
    text = "time,glucose (mg/dL)\n" + "".join(f"2024-03-14 {row}\n" for row in reversed(rows))
    readings = read_sensor(write(text))
    found = summary(readings.mg_dl, readings.minutes)
    assert (found["time_in_range"], found["below_54"]) == pytest.approx((25 / 40, 5 / 40))
    assert readings.span_minutes == 555


def test_an_hour_counts_alike_on_a_slow_sensor_and_a_fast_one(write):
    rows = [f"{START + timedelta(minutes=m)},250" for m in range(0, 300, 15)]
    rows += [f"{START + timedelta(minutes=m)},100" for m in range(300, 600)]
    readings = read_sensor(write("\n".join(["time,glucose", *rows])))
    assert summary(readings.mg_dl, readings.minutes)["time_in_range"] == pytest.approx(0.5)


@given(values=st.lists(st.integers(55, 400), min_size=2, max_size=30), data=st.data())
def test_order_and_repeated_rows_change_nothing(values, data, tmp_path_factory):
    rows = lines("{t},{v}", values).splitlines()
    mixed = data.draw(st.permutations(rows + rows[: data.draw(st.integers(0, len(rows)))]))
    path = tmp_path_factory.getbasetemp() / "mixed.csv"
    path.write_text("\n".join(["time,glucose", *mixed]))
    readings = read_sensor(path)
    assert np.average(readings.mg_dl, weights=readings.minutes) == pytest.approx(np.mean(values))


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("time,glucose\n" + lines("{t},{v}", [30, 35, 40]), [], "Give --unit"),
        ("time,glucose (g/L)\n" + lines("{t},{v}", [1.1, 2.2]), [], "cannot be in 'g/L'"),
        (EXPORTS["libre"], ["--unit", "mg/dl"], "leave out --unit"),
        (EXPORTS["plain"], ["--unit", "mmol/L"], "line 3: glucose 60 mmol/L is impossible"),
        ("time,bg\n" + lines("{t},{v}", [100, 6.5, 120, 7, 110]), [], "line 3: glucose 6.5 is impossible"),
        ("time,bg\n" + lines("{t},{v}", [100, "Lågt", "Lågt", *[90] * 200]), [], "line 3: glucose 'lågt' is not a"),
        ("time,bg\n01/02/2024 07:00,99\n01/02/2024 07:05,99\n", [], "Add --date-order"),
        ("time,bg\n2024-03-14 07:00,99\nsoon,99\n", [], "line 3: time 'soon' is not a date"),
        ("time,bg\n2024-03-14 07:00,99\n,99\n", [], "line 3: the time is missing"),
        ("date,bg\n2024-03-14,99\n2024-03-15,99\n", [], "no times of day"),
        ("time,bg\n" + lines("{t},{v}", MG_DL, 240), [], "every 240 minutes"),
        ("id,time,bg\na,2024-03-14 07:00,99\nb,2024-03-14 07:05,99\n".replace("id", "subject"), [], "has 'a', 'b'. Choose one, as in --where subject=a"),
        ("id,time,gl\n" + lines("a,{t},{v}", MG_DL) + lines("b,{t},{v}", MG_DL), [], "line 12: this row has another id"),
        ("PtID,time,gl\n" + lines("{v},{t},{v}", MG_DL), [], "line 3: this row has another PtID"),
        ("time,value,unit\n" + lines("{t},{v}", ["99,mg/dL", "60,count/min"]), [], "several units: 'mg/dL', 'count/min'"),
        ("when,what\n1,2\n", [], "--column time=NAME"),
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
    dates, days, told = read_diary(write(text))
    assert dates.astype(str).tolist() == ["2024-01-13", "2024-01-20"]
    assert (days[:, 750].tolist(), days.sum()) == ([40, 40], 80)
    assert "6 day(s) with no entry" in told
    assert "1 row(s) of log.csv with no carbohydrate" in told


def test_an_impossible_meal_is_left_out_and_counted(write):
    found = rlapps.inspect(write(diary([13, 14, 15]).replace(",34", ",3400")), "therapy/insulin")
    assert found.files[0]["left_out"] == {"with an impossible carbohydrate": 1}
    assert "2 day(s), with 34 g of carbohydrate a day" in found.notes[0]


def test_of_libreviews_two_carbohydrate_columns_the_grams_are_read(write):
    text = "Device Timestamp,Carbohydrates (servings),Carbohydrates (grams)\n"
    assert read_diary(write(text + lines("{t},1,{v}", [10, 12])))[1].sum() == 22


def test_a_diarys_last_days_are_held_out_and_stay_so_in_a_longer_copy(write):
    menus = menus_to_train([write(diary(range(1, 21)))])
    grams = [days.sum(axis=1).tolist() for days in menus[:3]]
    assert grams == [list(range(21, 33)), [33, 34, 35], list(range(36, 41))]
    policy = random_policy(
        (setup := setup_of("therapy/insulin", write(diary(range(1, 21))))).problem
    )
    assert setup.problem.facts.keys() == {"announced", "patients", "learned"}
    longer = menus_to_score(write(diary(range(10, 23))), policy)
    assert longer.test.sum(axis=1).tolist() == list(range(36, 43))
    with pytest.raises(UserError, match="none is held out"):
        menus_to_score(write(diary([14])), policy)


def test_a_training_day_that_has_lost_a_meal_is_still_no_test(write):
    meals = [f"2026-03-{d:02}T{h:02}:00,{d + h}" for d in range(1, 21) for h in (8, 13, 19)]
    setup = setup_of("therapy/insulin", write("\n".join(["time,carbs_g", *meals])))
    fewer = write("\n".join(["time,carbs_g", *(m for m in meals if "T13" not in m)]))
    assert len(menus_to_score(fewer, random_policy(setup.problem)).test) == 5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (diary(range(13, 16)), "training needs 10"),
        (diary(range(1, 13)), "--date-order"),
        (diary([13]).replace("carbs_g", "carbs (exchanges)"), "is not in grams"),
        ("time,carbs\n" + lines("{t},{v}", [3, 5.5]), "could count exchanges"),
        (diary([13]).replace("carbs_g", "carbs_portions"), "is not in grams"),
        (diary([13, 14]).replace(",34", ",-34"), "line 3: carbohydrate -34 is impossible"),
        (diary([13, 14]).replace(",34", ",3400"), "line 3: carbohydrate 3400 is impossible"),
    ],
)
def test_a_doubtful_diary_is_refused_with_its_cause(text, cause, write):
    with pytest.raises(UserError, match=cause):
        menus_to_train([write(text)])
