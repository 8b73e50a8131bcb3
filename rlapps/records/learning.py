"""The set of records that a policy learned from, and finding them among others."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from rlapps.policy.runtime import Policy
from rlapps.records import legacy, storage
from rlapps.records.coincidence import kappa
from rlapps.records.digests import HASHED, Groups, Records, is_clock, joined, mixed, span
from rlapps.records.matching import match, near
from rlapps.records.storage import Part
from rlapps.spaces import Booleans, Floats, Integers

LEARNED = "learned records"  # The key in `Problem.offers`.
_FACT = "learned"
_DAY_MS, _MINUTE_MS = 86_400_000, 60_000
_DROPPED_BITS = 24  # Of a digest that is not an id: 40 are enough beside the other columns.

Facts = Mapping[str, Any]
Span = tuple[float, float]
OldPrints = Callable[[], Any] | None


@dataclass(frozen=True, eq=False)
class Seen:
    """For each record."""

    rows: Booleans  # Leave these out of any score of the policy.
    outcomes: Floats  # As the policy learned them; NaN where that is not known.
    ages: Integers  # How many records it learned after that one; 0 where that is not known.
    doubt: str = ""  # Why the other rows may hold some that it learned from.

    @classmethod
    def of(cls, rows: Booleans, doubt: str = "") -> "Seen":
        return cls(rows, np.full(len(rows), np.nan), np.zeros(len(rows), np.int64), doubt)


def _keyed(records: Records, key: str) -> Records:
    first, second = np.frombuffer(bytes.fromhex(key), "<u8")[:2]
    digests: dict[str, Any] = {
        name: mixed(mixed(column ^ first) ^ second) >> np.uint64(_DROPPED_BITS * (name != "ids"))
        for name, column in records.columns.items()
        if name in HASHED
    }
    return Records(**records.columns | digests)


def _checksum(about: object, parts: tuple[Part, ...]) -> str:
    """Of the learned rows alone, so that a policy's file owes nothing to its test."""
    total = sha256(json.dumps(about, sort_keys=True).encode())
    for records, learned in parts:
        total.update(f"{learned.sum()} {list(records.columns)}".encode())
        for column in records.columns.values():
            total.update(column[learned].data)
    return total.hexdigest()


@dataclass(frozen=True, eq=False)
class Learned:
    """Keyed digests of records. They stay in the registry, and a policy's file only names them."""

    key: str
    parts: tuple[Part, ...]  # Oldest first. A file with other columns begins a new one.
    inherited: tuple[Facts, ...] = ()  # The facts of origins whose digests were not at hand.

    @cached_property
    def id(self) -> str:
        return _checksum(self._header, self.parts)[:32]

    @property
    def _header(self) -> dict[str, Any]:
        return {"key": self.key, "inherited": self.inherited}

    @property
    def _count(self) -> int:
        return sum(int(part.learned.sum()) for part in self.parts)

    @property
    def facts(self) -> dict[str, Any]:
        """For `Problem.facts`. The span is rounded outwards, so that it is no record's own time."""
        count = self._count
        if not count and not self.inherited:
            return {}
        spans = [span(old[rows].times) for old, rows in self.parts if rows.any()]
        spans += map(_span_in, self.inherited)
        limits = None
        if spans and all(spans):
            first, last = min(s[0] for s in spans if s), max(s[1] for s in spans if s)
            if is_clock(last):
                first, last = first - first % _DAY_MS, math.ceil(last / _MINUTE_MS) * _MINUTE_MS
            limits = [float(first), float(last)]
        return {_FACT: {"id": self.id, "count": count, "span": limits}}

    def chunks(self) -> Iterator[bytes]:
        return storage.chunks_of(self._header, self.parts)

    def seen(self, records: Records, old_prints: OldPrints = None, name: str = "") -> Seen:
        before = [_seen(records, facts, old_prints, name) for facts in self.inherited]
        rows = np.any([np.zeros(len(records), bool), *(found.rows for found in before)], axis=0)
        result = Seen.of(rows, next((found.doubt for found in before if found.doubt), ""))
        keyed, later = _keyed(records, self.key), self._count
        for old, learned in self.parts:
            found = match(old, learned, keyed)
            known = found.rows & (found.partners >= 0)
            result.rows[found.rows] = True
            result.ages[known] = later - learned.cumsum()[found.partners[known]]
            if old.outcomes is not None:
                result.outcomes[known] = old.outcomes[found.partners[known]]
            later -= int(learned.sum())
        return result


# A run scores its policy before it registers it, while its problem holds the set.
_in_use: WeakValueDictionary[str, Learned] = WeakValueDictionary()


def _at_hand(facts: Facts) -> Learned | None:
    if _FACT not in facts:
        return None
    if found := _in_use.get(id := facts[_FACT]["id"]):
        return found
    if not (stored := storage.read(id)):
        return None
    header, parts = stored
    return Learned(header["key"], parts, tuple(header["inherited"]))


def _merged(earlier: Part, new: Part) -> Part:
    """Rows that were learned before keep their places, and take their latest outcomes."""
    old, learned = earlier
    found = match(old, learned, new.records)
    partners, free = np.where(found.rows, found.partners, -1), learned.copy()
    free[partners[partners >= 0]] = False
    ours, unsure = np.flatnonzero(free), np.flatnonzero(found.rows & (partners < 0))
    if len(ours) and len(unsure):  # Of equal rows, it does not matter which is which.
        keys = (side.key(*old.columns) for side in (old[ours], new.records[unsure]))
        equal = Groups.of(*keys).partners()
        partners[unsure] = np.where(equal < 0, -1, ours[equal])
    # Held-out rows keep their places too, where they are known, so that the file's order holds.
    partners = np.where(found.rows, partners, found.partners)
    again, kept = partners >= 0, np.append(learned, np.ones((partners < 0).sum(), bool))
    merged, learned = joined([old, new.records[~again]]), np.append(learned, new.learned[~again])
    kept[partners[again]] = True
    learned[partners[again & new.learned]] = True
    if merged.outcomes is not None and new.records.outcomes is not None:
        merged.outcomes[partners[again & new.learned]] = new.records.outcomes[again & new.learned]
    return Part(merged[kept], learned[kept])


def learned(
    training: Records,
    held_out: Records | Booleans | None = None,
    origin: Policy | Learned | None = None,
) -> Learned:
    """The set for `Problem.offers[LEARNED]`. With an `origin`, it holds that one's records too.

    `training` is all that shapes the policy, validation included, and `held_out` the file's rest.
    Where those do not come last, give the whole file, and as `held_out` flags for its rows.
    """
    if isinstance(held_out, np.ndarray):
        records, rows = training, ~held_out
    else:
        records = training if held_out is None else joined([training, held_out])
        rows = np.arange(len(records)) < len(training)
    facts = origin.manifest.facts if isinstance(origin, Policy) else {}
    before = origin if isinstance(origin, Learned) else _at_hand(facts)
    if before is None:
        # Only those who have all of the data can work the key out, and a seed gives one file.
        key = _checksum("key", (Part(records, rows),))
        kept = {name: facts[name] for name in (_FACT, *legacy.keys_in(facts)) if name in facts}
        before = Learned(key, (), (kept,) if kept else ())
    parts, new = list(before.parts), Part(_keyed(records, before.key), rows)
    if parts and parts[-1].records.columns.keys() == records.columns.keys():
        new = _merged(parts.pop(), new)
    result = replace(before, parts=(*parts, new))
    return _in_use.setdefault(result.id, result)


def _span_in(facts: Facts) -> Span | None:
    if _FACT not in facts:
        return legacy.span_in(facts)
    limits = facts[_FACT]["span"]
    return (limits[0], limits[1]) if limits else None


def learned_units(records: Records, policy: Policy) -> Booleans:
    """The records of units that it learned from, if those still get the actions that they got.

    If they do not, they were drawn anew, or are other people under the same numbers.
    """
    rows = np.zeros(len(records), bool)
    if not (known := _at_hand(policy.manifest.facts)) or records.units is None:
        return rows
    new = _keyed(records, known.key)
    for old in (old[learned] for old, learned in known.parts if old.units is not None):
        _, ours, theirs = np.intersect1d(old.key("units"), new.key("units"), return_indices=True)
        if len(ours) and kappa(old[ours], new[theirs], "actions") > 0.8:
            rows |= np.isin(new.key("units"), old.key("units"))
    return rows


def suspects(times: Floats, policy: Policy) -> Booleans:
    """Of records with no ids, those whose times let them be ones that it learned from.

    Only these need be hashed and given to `seen`, which on a long log is far quicker.
    """
    known, theirs = _at_hand(policy.manifest.facts), span(times)
    spans = [span(old.times) for old, _ in known.parts] if known and not known.inherited else []
    ours = [s for s in spans if s and theirs and is_clock(s[1]) == is_clock(theirs[1])]
    if not ours or len(ours) < len(spans):
        return np.ones(len(times), bool)
    return near(times, (min(s[0] for s in ours), max(s[1] for s in ours)))


def span_of(policy: Policy) -> Span | None:
    """The first and the last time that it may have learned from, if its records had times."""
    return _span_in(policy.manifest.facts)


def _seen(records: Records, facts: Facts, old_prints: OldPrints, name: str) -> Seen:
    nothing = np.zeros(len(records), bool)
    if _FACT not in facts:
        if not legacy.keys_in(facts):
            return Seen.of(nothing)
        return Seen.of(*legacy.seen(records, facts, old_prints, name))
    if found := _at_hand(facts):
        return found.seen(records, old_prints, name)
    ours, theirs, times = _span_in(facts), span(records.times), records.times
    if ours and theirs and times is not None and is_clock(ours[1]) == is_clock(theirs[1]):
        return Seen.of(~((times < ours[0]) | (times > ours[1])))
    return Seen.of(
        nothing,
        "this registry does not know which records it learned from, and no times rule these out",
    )


def seen(records: Records, policy: Policy, old_prints: OldPrints = None) -> Seen:
    """Which of the records the policy may have learned from.

    `old_prints` is called only for a policy from version 0.3.0 or before: see `legacy`.
    """
    facts, trained = policy.manifest.facts, policy.manifest.provenance
    if _FACT in facts and trained and not (trained.data or trained.origin or _at_hand(facts)):
        facts = {}  # It learned from a task's own data, whose dates say nothing of a user's.
    return _seen(records, facts, old_prints, policy.name)
