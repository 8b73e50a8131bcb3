"""Which rows of a new file are rows of an old one.

An id, or a time and a unit, tells outright. Without those, fresh rows equal old ones by chance, so
nothing is left out until the overlap is shown to be beyond chance. Then all that may be a learned
row goes, unless the rows can be told exactly. Leaving rows out by their action or their outcome
would bias an estimate on the rest.
"""

from dataclasses import dataclass, replace

import numpy as np

from rlapps.records.alignment import align, is_thinned
from rlapps.records.coincidence import collision_rate, evidence, is_enough, kappa, overlap
from rlapps.records.digests import Groups, Records, is_clock, sharing, span
from rlapps.spaces import Booleans, Floats, Integers

_SLACK_MS = 26 * 3600e3  # By which another time zone, or a date in place of a time, moves a row.
_PLACE, _ROW = ("times", "contexts"), ("times", "contexts", "actions", "outcomes")


@dataclass(frozen=True, eq=False)
class Match:
    """For each new row."""

    rows: Booleans  # Whether it may have been learned from.
    partners: Integers  # The old row that it is, or -1 if that is not known.

    @classmethod
    def none(cls, count: int) -> "Match":
        return cls(np.zeros(count, bool), np.full(count, -1))

    @classmethod
    def of(cls, partners: Integers, learned: Booleans) -> "Match":
        return cls((partners >= 0) & learned[partners], partners)

    def add(
        self, found: "Match | None", new: Integers | slice, old: Integers | None = None
    ) -> None:
        """Take in what was found among some of the rows."""
        if found:
            self.rows[new] |= found.rows
            partners = found.partners if old is None else old[found.partners]
            self.partners[new] = np.where(found.partners < 0, -1, partners)


def _comparable(old: Records, new: Records) -> tuple[Records, Records]:
    """With the columns that both have, and that can mean the same in both."""
    names = old.columns.keys() & new.columns.keys()
    ours, theirs = span(old.times), span(new.times)
    if not (ours and theirs and is_clock(ours[1]) == is_clock(theirs[1])):
        names -= {"times"}
    if "units" in names and not sharing(old, new, "units").any():
        names -= {"units"}  # They may have been given new pseudonyms.
    first, second = (Records(**{name: s.columns[name] for name in names}) for s in (old, new))
    return first, second


def _resolved(old: Records, learned: Booleans, new: Records, key: tuple[str, ...]) -> Match:
    """All in a group with a learned row. But from groups that are still whole, just those rows."""
    groups = Groups.of(old.key(*key), new.key(*key))
    rows, partners = groups.holding(learned), np.full(len(new), -1)
    ours, theirs = groups.lone_pairs()
    partners[theirs] = ours
    several = (groups.in_old * groups.in_new) > 1
    ours, theirs = np.flatnonzero(several[groups.old]), np.flatnonzero(several[groups.new])
    if not len(ours):
        return Match(rows, partners)
    equal = Groups.of(old[ours].key(*key, *_ROW), new[theirs].key(*key, *_ROW))
    found, group = equal.partners(), groups.new[theirs]
    paired = found >= 0
    whole = (np.bincount(group[paired], minlength=len(several)) == groups.in_old)[group]
    # Where more has changed, a group is whole only by the luck of its outcomes.
    intact = paired.sum() >= 0.98 * len(ours)
    repeats = (equal.in_old[equal.new] > 0)[~paired]
    doubled = repeats.sum() >= 0.9 * len(repeats) and (equal.in_old[equal.old] == 1).mean() > 0.5
    if intact and key != ("ids",):
        told = whole & (paired | (not doubled))
        rows[theirs[told]] = (paired & learned[ours[found]])[told]
    else:  # Rows with one action may swap outcomes, if all were learned and no other has come.
        found = Groups.of(*(s.key(*key, "actions") for s in (old[ours], new[theirs]))).partners()
        known = np.bincount(groups.old[learned], minlength=len(several))
        told = ((known == groups.in_old) & (known == groups.in_new))[group]
    partners[theirs[told]] = np.where(found < 0, -1, ours[found])[told]
    return Match(rows, partners)


def _identified(
    old: Records, learned: Booleans, new: Records, key: tuple[str, ...]
) -> Match | None:
    """If the key tells rows apart. Row numbers and a timetable do so too, but recur in any log."""
    groups = Groups.of(old.key(*key), new.key(*key))
    ours, theirs = groups.lone_pairs()
    shared = np.count_nonzero(groups.in_old * groups.in_new)
    if key == ("ids",) and not len(ours):
        return _resolved(old, learned, new, key) if shared else None
    if not len(ours) or (key != ("ids",) and (groups.in_old[groups.old] == 1).mean() < 0.9):
        return None
    before, after = old[ours], new[theirs]
    if kappa(before, after, "actions") < 0.99:
        return None
    same_contexts = kappa(before, after, "contexts") >= (0.5 if key == ("ids",) else 0.9)
    if not same_contexts and (old.outcomes is None or kappa(before, after, "outcomes") < 0.9):
        return None
    if key != ("ids",):
        alike = old.key("actions", "contexts" if same_contexts else "outcomes")
        surprise = -len(ours) * np.log(collision_rate(alike))
        if not (is_enough(surprise) or is_enough(evidence(old, new, (), key))):
            return None
    return _resolved(old, learned, new, key)


def _recognised(old: Records, learned: Booleans, new: Records) -> Match | None:
    """By what the rows hold: first in their order, and then the rest in any."""
    if old.units is not None:
        old, new = (replace(s, contexts=s.key("contexts", "units"), units=None) for s in (old, new))
    lined = align(old, learned, new)
    if lined is None:
        only_learned = len(new) == learned.sum() < len(old)
        if overlap(old, new) or (only_learned and overlap(old[learned], new)):
            return _resolved(old, learned, new, _PLACE)
        return None
    match, left = Match.of(lined.partners, learned), np.ones(len(old), bool)
    left[lined.partners[lined.partners >= 0]] = False
    ours, theirs = np.flatnonzero(left), np.flatnonzero(lined.partners < 0)
    before, after = old[ours], new[theirs]
    possible = Groups.of(before.key(*_PLACE), after.key(*_PLACE)).holding(learned[ours])
    match.rows[theirs] = possible & lined.beside[theirs]
    if possible.any() and overlap(before, after):
        match.add(_resolved(before, learned[ours], after, _PLACE), theirs, ours)
    return match


def near(times: Floats, limits: tuple[float, float]) -> Booleans:
    """The times that could be those of rows within these limits."""
    return ~((times < limits[0] - _SLACK_MS) | (times > limits[1] + _SLACK_MS))


def _near(times: Records, others: Records) -> Integers:
    """The rows that could be among the others, by their times."""
    if times.times is None or not (limits := span(others.times)):
        return np.arange(len(times))
    return np.flatnonzero(near(times.times, limits))


def _strict(records: Records) -> Records:
    """Against the word of their times or ids, rows are the same only if their outcomes are too."""
    actions = None if records.actions is None else records.key("actions", "outcomes")
    return replace(records, times=None, actions=actions)


def _by_ids(old: Records, learned: Booleans, new: Records) -> Match | None:
    """Where a row's context differs too, it may have been revised, or the rows numbered anew."""
    if not (found := _identified(old, learned, new, ("ids",))):
        return None
    paired = found.partners >= 0
    confirmed = paired & (old.contexts[found.partners] == new.contexts)
    if (paired & ~confirmed).any():
        left = np.ones(len(old), bool)
        left[found.partners[confirmed]] = False
        rest = (replace(side, ids=None) for side in (old[left], new[~confirmed]))
        if more := _searched(next(rest), learned[left], next(rest), same_clock=True):
            found.rows[~confirmed] |= more.rows
    return found


def _by_results(old: Records, learned: Booleans, new: Records) -> Match | None:
    """A feature that was rounded or spelled anew changes every context, but not the rows' order."""
    if old.actions is None or old.outcomes is None:
        return None
    ours, theirs = (replace(s, contexts=s.key("outcomes"), units=None) for s in (old, new))
    if not (lined := align(ours, learned, theirs)):
        return None
    found = Match.of(lined.partners, learned)
    return replace(found, rows=found.rows | (lined.beside & (lined.partners < 0)))


def _by_first_copies(old: Records, learned: Booleans, new: Records) -> Match | None:
    """Where exports overlap, each old row is there several times, and so pairs with none."""
    _, firsts, copies = np.unique(new.key(*new.columns), return_index=True, return_inverse=True)
    by_chance = 1 - len(np.unique(old.key(*old.columns))) / len(old)
    if 1 - len(firsts) / len(new) < 2 * by_chance + 0.1:
        return None
    kept = np.sort(firsts)
    found = _identified(old, learned, new[kept], ("times", "units"))
    if not (found := found or _recognised(old, learned, new[kept])):
        return None
    places = np.searchsorted(kept, firsts)[copies]
    partners = np.full(len(new), -1)
    partners[kept] = found.partners
    return Match(found.rows[places], partners)


def _searched(old: Records, learned: Booleans, new: Records, same_clock: bool) -> Match | None:
    if old.ids is not None and (found := _by_ids(old, learned, new)):
        return found
    new_ids = old.ids is not None and not sharing(old, new, "ids").any()
    count, ours = len(new), _near(old, new)
    theirs = slice(None) if new.times is None else _near(new, old)
    old, learned, new, found = old[ours], learned[ours], new[theirs], None
    if not learned.any() or not len(new):
        return None
    if old.times is None:
        sides = (_strict(side) if new_ids else side for side in (old, new))
        found = _recognised(next(sides), learned, next(sides))
        found = found or (None if new_ids or same_clock else _by_results(old, learned, new))
    else:
        found = _identified(old, learned, new, ("times", "units")) or _recognised(old, learned, new)
        found = found or _by_first_copies(old, learned, new)
        if not (found or same_clock or new_ids):
            found = _recognised(_strict(old), learned, _strict(new))
    if not (found or new_ids) and is_thinned(old, new):
        dated = sharing(old, new, "times").any()
        found = _resolved(old, learned, new, _PLACE if dated else ("contexts",))
    match = Match.none(count)
    match.add(found, theirs, ours)
    return match


def match(old: Records, learned: Booleans, new: Records) -> Match:
    """The old rows that were not `learned` from were held out."""
    if not learned.any() or not len(new):
        return Match.none(len(new))
    old, new = _comparable(old, new)
    start = new[: len(old)].columns
    grown = all(np.array_equal(its, start[k], equal_nan=True) for k, its in old.columns.items())
    first = len(old) * grown
    rest = _searched(old, learned, new[first:], same_clock=grown) if first < len(new) else None
    found = Match.none(len(new))
    if grown:
        found.add(Match.of(np.arange(len(old)), learned), slice(first))
    found.add(rest, slice(first, None))
    return found
