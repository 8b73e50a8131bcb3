"""Deciding from data how raw columns are encoded, in a way that later data can add to."""

from typing import NamedTuple, Self

import numpy as np

from rlapps.policy.encoding import ABSENT, CATEGORY, NUMBER, Encode
from rlapps.spaces import Booleans, Box, Floats, Integers, Space
from rlapps.spaces.features import Features
from rlapps.stats.outliers import tamed

_RAREST = 2000  # A category needs one row in so many.
_LEAST_SPREAD = 0.15  # Of the range.


def _categorical(space: Space) -> Booleans:
    if isinstance(space, Features):
        return np.array([name in space.categories for name in space.names], bool)
    return space.columns.sizes > 0


def _in_one_unit(space: Space) -> bool:
    """Like pixels, whose spreads mean something beside each other."""
    if not isinstance(space, Box) or space.names:
        return False
    return len(space.low) == len(space.high) == 1 and space.high[0] - space.low[0] < 1e30


class Vocabulary(NamedTuple):
    """The arrays of an `Encode`, and each column's count, mean, squared gaps, least and most."""

    sources: Integers
    kinds: Integers
    centres: Floats
    scales: Floats
    moments: Floats

    @classmethod
    def empty(cls, width: int) -> Self:
        none = np.zeros(0, np.int64)
        return cls(none, none, np.zeros(0), np.zeros(0), np.zeros((width, 5)))

    @property
    def encode(self) -> Encode:
        return Encode(*self[:4])

    def grown(self, space: Space, rows: Floats, most: int, first: int = 0) -> Self:
        """With what `rows` show from column `first` on. Up to `most` outputs are categories.

        A column that is all NaN gets no output, nor does a category's NaN.
        """
        categories = _categorical(space)
        moments = _pooled(self.moments, tamed(np.where(categories, np.nan, rows)))
        codes = self.centres * (self.kinds == CATEGORY)
        outputs = [*zip(self.sources.tolist(), self.kinds.tolist(), codes.tolist(), strict=True)]
        present, commonest = set(outputs), []
        for column in range(first, len(categories)):
            if (absent := np.isnan(rows[:, column])).all():
                continue
            if not categories[column]:
                kinds = [NUMBER] + [ABSENT] * bool(absent.any())
                outputs += [
                    (column, kind, 0.0) for kind in kinds if (column, kind, 0.0) not in present
                ]
                continue
            values, counts = np.unique(rows[~absent, column], return_counts=True)
            if len(values) <= max(len(rows) / 2, 25):  # Otherwise it names the row.
                kept = counts * _RAREST >= len(rows)
                commonest += [
                    (-n, column, v) for n, v in zip(counts[kept], values[kept], strict=True)
                ]
        new = [(c, CATEGORY, v) for _, c, v in sorted(commonest) if (c, CATEGORY, v) not in present]
        outputs += new[: max(most - int((self.kinds == CATEGORY).sum()), 0)]
        table = np.array(outputs, float).reshape(-1, 3)
        sources, kinds = table[:, :2].astype(np.int64).T
        count, mean, squares, least, top = moments[sources].T
        spread = np.sqrt(squares / np.maximum(count, 1))
        if _in_one_unit(space):
            spread[:] = np.sqrt(np.mean(spread**2))
        else:  # A number that is nearly always 0 must not be blown up.
            spread = np.clip(_LEAST_SPREAD * (top - least), spread, 5 * spread)
        scales = 1 / np.where(spread > 1e-12 * abs(mean), spread, 1)
        centres = np.where(kinds == NUMBER, mean, table[:, 2])
        return type(self)(sources.copy(), kinds.copy(), centres, scales, moments)

    def map_from(self, old: "Vocabulary") -> Floats:
        """The matrix from the outputs of an earlier one to these, each after a 1."""
        count = len(old.sources)
        matrix = np.eye(1 + len(self.sources), 1 + count)
        numbers = np.flatnonzero(old.kinds == NUMBER)
        matrix[1 + numbers, 1 + numbers] = self.scales[numbers] / old.scales[numbers]
        shifts = (old.centres - self.centres[:count]) * self.scales[:count]
        matrix[1 + numbers, 0] = shifts[numbers] * (old.moments[old.sources[numbers], 0] > 0)
        return matrix


def _pooled(moments: Floats, rows: Floats) -> Floats:
    """The parallel update of Chan, Golub and LeVeque (1979). NaN does not count."""
    seen, mean, squares, least, most = moments.T
    there = ~np.isnan(rows)
    count = there.sum(axis=0)
    centre = np.nansum(rows, axis=0) / np.maximum(count, 1)
    gap, share = centre - mean, count / np.maximum(seen + count, 1)
    squares = squares + np.nansum((rows - centre) ** 2, axis=0) + gap**2 * seen * share
    least = np.minimum(np.where(seen, least, np.inf), rows.min(0, initial=np.inf, where=there))
    most = np.maximum(np.where(seen, most, -np.inf), rows.max(0, initial=-np.inf, where=there))
    pooled = np.stack([seen + count, mean + gap * share, squares, least, most], axis=1)
    return np.where(pooled[:, :1] > 0, pooled, 0.0)


def vocabulary_of(space: Space, rows: Floats, most: int) -> Vocabulary:
    return Vocabulary.empty(rows.shape[1]).grown(space, rows, most)
