"""A log's actions as numbered choices, and what each decision had to choose from."""

from typing import Any

import numpy as np

from rlapps.problems.dataset import Dataset
from rlapps.problems.spaces import Booleans, Floats, Integers

_MOST_FITTED = 200_000
_LEVELS = 4


class Choices:
    """A continuous action counts as the quarter of its range, by frequency, that it lies in."""

    def __init__(self, log: Dataset) -> None:
        self.log, sizes = log, log.actions.columns.sizes
        self.ids: Integers | None = None  # By row of the catalogue.
        if log.offers is not None:
            distinct, self.ids = np.unique(log.offers.catalogue[:-1, 0], return_inverse=True)
            self.taken, self.count = self.ids[log.chosen(slice(None))], len(distinct)
        elif len(sizes) == 1 and sizes.all():
            self.taken, self.count = log.chosen(slice(None)), int(sizes[0])
        else:
            self.taken = np.zeros(len(log), np.int64)
            for i, size in enumerate(sizes if sizes.all() else sizes[:2]):
                values: Any = log.stored_actions.columns[i].at(log.order)
                if not size:
                    edges = np.quantile(values, np.arange(1, _LEVELS) / _LEVELS)
                    values = np.searchsorted(edges, values)
                joint = self.taken * (size or _LEVELS) + values.astype(np.int64)
                self.taken = np.unique(joint, return_inverse=True)[1]
            self.count = int(self.taken.max()) + 1
        self.counts = np.bincount(self.taken, minlength=self.count)

    def commonest(self, most: int) -> Integers:
        order = np.argsort(-self.counts, kind="stable")[:most]
        return order[self.counts[order] > 0]

    def slots(self, rows: Any) -> Integers | None:
        """Each row's choices, with `count` for an empty slot. None if all were always on offer."""
        log = self.log
        if log.offers is not None and self.ids is not None and len(log.offers.lists) > 1:
            result: Integers = np.append(self.ids, self.count)[log.slots(rows)]
            return result
        if log.stored_masks is not None and len(log.actions.columns.sizes) == 1:
            return np.where(np.asarray(log.masks(rows)), np.arange(self.count), self.count)
        return None

    def pieces(self, rows: Integers) -> list[Integers]:
        return np.array_split(rows, 1 + len(rows) // (8 * self.log.rows_at_once))

    def offered(self, rows: Integers, choices: Integers) -> Booleans:
        """By row, for each of these choices."""
        places = np.full(self.count + 1, len(choices))
        places[choices] = np.arange(len(choices))
        parts = []
        for piece in self.pieces(rows):
            if (slots := self.slots(piece)) is None:
                return np.ones((len(rows), len(choices)), bool)
            parts.append(np.zeros((len(piece), len(choices) + 1), bool))
            np.put_along_axis(parts[-1], places[slots], True, axis=1)
        return np.vstack(parts)[:, :-1]

    def frequencies(self) -> Floats:
        """Each row's propensity, if the choice depended only on what was on offer.

        Where that varies, the choices' shares follow Luce's rule, fitted as by Hunter (2004).
        """
        if self.slots(slice(1)) is None:
            return self.counts[self.taken] / len(self.taken)
        width = int(self.log.actions.columns.sizes.sum())
        sample = sampled(len(self.taken), min(_MOST_FITTED, 4_000_000 // width))
        slots: Any = self.slots(sample)
        wins = np.bincount(self.taken[sample], minlength=self.count)
        shares = np.append(np.ones(self.count), 0)
        for _ in range(25):
            inverses = np.repeat(1 / shares[slots].sum(axis=1), slots.shape[1])
            expected = np.bincount(slots.ravel(), inverses, self.count + 1)[:-1]
            shares[:-1] = (wins + 1) / (expected + 1)
            shares /= shares[:-1].mean()
        totals = [
            shares[self.slots(p)].sum(axis=1) for p in self.pieces(np.arange(len(self.taken)))
        ]
        result: Floats = shares[self.taken] / np.concatenate(totals)
        return result


def sampled(count: int, most: int) -> Integers:
    """At random, since a log's rows may take turns in some way."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))
