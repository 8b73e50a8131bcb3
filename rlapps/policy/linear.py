"""Action values that are linear in features: a table, tile coding, radial basis functions.

The two formulas are written for scalars and arrays alike, because training compiles them.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlapps.envs.pairs import Pairs
from rlapps.spaces import Floats, Integers
from rlapps.spaces.columns import checked_width


def tile_along(value: Any, low: Any, scale: Any, offset: Any, count: Any) -> Any:
    """Which of `count` tiles holds `value` on one axis (Sutton and Barto, 2018, section 9.5.4)."""
    return np.minimum(np.maximum(np.floor((value - low) * scale + offset), 0.0), count - 1.0)


def log_rbf_along(value: Any, low: Any, high: Any, centre: Any, sharpness: Any) -> Any:
    """The log of a Gaussian bump on one axis. Values beyond the range count as its edge."""
    return -0.5 * ((np.minimum(np.maximum(value, low), high) - centre) * sharpness) ** 2


def strides_of(counts: Integers) -> Integers:
    """What each axis contributes to a row-major index."""
    return np.append(np.cumprod(counts[:0:-1])[::-1], 1)


class Table:
    """A row of `values` for each combination of discrete columns."""

    def __init__(self, sizes: Integers, values: Floats) -> None:
        self.sizes, self.strides, self.values = sizes, strides_of(sizes).astype(float), values
        if len(values) != sizes.prod():
            raise ValueError("the table does not have a row for each observation")

    def __call__(self, rows: Floats) -> Floats:
        result: Floats = self.values[rows.dot(self.strides).astype(np.int64)]
        return result


class SparseTable:
    """A value for each legal pair of a state and one of `width` actions, and 0 for any other."""

    def __init__(
        self, offsets: Integers, actions: NDArray[np.int32], values: Floats, width: int
    ) -> None:
        self.pairs, self.values = Pairs(offsets, actions, checked_width(width)).checked(), values
        if values.shape != actions.shape:
            raise ValueError("the table does not have a value for each pair")

    def __call__(self, rows: Floats) -> Floats:
        return self.pairs.rows(rows[..., 0].astype(np.int64), self.values)


class Tiles:
    """The sum of one row of `values` from each tiling. `offsets` is by tiling and column."""

    def __init__(
        self, low: Floats, scale: Floats, offsets: Floats, counts: Integers, values: Floats
    ) -> None:
        self.low, self.scale, self.offsets, self.counts = low, scale, offsets, counts
        self.strides, self.values = strides_of(counts).astype(float), values
        self.starts = np.arange(len(offsets)) * counts.prod()

    def __call__(self, rows: Floats) -> Floats:
        tiles = tile_along(rows[..., None, :], self.low, self.scale, self.offsets, self.counts)
        scores: Floats = self.values[tiles.dot(self.strides).astype(np.int64) + self.starts]
        result: Floats = scores.sum(axis=-2)
        return result


class RadialBasis:
    """The mean of the rows of `values`, weighted by a Gaussian bump around each centre."""

    def __init__(
        self, low: Floats, high: Floats, centres: Floats, sharpness: Floats, values: Floats
    ) -> None:
        self.low, self.high, self.centres, self.sharpness = low, high, centres, sharpness
        self.values = values

    def __call__(self, rows: Floats) -> Floats:
        axes = zip(self.low, self.high, self.centres.T, self.sharpness, strict=True)
        logs = sum(log_rbf_along(rows[..., i, None], *axis) for i, axis in enumerate(axes))
        bumps = np.exp(logs)
        scores: Floats = bumps.dot(self.values) / bumps.sum(axis=-1, keepdims=True)
        return scores
