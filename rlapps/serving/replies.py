"""From a parsed request to its reply."""

from typing import Any

from rlapps.errors import UserError, shown
from rlapps.policy.runtime import Policy

MAX_BATCH = 10_000

_SHARED = {"explore", "start"}
_SINGLE = {"observation", "mask", "state"} | _SHARED
_BATCH = {"observations", "masks", "states"} | _SHARED


def reply_to(policy: Policy, request: Any) -> dict[str, Any]:
    if not isinstance(request, dict):
        raise UserError('The body must be a JSON object, such as {"observation": ...}.')
    batch = "observations" in request
    fields = _BATCH if batch else _SINGLE
    if not request.keys() <= fields:
        wrong = next(key for key in request if key not in fields)
        kind = "A batch" if batch else "A request"
        raise UserError(f"Unknown field {shown(wrong)}. {kind} takes: {', '.join(sorted(fields))}.")
    explore, start = request.get("explore"), request.get("start", False)
    if type(start) is not bool or not (explore is None or type(explore) is bool):
        raise UserError(f"{'explore' if type(start) is bool else 'start'} must be true or false.")
    if not batch:
        if "observation" not in request:
            raise UserError("observation is missing. Send it, or observations for a batch.")
        mask, state = request.get("mask"), request.get("state")
        decision = policy.act(request["observation"], mask, state, explore=explore, start=start)
        return {**decision._asdict(), "policy": policy.name, "decision_id": None}

    observations, masks, states = (request.get(k) for k in ("observations", "masks", "states"))
    for name, value in (("observations", observations), ("masks", masks), ("states", states)):
        if not isinstance(value, list) and (value is not None or name == "observations"):
            raise UserError(f"{name} must be an array, with an item for each decision.")
    assert observations is not None
    if len(observations) > MAX_BATCH:
        raise UserError(f"A batch holds at most {MAX_BATCH:,} observations. Split this one.")
    decisions = policy.act_batch(observations, masks, states, explore=explore, start=start)
    return {
        "actions": [decision.action for decision in decisions],
        "probabilities": [decision.probability for decision in decisions],
        "states": [decision.state for decision in decisions],
        "policy": policy.name,
    }
