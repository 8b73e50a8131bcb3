"""Checking the parts of a request that come with its observation."""

from typing import TYPE_CHECKING, Any

import numpy as np

from rlapps.errors import UserError, shown
from rlapps.policy.heads import Chooser
from rlapps.spaces import LARGEST, Booleans, Floats, numbers
from rlapps.spaces.features import Candidates, Offer

if TYPE_CHECKING:
    from rlapps.policy.runtime import Policy


def checked_offer(policy: "Policy", candidates: Any) -> Offer | None:
    if isinstance(policy.actions, Candidates):
        return policy.actions.offer(candidates)
    if candidates is not None:
        raise UserError("candidates does not apply: this policy's actions are fixed.")
    return None


def checked_mask(policy: "Policy", row: Floats, mask: Any) -> Booleans | None:
    stored = policy.own_mask(row)
    segments = (
        policy.head.segments if policy.mask_columns and isinstance(policy.head, Chooser) else ()
    )
    if stored is not None and not all(stored[part].any() for part in segments):
        raise UserError("observation.action_mask allows no action.")
    if mask is None:
        if policy.manifest.mask == "required":
            width = policy.head.width
            raise UserError(f"mask is missing: this policy needs {width} true/false values.")
        return stored
    if isinstance(policy.actions, Candidates):
        raise UserError("mask does not apply: send only the candidates that may be chosen.")
    if not isinstance(policy.head, Chooser):
        raise UserError("mask does not apply: this policy's actions are continuous.")
    if isinstance(mask, tuple) and len(mask) == len(policy.head.segments):
        mask = np.hstack(mask)  # Gymnasium's form: a mask for each element of the action.
    given = numbers(mask, (policy.head.width,), "mask", flags=True)
    if (given.astype(bool) != given).any():
        raise UserError(f"mask is {shown(mask)}, but must hold only true and false, or 1 and 0.")
    legal: Booleans = given.astype(bool) if stored is None else given.astype(bool) & stored
    if not all(legal[part].any() for part in policy.head.segments):
        beside = " that the policy's own mask allows" if given.any() and stored is not None else ""
        raise UserError(f"mask allows no action{beside}.")
    return legal


def checked_state(policy: "Policy", state: Any, start: bool) -> Floats | None:
    if not policy.slots:
        if state is not None:
            raise UserError("state does not apply: this policy has no memory.")
        return None
    if start != (state is None):
        raise UserError(
            "state and start exclude each other."
            if start
            else "state is missing: this policy has memory. Send back the state from its "
            "last decision, or set start to true at the start of an episode."
        )
    if start:
        return policy.first_state
    memory = numbers(state, policy.first_state.shape, "state")
    if not (abs(memory) <= LARGEST).all():
        raise UserError("state holds a number that is not finite.")
    for index, slot in policy.slots.items():
        policy.operations[index].check(memory[slot], policy.observations)
    return memory
