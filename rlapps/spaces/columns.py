"""The flat form that every space has."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlapps.errors import UserError

Floats = NDArray[np.float64]
Float32Array = NDArray[np.float32]
Integers = NDArray[np.int64]
Booleans = NDArray[np.bool_]

LARGEST = float(np.finfo(np.float32).max)
# Bounds often come from float32, where 0.7 is 0.69999999: a user's 0.7 must still pass.
ROUNDING = 1e-6
MAX_WIDTH = 2**22  # Of a row: a colour image of 1,280 by 1,024, or one column for each maze cell.


def checked_width(width: int) -> int:
    """For a size that a policy file merely states, before any memory is reserved for it."""
    if not 0 <= width <= MAX_WIDTH:
        raise UserError(f"A row of {width:,} numbers is not within the limit of {MAX_WIDTH:,}.")
    return width


@dataclass(frozen=True, eq=False)
class Columns:
    names: list[str]
    low: Floats
    high: Floats
    sizes: Integers  # How many values a discrete column has; 0 for a continuous one.

    @cached_property
    def accepted(self) -> Floats:
        """The lowest and the highest value that each column takes, as two rows."""
        slack = ROUNDING * (self.sizes == 0)
        low, high = np.clip([self.low, self.high], -LARGEST, LARGEST)
        result: Floats = np.clip(
            [low - slack * abs(low), high + slack * abs(high)], -LARGEST, LARGEST
        )
        return result

    @cached_property
    def pairs(self) -> list[list[float]]:
        pairs: list[list[float]] = self.accepted.T.tolist()
        return pairs

    @cached_property
    def _float32_range(self) -> tuple[Floats, Floats]:
        return _inward(self.low, self.high), _inward(self.high, self.low)

    def as_float32(self, rows: Any, towards_zero: bool) -> Any:
        """Within the range. The nearest float32 may lie over a guard's limit on a dose."""
        rounded = rows.astype(np.float32)
        if towards_zero:
            rounded = np.where(abs(rounded) > abs(rows), rounded * (1 - 2**-24), rounded)
        return np.clip(rounded, *self._float32_range)


def _inward(bound: Floats, other: Floats) -> Floats:
    """`bound` as the nearest float32 that does not widen the range."""
    rounded = bound.astype(np.float32)
    widened = np.where(bound < other, rounded < bound, rounded > bound)
    return np.where(widened, np.nextafter(rounded, other.astype(np.float32)), rounded)


def joined(parts: list[Columns], prefixes: list[str]) -> Columns:
    named = zip(prefixes, parts, strict=True)
    return Columns(
        [prefix + name for prefix, part in named for name in part.names],
        np.concatenate([part.low for part in parts]),
        np.concatenate([part.high for part in parts]),
        np.concatenate([part.sizes for part in parts]),
    )
