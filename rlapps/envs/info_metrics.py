"""Keys of a Gymnasium environment's `info`, as measures that add up over an episode."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rlapps.errors import UserError, shown

_WRITTEN = re.compile(r"(\w[\w ./-]{0,99}?)\s*(?::\s*(mean|sum|last))?", re.IGNORECASE)


class InfoMetric(NamedTuple):
    key: str
    aggregate: str  # Over an episode: mean, sum or last.
    name: str

    @property
    def counter(self) -> str:
        """The measure that an episode's total is divided by. A sum has none."""
        return "" if self.aggregate == "sum" else f"count of {self.name}"


def key_and_aggregate(text: str) -> tuple[str, str]:
    """Of KEY or KEY:sum. The aggregate is empty if it is not said."""
    if not (found := _WRITTEN.fullmatch(text.strip())):
        raise ValueError("write KEY, KEY:mean, KEY:sum or KEY:last, with a key of info")
    return found[1], (found[2] or "").lower()


def metrics_of(texts: Iterable[str]) -> tuple[InfoMetric, ...]:
    """A key's first aggregate goes by the key itself, and any other by KEY_AGGREGATE."""
    metrics: list[InfoMetric] = []
    for key, aggregate in dict.fromkeys((k, a or "mean") for k, a in map(key_and_aggregate, texts)):
        taken = any(metric.key == key for metric in metrics)
        metrics.append(InfoMetric(key, aggregate, f"{key}_{aggregate}" if taken else key))
    return tuple(metrics)


def measures_of(metrics: Sequence[InfoMetric]) -> list[str]:
    return [name for metric in metrics for name in (metric.name, metric.counter) if name]


def looked_up(info: Any, key: str) -> Any:
    """A dot leads into a mapping, unless it is part of the key."""
    if key in info or "." not in key:
        return info.get(key)
    outer, _, rest = key.partition(".")
    return looked_up(info[outer], rest) if isinstance(info.get(outer), Mapping) else None


def number_in(info: Mapping[str, Any], key: str) -> float:
    """NaN where the step does not say."""
    value = looked_up(info, key)
    if isinstance(value, np.ndarray | list | tuple) and np.size(value) == 1:
        value = np.asarray(value).item()
    try:
        return math.nan if value is None else float(value)
    except (TypeError, ValueError):
        raise UserError(
            f"The environment's info[{key!r}] is {shown(value)}, and a metric must be one number."
        ) from None


def step_measures(
    metrics: Sequence[InfoMetric], info: Mapping[str, Any], so_far: dict[str, float]
) -> list[float]:
    """In the order of `measures_of`. `so_far` is the episode's own, and empty at its start.

    A last value is paid out as its changes, so a learner sees which step moved it.
    """
    row = []
    for key, aggregate, name in metrics:
        value = number_in(info, key)
        value, count = (0.0, 0.0) if math.isnan(value) else (value, 1.0)
        if aggregate == "last" and count:
            value, count = value - so_far.get(name, 0.0), float(name not in so_far)
            so_far[name] = so_far.get(name, 0.0) + value
        row += [value] if aggregate == "sum" else [value, count]
    return row
