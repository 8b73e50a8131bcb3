"""Green Button's XML, an Atom feed of NAESB ESPI resources, as a table of electricity readings."""

import calendar
import re
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from xml.parsers import expat

import pyarrow as pa

from rlapps.api import UserError
from rlapps.api.tables import NoColumnError, fault_at, open_bytes

MAX_BYTES = 500 * 2**20
_RESOURCES = ("UsagePoint", "MeterReading", "ReadingType", "LocalTimeParameters", "IntervalBlock")
_UNITS = {"72": "Wh", "38": "W"}
_ELECTRICITY = ("0", "1", "2")  # Of `commodity`: unstated, or metered at either voltage.
_REVERSE, _NET = "19", "4"
_FORWARD = ("1", "0", "20")  # Also unstated, and total.
_DEEPEST = 50


class _Reading(NamedTuple):
    line: int
    fields: dict[str, str]


@dataclass(eq=False)
class _Entry:
    line: int
    kind: str = ""
    fields: dict[str, str] = field(default_factory=dict)
    links: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    readings: list[_Reading] = field(default_factory=list)
    before: dict[str, "_Entry"] = field(default_factory=dict)  # The latest of each kind.


class _Feed:
    def __init__(self, path: Path) -> None:
        self.path, self.entry, self.text = path, _Entry(1), list[str]()
        self.open: list[str] = []
        self.entries: list[_Entry] = []
        self.latest: dict[str, _Entry] = {}
        self.linked: dict[tuple[str, str], _Entry] = {}
        self.parser = parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler, parser.EntityDeclHandler = self.text.append, self._entity
        try:
            with open_bytes(path, MAX_BYTES) as file:
                parser.Parse(file.read().lstrip(), True)
        except (expat.ExpatError, LookupError, ValueError) as error:
            raise UserError(f"{path} is not well-formed XML: {error}.") from None
        for entry in self.entries:
            for href in entry.links["self"] + entry.links["related"]:
                self.linked.setdefault((entry.kind, href), entry)

    def _entity(self, *declaration: Any) -> None:
        cause = "it declares an entity, which no Green Button file does."
        raise fault_at(self.path, self.parser.CurrentLineNumber, cause)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        name, line = tag.rpartition(":")[2], self.parser.CurrentLineNumber
        self.open.append(name)
        self.text.clear()
        if len(self.open) > _DEEPEST:
            raise fault_at(self.path, line, "its elements are nested too deeply.")
        if name == "entry" or (name in _RESOURCES and self.entry.kind not in ("", name)):
            self.entry = _Entry(line)
        if name in _RESOURCES and not self.entry.kind:
            self.entry.kind, self.entry.before = name, dict(self.latest)
            self.latest[name] = self.entry
            self.entries.append(self.entry)
        elif name == "link":
            self.entry.links[attributes.get("rel", "")].append(
                attributes.get("href", "").rstrip("/")
            )
        elif name == "IntervalReading":
            self.entry.readings.append(_Reading(line, {}))

    def _end(self, tag: str) -> None:
        name = self.open.pop()
        if text := "".join(self.text).strip():
            inside = "IntervalReading" in self.open and self.entry.readings
            (self.entry.readings[-1].fields if inside else self.entry.fields).setdefault(name, text)
        self.text.clear()

    def find(self, kind: str, entry: _Entry) -> _Entry:
        """By their links, or by the order of the feed, since some utilities write none."""
        own = [*entry.links["up"], *entry.links["self"]]
        above = [href.rsplit("/", cut)[0] for href in own for cut in (0, 1, 2)]
        hrefs = entry.links["related"] if kind in ("ReadingType", "LocalTimeParameters") else above
        found = (self.linked.get((kind, href)) for href in hrefs)
        return next(filter(None, found), entry.before.get(kind) or self.latest.get(kind, _Entry(0)))


@lru_cache(256)
def _change_of_clocks(rule: str, year: int) -> datetime:
    """ESPI's DstRuleType packs the month, an operator, the day, the weekday, hours and seconds."""
    bits = int(rule, 16)
    month, operator, day, weekday = bits >> 28, bits >> 25 & 7, bits >> 20 & 31, bits >> 17 & 7
    last_week = calendar.monthrange(year, month)[1] - 6
    earliest = datetime(year, month, day if operator < 2 else min(7 * operator - 13, last_week))
    days = (weekday - earliest.isoweekday()) % 7 if operator else 0
    return earliest + timedelta(days, bits & 4095, hours=bits >> 12 & 31)


def _local_time(start: int, clock: dict[str, str]) -> str:
    moment, offset = datetime.fromtimestamp(start, UTC), int(clock.get("tzOffset", 0))
    rules = [clock.get(name, "FFFFFFFF") for name in ("dstStartRule", "dstEndRule")]
    if (saving := int(clock.get("dstOffset", 0))) and all(0 < int(r, 16) >> 28 < 13 for r in rules):
        standard = moment.replace(tzinfo=None) + timedelta(seconds=offset)
        begins, ends = (_change_of_clocks(rule, standard.year) for rule in rules)
        ends -= timedelta(seconds=saving)
        offset += saving * ((begins <= standard) ^ (ends <= standard) ^ (ends < begins))
    return moment.astimezone(timezone(timedelta(seconds=offset))).isoformat()


def _number(text: str, power: int) -> float:
    """Infinity is an impossible reading."""
    try:
        return float(f"{text}e{power}" if text else "nan")
    except ValueError:
        return float("inf")


class _Channel(NamedTuple):
    """Of one meter and direction, the first in order is used."""

    meter: str
    direction: str
    is_power: bool
    is_register: bool
    seconds: int


def _channels(feed: _Feed) -> dict[_Channel, list[tuple[str, float]]]:
    """Readings of electricity that last an hour at most, each with its local time."""
    points = [entry for entry in feed.entries if entry.kind == "UsagePoint"]
    numbers = {point: str(number) for number, point in enumerate(points, 1)}
    found = defaultdict(list)
    for block in (entry for entry in feed.entries if entry.readings):
        meter_reading = feed.find("MeterReading", block)
        owner = meter_reading if meter_reading.links["related"] else block
        point, about = feed.find("UsagePoint", owner), feed.find("ReadingType", owner).fields
        clock = feed.find("LocalTimeParameters", point).fields
        electric = about.get("commodity", "0") in _ELECTRICITY and about.get("uom") in _UNITS
        if not electric or point.fields.get("kind", "0") != "0":
            continue
        flow, is_power = about.get("flowDirection", "1"), _UNITS[about["uom"]] == "W"
        is_register = about.get("accumulationBehaviour") in ("1", "2", "3", "9")
        channel = (
            numbers.get(point, "1"),
            "1" if flow in _FORWARD else flow,
            is_power,
            is_register,
        )
        for line, fields in block.readings:
            try:
                seconds = int(fields.get("duration", about.get("intervalLength", 3600)))
                when = _local_time(int(float(fields["start"])), clock)
                power = int(about.get("powerOfTenMultiplier", 0))
            except (KeyError, ValueError, OverflowError, OSError):
                cause = "this reading's start, duration, multiplier or local time is not valid."
                raise fault_at(feed.path, line, cause) from None
            if seconds <= 3600:
                value = _number(fields.get("value", ""), power)
                found[_Channel(*channel, seconds)].append((when, value))
    return found


def green_button_rows(path: Path) -> Any:
    """An Arrow table with the columns start, meter, and load or import and export; or None."""
    if path.is_dir():
        return None
    with open_bytes(path) as file:
        if not re.match(rb"\W{0,200}<(\?xml|!--|!DOCTYPE|(\w+:)?(feed|entry)\b)", file.read(300)):
            return None
    channels = _channels(_Feed(path))
    flows = {channel[:2] for channel in channels}
    rows: dict[tuple[str, str], dict[str, Any]] = {}
    headings, kinds, clashing = dict[str, None](), dict[tuple[str, str], Any](), []
    for channel in sorted(channels):
        meter, direction = channel[:2]
        role = {"1": "import" if (meter, _REVERSE) in flows else "load", _REVERSE: "export"}
        role |= {} if {(meter, "1"), (meter, _REVERSE)} <= flows else {_NET: "load"}
        outdone = direction != _NET and _NET in role and (meter, _NET) in flows
        kind = kinds.setdefault((meter, direction), channel[2:4])
        if direction not in role or outdone or kind != channel[2:4]:
            continue
        heading = f"{role[direction]} ({'W' if channel.is_power else 'Wh'})"
        headings[heading] = None
        # A meter may have changed its step, or give the same time at two steps.
        finer = {
            when[:13] + when[19:] for (m, when), r in rows.items() if m == meter and heading in r
        }
        for when, value in channels[channel]:
            if when[:13] + when[19:] not in finer:
                row = rows.setdefault((meter, when), {"start": when, "meter": meter})
                if heading in row:
                    clashing.append({"start": when, "meter": meter, heading: value})
                row.setdefault(heading, value)
    if not rows:
        raise NoColumnError(
            f"{path} has no Green Button readings of electricity, by the hour or finer."
        )
    every = [*rows.values(), *clashing]
    return pa.table({h: [row.get(h) for row in every] for h in ("start", "meter", *headings)})
