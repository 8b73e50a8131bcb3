"""Metrics and limits, as a user writes them."""

import math
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from rlapps.plugin.descriptors import Limit


def listed(value: Any) -> Any:
    parts = [value] if isinstance(value, str) else value or ()
    if not isinstance(parts, list | tuple):
        return value
    return [name.strip() for part in parts for name in str(part).split(",") if name.strip()]


def limit_of(text: str) -> Limit:
    signs = text.replace("≥", ">=").replace("≤", "<=")
    found = re.fullmatch(r"\s*(.+?)\s*([<>])=?\s*([^<>=%]+?)\s*(%?)\s*", signs)
    try:
        bound = float(found[3]) / (100 if found[4] else 1) if found else math.nan
    except ValueError:
        bound = math.nan
    if not found or not math.isfinite(bound):
        raise ValueError('write a limit as "NAME<=NUMBER" or "NAME>=NUMBER", in quotes')
    return Limit(found[1], at_most=bound) if found[2] == "<" else Limit(found[1], at_least=bound)


def _readable(limits: tuple[str, ...]) -> tuple[str, ...]:
    for text in limits:
        limit_of(text)
    return limits


Names = Annotated[tuple[str, ...], BeforeValidator(listed)]
Limits = Annotated[Names, AfterValidator(_readable)]
