"""The fields of requests, alone and in batches. A policy checks its own inputs."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rlapps.errors import UserError, shown

MAX_BATCH = 10_000
MAX_ID_LENGTH = 256
MAX_STEP = 2**53
MAX_REWARD = 1e30

_LINE = re.compile(rf"[^\x00-\x1f]{{1,{MAX_ID_LENGTH}}}")


def _is_flag(value: Any) -> bool:
    return type(value) is bool


def _is_id(value: Any) -> object:
    return type(value) is int or (type(value) is str and _LINE.fullmatch(value))


_FLAG = _is_flag, "true or false"
_ID = _is_id, f"an integer, or one line of 1 to {MAX_ID_LENGTH} characters"
_RULES: dict[str, tuple[Callable[[Any], object], str]] = {
    "explore": _FLAG,
    "start": _FLAG,
    "terminated": _FLAG,
    "truncated": _FLAG,
    "unit": _ID,
    "episode": _ID,
    "step": (lambda v: type(v) is int and 0 <= v <= MAX_STEP, "an integer from 0 up"),
    "decision_id": (
        lambda v: type(v) is str,
        "the text from a reply. A decision with a null id was not logged, and takes no reward",
    ),
    "reward": (
        lambda v: type(v) in (int, float) and abs(v) <= MAX_REWARD,
        f"a number within ±{MAX_REWARD:g}",
    ),
}


@dataclass(frozen=True)
class Form:
    plurals: Mapping[str, str]  # Each decision's fields, and their arrays in a batch.
    required: tuple[str, ...]  # The plural of the first marks a batch.
    shared: tuple[str, ...] = ()  # These hold for a whole batch.

    @cached_property
    def _single(self) -> set[str]:
        return {*self.plurals, *self.shared}

    def check(self, request: Any) -> bool:
        """Raise UserError, or say whether it is a batch."""
        first = self.required[0]
        if not isinstance(request, dict):
            raise UserError(f'The body must be a JSON object, such as {{"{first}": ...}}.')
        batch = self.plurals[first] in request
        known = {*self.plurals.values(), *self.shared} if batch else self._single
        if not request.keys() <= known:
            wrong = next(key for key in request if key not in known)
            kind, takes = "A batch" if batch else "A request", ", ".join(sorted(known))
            raise UserError(f"Unknown field {shown(wrong)}. {kind} takes: {takes}.")
        if batch:
            self._check_batch(request)
            return True
        for name in self.required:
            if name not in request:
                raise UserError(f"{name} is missing. Send it, or {self.plurals[name]} for a batch.")
        for name, value in request.items():
            self._check(name, value)
        return False

    def _check(self, name: str, value: Any, place: str = "") -> None:
        if name in _RULES and (value is not None or name in self.required):
            holds, wanted = _RULES[name]
            if not holds(value):
                raise UserError(f"{place}{name} must be {wanted}.")

    def _check_batch(self, request: dict[str, Any]) -> None:
        for name in self.shared:
            self._check(name, request.get(name))
        counted = self.plurals[self.required[0]]
        for name, plural in self.plurals.items():
            values = request.get(plural)
            if values is None and name not in self.required:
                continue
            if not isinstance(values, list):
                raise UserError(f"{plural} must be an array, with an item for each decision.")
            if len(values) != (count := len(request[counted])):
                raise UserError(f"There are {len(values)} {plural} for {count} {counted}.")
            if count > MAX_BATCH:
                raise UserError(f"A batch holds at most {MAX_BATCH:,} {counted}. Split this one.")
            for i, value in enumerate(values if name in _RULES else ()):
                self._check(name, value, f"In item {i} of the batch: ")


def items_of(batch: Mapping[str, Any], form: Form) -> list[dict[str, Any]]:
    """A checked batch, as single requests."""
    given = {
        k: batch[plural] for k, plural in form.plurals.items() if batch.get(plural) is not None
    }
    return [dict(zip(given, values, strict=True)) for values in zip(*given.values(), strict=True)]


_ENDING = {"terminated": "terminated", "truncated": "truncated"}
ACT = Form(
    {name: f"{name}s" for name in ("observation", "mask", "state", "unit", "episode", "step")}
    | {"candidates": "candidates"}
    | _ENDING,
    required=("observation",),
    shared=("explore", "start", "options"),
)
REWARD = Form(
    {name: f"{name}s" for name in ("decision_id", "reward", "final_observation")} | _ENDING,
    required=("decision_id", "reward"),
)
