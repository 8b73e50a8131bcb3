"""Fitted Q evaluation (Le, Voloshin and Yue, 2019), with features in which each fit is exact.

Being linear, it has a known dependence on each logged step (Duan, Jia and Wang, 2020). That gives
an interval, and weights that tell how well the log covers the policy, with no propensities.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array
from scipy.sparse.linalg import spsolve_triangular

from rlapps.logs.boosting import Trees, folds_of, others_than
from rlapps.logs.choices import sampled
from rlapps.logs.estimates import sample_size
from rlapps.logs.q_bases import RandomFourierFeatures, basis_for
from rlapps.logs.replaying import Replayed
from rlapps.spaces import Floats, Integers
from rlapps.tasks.dataset import Dataset

_MOST_FITTED = 100_000
_MOST_STORED, _LEAST_KNOTS = 2_000_000, 32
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


class _Fit(NamedTuple):
    knots: Floats  # The weights, for some numbers of steps to go.
    places: Floats  # Each step's place among those. A fraction lies between two.
    # By block of steps: the mean weights, those of a step later, and how much their fit matters.
    now: Floats
    after: Floats
    relied: Floats
    steady: bool


def power_sums(matrix: Any, vector: Floats, counts: Integers) -> Floats:
    """For each of the ascending `counts`, the sum of so many of v, Mv, MMv and so on.

    Once the terms only shrink by some factor, the rest is a geometric series.
    """
    sums, total, done = np.zeros((len(counts), len(vector))), np.zeros(len(vector)), 0
    for place, count in enumerate(counts.tolist()):
        while done < count:
            total += vector
            before, vector, done = vector, matrix @ vector, done + 1
            if done % 16 == 0:
                factor = vector @ before / max(before @ before, 1e-300)
                if not abs(vector - factor * before).max() > 1e-12 * abs(vector).max():
                    series = np.append(0, np.cumsum(factor ** np.arange(counts[-1] - done)))
                    sums[place:] = total + series[counts[place:] - done, None] * vector
                    return sums
        sums[place] = total
    return sums


class FittedQ:
    def __init__(self, log: Dataset, steps: Integers, discount: float) -> None:
        self.log, self.steps, self.discount, lengths = log, steps, discount, log.lengths
        self.ends = np.ones(len(log), bool) if log.ends is None else log.ends
        cut = np.zeros(len(log), bool) if log.terminated is None else self.ends & ~log.terminated
        # Rows that went on stand in for censored ones. At the time limit, none did.
        self.weights, limited = log.stand_ins(log.censored), (cut & ~log.censored).any()
        # Episodes that end together ran out of time, which the observation may not show.
        before, last = np.bincount(lengths, minlength=2)[-2:]
        spike = last > max(2 * before, 10) or last * log.step_weights[-1] > 0.2 * len(lengths)
        self.horizon, self.timed = int(lengths.max()), bool(spike and not limited)
        self.fitted = np.flatnonzero(~cut)
        self.basis = basis_for(log, steps, self.timed, self.fitted)
        if not self.basis.is_table:
            self.fitted = self.fitted[sampled(len(self.fitted), _MOST_FITTED)]

    def _pieces(self, rows: Integers) -> Iterator[Integers]:
        size = _ROWS_AT_ONCE * (4 if self.basis.is_table else 1)
        return (rows[first : first + size] for first in range(0, len(rows), size))

    def _ahead(self, rows: Integers) -> Any:
        going = ~self.ends[rows]
        return diags_array(self.discount * going.astype(np.float32)) @ self.basis.intended(
            rows + going
        )

    def _solve(self, gram: Any, flow: Any, gains: Floats, start: Floats) -> _Fit:
        """A table whose states hold the step: each leads only to later ones, so one pass does."""
        inverse = diags_array(1 / gram.diagonal())
        system = csr_array(eye_array(len(gains)) - inverse @ flow)
        weights = spsolve_triangular(system, inverse @ gains, lower=False)[None]
        visits = spsolve_triangular(system.T, start, lower=True)[None]
        return _Fit(weights, np.zeros(self.horizon), weights, weights, visits @ inverse, True)

    def _iterate(self, gram: Any, flow: Any, gains: Floats, start: Floats) -> _Fit:
        horizon, is_table = self.horizon, self.basis.is_table
        to_go = np.arange(horizon + 1)
        # Far from the end, the weights change evenly, so those between two knots need no room.
        if horizon > (room := max(_MOST_STORED // len(gains), _LEAST_KNOTS)):
            to_go = np.union1d(
                np.geomspace(1, horizon, room).astype(int), [0, horizon - 1, horizon]
            )
        places = np.interp(horizon - np.arange(horizon + 1), to_go, np.arange(len(to_go)))
        # Neighbouring steps have nearly the same weights, so a few blocks stand for them all.
        firsts = np.unique(np.geomspace(1, horizon, _BLOCKS).astype(int) - 1)
        for ridge in _RIDGES:
            if is_table:
                inverse: Any = diags_array(1 / gram.diagonal())
            else:
                inverse = np.linalg.inv(gram + ridge * len(self.fitted) * np.eye(len(gram)))
            onward = csr_array(inverse @ flow) if is_table else inverse @ flow
            with np.errstate(over="ignore", invalid="ignore"):
                knots = power_sums(onward, inverse @ gains, to_go)
                # One more step adds at most one reward to a true value.
                added, most = knots[-1] - knots[-2], _LEEWAY * abs(self.log.rewards).max()
                steady = added @ (gram @ added) <= most**2 * len(self.fitted)
                steady &= abs(start @ knots[-1]) <= most * horizon
            if is_table or steady:
                visits = np.diff(power_sums(onward.T, start, np.append(firsts, horizon)), axis=0)
                now, after = (_block_means(knots, p, firsts) for p in (places[:-1], places[1:]))
                steady = is_table or ridge <= _MILD_RIDGE
                return _Fit(knots, places, now, after, visits @ inverse, steady)
        nothing = np.zeros((1, len(gains)))
        return _Fit(nothing, np.zeros(horizon), nothing, nothing, nothing, False)

    def __call__(self, replayed: Iterable[Replayed]) -> Values:
        log, basis, episodes = self.log, self.basis, len(self.log.starts)
        untried = basis.set_policy(replayed)
        sums: list[Any] = []
        for rows in self._pieces(self.fitted):
            logged = basis.logged(rows).astype(np.float64)
            heavy = diags_array(self.weights[rows]) @ logged
            parts = [heavy.T @ logged, heavy.T @ self._ahead(rows), log.rewards[rows] @ heavy]
            sums = [a + b for a, b in zip(sums, parts, strict=True)] if sums else parts
        start: Any = sum(
            basis.intended(rows).sum(axis=0, dtype=np.float64) for rows in self._pieces(log.starts)
        )
        fit = (self._solve if basis.is_table and self.timed else self._iterate)(
            sums[0], sums[1], sums[2], start / episodes
        )
        stage = np.empty((2, len(log)))
        for rows in self._pieces(np.arange(len(log))):
            places = fit.places[self.steps[rows]]
            stage[0, rows] = _interpolated(basis.logged(rows), fit.knots, places)
            stage[1, rows] = _interpolated(basis.intended(rows), fit.knots, places)

        now, after, relied = (np.ascontiguousarray(p.T) for p in (fit.now, fit.after, fit.relied))
        influence, coverage = np.zeros((2, len(log)))
        for rows in self._pieces(self.fitted):
            logged = basis.logged(rows)
            errors = log.rewards[rows, None] + self._ahead(rows) @ after - logged @ now
            shares = logged @ relied * self.weights[rows, None]
            influence[rows], coverage[rows] = (shares * errors).sum(axis=1), shares.sum(axis=1)
        effects = episodes * np.add.reduceat(influence, log.starts)
        samples = stage[1, log.starts] + effects - effects.mean()
        mass = coverage.clip(0) if basis.is_table else np.ones(len(log))
        firsts = 1 if basis.is_table else episodes
        reached = mass[:-1] @ (untried[1:] * ~self.ends[:-1]) + untried[log.starts].mean() * firsts
        visits = mass[:-1] @ ~self.ends[:-1] + firsts
        size = sample_size(coverage) * episodes / len(self.fitted)
        return Values(stage[0], stage[1], samples, size, float(reached / visits), fit.steady)

    def misfit(self, values: Values) -> Floats:
        """By episode, how much the features miss of what the policy's own actions would add.

        Cross-fitted boosted trees look for that in the Bellman errors. A table misses nothing.
        """
        log, basis, gains = self.log, self.basis, np.zeros(len(self.log))
        if not isinstance(basis, RandomFourierFeatures):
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


def _block_means(knots: Floats, places: Floats, firsts: Integers) -> Floats:
    """Of the weights at these `places`, in blocks that begin at `firsts`."""
    sizes = np.diff(firsts, append=len(places))
    blocks, shares = np.repeat(np.arange(len(firsts)), sizes), np.zeros((len(firsts), len(knots)))
    np.add.at(shares, (blocks, np.floor(places).astype(int)), 1 - places % 1)
    np.add.at(shares, (blocks, np.ceil(places).astype(int)), places % 1)
    result: Floats = shares / sizes[:, None] @ knots
    return result


def _interpolated(features: Any, knots: Floats, places: Floats) -> Any:
    """Each row of `features` times the weights at its own place among the `knots`."""
    below = _row_products(features, knots, places.astype(np.int64))
    if not (fractions := places % 1).any():
        return below
    above = _row_products(features, knots, np.ceil(places).astype(np.int64))
    return below + fractions * (above - below)


def _row_products(features: Any, weights: Floats, places: Integers) -> Any:
    """Each row of `features` times its own row of `weights`."""
    if isinstance(features, np.ndarray):
        return np.einsum("nd,nd->n", features, weights[places])
    cells = features.tocoo()
    products = cells.data * weights[places[cells.row], cells.col]
    return np.bincount(cells.row, products, len(places))
