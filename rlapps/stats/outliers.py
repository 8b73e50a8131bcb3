"""Values that lie absurdly far from the rest of their column, such as 999999 for an unknown age."""

import numpy as np

from rlapps.spaces.columns import Floats

_MOST_ABSURD = 0.05  # Of the rows, on each side.
_GAP = 20  # Times the range of all that lies nearer. A long tail has no such gap.


def sane_range(values: Floats) -> tuple[float, float]:
    """The least and the most that are not absurd. NaN does not count."""
    ordered = np.sort(values[~np.isnan(values)])
    if len(ordered) < 1 / _MOST_ABSURD:
        return -np.inf, np.inf
    spared = int(_MOST_ABSURD * len(ordered))
    ends = []
    for side, line in ((-1, -ordered[::-1]), (1, ordered)):
        tail = line[-spared - 1 :]
        ranges = tail[:-1] - line[spared]
        beyond = np.flatnonzero((ranges > 0) & (np.diff(tail) > _GAP * ranges))
        ends.append(side * (float(tail[beyond[0]]) if len(beyond) else np.inf))
    return ends[0], ends[1]


def tamed(rows: Floats) -> Floats:
    """With each absurd value moved to the nearest sane one, so that it sets no scale."""
    if not rows.size:
        return rows
    low, high = np.array([sane_range(column) for column in rows.T]).T
    return rows.clip(low, high)
