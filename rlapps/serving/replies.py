"""From a parsed request to its reply."""

from typing import Any

from rlapps.errors import UserError
from rlapps.policy.decisions import FaultyPolicyError
from rlapps.policy.runtime import Policy
from rlapps.serving.disclosure import disclosure_of
from rlapps.serving.fields import ACT


def reply_to(policy: Policy, request: Any) -> dict[str, Any]:
    """Its decision ids are null: they are the decision log's to give."""
    try:
        return _reply_to(policy, request)
    except FaultyPolicyError:
        raise
    except UserError as error:
        raise disclosure_of(policy).error(error) from None


def _reply_to(policy: Policy, request: Any) -> dict[str, Any]:
    opens = policy.manifest.opening is not None and isinstance(request, dict)
    if opens and request.get("start") and "observations" not in request:
        request.setdefault("observation", None)
    batch = ACT.check(request)
    shared = {name: request.get(name) for name in ("candidates", "options", "explore")}
    start, informs = bool(request.get("start")), policy.informs
    if not batch:
        mask, state = request.get("mask"), request.get("state")
        decision = policy.act(request["observation"], mask, state, start=start, **shared)
        reply = {**decision._asdict(), "policy": policy.name, "decision_id": None}
        return reply | {"info": decision.info} if informs else reply

    masks, states = request.get("masks"), request.get("states")
    decisions = policy.act_batch(request["observations"], masks, states, start=start, **shared)
    return {
        "actions": [decision.action for decision in decisions],
        "probabilities": [decision.probability for decision in decisions],
        "states": [decision.state for decision in decisions],
        "policy": policy.name,
        "decision_ids": [None] * len(decisions),
    } | ({"infos": [decision.info for decision in decisions]} if informs else {})
