"""What the dosing operations share. Each value is a column, with a row for each patient."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rlapps.api import Floats, UserError

_Fields = TypeVar("_Fields", bound=NamedTuple)


def columns(rows: Floats, count: int) -> list[Floats]:
    return [rows[:, i : i + 1] for i in range(count)]


def named(fields: type[_Fields], rows: Floats) -> _Fields:
    """The first columns, under the names of a tuple's fields."""
    return fields._make(columns(rows, len(fields._fields)))


def capped(dose: Floats, ceiling: Floats | float) -> Floats:
    """From 0 to the ceiling. A dose that is not a number comes to none."""
    return np.where(dose > 0, np.minimum(dose, ceiling), 0.0)


def for_head(dose: Floats, most: Floats | float) -> Floats:
    """A dose on the scale of a continuous head, where none is -1 and the most is 1."""
    return 2 * dose / most - 1


class Memory:
    """An operation whose state is how many steps it has taken, then `size` numbers of its own."""

    def __init__(self, size: int) -> None:
        self.initial_state = np.zeros(1 + size)

    def check(self, state: Floats, observations: Any) -> None:
        if state[0] < 0 or state[0] % 1 or abs(state).max() > 1e9:
            raise UserError("state is not one that this policy made. Send back the last reply's.")

    def remember(self, states: Floats, actions: Floats) -> None:
        """It goes by the dose that was delivered, which the next observation holds."""


class Lags:
    """For each input, a chain of first-order lags, each of which follows the one before it.

    The first input is a reading, whose chain starts at its first value. The rest start at 0.
    """

    def __init__(self, step: float, chains: Sequence[Sequence[float]]) -> None:
        self.size = size = sum(map(len, chains))
        sources = np.eye(size + len(chains))
        updates: list[Floats] = []
        for signal, chain in enumerate(chains):
            followed = sources[size + signal]
            for time_constant in chain:
                kept = np.exp(-step / time_constant)
                followed = kept * sources[len(updates)] + (1 - kept) * followed
                updates.append(followed)
        self.update = np.array(updates).T.copy()
        self.of_reading = (np.arange(size) < len(chains[0])).astype(np.float64)

    def step(self, inputs: Sequence[Floats], states: Floats) -> tuple[Floats, Floats]:
        """The lags, and the new states of a `Memory`."""
        steps = states[:, :1]
        earlier = states[:, 1:] + np.where(steps > 0, 0.0, inputs[0]) * self.of_reading
        lags = np.hstack([earlier, *inputs]) @ self.update
        return lags, np.hstack([steps + 1, lags])
