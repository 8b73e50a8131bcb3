"""Estimating a policy's return from logged episodes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rlapps.logs import estimates
from rlapps.logs.fitted_q import FittedQ
from rlapps.logs.replaying import Replayed, prob_of_logged, replay
from rlapps.policy.runtime import Policy
from rlapps.spaces import Floats
from rlapps.stats.intervals import ratio_samples, student
from rlapps.stats.off_policy import Weighted
from rlapps.tasks.dataset import Dataset

_HEAVIEST = 1e100
_NOISIER = 1.5


class Sequential:
    """ips is per-decision importance sampling (Precup, Sutton and Singh, 2000) and snips its
    weighted form. dm is fitted Q evaluation, and dr is weighted too (Thomas and Brunskill, 2016).
    """

    def __init__(
        self, log: Dataset, discount: float, cap: float | None = None, thorough: bool = True
    ) -> None:
        """If not `thorough`, it does not look for what the features of Q miss."""
        self.thorough = thorough
        self.log, self.lasts, self.steps = log, log.starts + log.lengths - 1, log.steps
        self.discounts = discount ** self.steps.astype(np.float64)
        self.returns = np.add.reduceat(self.discounts * log.rewards, log.starts)
        self.fitted_q = FittedQ(log, self.steps, discount)
        # Episodes that were followed stand in for censored ones, while they last and afterwards.
        self.followed = log.step_weights[self.steps]
        self.ended = (self.followed * log.stand_ins(log.censored))[self.lasts]
        self.outcomes = estimates.outcomes_of(log, self.returns, cap)
        earned = self.returns
        if log.censored.any():
            earned = self._weighted(self.followed, self.ended, log.rewards)
        self.logged = Weighted(self.outcomes, earned, 1.0)

    def _products(self, ratios: Floats) -> Floats:
        """Along each episode."""
        products, rows = ratios.copy(), self.log.starts
        left = self.log.lengths - 1
        while (going := left > 0).any():
            rows, left = rows[going] + 1, left[going] - 1
            products[rows] = np.minimum(products[rows] * products[rows - 1], _HEAVIEST)
        return products

    def _weighted(self, weights: Floats, finals: Floats, values: Floats) -> Floats:
        """The sum over steps of weighted means of `values`, as one number for each episode.

        An episode that has ended goes on with its last weight, and values of 0.
        """
        log, steps, values = self.log, self.steps, values * self.discounts
        longest = int(log.lengths.max())
        totals = np.bincount(steps, weights) + np.bincount(log.lengths, finals).cumsum()[:longest]
        shares = np.divide(1, totals, out=np.zeros(longest), where=totals > 1 / _HEAVIEST)
        means = np.bincount(steps, weights * values) * shares
        during = np.add.reduceat(weights * (values - means[steps]) * shares[steps], log.starts)
        afterwards = np.append((means * shares)[::-1].cumsum()[::-1], 0)[log.lengths]
        result: Floats = means.sum() + len(finals) * (during - finals * afterwards)
        return result

    def __call__(self, policy: Policy | None) -> estimates.Estimates:
        log, ratios = self.log, np.zeros(len(self.log))

        def replayed() -> Iterator[Replayed]:
            for piece in replay(log, policy, draw=not self.fitted_q.basis.is_table):
                if log.propensities is not None:
                    ratios[piece.rows] = prob_of_logged(log, piece) / log.propensities[piece.rows]
                yield piece

        values, outcomes = self.fitted_q(replayed()), self.outcomes
        misfit = 0.0
        if self.thorough:
            corrections = self.fitted_q.misfit(values)
            values = values._replace(samples=values.samples + corrections)
            # The trees find only part of it, so as much again may be left.
            misfit = abs(float(corrections.mean()))
        value, (least, most) = float(values.samples.mean()), outcomes.range
        # A policy may well earn more than any logged episode did, unless all are wins or losses.
        spare = 0 if np.isin(self.returns, (0, 1)).all() else float(np.ptp(self.returns)) / 2
        bounds = (min(least, value) - spare, max(most, value) + spare)
        dm = estimates.interval(outcomes.by_unit(values.samples), values.sample_size, bounds)
        dm = dm._replace(low=dm.low - misfit, high=dm.high + misfit)
        doubts = estimates.untried_doubts(values.untried)
        unsteady = ["fitted Q evaluation does not settle for this policy"] * (not values.steady)
        by_model = estimates.Estimates(
            {"dm": dm},
            "dm",
            Weighted(outcomes, values.samples, 1.0, misfit),
            values.sample_size,
            doubts + unsteady,
            estimates.size_doubts(values.sample_size, outcomes),
            max(value - float(self.returns.min()), 0.0),
        )
        if log.propensities is None:
            return by_model
        products = self._products(ratios)
        before = np.roll(products, 1)
        before[log.starts] = 1
        before, weights = before * self.followed, products * self.followed
        finals = products[self.lasts] * self.ended
        terms = {
            "ips": np.add.reduceat(weights * self.discounts * log.rewards, log.starts),
            "snips": self._weighted(weights, finals, log.rewards),
            "dr": self._weighted(weights, finals, log.rewards - values.of_logged)
            + self._weighted(before, finals, values.of_policy),
        }
        size = estimates.sample_size(finals)
        found = {k: estimates.interval(outcomes.by_unit(v), size, bounds) for k, v in terms.items()}
        found = {name: found.get(name, dm) for name in ("ips", "snips", "dm", "dr")}
        reached = (before > 0).astype(np.float64)  # What it would do elsewhere does not matter.
        totals = (np.add.reduceat(part, log.starts) for part in (ratios * reached, reached))
        by_step = outcomes.by_unit(ratio_samples(*totals))
        doubts = doubts or estimates.weight_doubts(by_step)
        if size < estimates.LEAST_SAMPLE_SIZE and size < values.sample_size:
            return replace(by_model, by_method=found, doubts=doubts + unsteady)
        # A poor fit of Q only adds noise, and being fitted to these very rows, it hides some.
        # Both aim at the same value, so a clear gap between them is that fit's bias.
        drift = student(terms["dr"] - terms["snips"])
        poor = terms["dr"].var() > _NOISIER * terms["snips"].var() or drift.low * drift.high > 0
        best = "snips" if poor else "dr"
        found |= {name: estimates.hull(found[name], found[best]) for name in ("dm", "dr")}
        leverage = products[self.lasts] / max(finals.mean(), 1 / _HEAVIEST)
        unchecked = estimates.shortfall(by_step) * log.lengths.mean() * by_model.exposed
        weighted = Weighted(outcomes, terms[best], leverage, unchecked)
        few = estimates.size_doubts(size, outcomes)
        return estimates.Estimates(found, best, weighted, size, doubts, few, by_model.exposed)
