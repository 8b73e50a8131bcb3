"""The legal pairs of a state and an action, as compressed sparse rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlapps.errors import UserError
from rlapps.spaces.columns import Booleans, Floats, Integers

MAX_DENSE_CELLS = 100_000_000
_SMALL_TABLE = 250_000


@dataclass(frozen=True, eq=False)
class Pairs:
    """State s has the pairs from `offsets[s]` to the next: at least one, by rising action."""

    offsets: Integers
    actions: NDArray[np.int32]
    action_count: int

    def checked(self) -> "Pairs":
        """For arrays from a file."""
        offsets, actions = self.offsets, self.actions
        if not (
            offsets.dtype.kind == actions.dtype.kind == "i"
            and offsets.ndim == actions.ndim == 1
            and (offsets[0], offsets[-1]) == (0, len(actions))
            and (offsets[1:] > offsets[:-1]).all()
            and 0 <= actions.min() <= actions.max() < self.action_count
            and (np.diff(self.states.astype(np.int64) * self.action_count + actions) > 0).all()
        ):
            raise ValueError("its pairs of states and actions are not in order")
        return self

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.offsets) - 1, self.action_count

    @property
    def cells(self) -> int:
        return self.shape[0] * self.action_count

    @property
    def full(self) -> bool:
        return len(self.actions) == self.cells

    @property
    def sparse(self) -> bool:
        """Whether a table by state and action would be large, and mostly empty."""
        return self.cells > max(_SMALL_TABLE, 8 * len(self.actions))

    @cached_property
    def states(self) -> NDArray[np.int32]:
        return np.repeat(np.arange(self.shape[0], dtype=np.int32), np.diff(self.offsets))

    def same(self, other: "Pairs") -> bool:
        alike = np.array_equal(self.offsets, other.offsets)
        return alike and np.array_equal(self.actions, other.actions)

    def highest(self, values: Floats) -> Floats:
        """Of a value for each pair, each state's highest."""
        return np.maximum.reduceat(values, self.offsets[:-1])

    def best(self, values: Floats) -> Integers:
        """Each state's first pair with the highest value."""
        places = np.flatnonzero(~(values < self.highest(values)[self.states]))
        return places[places.searchsorted(self.offsets[:-1])]

    def rows(self, states: Any, values: NDArray[Any], fill: float = 0) -> NDArray[Any]:
        """A value for each pair, laid out by action for one state, or for each of several."""
        firsts = self.offsets[np.ravel(states)]
        counts = self.offsets[np.ravel(states) + 1] - firsts
        owners = np.repeat(np.arange(len(counts)), counts)
        places = np.arange(len(owners)) + (firsts - counts.cumsum() + counts)[owners]
        table = np.full((len(counts), self.action_count), fill, values.dtype)
        table[owners, self.actions[places]] = values[places]
        return table.reshape(*np.shape(states), self.action_count)

    def table(self, values: NDArray[Any]) -> NDArray[Any]:
        """The same by state and action, with 0 where the action is illegal."""
        if self.full:
            return values.reshape(self.shape)
        if self.cells > MAX_DENSE_CELLS:
            raise UserError(
                f"This needs a table of {self.shape[0]:,} states by {self.action_count:,} actions, "
                f"over the limit of {MAX_DENSE_CELLS:,} cells. value-iteration and "
                "policy-iteration need none, and their policies can be served."
            )
        table = np.zeros(self.shape, values.dtype)
        table[self.states, self.actions] = values
        return table

    @cached_property
    def mask(self) -> Booleans:
        return self.table(np.ones(len(self.actions), bool))

    def __getitem__(self, states: Any) -> Booleans:
        """The rows of `mask`, without the rest of it."""
        return self.rows(states, np.broadcast_to(True, self.actions.shape))
