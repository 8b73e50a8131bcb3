"""Fitted Q evaluation (Le, Voloshin and Yue, 2019), with features in which each fit is exact.

Being linear, it has a known dependence on each logged step (Duan, Jia and Wang, 2020). That gives
an interval, and weights that tell how well the log covers the policy, with no propensities.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import diags_array

from rlapps.logs.boosting import Trees, folds_of, others_than
from rlapps.logs.estimates import sample_size
from rlapps.logs.q_bases import Waves, basis_for
from rlapps.logs.replaying import Replayed
from rlapps.problems.dataset import Dataset
from rlapps.problems.spaces import Floats, Integers

_MOST_FITTED = 100_000
_MOST_STORED = 30_000_000
_ROWS_AT_ONCE = 8192
_BLOCKS = 24
_MOST_INPUTS = 128
_LEEWAY = 1.5
_RIDGES = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0)
_MILD_RIDGE = 0.1  # A stronger one acts as a discount, which no interval allows for.


class Values(NamedTuple):
    of_logged: Floats  # Q at each row.
    of_policy: Floats  # V at each row.
    samples: Floats  # One for each episode.
    sample_size: float  # In episodes.
    untried: float  # The share of the policy's steps.
    steady: bool


class FittedQ:
    def __init__(self, log: Dataset, steps: Integers, discount: float) -> None:
        self.log, self.steps, self.discount, lengths = log, steps, discount, log.lengths
        self.ends = np.ones(len(log), bool) if log.ends is None else log.ends
        cut = np.zeros(len(log), bool) if log.terminated is None else self.ends & ~log.terminated
        longest = int(lengths.max())
        # Rows that went on stand in for censored ones. At the time limit, none did.
        self.weights, limited = log.stand_ins(log.censored), (cut & ~log.censored).any()
        # Episodes that end together ran out of time, which the observation may not show.
        before, last = np.bincount(lengths, minlength=2)[-2:]
        spike = last > max(2 * before, 10) or last * log.step_weights[-1] > 0.2 * len(lengths)
        timed = not limited and spike
        self.horizon = longest
        self.fitted = np.flatnonzero(~cut)
        self.basis = basis_for(log, steps, bool(timed), self.fitted)
        if not self.basis.is_table and len(self.fitted) > _MOST_FITTED:
            chosen = np.random.default_rng(0).choice(self.fitted, _MOST_FITTED, replace=False)
            self.fitted = np.sort(chosen)

    def _pieces(self, rows: Integers) -> Iterator[Integers]:
        size = _ROWS_AT_ONCE * (32 if self.basis.is_table else 1)
        return (rows[first : first + size] for first in range(0, len(rows), size))

    def _ahead(self, rows: Integers) -> Any:
        going = ~self.ends[rows]
        return diags_array(self.discount * going.astype(np.float32)) @ self.basis.intended(
            rows + going
        )

    def _iterate(
        self, gram: Any, flow: Any, gains: Floats, start: Floats
    ) -> tuple[Floats, Floats, bool]:
        """The weights at each step of an episode, and how much each fit matters to the estimate."""
        count = max(2, min(self.horizon, _MOST_STORED // len(gains)))
        for ridge in _RIDGES:
            if self.basis.is_table:
                inverse: Any = diags_array(1 / gram.diagonal())
            else:
                inverse = np.linalg.inv(gram + ridge * len(self.fitted) * np.eye(len(gram)))
            onward, earned = inverse @ flow, inverse @ gains
            weights, reliance = np.zeros((2, count + 1, len(gains)))
            present, visits = np.zeros(len(gains)), start
            with np.errstate(over="ignore", invalid="ignore"):
                for step in range(self.horizon):
                    # Where not all fit in memory, the earliest steps share the last weights.
                    before, present = present, earned + onward @ present
                    weights[max(count - 1 - step, 0)] = present
                    reliance[min(step, count - 1)] += visits
                    visits = visits @ onward
                # One more step adds at most one reward to a true value.
                added, most = present - before, _LEEWAY * abs(self.log.rewards).max()
                steady = added @ (gram @ added) <= most**2 * len(self.fitted)
                steady &= abs(start @ present) <= most * self.horizon
            if self.basis.is_table or steady:
                return weights, reliance @ inverse, self.basis.is_table or ridge <= _MILD_RIDGE
        return np.zeros(weights.shape), np.zeros(weights.shape), False

    def __call__(self, replayed: Iterable[Replayed]) -> Values:
        log, basis, episodes = self.log, self.basis, len(self.log.starts)
        untried = basis.follow(replayed)
        sums: list[Any] = []
        for rows in self._pieces(self.fitted):
            logged = basis.logged(rows).astype(np.float64)
            heavy = diags_array(self.weights[rows]) @ logged
            parts = [heavy.T @ logged, heavy.T @ self._ahead(rows), log.rewards[rows] @ heavy]
            sums = [a + b for a, b in zip(sums, parts, strict=True)] if sums else parts
        start: Any = sum(
            basis.intended(rows).sum(axis=0, dtype=np.float64) for rows in self._pieces(log.starts)
        )
        weights, reliance, steady = self._iterate(sums[0], sums[1], sums[2], start / episodes)

        stage, last = np.empty((2, len(log))), len(weights) - 2
        places = np.maximum(self.steps - (self.horizon - 1 - last), 0)
        for rows in self._pieces(np.arange(len(log))):
            for line, features in zip(
                stage, (basis.logged(rows), basis.intended(rows)), strict=True
            ):
                line[rows] = _row_products(features, weights, places[rows])

        # Neighbouring steps have nearly the same weights, so a few blocks stand for them all.
        firsts = np.unique(np.geomspace(1, last + 1, _BLOCKS).astype(int) - 1)
        sizes = np.diff(firsts, append=last + 1)[:, None]
        now, after = (np.add.reduceat(part, firsts) / sizes for part in (weights[:-1], weights[1:]))
        relied = np.add.reduceat(reliance[:-1], firsts)
        influence, coverage = np.zeros((2, len(log)))
        for rows in self._pieces(self.fitted):
            logged = basis.logged(rows)
            errors = log.rewards[rows, None] + self._ahead(rows) @ after.T - logged @ now.T
            shares = logged @ relied.T * self.weights[rows, None]
            influence[rows], coverage[rows] = (shares * errors).sum(axis=1), shares.sum(axis=1)
        effects = episodes * np.add.reduceat(influence, log.starts)
        samples = stage[1, log.starts] + effects - effects.mean()
        mass = coverage.clip(0) if basis.is_table else np.ones(len(log))
        reached = mass[:-1] @ (untried[1:] * ~self.ends[:-1]) + untried[log.starts].mean() * (
            1 if basis.is_table else episodes
        )
        visits = mass[:-1] @ ~self.ends[:-1] + (1 if basis.is_table else episodes)
        size = sample_size(coverage) * episodes / len(self.fitted)
        return Values(stage[0], stage[1], samples, size, float(reached / visits), steady)

    def misfit(self, values: Values) -> Floats:
        """By episode, how much the features miss of what the policy's own actions would add.

        Cross-fitted boosted trees look for that in the Bellman errors. A table misses nothing.
        """
        log, basis, gains = self.log, self.basis, np.zeros(len(self.log))
        if not isinstance(basis, Waves):
            return gains[log.starts]
        ahead = self.discount * np.roll(values.of_policy, -1) * ~self.ends
        errors, folds = log.rewards + ahead - values.of_logged, folds_of(log)
        halves = [np.concatenate(folds[0::2]), np.concatenate(folds[1::2])]
        known = [np.intersect1d(half, self.fitted) for half in halves]

        def inputs(rows: Integers, actions: Floats) -> Floats:
            return np.column_stack(
                [log.observed(rows)[:, :_MOST_INPUTS], self.steps[rows], actions]
            )

        for half, asked in enumerate(halves):
            if len(asked) and (others := others_than(known, half)) is not None:
                seen = inputs(others, log.taken(others))
                trees = Trees("Regressor", seen, errors[others], [False] * seen.shape[1])
                for rows in self._pieces(asked):
                    gains[rows] = trees(inputs(rows, basis.actions[rows]))
                    gains[rows] -= trees(inputs(rows, log.taken(rows)))
        result: Floats = np.add.reduceat(
            gains * self.discount**self.steps * log.step_weights[self.steps], log.starts
        )
        return result


def _row_products(features: Any, weights: Floats, places: Integers) -> Any:
    """Each row of `features` times its own row of `weights`."""
    if isinstance(features, np.ndarray):
        return np.einsum("nd,nd->n", features, weights[places])
    cells = features.tocoo()
    products = cells.data * weights[places[cells.row], cells.col]
    return np.bincount(cells.row, products, len(places))
