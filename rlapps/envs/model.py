"""A known model: sparse transitions and rewards, and emissions where the state is hidden."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rlapps.envs.pairs import Pairs
from rlapps.errors import UserError
from rlapps.spaces import Booleans, Floats, Integers

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Model:
    """Of the legal `pairs` of a state and an action, pair p has the outcomes from `offsets[p]` on.

    An outcome that `ends` is the episode's last. Build one with `from_outcomes`.
    """

    pairs: Pairs
    offsets: Integers
    successors: NDArray[np.int32]
    probabilities: Floats
    rewards: Floats
    ends: Booleans
    start: Floats
    # P(observation | action, next state), by action, next state and observation.
    emissions: Floats | None = None

    # Optimal values by discount, once found, so that a baseline need not start from nothing.
    solutions: dict[float, Floats] = field(default_factory=dict, init=False)

    @classmethod
    def from_outcomes(
        cls,
        *,
        states: ArrayLike,
        actions: ArrayLike,
        successors: ArrayLike,
        probabilities: ArrayLike,
        rewards: ArrayLike,
        ends: ArrayLike,
        start: ArrayLike,
        action_count: int,
        emissions: Floats | None = None,
    ) -> Self:
        """A model from one entry per outcome, in any order.

        An action with no outcomes is illegal. A state with no actions ends the episode.
        """
        first = np.asarray(start, np.float64)
        count = len(first)
        sources, moves = _indices(states, count, "state"), _indices(actions, action_count, "action")
        targets = _indices(successors, count, "next state")
        probs, gains = np.asarray(probabilities, np.float64), np.asarray(rewards, np.float64)
        last = np.asarray(ends, np.bool_)
        if len({array.shape for array in (sources, moves, targets, probs, gains, last)}) > 1:
            raise UserError("The model's arrays must all have one entry per outcome.")
        if not ((probs >= 0).all() and np.isfinite(gains).all()):
            raise UserError("The model has a negative probability, or a number that is not finite.")
        if not ((first >= 0).all() and abs(first.sum() - 1) < 1e-6):
            raise UserError("The model's start probabilities must add up to 1.")

        # A dead end keeps one way out, worth nothing, so that a policy can be asked about it.
        kept = slice(None) if probs.all() else probs > 0
        dead = np.bincount(sources[kept], minlength=count) == 0
        exits = np.flatnonzero(dead)
        cells = np.append(sources[kept], exits).astype(np.int64, copy=False) * action_count
        cells[: len(cells) - len(exits)] += moves[kept]
        in_order = bool((cells[1:] >= cells[:-1]).all())
        order = slice(None) if in_order else np.argsort(cells, kind="stable")

        def column(values: NDArray[Any], at_exits: ArrayLike) -> NDArray[Any]:
            extra = np.broadcast_to(at_exits, exits.shape).astype(values.dtype)
            return np.concatenate([values[kept], extra])[order]

        cells, probs = cells[order], column(probs, 1.0)
        offsets = np.flatnonzero(np.concatenate([[True], cells[1:] != cells[:-1], [True]]))
        owners, legal = np.divmod(cells[offsets[:-1]], action_count)
        totals = np.add.reduceat(probs, offsets[:-1])
        for pair in np.flatnonzero(abs(totals - 1) > 1e-6):
            raise UserError(
                f"The outcomes of action {legal[pair]} in state {owners[pair]} "
                f"add up to {totals[pair]:g}."
            )
        probs /= np.repeat(totals, np.diff(offsets))
        firsts = np.append(0, np.bincount(owners).cumsum())
        return cls(
            pairs=Pairs(firsts, legal.astype(np.int32), action_count),
            offsets=offsets,
            successors=column(targets, exits),
            probabilities=probs,
            rewards=column(gains, 0.0),
            ends=column(last | dead[targets], True),
            start=first / first.sum(),
            emissions=emissions,
        )

    @property
    def mask(self) -> Booleans:
        """The legal actions, by state and action."""
        return self.pairs.mask

    def expected(self, values: Floats) -> Floats:
        """Of a value for each outcome, each pair's expectation."""
        return np.add.reduceat(self.probabilities * values, self.offsets[:-1])

    @cached_property
    def expected_rewards(self) -> Floats:
        return self.expected(self.rewards)

    @cached_property
    def transitions(self) -> "csr_array[np.float64]":
        """P(next state, and the episode goes on), with a row for each pair."""
        from scipy.sparse import csr_array

        going_on = np.where(self.ends, 0.0, self.probabilities)
        offsets = self.offsets.astype(np.int32)
        return csr_array((going_on, self.successors, offsets), (len(offsets) - 1, len(self.start)))


def _indices(values: ArrayLike, count: int, name: str) -> NDArray[np.int32]:
    array = np.asarray(values)
    if array.size and not (array.min() >= 0 and array.max() < count):
        raise UserError(f"The model names a {name} outside 0 to {count - 1}.")
    return array.astype(np.int32, copy=False)
