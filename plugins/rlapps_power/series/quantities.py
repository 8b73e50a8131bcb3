"""The roles of a series' columns: the words of their headings, and their units."""

import re

import numpy as np

from rlapps.api import Column
from rlapps.api.tables import MISSING, TIMES_OF_DAY, Unit

MONEY = (
    r"prices?|pricing|tariff|rate|cost|lb?mp|spp|rrp|hoep|(strom|spot|markt|börsen)?preis|prix"
    r"|precio|prezzo|prijs"
)
FORECAST = r"predict\w*|forecast\w*|scheduled"
EXPORT = r"export\w*|feed ?in|sell\w*|einspeis\w*|injection"
LOAD = r"load|consumption|consumed|usage|demand|equipment electric power|verbrauch|consommation"
SOLAR = r"solar|pv|photovoltaic|generation|production|yield|erzeugung"

_KILO = {"": 1e-3, "k": 1.0, "m": 1e3}
_CURRENCIES = {"€": "EUR", "£": "GBP", "$": "$", "¥": "¥"}
_HUNDREDTH = re.compile(  # The case of GBp tells pence from pounds.
    r"(?i)(?:€|\$|eur|euro|us)?-?(?:c|cts?|¢)[€$]?|.*cent(?:s|imes?)?|p|pence|[oöø]re|rp|rappen|gr"
    r"|gbx|(?-i:GBp)"
)


def price_unit(text: str) -> Unit | None:
    """Its factor gives money per kWh."""
    spaced = text.replace("_", " ")
    found = re.search(r"(?i)([^\s\[(/]*)\s*(?:/|\bper\b)?\s*\b([km]) ?wh[re]?\b", spaced)
    if not found:
        return None
    money, per = found[1].rstrip("."), 1 / _KILO[found[2].lower()]
    energy = "kWh" if per == 1 else "MWh"
    if _HUNDREDTH.fullmatch(money):
        return Unit(f"cents/{energy}", per / 100, "price")
    code = money.upper() if re.fullmatch("(?!per|day|net)[a-z]{3}", money.lower()) else "money"
    return Unit(f"{_CURRENCIES.get(money, code)}/{energy}", per, "price")


def currency_of(unit: Unit) -> str:
    money = unit.name.partition("/")[0]
    return money if unit.kind == "price" and not money.islower() else ""


def power_unit(text: str) -> Unit | None:
    """Its factor gives kW, kWh in the interval, or a share of the rated power."""
    spaced = re.sub(r"kilowatt(?:.?(h)ours?|s)?", r"kw\1", text.replace("_", " ").casefold())
    spaced = re.sub(r"wh ?/ ?(hh|interval)", "wh", spaced)
    if found := re.search(r"\b(k?) ?w ?/ ?k ?wp?\b", spaced):
        return Unit(f"{found[1]}W/kW", _KILO[found[1]], "share")
    if "%" in spaced or re.search(r"\bp\.?u\b", spaced):
        return Unit("%", 0.01, "share") if "%" in spaced else Unit("pu", 1.0, "share")
    if found := re.search(r"(?<!/)\b(?:([km])[ -]?)?w(?:[ .·-]?(h))?\b(?! ?/)", spaced):
        name = f"{(found[1] or '').replace('m', 'M')}W{found[2] or ''}"
        return Unit(name, _KILO[found[1] or ""], "energy" if found[2] else "power")
    volume = re.search(r"\b(?:therms?|[ch]cf|gal|gallons|m3|m³)\b", spaced)
    return volume and Unit(volume[0], 1.0, "gas or water")


def quantity(role: str, mentions: str, unless: str, unit: str, *best: str) -> Column:
    """A price or a power. `unit` is the option `ROLE_unit`, and `best` are whole headings."""
    return Column(
        role,
        "number",
        required=False,
        missing=MISSING,
        patterns=best,
        mentions=mentions,
        unless=f"{FORECAST}|{unless}",
        across=TIMES_OF_DAY,
        units=price_unit if role.endswith("price") else power_unit,
        unit=unit,
        unit_option=f"--option {role}_unit=UNIT",
        within=(-np.inf, np.inf),
    )


def market_price(mentions: str, unless: str, unit: str) -> Column:
    """AEMO's reports have other prices, ENTSO-E's an empty one, and an LMP has its parts."""
    best = "rrp|total lmp.*", "price|day ahead price.*"
    return quantity("price", mentions, f"{unless}|congestion|loss(es)?", unit, *best)
