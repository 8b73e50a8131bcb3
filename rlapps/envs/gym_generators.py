"""Private stand-ins for the global generators, `np.random` and `random`, that simulators draw from.

Each environment has its own, seeded for each episode, and the caller's are put back.
NumPy's is always swapped, since that is nearly free. Python's must be copied, which takes as long
as a quick step, so that is done only for an environment that uses it.
"""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

from rlapps.envs.gym_reach import mentions_random

_SALT = 0x9E3779B9  # So that they differ from a generator that the environment seeds itself.

_swapping = threading.RLock()


class Habits(NamedTuple):
    """Where an environment's randomness comes from, beside its own `np_random`."""

    python: bool = False  # It draws from `random`.
    seeds: bool = False  # Its reset seeds one, which with no seed would be from the system.
    replays: bool = False  # It gives NumPy's a fixed seed, so its numbers must be just as outside.
    in_order: bool = False  # Every env goes through the same episodes, such as the days of a file.


def next_seed(seed: int) -> int:
    """A congruential step of full period (Hull and Dobell, 1962): no episode comes round again."""
    return (1103515245 * seed + 12345) % 2**31


class Generators:
    """One env's. Between `enter` and `leave` they are the global ones."""

    def __init__(self, habits: Habits) -> None:
        self._habits, self._bits = habits, np.random.MT19937(0)
        self._python: Any = random.Random(0).getstate()
        self._numpy: Any = None  # Only this holds the spare normal, which a swap drops.
        self.copied = habits.python or habits.replays  # Or else it need not `leave`.
        self.enter = self._copy_in if self.copied else partial(set_bit_generator, self._bits)

    def _copy_in(self) -> None:
        set_bit_generator(self._bits)
        if self._numpy:
            np.random.set_state(self._numpy)
        if self._habits.python:
            random.setstate(self._python)

    def seed(self, seed: int) -> None:
        np.random.seed(seed ^ _SALT)
        if self._habits.python:
            random.seed(seed ^ _SALT)

    def leave(self) -> None:
        if self._habits.replays:
            self._numpy = np.random.get_state()
        if self._habits.python:
            self._python = random.getstate()

    def states(self) -> dict[str, object]:
        return {"numpy.random": self._bits.state, "random": self._python}


class Callers:
    """The caller's generators, which come back at the end of each `with`."""

    def __init__(self, habits: Habits) -> None:
        self._copies_python, self._at_first = habits.python, _numpy_state()

    def __enter__(self) -> None:
        _swapping.acquire()
        self._bits = get_bit_generator()
        self._python = self._copies_python and random.getstate()

    def __exit__(self, *_: object) -> None:
        set_bit_generator(self._bits)
        if self._python:
            random.setstate(self._python)
        _swapping.release()

    def close(self) -> None:
        """Give back the spare normal, which would take too long at every step."""
        first = self._at_first
        if first["has_gauss"] and _same(first["state"], _numpy_state()["state"]):
            np.random.set_state(first)


def _numpy_state() -> Any:
    return np.random.get_state(legacy=False)


def _same(first: Any, second: Any) -> bool:
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)


@contextmanager
def set_aside() -> Iterator[Generators]:
    """Both generators at a fixed seed, for making an environment or trying it out."""
    habits = Habits(python=True)
    callers, ours = Callers(habits), Generators(habits)
    try:
        with callers:
            ours.enter()
            ours.seed(0)
            yield ours
    finally:
        callers.close()


def made_alike(make: Callable[[], Any]) -> Any:
    """What a constructor draws is part of the task, so it is the same for every env."""
    with set_aside():
        return make()


def habits_of(env: Any, played: Callable[[], object]) -> Habits:
    """It resets `env`, and has `played` take some steps in it."""

    def after(action: Callable[[], object], start: int) -> tuple[bool, bool, Any, Any]:
        with set_aside() as ours:
            ours.seed(start)
            before = _numpy_state()["state"], random.getstate()
            action()
            numpy, python = _numpy_state()["state"], random.getstate()
        return not _same(before[0], numpy), before[1] != python, numpy, python

    drew_numpy, drew_python, *_ = after(played, 1)
    habits = Habits(python=drew_python or mentions_random(env))
    if not (drew_numpy or drew_python):
        return habits
    first, again, other = (
        after(partial(env.reset, seed=seed), start) for start, seed in enumerate((0, 0, 1))
    )
    seeds = _same(first[2], again[2]) or first[3] == again[3]
    return habits._replace(seeds=seeds, replays=_same(first[2], other[2]))
