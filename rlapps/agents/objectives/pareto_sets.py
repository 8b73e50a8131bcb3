"""The set backup of Pareto Q-learning: ND(s) is the undominated part of all R(s, a) + ND(s')."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rlapps.agents.learner import require_memory
from rlapps.compiled.jit import array_kernel, compiled
from rlapps.compiled.rows import copy_row
from rlapps.spaces import Booleans, Floats, Integers

UNTRIED, END = -2, -1  # In place of a successor.
LENGTH, FIRST = -2, -1  # A plan is a row: its totals, its steps up to the last reward, an action.
_ROUNDING = 1e-9


class Sets(NamedTuple):
    """By state, and then for END, which has one plan of zeros."""

    plans: Floats  # With room to spare.
    sizes: Integers
    moved: Booleans  # Whether the last backup changed the set.

    def packed(self) -> tuple[Floats, Integers]:
        """All plans, and each state's number. Where none is known, a stale one stands in."""
        sizes = np.maximum(self.sizes, 1)
        return self.plans[np.arange(self.plans.shape[1]) < sizes[:, None]], sizes


@array_kernel
def _covers(plan: Floats, other: Floats) -> bool:
    """Of equal totals the shorter wins, or a policy could circle for ever where that is free."""
    better = False
    for j in range(len(plan) - 2):
        slack = _ROUNDING * (abs(plan[j]) + abs(other[j]))
        if plan[j] < other[j] - slack:
            return False
        better |= plan[j] > other[j] + slack
    return better or bool(plan[LENGTH] <= other[LENGTH])


@array_kernel
def _admit(pool: Floats, count: int) -> int:
    """Add row `count` to the undominated rows before it, and give their new number."""
    kept = 0
    for i in range(count):
        if _covers(pool[i], pool[count]):
            return count
    for i in range(count + 1):
        if i == count or not _covers(pool[count], pool[i]):
            copy_row(pool[i], pool[kept])
            kept += 1
    return kept


@array_kernel
def _thin(pool: Floats, count: int, out: Floats) -> None:
    """Fill `out` with each objective's best, and then always the plan farthest from those in it."""
    objectives = pool.shape[1] - 2
    spans, bests, gaps = np.zeros(objectives), np.zeros(objectives), np.zeros(count) + np.inf
    for j in range(objectives):
        least = bests[j] = pool[0, j]
        for i in range(count):
            least, bests[j] = min(least, pool[i, j]), max(bests[j], pool[i, j])
        spans[j] = bests[j] - least + 1e-300
    for k in range(len(out)):
        pick, top = 0, -1.0
        for i in range(count):
            extreme = k < objectives and pool[i, k] == bests[k] and gaps[i] > 0
            if extreme or gaps[i] > top:
                pick, top = i, np.inf if extreme else gaps[i]
        copy_row(pool[pick], out[k])
        for i in range(count):
            gap = 0.0
            for j in range(objectives):
                gap += ((pool[i, j] - pool[pick, j]) / spans[j]) ** 2
            gaps[i] = min(gaps[i], gap)


@array_kernel
def _union(successors: Integers, rewards: Floats, sets: Sets, pool: Floats) -> int:
    count = 0
    for action in range(len(successors)):
        after = successors[action]
        for k in range(0 if after == UNTRIED else sets.sizes[after]):
            copy_row(sets.plans[after, k], pool[count])
            matters = pool[count, LENGTH] > 0
            for j in range(rewards.shape[1]):
                pool[count, j] += rewards[action, j]
                matters |= rewards[action, j] != 0
            pool[count, LENGTH] += matters
            pool[count, FIRST] = action
            count = _admit(pool, count)
    return count


@array_kernel
def back_up(
    successors: Integers, rewards: Floats, old: Sets, new: Sets, pool: Floats, everywhere: bool
) -> None:
    """Plans that are one step longer. `new` holds those from before `old`, which mostly stay."""
    for state in range(len(successors)):
        stale = everywhere or old.moved[state]
        for after in successors[state]:
            stale |= after != UNTRIED and old.moved[after]
        new.moved[state] = False
        if not stale:
            continue
        count = _union(successors[state], rewards[state], old, pool)
        own = new.plans[state]
        new.sizes[state] = min(count, len(own))
        if count > len(own):
            _thin(pool, count, own)
        else:
            for k in range(count):
                copy_row(pool[k], own[k])
        new.moved[state] = new.sizes[state] != old.sizes[state]
        for k in range(new.sizes[state]):
            for j in range(own.shape[1]):
                new.moved[state] |= own[k, j] != old.plans[state, k, j]


def sweeps(successors: Integers, rewards: Floats, most: int) -> Iterator[Sets]:
    """The best plans for one step, for two, and so on. Each is overwritten by the next but one."""
    states, actions, objectives = rewards.shape
    shape = states + 1, most, objectives + 2
    require_memory(16 * math.prod(shape), "The sets of pareto-q", "Lower points.")
    old, new = (
        Sets(np.zeros(shape), np.ones(states + 1, np.int64), np.zeros(states + 1, bool))
        for _ in range(2)
    )
    pool, everywhere = np.zeros((actions * most + 1, shape[2])), True
    while True:
        compiled(back_up)(successors, rewards, old, new, pool, everywhere)
        yield new
        old, new, everywhere = new, old, False
