"""Settings and options as a user types them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from rlapps.tables.choosing import with_table_options
from rlapps.tables.source import DateOrder

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def value_of(text: str) -> Any:
    """JSON where it is JSON, a list where it has commas, and otherwise text."""
    text = text.strip()
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    for spelling in (text, f"[{text.strip('()')}]"):
        try:
            return json.loads(spelling) if text else text
        except ValueError:
            continue
    return text


def spelled(value: Any) -> str:
    """The text that `value_of` reads as `value`."""
    if value is None:
        return "none"
    if isinstance(value, str) and value_of(value) == value:
        return value
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


Words = str | Sequence[str] | None


def with_shorthands(
    options: Mapping[str, Any] | None,
    columns: Mapping[str, str] | None = None,
    where: Mapping[str, Any] | None = None,
    date_order: DateOrder | None = None,
    assume: Words = (),
    cap: float | None = None,
    metrics: Words = (),
    limits: Words = (),
    eval_options: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """With the arguments that are short for options. `by_field` says which, for a task.

    Until then they go by their flags, since a simulator's constructor may take any other name.
    """
    said = {"--metric": metrics, "--limit": limits, "--eval-option": eval_options}
    flagged: dict[str, Any] = {name: value for name, value in said.items() if value}
    given = ({"assume": assume} if assume else {}) | ({} if cap is None else {"cap": cap})
    return flagged | with_table_options(options, columns, where, date_order) | given
