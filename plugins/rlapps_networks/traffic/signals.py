"""A signal's plan: its phases, the changes between them, and the times that must be kept.

Lamps are written as in SUMO, a letter for each movement: G has the right of way, g must yield,
y is yellow and r is red.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from rlapps.api import Floats
from rlapps_networks.traffic.options import MAX_RED_S, MIN_GREEN_S

_RIGHTS = {"G": 1.0, "O": 1.0, "g": 0.5, "s": 0.5, "o": 0.5}
_USUAL_YELLOW_S, _LONGEST_ALL_RED_S = 3, 9
_LONGEST_CYCLE_S = 3600
_NEVER = 1e30


class Interval(NamedTuple):
    lamps: str
    seconds: int
    least_s: int = 0
    name: str = ""


class UncontrollableError(ValueError):
    """Why a signal has to be left to its own program."""


def _rights(lamps: str) -> Floats:
    return np.array([_RIGHTS.get(lamp, 0.0) for lamp in lamps])


def _has_yellow(lamps: str) -> bool:
    return "y" in lamps.lower()


@dataclass(frozen=True, eq=False)
class Signal:
    """A `program` that starts whenever the clock is at `offset_s`, modulo its length."""

    name: str
    program: tuple[Interval, ...]
    offset_s: int
    movements: tuple[tuple[str, ...], ...]  # The lanes behind each lamp; none for a crossing.

    def require_controllable(self) -> None:
        if len(self._green_places) < 2 or not self.lanes:
            raise UncontrollableError("has fewer than two green phases for vehicles")
        if self.cycle_s > _LONGEST_CYCLE_S:
            raise UncontrollableError("has a cycle of over an hour")
        for before, after in pairwise([*self.program, self.program[0]]):
            for lanes, was, now in zip(self.movements, before.lamps, after.lamps, strict=False):
                if lanes and was in "Gg" and now == "r":
                    raise UncontrollableError("goes from green to red with no yellow")

    @cached_property
    def lanes(self) -> list[str]:
        return list(dict.fromkeys(lane for lanes in self.movements for lane in lanes))

    @cached_property
    def _green_places(self) -> list[int]:
        """A phase gives a movement more rights, or runs on for long after another's has ended.

        All else is part of a change, as all-red is, and the time for people to finish crossing.
        """
        places, after_yellow = [], _has_yellow(self.program[-1].lamps)
        for place, (lamps, seconds, *_) in enumerate(self.program):
            rights, changing = _rights(lamps), _has_yellow(lamps) or "u" in lamps
            runs_on = after_yellow and rights.any() and seconds > _LONGEST_ALL_RED_S
            more = (rights > _rights(self.program[place - 1].lamps)).any()
            if not changing and (more or runs_on):
                places.append(place)
                after_yellow = False
            after_yellow |= _has_yellow(lamps)
        return places

    @cached_property
    def phases(self) -> list[Interval]:
        return [self.program[place] for place in self._green_places]

    @cached_property
    def cycle_s(self) -> int:
        return sum(interval.seconds for interval in self.program)

    @cached_property
    def _planned(self) -> list[list[str]]:
        """The lamps, second by second, from the end of each phase to the start of the next."""
        places, twice = self._green_places, self.program * 2
        return [
            [step.lamps for step in twice[first + 1 : last] for _ in range(step.seconds)]
            for first, last in pairwise([*places, places[0] + len(self.program)])
        ]

    @cached_property
    def _clearances(self) -> tuple[int, int, int]:
        """The plan's longest time before a yellow, of a yellow, and after one."""
        spans = []
        for change in self._planned:
            yellows = [second for second, lamps in enumerate(change) if _has_yellow(lamps)]
            first, end = (yellows[0], yellows[-1] + 1) if yellows else (len(change),) * 2
            spans.append((first, end - first, len(change) - end))
        walking, yellow, red = map(max, zip(*spans, strict=True))
        return walking, yellow or _USUAL_YELLOW_S, red

    def _change(self, first: int, second: int) -> list[str]:
        if second == (first + 1) % len(self.phases):
            return self._planned[first]
        lamps = self.phases[first].lamps
        ending = _rights(lamps) > _rights(self.phases[second].lamps)
        crossing = np.array([not lanes for lanes in self.movements])
        walking = np.where(ending & crossing, "r", list(lamps))
        yellow, red = np.where(ending & ~crossing, "y", walking), np.where(ending, "r", walking)
        needed = (ending & crossing).any(), ending.any(), ending.any()
        parts = zip((walking, yellow, red), self._clearances, needed, strict=True)
        return ["".join(shown) for shown, seconds, on in parts if on for _ in range(seconds)]

    @cached_property
    def changes(self) -> list[list[list[str]]]:
        """The lamps in each second of the change from one phase to another.

        To the next phase they are the plan's own. Any other change takes the plan's longest times.
        """
        phases = range(len(self.phases))
        return [[self._change(first, second) for second in phases] for first in phases]

    @cached_property
    def shares(self) -> Floats:
        """By phase and lane: the mean right of way of the lane's movements."""
        behind = np.array([[lane in lanes for lane in self.lanes] for lanes in self.movements])
        result: Floats = [_rights(phase.lamps) for phase in self.phases] @ (behind / behind.sum(0))
        return result

    @cached_property
    def turns_s(self) -> Floats:
        """The length of each phase's turn in the plan: the change to it, and its green."""
        return np.array(
            [len(self._planned[i - 1]) + phase.seconds for i, phase in enumerate(self.phases)],
            float,
        )

    @property
    def reds_s(self) -> Floats:
        return self.cycle_s - self.turns_s

    @cached_property
    def first_turn_s(self) -> int:
        """A time at which the plan starts its change to the first phase."""
        before = sum(interval.seconds for interval in self.program[: self._green_places[0]])
        return self.offset_s + before - len(self._planned[-1])

    def min_greens(self, chosen_s: int | None) -> Floats:
        """The usual minimum gives way to a plan that has less. A chosen one does not."""
        planned, own = np.array([(phase.seconds, phase.least_s) for phase in self.phases], float).T
        least = chosen_s or np.minimum(planned, MIN_GREEN_S)
        result: Floats = np.maximum(least, np.minimum(own, planned))
        return result

    def max_reds(self, chosen_s: int | None) -> Floats:
        """Likewise, and only for enough phases to serve every movement."""
        serves = np.array([_rights(phase.lamps) > 0 for phase in self.phases])
        needed = np.ones(len(serves), bool)
        for phase in np.argsort([phase.seconds for phase in self.phases], kind="stable"):
            needed[phase] = False
            needed[phase] = (serves[phase] & ~serves[needed].any(axis=0)).any()
        return np.where(needed, chosen_s or np.maximum(MAX_RED_S, self.reds_s), _NEVER)

    def plan_keeps_to(self, min_green_s: int | None, max_red_s: int | None) -> bool:
        long_enough = [phase.seconds for phase in self.phases] >= self.min_greens(min_green_s)
        return bool((long_enough & (self.reds_s <= self.max_reds(max_red_s))).all())

    def timers_at(self, clock_s: int) -> list[float]:
        """The first columns of its observation, had it been running its plan until then."""
        ends, position = self.turns_s.cumsum(), (clock_s - self.first_turn_s) % self.cycle_s
        phase = int((ends <= position).sum())
        reds = (position - ends) % self.cycle_s
        reds[phase] = 0
        return [phase, clock_s, position - ends[phase] + self.phases[phase].seconds, *reds]

    def as_json(self) -> dict[str, Any]:
        """What a client needs to drive the lamps."""

        def runs(change: Sequence[str]) -> list[list[str | int]]:
            return [[lamps, len(list(seconds))] for lamps, seconds in groupby(change)]

        return {
            "lanes": [list(lanes) for lanes in self.movements],
            "phases": [phase.lamps for phase in self.phases],
            "changes": [[runs(change) for change in row] for row in self.changes],
        }


def whole_seconds(seconds: float) -> int:
    return max(1, math.ceil(seconds - 1e-6))
