"""Testing whether a log's choices fit their propensities, overall and within a column's values.

Weighted by the inverse propensities, each choice is made once for each time that it is on offer,
in any set of rows that was known beforehand. It may be made less, where it had no chance, but
never more. So every test here is for an excess, with variances by unit.
"""

from collections.abc import Mapping
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from scipy.sparse import csc_array
from scipy.special import ndtri

from rlapps.logs.choices import Choices
from rlapps.spaces import Floats, Integers

_FALSE_ALARMS = 1e-3  # The share of sound logs that each kind of test may reject.
_MOST_CHOICES, _MOST_CATEGORIES, _QUANTILES = 24, 30, 8
_MOST_TERMS = 20_000_000  # In all tests of pairs together.
_ROUNDING = 1.01  # As of a third written as 0.33.
_MOST_SCALE = 1.05  # Propensities that are all too small by less than this do no harm.


def bins_of(values: Floats, named: bool) -> list[Integers]:
    """Ways to group a column's rows: by value or by quantile, and amounts in two halves too."""
    distinct, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    if named or len(distinct) <= 3:
        places = np.argsort(np.argsort(-counts, kind="stable"))
        return [np.minimum(places, _MOST_CATEGORIES)[codes]]
    middles = (counts.cumsum() - counts / 2) / len(values)
    return [
        np.where(np.isnan(distinct), parts, middles * parts).astype(np.int64)[codes]
        for parts in (_QUANTILES, 2)
    ]


def _summer(groups: Integers) -> Any:
    """The matrix that sums rows by their groups."""
    count = len(groups)
    return csc_array((np.ones(count, np.float32), groups, np.arange(count + 1)))


class Balance:
    """On these `rows` of a log, whose `units` are numbered from 0, or None."""

    def __init__(
        self, choices: Choices, rows: Integers, propensities: Floats, units: Integers | None
    ) -> None:
        self.choices, self.rows = choices, rows
        self.units, self.tested = units, choices.commonest(_MOST_CHOICES)
        self.taken, self.weights = choices.taken[rows], 1 / propensities[rows]
        self.offered: Any = choices.offered(rows, self.tested)
        self.made = (self.taken[:, None] == self.tested) * self.weights[:, None].astype(np.float32)
        self.counts = None if (all_of := choices.log.sample_weights) is None else all_of[rows]
        if self.counts is not None:  # Rows may have been dropped by their action or their reward.
            counts = self.counts[:, None].astype(np.float32)
            self.made, self.offered = self.made * counts, self.offered * counts
        self.ratios = self.made.sum(axis=0, dtype=float) / self.offered.sum(axis=0).clip(1)
        self._terms = self._excesses(self.ratios.clip(1))

    def _excesses(self, allowed: Any) -> Any:
        return self.made - self.offered * (_ROUNDING * allowed).astype(np.float32)

    def scores(self, bins: Integers, terms: Any) -> Floats:
        """By bin and choice, the excess in standard errors."""
        size = 1.0
        if self.units is not None:
            width = bins.max() + 1
            keys, groups, sizes = np.unique(
                self.units * width + bins, return_inverse=True, return_counts=True
            )
            bins, terms, size = keys % width, _summer(groups) @ terms, float(np.mean(sizes**2))
        summer, squares = _summer(bins), self._squares if terms is self._terms else terms**2
        # A few more units that went the other way, since a likely choice's shortfalls are rare.
        result: Floats = summer @ terms / np.sqrt(summer @ squares + 4 * size)
        return result

    @cached_property
    def _squares(self) -> Any:
        return self._terms**2

    def misfit(self) -> float | None:
        """How many times too often some choice was made, if that is beyond chance."""
        scale = np.clip(self.made.sum(dtype=float) / self.offered.sum(), 1, _MOST_SCALE)
        scores = self.scores(np.zeros(len(self.made), np.int64), self._excesses(scale))[0]
        clear = scores.max() > -ndtri(_FALSE_ALARMS / len(scores))
        return float(self.ratios[scores.argmax()]) if clear else None

    def is_predicted_by(self, groupings: list[Integers], columns: int) -> bool:
        """For one of so many `columns`."""
        scores = np.concatenate([self.scores(bins, self._terms).ravel() for bins in groupings])
        return bool(scores.max() > -ndtri(_FALSE_ALARMS / (len(scores) * columns)))

    def predicting_pair(self, columns: Mapping[str, Integers]) -> tuple[str, str] | None:
        """Two columns, each in a few bins, that predict the choice together."""
        # On a wide log, only pairs of the first columns are tried.
        most = max(_MOST_TERMS // self._terms.size, 1)
        pairs = [*islice(((a, b) for i, b in enumerate(columns) for a in islice(columns, i)), most)]
        for first, second in pairs:
            bins = columns[first] * (columns[second].max() + 1) + columns[second]
            if self.is_predicted_by([bins], len(pairs)):
                return first, second
        return None

    def repeats_within(self, groups: Integers) -> float:
        """How far rows keep to their group's last choice: 1 if always, 0 if only as by chance."""
        order = np.argsort(groups, kind="stable")
        later = np.flatnonzero(groups[order][1:] == groups[order][:-1])
        before, after = order[later], order[later + 1]
        same = self.taken[before] == self.taken[after]
        excess = same * self.weights[after] - _MOST_SCALE
        totals = np.bincount(
            groups[after], excess * (1 if self.counts is None else self.counts[after])
        )
        clear = totals.sum() > 4 * np.sqrt(totals @ totals + 1)
        if not clear:
            return 0.0
        by_chance = same.sum() / (same @ self.weights[after])
        return float((same.mean() - by_chance) / (1 - by_chance))
