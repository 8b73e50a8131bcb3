"""Vowpal Wabbit's DSJSON, as Azure Personalizer and the Decision Service wrote it."""

from typing import Any

from rlapps.problems.features import leaves
from rlapps.tables.formats import Record

_DEEPEST = 12


def _features(value: Any, depth: int = 0) -> Any:
    """A name that starts with _ is a remark, and the objects in a list merge."""
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        value = {key: item for part in value for key, item in part.items()}
    if not isinstance(value, dict) or depth > _DEEPEST:
        return value
    return {key: _features(item, depth + 1) for key, item in value.items() if key[:1] != "_"}


def _candidate(number: int, action: Record) -> Record:
    features = dict(leaves(_features(action)))
    own, listed = features.pop("id", None), features.pop("i.id", None)
    features.pop("i.constant", None)
    return {"id": own or listed or action.get("_tag") or number} | features


def from_dsjson(event: Record) -> Record | None:
    """The record for an event, or None for a line that holds no decision. Others pass through."""
    context = event.get("c")
    if "EventId" not in event and "_label_cost" not in event:
        return event
    if not isinstance(context, dict):
        return None if "RewardValue" in event else event
    if "_slots" in context or "_outcomes" in event:
        raise ValueError("it chooses for several slots, and only single choices can be read.")
    if event.get("_skipLearn"):
        return None
    try:
        chosen = event["_label_Action"] if "_label_Action" in event else event["a"][0]
        offered = [_candidate(number, action) for number, action in enumerate(context["_multi"], 1)]
        if "_labelIndex" in event and event["_labelIndex"] != chosen - 1:
            raise ValueError("_labelIndex must be _label_Action less 1.")
        if not 1 <= chosen <= len(offered):
            raise ValueError(f"it chose action {chosen} of {len(offered)}.")
        cost = event.get("_label_cost")
        return {
            "time": event.get("Timestamp"),
            "observation": _features(context),
            "candidates": offered,
            "action": offered[chosen - 1]["id"],
            "propensity": event["_label_probability"]
            if "_label_probability" in event
            else event["p"][0],
            "reward": None if cost is None else 0.0 - cost,
        }
    except (LookupError, TypeError, AttributeError):
        raise ValueError(
            "it is not a DSJSON event with c._multi, _label_Action and _label_probability."
        ) from None
