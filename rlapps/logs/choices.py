"""A log's actions as numbered choices, and what each decision had to choose from."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from rlapps.spaces import Booleans, Floats, Integers
from rlapps.stats.chunks import by_chunks, totals_by
from rlapps.tasks.dataset import Dataset

_MOST_FITTED = 200_000
_CELLS_AT_ONCE = 2_000_000
_LEVELS = 4


def _type(count: int) -> np.dtype[Any]:
    return np.min_scalar_type(-count - 1)


class Choices:
    """A continuous action counts as the quarter of its range, by frequency, that it lies in."""

    def __init__(self, log: Dataset) -> None:
        self.log, sizes = log, log.actions.columns.sizes
        self.ids: Integers | None = None  # By row of the catalogue.
        if log.offers is not None:
            distinct, self.ids = np.unique(log.offers.catalogue[:-1, 0], return_inverse=True)
            ids, self.count = self.ids, len(distinct)
            self.taken = by_chunks(lambda rows: ids[log.chosen(rows)], len(log), _type(self.count))
        elif len(sizes) == 1 and sizes.all():
            self.count = int(sizes[0])
            self.taken = by_chunks(log.chosen, len(log), _type(self.count))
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
        self.counts = totals_by(self.taken, count=self.count)

    def commonest(self, most: int) -> Integers:
        order = np.argsort(-self.counts, kind="stable")[:most]
        seen: Integers = order[self.counts[order] > 0]
        return seen

    @property
    def varies(self) -> bool:
        """Whether some choices were not always on offer."""
        log = self.log
        if log.offers is not None:
            return not log.offers.is_fixed
        return log.stored_masks is not None and len(log.actions.columns.sizes) == 1

    @cached_property
    def _by_offer(self) -> csr_array:
        assert self.log.offers is not None and self.ids is not None
        _, entries, starts, _ = self.log.offers
        shape = len(starts) - 1, self.count
        return csr_array((np.ones(len(entries), bool), self.ids[entries], starts), shape)

    def _on_offer(self, rows: Integers) -> csr_array:
        """By row and choice, where that `varies`."""
        log = self.log
        if log.offers is None:
            return csr_array(np.asarray(log.masks(rows)))
        return self._by_offer[log.offers.codes[log.order[rows]]]

    def pieces(self, rows: Integers) -> list[Integers]:
        return np.array_split(rows, 1 + len(rows) * self._usual_width // _CELLS_AT_ONCE)

    @cached_property
    def _usual_width(self) -> int:
        log, choices = self.log, self.count
        if log.offers is not None:
            choices = int(log.offers.sizes(log.offers.codes).mean())
        return len(log.observations.columns.sizes) + choices * self.varies + 32

    def offered(self, rows: Integers, choices: Integers) -> Booleans:
        """By row, for each of these choices."""
        if not self.varies:
            return np.ones((len(rows), len(choices)), bool)
        return np.vstack([self._on_offer(p)[:, choices].toarray() for p in self.pieces(rows)])

    def frequencies(self) -> Floats:
        """Each row's propensity, if the choice depended only on what was on offer.

        Where that varies, the choices' shares follow Luce's rule, fitted as by Hunter (2004).
        """
        if not self.varies:
            shares: Floats = (self.counts / len(self.taken))[self.taken]
            return shares
        sample = sampled(len(self.taken), min(_MOST_FITTED, 8_000_000 // self._usual_width))
        offered = self._on_offer(sample).astype(np.float64)
        wins, shares = np.bincount(self.taken[sample], minlength=self.count), np.ones(self.count)
        for _ in range(25):
            shares = (wins + 1) / ((1 / (offered @ shares)) @ offered + 1)
            shares /= shares.mean()
        totals = [self._on_offer(p) @ shares for p in self.pieces(np.arange(len(self.taken)))]
        result: Floats = shares[self.taken] / np.concatenate(totals)
        return result


def sampled(count: int, most: int) -> Integers:
    """At random, since a log's rows may take turns in some way."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))
