import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlapps import UserError
from rlapps_power.arbitrage.options import Options as MarketOptions
from rlapps_power.series.periods import split_by_time
from tests.plugins.power.exports import entsoe, home, hours, per_mwh, plain, prices, write

PVGIS_TOP = (
    "Latitude (decimal degrees):\t48.8\nNominal power of the PV system (c-Si) (kWp):\t4.0\n\n"
)
PVGIS_LEGEND = "\nP: PV system power (W)\nG(i): Global irradiance (W/m2)\n\nPVGIS (c) European Union, 2001-2024\n"


def test_entsoes_blank_spring_hour_is_no_gap(tmp_path):
    path = entsoe(tmp_path / "p.csv", hours("2022-03-27", 1), [5, -6, "", *range(21)])
    series = prices(path)
    assert per_mwh(series) == [5, -6, *range(21)]
    assert series.hours[:3].tolist() == [0, 1, 3]
    assert (series.notes, series.currency) == ((), "EUR")


def test_a_price_in_an_hour_that_never_was_is_left_out(tmp_path):
    series = prices(entsoe(tmp_path / "p.csv", hours("2023-03-26", 1), range(24)))
    assert per_mwh(series) == [0, 1, *range(3, 24)]
    assert (
        "Left out 1 row(s) of p.csv in an hour that clocks skipped, first on line 4"
        in series.notes[0]
    )


@pytest.mark.parametrize(
    "zone", ["Europe/Paris", "Europe/London", "America/Denver", "Australia/Sydney"]
)
@pytest.mark.parametrize("newest_first", [False, True])
def test_a_year_of_local_times_keeps_every_hour_without_naming_its_zone(
    tmp_path, zone, newest_first
):
    times, order = hours("2023-01-01", 365, zone), slice(None, None, -1 if newest_first else 1)
    series = prices(plain(tmp_path / "p.csv", times[order], price_eur_mwh=range(8760)[order]))
    assert per_mwh(series) == list(range(8760))
    assert series.hours.tolist() == times.hour.tolist()
    assert not series.notes


def test_entsoes_newer_export_with_two_auctions_and_a_doubled_hour(tmp_path):
    times = hours("2025-10-26", 0.25, "Europe/Berlin", "15min")
    header = '"MTU (CET/CEST)","Area","Sequence","Day-ahead Price (EUR/MWh)","Intraday Period (CET/CEST)","Intraday Price (EUR/MWh)"'
    rows = [
        f'"{t:%d/%m/%Y %H:%M:%S (%Z)} - {t + pd.Timedelta("15min"):%d/%m/%Y %H:%M:%S (%Z)}","BZN|DE-LU","Sequence Sequence {n}","{i * n}","",""'
        for i, t in enumerate(times)
        for n in (1, 2)
    ]
    series = prices(write(tmp_path / "p.csv", header, rows))
    assert (series.step_minutes, per_mwh(series)) == (15, list(range(24)))
    assert series.hours[8:17:4].tolist() == [2, 2, 3]


def test_hours_that_are_not_yet_published_are_left_out(tmp_path):
    series = prices(entsoe(tmp_path / "p.csv", hours("2024-05-01", 2), [7] * 30 + ["-", "n/e"] * 9))
    assert per_mwh(series) == [7] * 30
    assert series.notes == ("The last 18 h have no price yet, and are left out.",)


def test_a_short_gap_holds_the_earlier_value_and_a_long_one_splits(tmp_path):
    times, values = hours("2024-05-01", 40), np.arange(960)
    kept = ~np.isin(values, [10, 11, *range(480, 490)])
    series = prices(entsoe(tmp_path / "p.csv", times[kept], values[kept]))
    assert per_mwh(series)[8:13] == [8, 9, 9, 9, 12]
    assert (
        "1 gap(s) filled with the value before: 2 h in all, the first at 2024-05-01 10:00"
        in series.notes[0]
    )
    assert "1 gap(s) too long to fill, where the series is split: 10 h" in series.notes[1]
    periods = split_by_time(series, 7, MarketOptions())
    # A week of history comes before each stretch, which starts at the next midnight.
    assert [[(s.first / 24, s.last / 24) for s in part] for part in periods] == [
        [(7, 20), (28, 33)],
        [(33, 35)],
        [(35, 40)],
    ]


def test_files_join_in_time_and_may_change_resolution(tmp_path):
    first = entsoe(tmp_path / "a.csv", hours("2025-09-26", 5), range(120))
    second = entsoe(tmp_path / "b.csv", hours("2025-10-01", 2, step="15min"), range(192))
    assert per_mwh(prices(second, first)) == [*np.repeat(range(120), 4), *range(192)]
    assert per_mwh(prices(first, second, step_minutes=60))[119:122] == [119, 1.5, 5.5]
    other = entsoe(tmp_path / "c.csv", hours("2025-09-30", 1), [1] * 24)
    with pytest.raises(UserError, match=r"a\.csv and .*c\.csv give different values of the price"):
        prices(first, other)


@settings(max_examples=20)
@given(
    minutes=st.sampled_from([5, 15, 30, 60]),
    unit=st.sampled_from(
        [("kW", 1, 0), ("W", 1000, 0), ("kWh", 1, 1), ("Wh", 1000, 1), ("MWh", 1e-3, 1)]
    ),
    step=st.sampled_from([15, 30, 60]),
    seed=st.integers(0, 99),
)
def test_any_unit_and_step_keeps_the_energy(tmp_path_factory, minutes, unit, step, seed):
    times, (name, factor, is_energy) = hours("2024-01-20", 2, step=f"{minutes}min"), unit
    kw = np.random.default_rng(seed).uniform(0, 5, len(times))
    column = {f"Consumption ({name})": kw * factor * (minutes / 60) ** is_energy}
    series = home(plain(tmp_path_factory.mktemp("m") / "m.csv", times, **column), step_minutes=step)
    by_hour = series.values["load"].reshape(48, -1).mean(axis=1)
    assert by_hour == pytest.approx(kw.reshape(48, -1).mean(axis=1))


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("Consumption (kWh), Start, End", ["0.5, 2024-06-20T10:00:00+01:00, 2024-06-20T10:30:00+01:00", "0.25, 2024-06-20T10:30:00+01:00, 2024-06-20T11:00:00+01:00"]),
        ("TYPE,DATE,START TIME,END TIME,USAGE,UNITS,COST", ["Electric usage,6/20/2024,10:00,10:29,0.5,kWh,$0.10", "Electric usage,6/20/2024,10:30,10:59,0.25,kWh,$0.05", "Total,,,,0.75,,"]),
        ("Datum;Uhrzeit;Verbrauch [kWh]", ["20.06.2024;10:00;0,5", "20.06.2024;10:30;0,25"]),
        ("Interval end,load_kw", ["2024-06-20 10:30,1", "2024-06-20 11:00,0.5"]),
        ("timestamp,kWh", ["2024-06-20 10:00,0.5", "2024-06-20 10:00,0.5", "2024-06-20 10:30,0.25"]),
    ],
)  # fmt: skip
def test_meter_exports(tmp_path, header, rows):
    series = home(
        write(tmp_path / "m.csv", header, rows, before="Usage by hour\nName,A. Customer\n\n")
    )
    assert series.clock.astype(str).tolist() == ["2024-06-20T10:00", "2024-06-20T10:30"]
    assert series.values["load"].tolist() == [1.0, 0.5]


@pytest.mark.parametrize(
    ("unit", "kw"), [("K Wh", 8), ("kW h", 8), ("KW", 2), ("k W", 2), ("W", 0.002)]
)
def test_units_as_people_space_them(tmp_path, unit, kw):
    path = plain(
        tmp_path / "m.csv", hours("2024-01-20", 1, step="15min"), **{f"Load ({unit})": [2] * 96}
    )
    assert set(home(path).values["load"]) == {kw}


def test_a_dynamic_tariff_is_the_market_price_and_a_surcharge(tmp_path):
    times = hours("2024-01-20", 1 / 12, "Europe/Paris")
    files = (
        entsoe(tmp_path / "p.csv", times, [80, -20]),
        plain(tmp_path / "m.csv", times, load_kw=[1, 1]),
    )
    series = home(*files, tariff="", surcharge=0.15, export_price="market", timezone="Europe/Paris")
    assert series.values["price"] == pytest.approx([0.23, 0.13])
    assert series.values["export_price"] == pytest.approx([0.08, -0.02])


def test_a_running_total_is_differenced(tmp_path):
    used = np.tile([1, 3, 0], 16)
    series = home(
        plain(tmp_path / "m.csv", hours("2024-01-20", 2), import_kwh=9000 + used.cumsum())
    )
    assert series.values["load"].tolist() == used[1:].tolist()


def test_a_two_way_meter_and_an_inverter_give_the_load(tmp_path):
    times = hours("2024-01-20", 1 / 12)
    meter = plain(tmp_path / "m.csv", times, **{"Import (kWh)": [2, 0], "Export (kWh)": [0, 3]})
    alone, both = home(meter), home(meter, plain(tmp_path / "s.csv", times, pv_w=[500, 4000]))
    assert (alone.values["load"] - alone.values["solar"]).tolist() == [2, -3]
    assert (both.values["load"].tolist(), both.values["solar"].tolist()) == ([2.5, 1], [0.5, 4])


def test_consumption_beside_export_and_solar_must_be_named(tmp_path):
    columns = {"consumption_kw": [2, 0], "export_kw": [0, 3], "solar_kw": [0.5, 4]}
    path = plain(tmp_path / "m.csv", hours("2024-01-20", 1 / 12), **columns)
    with pytest.raises(UserError, match="--column load=NAME or --column import="):
        home(path)
    assert home(path, import_column="consumption_kw").values["load"].tolist() == [2.5, 1]


def test_pvgis_is_in_utc_and_watts_and_may_be_from_another_year(tmp_path):
    rows = [f"{t:%Y%m%d:%H}10,{t.day * 100 + t.hour}.0,0,0,9,1,0" for t in hours("2020-06-01", 30)]
    sun = write(
        tmp_path / "s.csv", "time,P,G(i),H_sun,T2m,WS10m,Int", rows, PVGIS_TOP, PVGIS_LEGEND
    )
    meter = plain(tmp_path / "m.csv", hours("2024-06-20", 1, step="30min"), load_kw=[1] * 48)
    with pytest.raises(UserError, match=r"name no zone.*timezone=Europe/Paris"):
        home(meter, sun)
    series = home(sun, meter, timezone="europe/paris")
    # Noon in Paris is 10:00 UTC.
    assert series.values["solar"][series.hours // 1 == 12] == pytest.approx([2.010, 2.010])
    assert "nearest year" in series.notes[0]


def test_citylearns_files_have_no_dates_and_need_the_panels_rating(tmp_path):
    times = hours("2016-07-31 23:00", 3)
    header = "Month,Hour,Day Type,Equipment Electric Power [kWh],Cooling Load [kWh],Solar Generation [W/kW]"
    rows = [f"{t.month}.0,{t.hour + 1}.0,{t.weekday() + 1}.0,1.5,0,250" for t in times]
    building = write(tmp_path / "b.csv", header, rows)
    header = "Electricity Pricing [$/kWh],6h Prediction Electricity Pricing [$/kWh]"
    pricing = write(tmp_path / "p.csv", header, [f"{t.hour},9" for t in times])
    with pytest.raises(UserError, match="solar_kwp"):
        home(building, pricing, tariff="")
    series = home(building, pricing, tariff="", solar_kwp=4)
    assert (series.clock == times.to_numpy()).all()
    assert (series.values["price"] == series.hours).all()
    assert (series.values["load"][0], series.values["solar"][0]) == (1.5, 1.0)


def test_a_tariff_follows_the_local_clock(tmp_path):
    times = hours("2024-06-20", 1, "UTC")
    meter = plain(tmp_path / "m.csv", times, "%Y-%m-%dT%H:%MZ", load_kw=[1] * 24)
    with pytest.raises(UserError, match="in UTC, and a tariff follows the local clock"):
        home(meter, tariff="07:30=0.3,23:00=0.1")
    series = home(meter, tariff="07:30=0.3,23:00=0.1", export_price=0.05, timezone="Europe/London")
    assert series.values["price"].tolist() == [0.1] * 6 + [0.2] + [0.3] * 15 + [0.1] * 2
    assert set(series.values["export_price"]) == {0.05}


@pytest.mark.parametrize(
    ("header", "rows", "message", "cure", "expected"),
    [
        ("time,price", ["2024-01-20 00:00,12", "2024-01-20 01:00,3"], "line 1: nothing says the unit of 'price'.*price_unit", {"price_unit": "ct/kWh"}, [120, 30]),
        ("time,price (EUR/MWh)", ["01/02/2024 00:00,1", "01/02/2024 01:00,2"], "line 2.*day or the month first.*--date-order", {"date_order": "month-first"}, [1, 2]),
        ("time,FR price [EUR/MWh],DE price [EUR/MWh]", ["2024-01-20 00:00,1,3", "2024-01-20 01:00,2,4"], "could each be the price.*--column price=", {"price_column": "de price"}, [3, 4]),
        ("time,spot [EUR/kWh]", ["2024-01-20 00:00,1", "2024-01-20 01:00,2"], "no column for price. The header has 'time', 'spot", {"price_column": "spot"}, [1000, 2000]),
        ("when,price [EUR/MWh]", ["1705708800,1", "1705712400,2"], "no column of times.*--column time=", {"time_column": "when"}, [1, 2]),
    ],
)  # fmt: skip
def test_what_is_ambiguous_gets_a_message_and_an_option(
    tmp_path, header, rows, message, cure, expected
):
    path = write(tmp_path / "p.csv", header, rows)
    with pytest.raises(UserError, match=message):
        prices(path)
    assert per_mwh(prices(path, **cure)) == expected


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (["2024-01-20 00:00,1", "2024-01-20 01:00,2", "2024-01-20 01:00,3"], {}, "line 4: an earlier row has the same time"),
        (["2024-01-20,1", "2024-01-21,2"], {}, "a row for at least every hour"),
        (["2024-01-20 00:00,1", "2024-01-20 01:00,2", "2024-01-20 02:00,2", "2204-01-20 03:00,2"], {}, "over the limit of 40 years"),
        (["2024-01-20 00:00,1", "2024-01-20 01:00,1e30"], {}, "line 3.*is impossible"),
        (["2024-01-20 00:00,1", ",2"], {}, "line 3: it has no time"),
        (["2024-01-20 00:00,", "2024-01-20 01:00,n/e"], {}, "no numbers under"),
        (["2024-01-20 00:00,1", "2024-01-20 01:00,2"], {"price_unit": "EUR/kWh"}, "states a unit"),
    ],
)  # fmt: skip
def test_faults_are_named(tmp_path, rows, options, message):
    with pytest.raises(UserError, match=message):
        prices(write(tmp_path / "p.csv", "time,price [EUR/MWh]", rows), **options)


@pytest.mark.parametrize(
    "unit",
    ["c€/kWh", "€ct/kWh", "ct./kWh", "EURct/kWh", "Rp./kWh", "ore/kWh", "GBp/kWh", "USc/kWh"],
)
def test_cents_as_each_country_writes_them(tmp_path, unit):
    path = plain(tmp_path / "p.csv", hours("2024-01-20", 1 / 12), **{f"Price ({unit})": [12, 3]})
    assert per_mwh(prices(path)) == [120, 30]


def test_entsoes_column_of_currencies_counts(tmp_path):
    path = entsoe(tmp_path / "p.csv", hours("2019-11-19", 1), range(24))
    text = path.read_text()
    path.write_text(text.replace('"EUR"', '"PLN"'))
    assert prices(path).currency == "PLN"
    path.write_text(text.replace('"EUR"', '"PLN"', 12))
    with pytest.raises(UserError, match="in EUR and PLN"):
        prices(path)


def test_entsoes_oldest_heading_names_its_zone(tmp_path):
    path = entsoe(tmp_path / "p.csv", hours("2019-07-01 12:00", 1), range(24))
    path.write_text(path.read_text().replace("CET/CEST", "CET"))
    assert prices(path, timezone="Europe/London").hours[0] == 11


@pytest.mark.parametrize("start", ["2023-03-25", "2023-10-28"])
@pytest.mark.parametrize("step", ["15min", "60min"])
@pytest.mark.parametrize("on_the_old_clock", [False, True])
def test_times_that_end_their_interval_cross_a_change_of_clocks(
    tmp_path, start, step, on_the_old_clock
):
    times = hours(start, 3, "Europe/Berlin", step)
    ends = (times.tz_localize(None) if on_the_old_clock else times) + pd.Timedelta(step)
    series = home(plain(tmp_path / "m.csv", ends, time="End", load_kw=range(len(times))))
    assert series.values["load"].tolist() == list(range(len(times)))
    assert (series.clock == times.tz_localize(None).to_numpy()).all()


def test_a_day_that_runs_to_24_is_stamped_at_the_ends(tmp_path):
    rows = [f"20.01.2024;{hour + 1:02}:00;{hour}" for hour in range(24)]
    series = home(write(tmp_path / "m.csv", "Datum;Uhrzeit;Verbrauch [kW]", rows))
    assert series.values["load"].tolist() == series.hours.tolist() == list(range(24))


@pytest.mark.parametrize("heading", ["Hour", "Hour Ending"])
@pytest.mark.parametrize("first", [0, 1])
def test_hours_by_their_numbers(tmp_path, heading, first):
    rows = [f"2024-01-20,{hour + first},N,{hour}" for hour in range(24)]
    series = prices(
        write(tmp_path / "p.csv", f"Date,{heading},Repeated Hour Flag,Price (EUR/MWh)", rows)
    )
    ends = first or heading != "Hour"
    assert series.hours.tolist() == [(hour + first - ends) % 24 for hour in range(24)]


def test_a_running_total_that_starts_again_is_not_taken_for_use(tmp_path):
    times, used = hours("2024-01-20", 3), np.tile([1, 3, 2], 24)
    daily = used.reshape(3, 24).cumsum(axis=1).ravel()
    swapped = used.cumsum() + 9000 * (np.arange(72) < 24)
    glitch = (used.cumsum() + 9000) * (np.arange(72) != 24)
    for totals in (daily, swapped, glitch):
        with pytest.raises(UserError, match="line 26: the import is a running total"):
            home(plain(tmp_path / "m.csv", times, import_kwh=totals))


def test_load_import_and_export_give_the_solar_power(tmp_path):
    columns = {"load_kw": [2.5, 1], "import_kw": [2, 0], "export_kw": [0, 3]}
    series = home(plain(tmp_path / "m.csv", hours("2024-01-20", 1 / 12), **columns))
    assert series.values["solar"].tolist() == [0.5, 4]


def test_a_load_written_as_negative_is_turned_but_a_net_meter_is_not(tmp_path):
    times = hours("2024-01-20", 1 / 12)
    for written, load in (([-2, -1], [2, 1]), ([-3, 1], [-3, 1])):
        series = home(plain(tmp_path / "m.csv", times, load_kw=written))
        assert series.values["load"].tolist() == load


@pytest.mark.parametrize("heading", ["price_export_eur_kwh", "Export unit rate (EUR/kWh)"])
def test_an_export_price_is_found_in_any_word_order(tmp_path, heading):
    columns = {"load_kw": [1, 1], heading: [0.08, 0.07]}
    series = home(plain(tmp_path / "m.csv", hours("2024-01-20", 1 / 12), **columns))
    assert series.values["export_price"].tolist() == [0.08, 0.07]


def test_exports_earn_the_market_price_beside_a_fixed_tariff(tmp_path):
    columns = {"load_kw": [1, 1], "price_eur_mwh": [80, -20]}
    path = plain(tmp_path / "m.csv", hours("2024-01-20", 1 / 12), **columns)
    series = home(path, export_price="market")
    assert series.values["price"].tolist() == [0.3, 0.3]
    assert series.values["export_price"] == pytest.approx([0.08, -0.02])


def test_a_zone_may_be_run_into_the_heading(tmp_path):
    rows = [f"2024-01-20 {hour:02}:00,{hour}" for hour in range(24)]
    path = write(tmp_path / "p.csv", "HourUTC,SpotPriceEUR/MWh", rows)
    assert prices(path, timezone="Europe/Berlin").hours[0] == 1


@pytest.mark.parametrize("digits", [4, 1])
def test_times_of_day_with_no_colon(tmp_path, digits):
    ends = [100 * (m // 60) + m % 60 for m in range(15, 1441, 15)]
    rows = [f"01/20/2024,{end:0{digits}},{i}" for i, end in enumerate(ends)]
    series = prices(write(tmp_path / "p.csv", "Oper Day,Interval Ending,Price ($/MWh)", rows))
    assert (per_mwh(series), series.hours[0]) == (list(range(96)), 0)


def test_the_parts_of_a_locational_price_are_not_the_price(tmp_path):
    rows = [f"01/20/2024 {hour:02}:00,{hour},9" for hour in range(24)]
    header = "Time Stamp,LBMP ($/MWHr),Marginal Cost Losses ($/MWHr)"
    assert per_mwh(prices(write(tmp_path / "p.csv", header, rows))) == list(range(24))


def test_a_profile_that_climbs_evenly_each_day_is_no_running_total(tmp_path):
    used = np.tile(np.arange(1.0, 25), 3)
    series = home(plain(tmp_path / "m.csv", hours("2024-01-20", 3), load_kwh=used))
    assert series.values["load"].tolist() == used.tolist()
