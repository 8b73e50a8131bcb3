"""The pieces of JSON Schema with which spaces and policies describe what they accept."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

Schema = dict[str, Any]

NULL, TEXT = {"type": "null"}, {"type": "string"}
MOST_LISTED = 200  # Beyond this many elements or names, a schema describes them together.


class RequestField(NamedTuple):
    schema: Schema
    required: bool = False
    example: Any = None  # None leaves it out of the example request.


def object_schema(
    properties: Mapping[str, Schema], required: Sequence[str] | None = None
) -> Schema:
    """By default every property is required."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties if required is None else required),
        "additionalProperties": False,
    }


def array_schema(items: Schema | list[Schema], count: int) -> Schema:
    kind = "prefixItems" if isinstance(items, list) else "items"
    return {"type": "array", kind: items, "minItems": count, "maxItems": count}


def number_schema(kind: str, low: float, high: float, unit: str = "") -> Schema:
    bounds = {key: v for key, v in (("minimum", low), ("maximum", high)) if math.isfinite(v)}
    return {"type": kind, **bounds} | ({"description": unit} if unit else {})


def tensor_schema(
    kind: str,
    shape: Sequence[int],
    lows: Sequence[float],
    highs: Sequence[float],
    by_element: bool,
    names: Sequence[str] = (),
    units: Sequence[str] = (),
) -> Schema:
    """Nested arrays of numbers. Where the elements have names, an object will do too."""
    if not by_element or len(shape) != 1 or len(lows) > MOST_LISTED:
        schema = number_schema(kind, min(lows), max(highs))
        for length in reversed(shape):
            schema = array_schema(schema, length)
        return schema
    elements = zip(lows, highs, units or [""] * len(lows), strict=True)
    items = [number_schema(kind, *element) for element in elements]
    schema = array_schema(items, len(items))
    if names:
        return {"anyOf": [schema, object_schema(dict(zip(names, items, strict=True)))]}
    return schema
