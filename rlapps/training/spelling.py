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
    columns: Mapping[str, str] | None,
    where: Mapping[str, Any] | None,
    date_order: DateOrder | None,
    assume: Words,
    cap: float | None,
    metrics: Words,
    limits: Words,
) -> dict[str, Any]:
    """With the arguments that are short for options of the tasks that read tables or logs."""
    said = {"assume": assume, "metrics": metrics, "limit": limits}
    given: dict[str, Any] = {name: value for name, value in said.items() if value}
    given |= {} if cap is None else {"cap": cap}
    return with_table_options(options, columns, where, date_order) | given
