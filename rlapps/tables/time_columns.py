"""Which columns tell the time: one, or a date beside a time of day, an hour or an interval."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Literal

from rlapps.tables.columns import Across, Column, has_word, ranked, words
from rlapps.tables.dates import CLOCK, is_date
from rlapps.tables.parts import Header

PARTS = ("date", "clock", "year", "month", "day", "hour", "minute", "interval", "repeated")
START = r"start\w*|from|begin\w*|von|d[eé]but"
END = r"end|ending|ends|ended|until|to|bis|ende|fin"
HOUR_ENDING = r"(?:hour|hr) ?end\w*|he"

TIME_WORDS = (
    r"\w*(?:time|stamp|date|datum|zeit|stempel)|times|ts|mtu|day|period|interval|utc|gmt|hour"
    r"|fecha|hora|data|ora|heure|jour|horodat\w*|tijd\w*"
)
_NOT_THE_ROWS = r"creat\w*|publish\w*|updat\w*|modif\w*|changed|posted|export\w*|birth\w*|zone"
_USUAL = (
    r"(device |display |local )?(time ?stamp|date ?time|date and time)",
    rf"(?!.*\b(?:{END}|{_NOT_THE_ROWS})\b).*\b(?:{TIME_WORDS}|{START})\b.*",
    rf"(?!.*\b(?:{_NOT_THE_ROWS})\b).*\b(?:{TIME_WORDS}|{END})\b.*",
    r".*",
)
_COUNTS = {
    "year": r"year|yr|jahr|ann[eé]e|a[ñn]o",
    "month": r"month|mo|monat|mois|mes",
    "day": r"day|dy|day of month|tag|jour|d[ií]a",
    "hour": r"(\w+ |delivery)?(hour|hr|stunde|heure|hora|ora)( (of day|\w+ing|end|start))?"
    r"|he|hb|ope?r hr|hours|hourending",
    "minute": r"minute|min",
    "interval": r"(\w+ |settlement|delivery)?(interval|period|periodo)( (id|number|no))?"
    r"|half ?hour|quarter ?hour",
}
_REPEATED = r"repeated hour( flag)?|dst ?flag"
COUNT = r"(\d{1,4})(?:[.,]0+|(?::00){1,2}|(\s*[-\u2013]\s*\d\d?))?[*xX]?"
_OF_DAY = r"\d\d?(?:(?::\d\d){1,2}(?:\s*[ap]\.?m\.?)?|\s*[ap]m)"
# For the role "time" of a table with a row for each day: 0:30, 1 AM, 00:00-00:15, HE01, 48.
TIMES_OF_DAY = Across(
    r"(?:(?:h|he|hb|hh|hr|hour|hour.?ending|hora|ora|stunde|p|sp|period|interval|q|k?wh?)[\W_]*)?"
    rf"({_OF_DAY}(?:\s*(?:-|\u2013|to)\s*{_OF_DAY})?|\d{{1,3}}(?:\s*-\s*\d\d?)?[*x]?)"
    r"(?:\s*(?:h|uhr)|[\s_]*[km]?wh?)?(?:\s*[\[(].*)?",
    "time",
    least=23,
)

Holding = Literal["moment", "date", "clock", "count", "nothing", "other"]


@lru_cache(2**14)
def _holding(cell: str, numbers_too: bool) -> Holding:
    if ":" not in cell and re.fullmatch(COUNT, cell):
        return "count"
    if re.match(rf"(?i){CLOCK}($|\s*(-|\u2013|to)\s*\d)", cell):
        return "clock"
    if re.fullmatch(r"(\d{5}|\d{9,19})([.,]\d+)?", cell):
        return "other" if not numbers_too else "date" if len(cell) == 5 else "moment"
    day, *clock = re.split(r"[\s,T]+(?=\d\d?(?::|\s*[apAP][mM]))|(?<=\d{8})[:T]", cell, maxsplit=1)
    if not is_date(day) or (day.isdecimal() and not clock and not numbers_too):
        return "other"
    return "moment" if clock and not re.fullmatch(r"[0:.]*Z?", clock[0]) else "date"


def are_clock_digits(cells: list[str]) -> bool:
    """Times of day with no colon, from 0015 to 2400. A spreadsheet drops their first zeros."""
    distinct = {*cells} - {""}
    if len(distinct) < 3 or not all(re.fullmatch(r"([012]?\d?[0-5])?[05]", c) for c in distinct):
        return False
    return min(map(int, distinct)) <= 100 < max(map(int, distinct)) <= 2400


def holding(cells: list[str], numbers_too: bool = True) -> Holding:
    """What most of a column's first cells hold. Bare numbers need a heading that says so."""
    if numbers_too and are_clock_digits(cells):
        return "clock"
    kinds = [_holding(cell[:80], numbers_too) for cell in [*filter(None, cells)][:60]]
    dated = sum(kind in ("moment", "date") for kind in kinds)
    if kinds and 2 * dated >= len(kinds):
        return "moment" if "moment" in kinds else "date"
    return max(dict.fromkeys(kinds), key=kinds.count, default="nothing")


def time_columns(
    header: Header, column: Column, own: list[int], named: Mapping[str, list[int]], taken: set[int]
) -> tuple[dict[str, int], bool]:
    """Places by part, with "" for the date or the whole; and whether its values are no times.

    `own` is the column that the user named for the role, and `named` those for its parts.
    """
    headings = header.headings
    free = [i for i in range(len(headings)) if i not in taken]
    free = [i for i in free if not has_word(headings[i], column.unless)]
    parts = {part: found[0] for part, found in named.items() if found}

    def holds(place: int) -> Holding:
        timely = place in (*own, *parts.values()) or has_word(
            headings[place], f"{TIME_WORDS}|{START}"
        )
        return holding(header.sample(place), timely or column is searched)

    def find(part: str, pattern: str, kinds: tuple[Holding, ...]) -> None:
        suited = (i for i in free if re.fullmatch(pattern, words(headings[i])))
        found = [i for i in suited if i not in parts.values() and holds(i) in kinds]
        if found and part not in named:
            parts[part] = min(found, key=lambda i: has_word(headings[i], END))

    searched = column if column.patterns or column.also else replace(column, patterns=_USUAL)
    suited = [*dict.fromkeys(i for found in ranked(headings, searched) for i in found if i in free)]
    # A row of a preamble, such as "Total,817.4", stands above dates too.
    worded = [i for i in suited[:50] if not re.fullmatch(r"\d[\d\W]{2,}([AP]M)?", headings[i])]
    dated = [i for i in worded if holds(i) in ("moment", "date")]
    dated = [i for i in dated if not column.fits or column.fits([*filter(None, header.sample(i))])]
    if own and holds(own[0]) in ("clock", "count"):
        parts["clock" if holds(own[0]) == "clock" else "hour"] = own[0]
        find("date", _USUAL[2], ("date",))
    elif own:
        parts["date"] = own[0]
    elif dated and not parts.keys() & {"date", "year"}:
        parts["date"] = dated[0]
    if "date" not in parts:
        for part in ("year", "month", "day"):
            find(part, _COUNTS[part], ("count",))
        if not parts.keys() >= {"year", "month", "day"}:
            plain = own or [i for i in suited if has_word(headings[i], "time|timestamp|date")]
            return ({"": plain[0]}, True) if plain and (own or column.required) else ({}, False)
    if "date" not in parts or holds(parts["date"]) == "date":
        if "hour" not in parts:
            find("clock", rf".*\b(?:{TIME_WORDS}|{START}|{END}|{HOUR_ENDING})\b.*", ("clock",))
        hourly = "clock" not in parts or has_word(headings[parts["clock"]], HOUR_ENDING)
        for part in ("hour", "minute", "interval") if "clock" not in parts else ("interval",):
            if hourly and (part != "minute" or "hour" in parts):
                find(part, _COUNTS[part], ("count",))
        if not own and not any(named.values()):
            timely = [i for i in dated if not has_word(headings[i], _NOT_THE_ROWS)]
            if len(parts) > 1:  # Its periods may count from another hour than midnight.
                timely = [i for i in timely if has_word(headings[i], f"{START}|trading interval")]
            parts = next(({"date": i} for i in timely if holds(i) == "moment"), parts)
    find("repeated", _REPEATED, ("other", "count"))
    whole = parts.pop("date") if "date" in parts else parts["day"]
    return {"": whole} | parts, False
