"""Trying a policy before anyone relies on it: a checksum only shows that its file is whole."""

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from rlapps.errors import UserError
from rlapps.spaces import Floats, example_row
from rlapps.spaces.features import Candidates
from rlapps.spaces.notation import Notation

if TYPE_CHECKING:
    from rlapps.policy.runtime import Policy


class FaultyPolicyError(UserError):
    """A sound request met a fault in the policy's arrays, or in one of its operations."""


def faulty(policy: "Policy", error: Exception) -> FaultyPolicyError:
    return FaultyPolicyError(
        f"{policy.name or 'The policy'} cannot decide this, because its file is damaged or an "
        f"operation has a fault: {type(error).__name__}: {str(error)[:300]}"
    )


def require_finite(*arrays: Floats | None) -> None:
    """Nothing that is not a number may leave as an action, a probability or a state."""
    if not all(array is None or np.isfinite(array).all() for array in arrays):
        raise FloatingPointError("its operations give numbers that are not finite")


def rehearse(policy: "Policy") -> None:
    """Two steps from each of its likely observations, the first greedy and the second not."""
    manifest, space, rng = policy.manifest, policy.observations, np.random.default_rng(0)
    members = getattr(policy, "members", {})
    for member in members.values():
        rehearse(member)
    likely = [np.array(row) for row in (manifest.opening, manifest.example) if row is not None]
    sizes = space.columns.sizes
    for row in likely:
        if row.shape != sizes.shape or not (
            ((sizes == 0) | ((row >= 0) & (row < sizes))).all() and not np.isinf(row).any()
        ):
            raise ValueError("its example is no observation")
    if bool(policy.deliberator) != isinstance(policy.actions, Notation):
        raise ValueError("only one of its spaces is in a notation")
    if policy.deliberator:
        return
    if manifest.choices and not manifest.finishing:
        picked, allowed = manifest.choices.columns, policy.actions.columns.accepted
        outside = (picked.accepted[0] < allowed[0]) | (picked.accepted[1] > allowed[1])
        if outside[picked.sizes > 0].any():
            raise ValueError("nothing turns its choices into actions")
    for row in (*likely, example_row(space)):
        if isinstance(policy.actions, Candidates):
            row = np.append(row, np.tile(policy.actions.features.example, policy.actions.slots))
        states = policy.initial_states(1)
        # An operation may refuse a made-up history, or divide by its zeros. That is no fault.
        with suppress(UserError, ArithmeticError), np.errstate(all="ignore"):
            for sampler in (None, rng):
                actions, _, states = policy.decide(row[None], None, states, sampler)
                if actions.shape != (1, len(policy.actions.columns.sizes)):
                    raise ValueError("its operations give actions that do not fit its space")
                if states is not None and not members:
                    for index, slot in policy.slots.items():
                        policy.operations[index].check(states[0, slot], space)
