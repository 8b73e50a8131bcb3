"""A known model: sparse transitions and rewards, and emissions where the state is hidden."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rlapps.errors import UserError
from rlapps.problems.spaces import Booleans, Floats, Integers

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Model:
    """The outcomes of action a in state s are those from `offsets[s * actions + a]` to the next.

    An outcome that `ends` is the episode's last. Build one with `from_outcomes`.
    """

    MAX_PAIRS: ClassVar[int] = 100_000_000

    offsets: Integers
    successors: NDArray[np.int32]
    probabilities: Floats
    rewards: Floats
    ends: Booleans
    start: Floats
    mask: Booleans
    emissions: Floats | None = (
        None  # P(observation | action, next state), by action, next state and observation.
    )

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
        if count * action_count > cls.MAX_PAIRS:
            raise UserError(
                f"{count:,} states and {action_count:,} actions are more than the "
                f"{cls.MAX_PAIRS:,} pairs that a model can hold."
            )
        sources, moves = _indices(states, count, "state"), _indices(actions, action_count, "action")
        targets = _indices(successors, count, "next state")
        chances, gains = np.asarray(probabilities, np.float64), np.asarray(rewards, np.float64)
        last = np.asarray(ends, np.bool_)
        if len({array.shape for array in (sources, moves, targets, chances, gains, last)}) > 1:
            raise UserError("The model's arrays must all have one entry per outcome.")
        if not ((chances >= 0).all() and np.isfinite(gains).all()):
            raise UserError("The model has a negative probability, or a number that is not finite.")
        if not ((first >= 0).all() and abs(first.sum() - 1) < 1e-6):
            raise UserError("The model's start probabilities must add up to 1.")

        pairs = sources.astype(np.int64) * action_count + moves
        totals = np.bincount(pairs, chances, count * action_count)
        mask = (totals > 0).reshape(count, action_count)
        for pair in np.flatnonzero((totals > 0) & (abs(totals - 1) > 1e-6)):
            state, action = divmod(pair, action_count)
            raise UserError(
                f"The outcomes of action {action} in state {state} add up to {totals[pair]:g}."
            )
        # A dead end keeps one way out, worth nothing, so that a policy can be asked about it.
        dead = mask.sum(axis=1) == 0
        exits = np.flatnonzero(dead)
        mask[exits, 0] = True
        kept = slice(None) if chances.all() else chances > 0
        all_pairs = np.concatenate([pairs[kept], exits * action_count])
        in_order = bool((all_pairs[1:] >= all_pairs[:-1]).all())
        order = slice(None) if in_order else np.argsort(all_pairs, kind="stable")

        def column(values: NDArray[Any], at_exits: ArrayLike) -> NDArray[Any]:
            extra = np.broadcast_to(at_exits, exits.shape).astype(values.dtype)
            return np.concatenate([values[kept], extra])[order]

        return cls(
            offsets=np.append(0, np.bincount(all_pairs, minlength=mask.size).cumsum()),
            successors=column(targets, exits),
            probabilities=column(chances / np.where(totals > 0, totals, 1)[pairs], 1.0),
            rewards=column(gains, 0.0),
            ends=column(last | dead[targets], True),
            start=first / first.sum(),
            mask=mask,
            emissions=emissions,
        )

    @cached_property
    def expected_rewards(self) -> Floats:
        """By state and action."""
        legal = self.mask.ravel()
        expected = np.zeros(legal.shape)
        weighted = self.probabilities * self.rewards
        expected[legal] = np.add.reduceat(weighted, self.offsets[:-1][legal])
        return expected.reshape(self.mask.shape)

    @cached_property
    def transitions(self) -> "csr_array[np.float64]":
        """P(next state, and the episode goes on), with a row for each state and action."""
        from scipy.sparse import csr_array

        going_on = np.where(self.ends, 0.0, self.probabilities)
        offsets = self.offsets.astype(np.int32)
        return csr_array((going_on, self.successors, offsets), (self.mask.size, len(self.start)))


def _indices(values: ArrayLike, count: int, name: str) -> NDArray[np.int32]:
    array = np.asarray(values)
    if array.size and not (array.min() >= 0 and array.max() < count):
        raise UserError(f"The model names a {name} outside 0 to {count - 1}.")
    return array.astype(np.int32, copy=False)
