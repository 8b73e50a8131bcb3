"""The operations by which the replay agents' policies give actions of several parts."""

import math

import numpy as np

from rlapps.spaces import Floats
from rlapps.spaces.columns import checked_width


class BestByElement:
    """From a value for each combination of elements, the best that each element's choice allows.

    So the best choices, taken one by one, make up the best combination.
    """

    def __init__(self, sizes: list[int]) -> None:
        self.shapes = [(math.prod(sizes[:i]), size, -1) for i, size in enumerate(sizes)]

    def __call__(self, rows: Floats) -> Floats:
        tables = (rows.reshape(*rows.shape[:-1], *shape) for shape in self.shapes)
        return np.concatenate([table.max(axis=-1).max(axis=-2) for table in tables], axis=-1)


class RelaxedScores:
    """From numbers between -1 and 1 to a score for each choice. So many `others` pass through.

    An `ordered` element has one number, and a choice scores more the nearer it is to that. Any
    other element has its scores already.
    """

    def __init__(self, sizes: list[int], ordered: list[bool], others: int) -> None:
        checked_width(sum(sizes) + others)
        sources: list[int] = []
        slopes, offsets = [], []
        for size, amount in zip([*sizes, others], [*ordered, False], strict=True):
            first, places = sources[-1] + 1 if sources else 0, (2 * np.arange(size) + 1) / size - 1
            sources += [first] * size if amount else range(first, first + size)
            # That is -(number - place)^2 / 2, but for a term that is the same for each choice.
            slopes.append(places if amount else np.ones(size))
            offsets.append(-(places**2) / 2 * amount)
        self.sources = np.array(sources)
        self.slopes, self.offsets = np.concatenate(slopes), np.concatenate(offsets)

    def __call__(self, rows: Floats) -> Floats:
        scores: Floats = rows[..., self.sources] * self.slopes + self.offsets
        return scores
