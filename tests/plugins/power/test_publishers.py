"""Files as markets, utilities and PVGIS give them."""

import json
import sqlite3
import zipfile

import numpy as np
import pandas as pd
import pytest

import rlapps
from rlapps import UserError
from rlapps_power.series.pvgis import share_of_rating
from tests.plugins.power.exports import home, hours, per_mwh, plain, prices, write

YEARLY = "Delivery Date,Delivery Hour,Delivery Interval,Repeated Hour Flag,Settlement Point Name,Settlement Point Type,Settlement Point Price"
ERCOT = {
    YEARLY: "{t:%m/%d/%Y},{hour},{part},{flag},{name},{kind},{price}",
    "DeliveryDate,DeliveryHour,DeliveryInterval,SettlementPointName,SettlementPointType,SettlementPointPrice,DSTFlag": "{t:%m/%d/%Y},{hour},{part},{name},{kind},{price},{flag}",
    "Delivery Date,Hour Ending,Repeated Hour Flag,Settlement Point,Settlement Point Price": "{t:%m/%d/%Y},{hour:02}:00,{flag},{name},{price}",
    "DeliveryDate,HourEnding,SettlementPoint,SettlementPointPrice,DSTFlag": "{t:%m/%d/%Y},{hour:02}:00,{name}, {price},{flag}",
}  # fmt: skip
POINTS = (("HB_WEST", "HU", 0), ("LZ_WEST", "LZ", 1000), ("LZ_WEST", "LZEW", 2000))


def starts(series):
    return series.clock.astype(str).tolist()


def on_the_wall(times):
    return times.strftime("%Y-%m-%dT%H:%M").tolist()


def ercot_rows(times, header=YEARLY, points=POINTS[:1]):
    return [
        ERCOT[header].format(
            t=t, hour=t.hour + 1, part=t.minute // 15 + 1, flag="NY"[t.fold], name=name, kind=kind, price=i + more
        )
        for i, t in enumerate(times)
        for name, kind, more in points
    ]  # fmt: skip


@pytest.mark.parametrize("header", ERCOT)
@pytest.mark.parametrize("start", ["2024-03-09", "2024-11-02"])
def test_ercot_across_a_change_of_clocks_in_any_row_order(tmp_path, header, start):
    times = hours(start, 3, "America/Chicago", "15min" if "Interval" in header else "60min")
    rows = np.random.default_rng(0).permutation(ercot_rows(times, header))
    series = prices(write(tmp_path / "p.csv", header, rows))
    assert (per_mwh(series), starts(series)) == (list(range(len(times))), on_the_wall(times))
    assert (series.currency, series.notes) == ("$", ())


def test_ercots_points_are_listed_and_a_load_zone_comes_twice(tmp_path):
    rows = ercot_rows(hours("2024-06-01", 1, step="15min"), points=POINTS)
    path, zone = write(tmp_path / "p.csv", YEARLY, rows), {"Settlement Point Name": "lz_west"}
    with pytest.raises(UserError, match=r"line 3.*'HB_WEST', 'LZ_WEST'.*--where \"Settlement Poi"):
        prices(path)
    assert per_mwh(prices(path, where=zone)) == list(range(1000, 1096))
    assert per_mwh(prices(path, where=zone | {"Settlement Point Type": "LZEW"}))[0] == 2000


def test_ercots_zipped_workbook_has_a_sheet_for_each_month(tmp_path):
    times = hours("2024-01-31", 2, step="15min")
    frame = pd.read_csv(write(tmp_path / "p.csv", YEARLY, ercot_rows(times, points=POINTS)))
    with pd.ExcelWriter(tmp_path / "year.xlsx") as book:
        for name, part in (("Jan", frame[:288]), ("Feb", frame[288:]), ("Mar", frame[:0])):
            part.to_excel(book, sheet_name=name, index=False)
        pd.DataFrame({"About": ["Prices"]}).to_excel(book, sheet_name="Notes", index=False)
    with zipfile.ZipFile(tmp_path / "year.zip", "w") as archive:
        archive.write(tmp_path / "year.xlsx", "year.xlsx")
    hub = {"Settlement Point Name": "HB_WEST"}
    for name in ("year.xlsx", "year.zip"):
        assert per_mwh(prices(tmp_path / name, where=hub)) == list(range(192))
    assert per_mwh(prices(tmp_path / "year.xlsx#Feb", where=hub)) == list(range(96, 192))


def aemo(path, ends, values, region="VIC1"):
    rows = [
        f"{region},{t:%Y/%m/%d %H:%M:%S},4000,{v},TRADE" for t, v in zip(ends, values, strict=True)
    ]
    return write(path, "REGION,SETTLEMENTDATE,TOTALDEMAND,RRP,PERIODTYPE", rows)


def test_aemos_times_end_their_intervals_and_know_no_summer(tmp_path):
    before = hours("2021-09-28 00:30", 3, step="30min")
    after = hours("2021-10-01 00:05", 3, step="5min")
    files = (
        aemo(tmp_path / "a.csv", before, range(144)),
        aemo(tmp_path / "b.csv", after, range(864)),
    )
    whole = aemo(tmp_path / "c.csv", before.append(after), [*range(144), *range(864)])
    for series in (prices(*files), prices(whole)):
        assert per_mwh(series) == [*np.repeat(range(144), 2), *range(1, 864, 3)]
        assert starts(series) == on_the_wall(hours("2021-09-28", 6, step="15min"))
    with pytest.raises(UserError, match=r"'VIC1', and .* for 'NSW1'"):
        prices(files[0], aemo(tmp_path / "d.csv", after, range(864), "NSW1"))
    with pytest.raises(UserError, match="No file has the home's load"):
        home(whole, tariff="")


def test_aemos_report_layout(tmp_path):
    rows = [
        f'D,DISPATCH,PRICE,5,"{t:%Y/%m/%d %H:%M:%S}",1,{region},{run},{i + 99 * run},7,FIRM,"2024/02/01 09:00:00"'
        for i, t in enumerate(hours("2024-01-01 00:05", 0.25, step="5min"))
        for region in ("NSW1", "SA1")
        for run in (0, 1)
    ]
    header = "I,DISPATCH,PRICE,5,SETTLEMENTDATE,RUNNO,REGIONID,INTERVENTION,RRP,RAISE6SECRRP,PRICE_STATUS,LASTCHANGED"
    top = "C,SETP.WORLD,DVD_DISPATCHPRICE,AEMO,PUBLIC,2024/02/08,09:02:27,1,MONTHLY_ARCHIVE,1\n"
    path = write(tmp_path / "p.csv", header, rows, top, 'C,"END OF REPORT",291\n')
    assert per_mwh(prices(path, where={"REGIONID": "SA1"})) == list(range(1, 72, 3))


def test_the_solar_model_agrees_with_pvlib():
    """Its huld and faiman, with PVGIS 5's coefficients, less 14%."""
    weather = np.array([[0, 200, 800, 1000], [5, 0, 20, 35], [1, 3, 1, 0]], float)
    assert share_of_rating(*weather) == pytest.approx([0.0, 0.17506, 0.62819, 0.67881], abs=1e-5)


def test_a_typical_year_serves_any_year(tmp_path):
    years = [2018, 2008, 2009, 2013, 2008, 2006, 2011, 2010, 2020, 2006, 2007, 2016]
    rows = [
        f"{years[t.month - 1]}{t:%m%d:%H}00,20.0,50,{800 * (t.hour == t.day % 24)}.0,-0.0,0.0,280,1.0,257,99870"
        for t in hours("2001-01-01", 365)
    ]
    top = "Latitude (decimal degrees): 45.000\nmonth,year\n1,2018\n2,2008\n"
    legend = "\nT2m: 2-m air temperature (degree Celsius)\n\nPVGIS (c) European Union, 2001-2025\n"
    sun = write(
        tmp_path / "s.csv",
        "time(UTC),T2m,RH,G(h),Gb(n),Gd(h),IR(h),WS10m,WD10m,SP",
        rows,
        top,
        legend,
    )
    times = hours("2023-12-30", 65, "UTC")
    meter = plain(tmp_path / "m.csv", times, "%Y-%m-%dT%H:%MZ", load_kw=[1] * len(times))
    days = np.where((times.month == 2) & (times.day == 29), 28, times.day)
    expected = 4 * 0.62819 * (times.hour == days % 24)
    assert home(sun, meter, solar_kwp=4).values["solar"] == pytest.approx(expected, abs=1e-4)
    assert "not yet enough" in rlapps.inspect(sun, "power/home").notes[-1]
    header = ["time(UTC)", "T2m", "RH", "G(h)", "Gb(n)", "Gd(h)", "IR(h)", "WS10m", "WD10m", "SP"]
    cells = ([time, *map(float, rest)] for time, *rest in (row.split(",") for row in rows))
    hourly = [dict(zip(header, row, strict=True)) for row in cells]
    sun = tmp_path / "s.json"
    sun.write_text(json.dumps({"inputs": {}, "outputs": {"tmy_hourly": hourly}}))
    assert home(sun, meter, solar_kwp=4).values["solar"] == pytest.approx(expected, abs=1e-4)


def feed(*channels):
    """Each is a usage point, its kind, a unit, a direction, a multiplier, a step and values."""

    def entry(name, own, related, fields):
        links = f'<link rel="self" href="{own}"/><link rel="related" href="{related}"/>'
        return f"<entry>{links}<content><espi:{name}>{fields}</espi:{name}></content></entry>\n"

    def tags(**fields):
        return "".join(f"<espi:{name}>{value}</espi:{name}>" for name, value in fields.items())

    rules = tags(dstEndRule="B40E2000", dstOffset=3600, dstStartRule="360E2000", tzOffset=-28800)
    heads, blocks = [entry("LocalTimeParameters", "/Time/1", "", rules)], []
    for n, (point, kind, uom, flow, power, times, values) in enumerate(channels):
        own, seconds = (
            f"/UsagePoint/{point}/MeterReading/{n}",
            (times[1] - times[0]).seconds or 86400,
        )
        about = tags(flowDirection=flow, powerOfTenMultiplier=power, uom=uom)
        if not any(f'"/UsagePoint/{point}"' in head for head in heads):
            heads += [
                entry(
                    "UsagePoint",
                    f"/UsagePoint/{point}",
                    "/Time/1",
                    tags(ServiceCategory=tags(kind=kind)),
                )
            ]
        heads += [
            entry("MeterReading", own, f"/Type/{n}", ""),
            entry("ReadingType", f"/Type/{n}", "", about),
        ]
        readings = (
            tags(
                IntervalReading=tags(
                    cost=7, timePeriod=tags(duration=seconds, start=int(t.timestamp())), value=v
                )
            )
            for t, v in zip(times, values, strict=True)
        )
        blocks += [entry("IntervalBlock", f"{own}/IntervalBlock/1", "", "\n".join(readings))]
    spaces = 'xmlns="http://www.w3.org/2005/Atom" xmlns:espi="http://naesb.org/espi"'
    return f'<?xml version="1.0"?>\n<feed {spaces}>{"".join(heads + blocks)}</feed>'  # fmt: skip


@pytest.mark.parametrize("start", ["2024-03-09", "2024-11-02"])
def test_green_button_with_net_metering_gas_and_daily_totals(tmp_path, start):
    times, days = hours(start, 3, "America/Los_Angeles"), hours(start, 3, "UTC", "24h")
    used = np.arange(72) % 5
    text = feed(
        (1, 0, 72, 1, -3, times, used * 1_000_000),
        (1, 0, 72, 19, 0, times, [250] * 72),
        (1, 0, 72, 4, 0, times, used * 1000 - 250),
        (1, 0, 72, 1, 0, days, [9] * 3),
        (2, 1, 169, 1, 0, times, [5] * 72),
    )
    with zipfile.ZipFile(tmp_path / "usage.zip", "w") as archive:
        archive.writestr("usage.xml", text)
        archive.writestr("style.xslt", '<?xml version="1.0"?><stylesheet/>')
    series = home(tmp_path / "usage.zip")
    assert starts(series) == on_the_wall(times)
    assert series.values["load"] == pytest.approx(used)
    assert set(series.values["solar"]) == {0.25}


def test_green_button_with_two_meters_needs_a_choice(tmp_path):
    times, path = hours("2024-06-01", 1, "UTC", "15min"), tmp_path / "usage.xml"
    path.write_text(feed(*((n, 0, 72, 1, 0, times, [250 * n] * 96) for n in (1, 2))))
    with pytest.raises(UserError, match=r"'meter' has '1', '2'.*--where meter=1"):
        home(path)
    assert set(home(path, where={"meter": 2}).values["load"]) == {2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<?xml version="1.0"?>\n<!DOCTYPE f [<!ENTITY a "aa">]><feed>&a;</feed>', "line 2: it declares an entity"),
        ("<feed><entry></feed>", "not well-formed XML.*line 1"),
        ("<feed></feed>", "no Green Button readings"),
    ],
)  # fmt: skip
def test_other_xml_is_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        home(write(tmp_path / "usage.xml", text, []))


def test_utilities_green_button_csv(tmp_path):
    times, top = hours("2024-06-01", 2), "Name,A. Customer\nAccount Number,123\n\n"
    with zipfile.ZipFile(tmp_path / "usage.zip", "w") as archive:
        for kind, unit in (("Electric", "kWh"), ("Natural gas", "therms")):
            rows = [
                f"{kind} usage,{t:%m/%d/%Y,%H:00,%H:59},{t.hour % 3},{unit},$0.10," for t in times
            ]
            header = "TYPE,DATE,START TIME,END TIME,USAGE,UNITS,COST,NOTES"
            archive.write(write(tmp_path / f"{unit}.csv", header, rows, top), f"{unit}.csv")
    top += "Reading Start,6/13/2024 00:00\nTotal Usage,817.415\nUOM,kWh\n"
    rows = [
        f'"05","{t:%m}/{t.day + 12}/2024","{t:%I:%M %p}","60","{t.hour % 3}","","1"' for t in times
    ]
    header = "Meter Number,Date,Start Time,Duration,Consumption,Generation,Net"
    for path in (tmp_path / "usage.zip", write(tmp_path / "m.csv", header, rows, top)):
        series = home(path)
        assert series.values["load"].tolist() == (series.hours % 3).tolist() == [0, 1, 2] * 16


@pytest.mark.parametrize("minutes", [15, 30, 60])
@pytest.mark.parametrize(
    "heading",
    [
        "{start:%H:%M}", "{start:%H:%M:%S}", "{start:%I:%M %p}", "{end.hour}:{end:%M}", "{hours}:{end:%M}",
        "{start:%H:%M}-{end:%H:%M}", "{start:%I:%M %p} - {end:%I:%M %p}", "{n}", "H{n}", "HE{n:02}",
    ],
)  # fmt: skip
def test_a_row_for_each_day(tmp_path, minutes, heading):
    step, count = pd.Timedelta(minutes=minutes), 1440 // minutes
    names = [
        heading.format(start=t, end=t + step, n=n, hours=n * minutes // 60)
        for n, t in enumerate(hours("2024-01-20", 1, step=step), 1)
    ]
    kwh = np.random.default_rng(0).integers(9, size=(2, count))
    rows = [f"7,2024-01-2{d},{','.join(map(str, day))},{day.sum()}" for d, day in enumerate(kwh)]
    series = home(write(tmp_path / "m.csv", f"Meter,Date,{','.join(names)},Total (kWh)", rows))
    assert starts(series) == on_the_wall(hours("2024-01-20", 2, step=step))
    assert series.values["load"] == pytest.approx(kwh.ravel() * 60 / minutes)


@pytest.mark.parametrize("spare", ["", "0"])
@pytest.mark.parametrize("by_the_clock", [False, True])
def test_a_wide_table_with_a_25th_hour(tmp_path, spare, by_the_clock):
    times, rows = hours("2024-03-30", 213, "Europe/Rome"), []
    numbers = pd.Series(np.arange(len(times)) % 5 + 1, times)
    for day, its in numbers.groupby(times.date):
        cells = [*map(str, its)]
        if len(cells) == 23:
            cells.insert(2 if by_the_clock else 23, "")
        elif len(cells) == 25 and by_the_clock:
            cells.append(cells.pop(3))
        rows.append(",".join([str(day), *[*cells, spare][:25]]))
    header = ",".join(["Date", *(f"H{n}" for n in range(1, 26))])
    series = home(write(tmp_path / "m.csv", header, rows, "Unit: kWh\n"))
    assert (series.values["load"].tolist(), starts(series)) == (
        numbers.tolist(),
        on_the_wall(times),
    )


@pytest.mark.parametrize("start", ["2024-03-30", "2024-10-26"])
def test_days_of_46_and_50_settlement_periods(tmp_path, start):
    times = hours(start, 3, "Europe/London", "30min")
    periods = (times - times.normalize()) // pd.Timedelta("30min") + 1
    rows = [f"{t:%d/%m/%Y},{periods[i]},{i}" for i, t in enumerate(times)]
    series = prices(
        write(tmp_path / "p.csv", "Settlement Date,Settlement Period,Price (£/MWh)", rows)
    )
    assert (per_mwh(series), starts(series)) == (list(range(144)), on_the_wall(times))


@pytest.mark.parametrize("bad", ["-9999", "1e9", "#VALUE!", "999999"])
def test_one_impossible_reading_is_left_out_and_real_spikes_stay(tmp_path, bad):
    times, values = hours("2024-01-20", 2), [20, 17500, -1000, 30, bad, *[40] * 43]
    market = plain(tmp_path / "p.csv", times, price_eur_mwh=values)
    assert per_mwh(prices(market))[:6] == [20, 17500, -1000, 30, 30, 40]
    meter = plain(tmp_path / "m.csv", times, load_w=[300, 11000, -2000, 500, bad, *[400] * 43])
    assert home(meter).values["load"][:6] == pytest.approx([0.3, 11, -2, 0.5, 0.5, 0.4])
    for path, task in ((market, "power/arbitrage"), (meter, "power/home")):
        (file,) = rlapps.inspect(path, task).files
        assert (file["rows"], sum(file["left_out"].values())) == (47, 1)


@pytest.mark.parametrize("zone", [None, "UTC", "Europe/Paris"])
def test_frames_databases_and_workbooks_read_alike(tmp_path, zone):
    times = hours("2024-10-26", 3, zone)
    frame = pd.DataFrame({"Price (EUR/MWh)": np.arange(72.0)}, times)
    frame.to_csv(tmp_path / "p.csv.gz")
    frame.tz_localize(None).to_excel(tmp_path / "p.xlsx")
    with sqlite3.connect(tmp_path / "p.db") as database:
        frame.set_axis(times.astype(str)).to_sql("prices", database)
    database.close()
    for data in (
        frame,
        tmp_path / "p.csv.gz",
        tmp_path / "p.xlsx",
        f"sqlite:///{tmp_path}/p.db#prices",
    ):
        series = prices(data)
        assert (per_mwh(series), starts(series)) == (list(range(72)), on_the_wall(times))


def test_inspect_shows_starts_units_and_only_true_gaps(tmp_path):
    path = aemo(tmp_path / "a.csv", hours("2024-01-01 00:05", 1, step="5min"), range(288))
    seen = rlapps.inspect(path, "power/arbitrage").as_json()
    assert (seen["time"]["first"], seen["time"]["last"]) == (
        "2024-01-01 00:00:00",
        "2024-01-01 23:55:00",
    )
    assert seen["columns"][3] == {
        "heading": "RRP",
        "role": "price",
        "kind": "number",
        "unit": "AUD/MWh",
    }
    assert "Training needs at least 10" in seen["notes"][-1]
    rows = ercot_rows(hours("2024-03-09", 3, "America/Chicago", "15min"))
    path = write(tmp_path / "p.csv", YEARLY, rows[:8] + rows[12:])
    gaps = rlapps.inspect(path, "power/arbitrage").as_json()["time"]["gaps"]
    assert [(gap["after"], gap["seconds"]) for gap in gaps] == [("2024-03-09 01:45:00", 4500)]
