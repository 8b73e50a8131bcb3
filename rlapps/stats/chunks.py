"""Work on long columns a chunk at a time, so that no temporary array is as long as they are."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rlapps.spaces.columns import Floats

ROWS_AT_ONCE = 2**15  # A few such arrays stay in the cache.


def chunks(count: int) -> Iterator[slice]:
    return (slice(i, min(i + ROWS_AT_ONCE, count)) for i in range(0, count, ROWS_AT_ONCE))


def by_chunks(part: Callable[[slice], Any], count: int, dtype: DTypeLike = float) -> NDArray[Any]:
    """The column whose rows `part` gives."""
    column = np.empty(count, dtype)
    for rows in chunks(count):
        column[rows] = part(rows)
    return column


def variance_of(samples: Floats, ddof: int = 0) -> float:
    mean = samples.mean()
    squares = sum(np.square(samples[rows] - mean).sum() for rows in chunks(len(samples)))
    return float(squares / (len(samples) - ddof))


def totals_by(groups: NDArray[Any], values: NDArray[Any] | None = None, count: int = 0) -> Any:
    """As `np.bincount`, which would first copy narrow `groups` into 64 bits."""
    size = max(int(groups.max(initial=0)) + 1, count)
    totals = np.zeros(size, np.int64 if values is None else np.float64)
    for rows in chunks(len(groups)):
        np.add.at(totals, groups[rows], 1 if values is None else values[rows].astype(np.float64))
    return totals


def numbered(values: Floats) -> NDArray[np.int32]:
    """Each value's rank among the distinct ones. Each NaN is one of its own, after all others."""
    absent = np.isnan(values)
    order = np.argsort(np.where(absent, np.inf, values) if absent.any() else values)
    numbers, last, count = np.empty(len(values), np.int32), np.nan, 0
    for part in chunks(len(values)):
        if len(rows := order[part][~absent[order[part]]]):
            ordered = np.append(last, values[rows])
            numbers[rows] = ranks = count - 1 + np.cumsum(ordered[1:] != ordered[:-1])
            last, count = ordered[-1], ranks[-1] + 1
    numbers[absent] = count + np.arange(absent.sum())
    return numbers
