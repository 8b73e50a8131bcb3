"""Vowpal Wabbit's DSJSON, as Azure Personalizer and the Decision Service wrote it.

Fields mean what they do in Vowpal Wabbit's parser, `parse_example_json.cc`.
"""

from collections import Counter
from typing import Any

from rlapps.errors import shown
from rlapps.spaces.features import category_code, leaves
from rlapps.tables.json_objects import Record

EVENT = "_EventId"  # The heading that an event's id gets.
_DEEPEST = 12
_COSTS = "_label_cost", "_original_label_cost"


def _features(value: Any, depth: int = 0) -> Any:
    """A name that starts with _ is a remark, except `_text`, and the objects in a list merge."""
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        value = {key: item for part in value for key, item in part.items()}
    if not isinstance(value, dict) or depth > _DEEPEST:
        return value
    return {
        key: _features(item, depth + 1)
        for key, item in value.items()
        if key[:1] != "_" or key == "_text"
    }


def _candidates(actions: list[Record]) -> list[Record]:
    """An action with no id, or with that of another, is known by its place in the list."""
    offered, taken = [], set()
    for number, action in enumerate(actions, 1):
        if "__aid" in action:
            raise ValueError("its actions are __aid references into a table that is not in it.")
        features = dict(leaves(_features(action)))
        names = features.pop("id", None), features.pop("i.id", None), action.get("_tag"), number
        features.pop("i.constant", None)
        id = next(name for name in names if name not in (None, ""))
        if (code := category_code(id)) in taken:
            id = f"{id} ({number})"
        taken.add(code)
        offered.append({"id": id} | features)
    return offered


def _number(value: Any, name: str) -> float | None:
    if value is None or (isinstance(value, str) and value.lower() == "nan"):
        return None
    if type(value) not in (int, float):
        raise ValueError(f"{name} is {shown(value)}, but must be a number.")
    return float(value)


def _label(event: Record) -> Record:
    """Its parts, by their names in lower case, wherever they stand."""
    label: Record = {}
    for holder in (event["c"], event):
        for key, value in holder.items():
            if key in ("_label", "_label_ca") and isinstance(value, dict):
                label |= {name.lower(): part for name, part in value.items()}
            elif key.startswith("_label"):
                label[key.removeprefix("_label").removeprefix("_").lower()] = value
    return label


def _as_one_choice(event: Record) -> Record:
    """An event with one slot, whose actions count from 0, in the form of one with none."""
    slots, outcomes = event["c"].get("_slots") or [{}], event.get("_outcomes") or []
    if len(slots) != 1 or len(outcomes) != 1 or "_slot_id" in event["c"]["_multi"][0]:
        raise ValueError(
            "its _slots and _outcomes are not those of a single choice, which is all that can be "
            "read."
        )
    ((slot,), (outcome,)) = slots, outcomes
    ranked, probs = (v if isinstance(v, list) else [v] for v in (outcome["_a"], outcome["_p"]))
    return event | {
        "c": event["c"] | slot,
        "a": [place + 1 for place in ranked],
        "p": probs,
        "o": outcome.get("_o"),
        **{name: outcome[name] for name in _COSTS if name in outcome},
    }


def _was_shown(event: Record) -> bool:
    """A deferred choice counts only once the application has said that it acted on it."""
    if event.get("_deferred") or "_skipLearn" in event:
        return not (event.get("_skipLearn") or event.get("_deferred"))
    return not event.get("DeferredAction") or any(
        outcome.get("ActionTaken") or outcome.get("DeferredAction") is False
        for outcome in event.get("o") or ()
    )


def _choice(event: Record, label: Record) -> Record:
    context, ranked = event["c"], event.get("a") or []
    if "pdf_value" in label:
        return {"action": _number(label["action"], "_label_ca.action")}
    if "action" in label and label.get("index", label["action"] - 1) != label["action"] - 1:
        raise ValueError("_labelIndex must be _label_Action less 1.")
    chosen = label["index"] + 1 if "index" in label else label.get("action")
    chosen = ranked[0] if chosen is None else chosen
    if "_multi" in context:
        offered = dict(enumerate(_candidates(context["_multi"]), 1))
    else:
        offered = {number: {"id": number} for number in sorted(ranked)}
    if "_inc" in context:
        offered = {place + 1: offered[place + 1] for place in context["_inc"]}
    if chosen not in offered:
        raise ValueError(f"it chose action {shown(chosen)} of {len(offered)}.")
    if "probability" not in label:
        label["probability"] = (event.get("_p") or event["p"])[ranked.index(chosen)]
    if (propensity := _number(label["probability"], "_label_probability")) is None:
        raise ValueError("_label_probability is empty.")
    return {
        "candidates": [*offered.values()],
        "action": offered[chosen]["id"],
        "propensity": propensity,
    }


class Events:
    """Gives the record for an event, or None for a line that holds no decision to learn from.

    Other objects pass through. `reward` is the field that the user named as that, if any.
    """

    def __init__(self, reward: str = "") -> None:
        self.reward = reward if reward == _COSTS[0] else ""
        self.left_out = Counter[str]()  # Decisions, by the reason.
        self.dangling = 0  # Rewards that came too late to be joined to a decision.

    def __call__(self, event: Record) -> Record | None:
        if not any(key in event for key in ("EventId", "_label_cost", "_label_ca", "_outcomes")):
            return event
        if not isinstance(event.get("c"), dict):
            self.dangling += (dangling := "RewardValue" in event)
            return None if dangling else event
        try:
            slotted = "_slots" in event["c"] or "_outcomes" in event
            return self._record(_as_one_choice(event) if slotted else event)
        except (LookupError, TypeError, AttributeError):
            raise ValueError(
                "it is not a DSJSON event with c._multi, _label_Action and _label_probability."
            ) from None

    def _record(self, event: Record) -> Record | None:
        if not _was_shown(event):
            self.left_out["marked _skipLearn, or deferred and never activated"] += 1
            return None
        if event.get("a") == []:
            self.left_out["with no actions to choose from"] += 1
            return None
        label, dropped = _label(event), _number(event.get("pdrop"), "pdrop") or 0.0
        if not 0 <= dropped < 1:
            raise ValueError(f"pdrop is {dropped:g}, but must be at least 0, and under 1.")
        return {
            EVENT: event.get("EventId"),
            "time": event.get("Timestamp"),
            "observation": _features(event["c"]),
            **_choice(event, label),
            self.reward or "reward": self._earned(event, label),
            "sample_weight": 1 / (1 - dropped),
        }

    def _earned(self, event: Record, label: Record) -> float | None:
        if (cost := _number(label.get("cost"), _COSTS[0])) is None:
            values = {_number(outcome.get("v"), "o.v") for outcome in event.get("o") or ()}
            if len(values := values - {None}) > 1:
                raise ValueError("it has several outcomes in o, and no _label_cost made of them.")
            return next(iter(values), None)
        original = _number(event.get(_COSTS[1]), _COSTS[1])
        if original is not None and abs(original - cost) > 1e-6 * abs(cost) and not self.reward:
            raise ValueError(
                "_original_label_cost differs from _label_cost, as in apprentice mode, where the "
                "logged action was not the one shown. If it was shown, and _label_cost is what "
                "it cost, add --column reward=_label_cost."
            )
        return 0.0 - cost
