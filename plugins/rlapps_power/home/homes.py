"""A home's load, solar power and prices: from the user's files, or CityLearn's homes."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np

from rlapps.api import Column, Floats, UserError
from rlapps.api.tables import Unit
from rlapps_power.battery.physics import HISTORY_DAYS
from rlapps_power.home.options import MARKET, Options, tariff_prices
from rlapps_power.series.periods import Periods, findings, split_by_time, stretches_of
from rlapps_power.series.quantities import EXPORT, LOAD, MONEY, SOLAR, market_price, quantity
from rlapps_power.series.reading import Series, read_series

BUILT_IN = (
    "These are CityLearn's measured homes, each for a year: 1 to 8 for training, 9 and 10 for "
    "validation, 11 to 17 for the test. Give your own with --data."
)
_NO_LOAD = "No file has the home's load. Add a meter's export, or name it with --column load=NAME."
_IMPORT = r"import\w*|bezug|netzbezug"


def _quantities(options: Options) -> list[Column]:
    def named(role: str, mentions: str, unless: str) -> Column:
        return quantity(role, mentions, unless, getattr(options, f"{role}_unit"))

    # A bill's column of costs is no price, and neither is a heat pump's share the home's load.
    price = MONEY.replace("|cost", "")
    reads_prices = not options.tariff or options.export_price == MARKET
    export_price = rf"(?:{EXPORT})\b.*\b(?:{price})|(?:{price})\b.*\b(?:{EXPORT})"
    return [
        named(
            "load",
            f"{LOAD}|^[km]?wh?( hh.*)?$|^home [km]?wh?$",
            f"{MONEY}|{_IMPORT}|{SOLAR}|cooling|heating|self",
        ),
        named("import", _IMPORT, MONEY),
        named("export", EXPORT, MONEY),
        named("solar", SOLAR, f"{MONEY}|{EXPORT}|self"),
        *[market_price(price, EXPORT, options.price_unit)] * reads_prices,
        *[named("export_price", export_price, "area")] * (not options.export_price),
    ]


def _in_kw(series: Series, role: str, options: Options) -> Floats:
    if series.units[role].kind != "share":
        return series.values[role]
    if role != "solar":
        raise UserError(f"The {role} is given as a share. It must be in kW or kWh.")
    if options.solar_kwp is None:
        raise UserError(
            "The solar power is given for each kW of panels. Say how many there are, as in "
            "--option solar_kwp=4."
        )
    return series.values[role] * options.solar_kwp


def _behind_the_meter(series: Series, options: Options) -> Series:
    """Load and solar power. Their difference is what counts, and a two-way meter gives that."""
    roles = {"load", "import", "export", "solar"} & set(series.values)
    kw, notes = {role: _in_kw(series, role, options) for role in sorted(roles)}, series.notes
    if not {"load", "import"} & roles:
        raise UserError(_NO_LOAD)
    if roles == {"load", "export", "solar"} and "load" not in series.named:
        raise UserError(
            "Beside an export, the consumption could be all that the home uses, or what it draws "
            "from the grid. Name it with --column load=NAME or --column import=NAME."
        )
    for role in sorted(roles):
        # A net meter's load may be negative on the whole, but not all night.
        if np.nanmean(kw[role]) < 0 and (role in ("solar", "export") or np.nanmax(kw[role]) <= 0):
            kw[role] = -kw[role]
            notes += (f"The {role} is written as negative, so its sign is turned.",)
    zeros = np.zeros(len(series.clock))
    load, solar = kw.get("load", kw.get("import", zeros)), kw.get("solar", kw.get("export", zeros))
    if {"solar", "export"} <= roles and "load" not in roles:
        load = load + solar - kw["export"]
    elif {"load", "import", "export"} == roles:
        solar = load - kw["import"] + kw["export"]
    elif {"import", "solar"} == roles:
        notes += ("With no export given, the import is taken as the load before solar.",)
    elif not roles - {"load", "import"}:
        notes += ("The files have no solar power or export.",)
    prices = {role: v for role, v in series.values.items() if role.endswith("price")}
    return replace(series, values={"load": load, "solar": solar, **prices}, notes=notes)


def _priced(series: Series, options: Options) -> Series:
    values = {"export_price": np.zeros(len(series.clock))} | series.values
    for role, text in (("price", options.tariff), ("export_price", options.export_price)):
        if "=" in text and series.zone == "UTC" and not options.timezone:
            raise UserError(
                "The files' times are in UTC, and a tariff follows the local clock. Name it, as "
                "in --option timezone=Europe/London."
            )
        if text not in ("", MARKET):
            values[role] = tariff_prices(text, series.hours, series.step_minutes)
    if "price" not in values:
        raise UserError(
            "No file has prices. Add one with --data, or give a tariff, as in "
            "--option tariff=07:00=0.30,23:00=0.12."
        )
    if options.export_price == MARKET:
        values["export_price"] = series.values.get("price", values["price"])
    return replace(series, values=values | {"price": values["price"] + options.surcharge})


def users_home(options: Options, data: Sequence[Path], zone: str = "") -> Series:
    series = read_series(data, _quantities(options), options, zone)
    return _priced(_behind_the_meter(series, options), options)


def read(options: Options, data: Sequence[Path]) -> list[str]:
    """One of a home's files may be inspected alone, unless it has only prices."""
    series = read_series(data, _quantities(options), options)
    if all(role.endswith("price") for role in series.values):
        raise UserError(_NO_LOAD)

    def periods() -> Periods:
        home = _priced(_behind_the_meter(series, options), options)
        return split_by_time(home, HISTORY_DAYS, options)

    return findings(series, periods)


def citylearn_homes(options: Options) -> Periods:
    """The test homes are those of the challenge's last phase."""
    with (files("rlapps_power") / "data/citylearn_homes.npz").open("rb") as file:
        extract = dict(np.load(file))
    clock = np.datetime64("2016-08-01T00:00") + np.arange(len(extract["price"])) * 60
    units, homes = {} if options.tariff else {"price": Unit("$/kWh", 1.0, "price")}, []
    for load_w, solar_w in zip(extract["load_w"], extract["solar_w"], strict=True):
        values = {"load": load_w / 1000, "solar": solar_w / 1000, "price": extract["price"]}
        home = Series(60, clock, values, units, notes=(BUILT_IN,)).at_step(options.step_minutes)
        homes += stretches_of(_priced(home, options), HISTORY_DAYS)
    return Periods(homes[:8], homes[8:10], homes[10:])
