"""Estimating a policy's reward from single decisions, with a cross-fitted reward model."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from rlapps.agents.bandits.model import RewardModel, rounds_of
from rlapps.evaluation.off_policy import Weighted
from rlapps.logs import estimates
from rlapps.logs.boosting import FOLDS, Confounders, Trees, folds_of, levels_of, others_than
from rlapps.logs.replaying import replay
from rlapps.policy.hybrid import HybridLinear, Sums
from rlapps.policy.runtime import Policy
from rlapps.problems.dataset import Dataset
from rlapps.problems.spaces import Floats, Integers

_UNLIKELY = 0.005
_MOST_FITTED = 500_000  # More rows would hardly improve the model, and dr does not depend on it.
_FITTED_AT_ONCE = 16_384


class OneStep:
    """With `confounders`, trees on those take the place of the linear model where it matters."""

    def __init__(
        self, log: Dataset, cap: float | None = None, confounders: Confounders | None = None
    ) -> None:
        self.log, self.confounders, self.folds = log, confounders, folds_of(log)
        self.outcomes = estimates.outcomes_of(log, log.rewards, cap)
        counts = log.sample_weights
        self.shares = None if counts is None else counts / counts.mean()
        self.logged = self._weighted(estimates.unthinned(log.rewards, self.shares), 1.0)

    def _weighted(self, samples: Floats, weights: Floats | float, slack: float = 0.0) -> Weighted:
        leverage = weights if self.shares is None else weights * self.shares
        return Weighted(self.outcomes, samples, leverage, slack)

    @cached_property
    def models(self) -> list[HybridLinear]:
        """For each fold, one that has seen none of that fold's rewards."""
        blank = RewardModel.empty(self.log.observations, self.log.actions).prepared_for(self.log)
        by_fold = []
        for rows in self.folds:
            rows, model = rows[:: -(-len(self.log) // _MOST_FITTED)], blank
            for first in range(0, len(rows), _FITTED_AT_ONCE):
                model = model.plus(
                    model.sums_of(rounds_of(self.log, rows[first:][:_FITTED_AT_ONCE]))
                )
            by_fold.append(model.sums)
        others = (
            Sums._make(
                sum(parts[:fold] + parts[fold + 1 :]) for parts in zip(*by_fold, strict=True)
            )
            for fold in range(FOLDS)
        )
        return [blank.plus(sums).tuned(6).operation() for sums in others]

    @cached_property
    def catalogue(self) -> Floats:
        offers, count = self.log.offers, self.log.actions.columns.sizes[0]
        return offers.catalogue if offers else np.arange(1.0, count + 1)[:, None]

    @cached_property
    def levels(self) -> Floats:
        """By row of the catalogue, its id's place by frequency; NaN if it was never chosen."""
        ids = np.unique(self.catalogue[:, 0], return_inverse=True)[1]
        counts = np.bincount(ids[self.log.chosen(slice(None))], minlength=ids.max() + 1)
        result: Floats = np.where(counts, levels_of(counts), np.nan)[ids]
        return result

    @cached_property
    def trees(self) -> list[Trees | None]:
        """As `models`."""
        log, found = self.log, list[Trees | None]()
        for fold in range(FOLDS):
            if self.confounders is None or (rows := others_than(self.folds, fold)) is None:
                found.append(None)
                continue
            inputs = np.c_[self.confounders.at(log, rows), self.levels[log.chosen(rows)]]
            found.append(self.confounders.fitted("Regressor", inputs, log.rewards[rows], True))
        return found

    def _slots(self, rows: Integers) -> tuple[Integers, Any]:
        """The rows of the catalogue that these decisions had, and their slots among those."""
        offers = self.log.offers
        if offers is None or offers.is_fixed:
            used = offers.entries if offers else np.arange(len(self.catalogue))
            return used, np.arange(len(used))[None]
        used, slots = np.unique(self.log.slots(rows), return_inverse=True)
        return used, slots.reshape(len(rows), -1)

    def __call__(self, policy: Policy | None) -> estimates.Estimates:
        log, outcomes, untried, variance = self.log, self.outcomes, 0.0, 0.0
        weights, direct, fitted = np.zeros((3, len(log)))
        bounds, seen = outcomes.range, (log.rewards.min(), log.rewards.max())
        for fold, model, trees in zip(self.folds, self.models, self.trees, strict=True):
            reliance = _Reliance(model)
            for rows, chances, _ in replay(log, policy, fold):
                assert chances is not None
                x, (used, slots) = model.context.with_one(log.observed(rows)), self._slots(rows)
                means, levels = (
                    model.means(x, self.catalogue[used], slots),
                    self.levels[used[slots]],
                )
                if trees and self.confounders and (likely := chances > _UNLIKELY).any():
                    known = self.confounders.at(log, rows)[likely.nonzero()[0]]
                    means[likely] = trees(
                        np.c_[known, np.broadcast_to(levels, means.shape)[likely]]
                    )
                means, taken = (
                    means.clip(*seen),
                    (np.arange(len(rows)), log.taken(rows)[:, 0].astype(np.int64)),
                )
                direct[rows], fitted[rows] = np.einsum("nk,nk->n", chances, means), means[taken]
                weights[rows] = chances[taken]
                if (never := np.isnan(levels)).any():
                    untried += float((chances * never).sum()) / len(log)
                if log.propensities is None:
                    reliance.add(x, self.catalogue[used], slots, chances / len(fold))
            variance += reliance.variance() / FOLDS
        doubts = estimates.untried_doubts(untried)
        if log.propensities is None:
            dm = estimates.interval(outcomes.by_unit(direct), len(log), bounds, variance)
            few = estimates.size_doubts(float(weights.sum()), outcomes)
            weighted = Weighted(outcomes, direct, 0.0, 2 * variance**0.5)
            return estimates.Estimates({"dm": dm}, "dm", weighted, None, doubts, few, 0.0)
        weights /= log.propensities
        size = estimates.sample_size(weights if self.shares is None else weights * self.shares)
        terms = estimates.one_step_samples(log.rewards, weights, direct, fitted, self.shares)
        found = {
            k: estimates.interval(outcomes.by_unit(v), len(log) if k == "dm" else size, bounds)
            for k, v in terms.items()
        }
        # The model's bias is known only as well as dr knows it.
        found["dm"] = estimates.hull(found["dm"], found["dr"])
        by_unit = outcomes.by_unit(estimates.unthinned(weights, self.shares))
        doubts = doubts or estimates.weight_doubts(by_unit)
        # Where the log had no chance to check the model, the model gets no credit.
        unchecked = estimates.shortfall(by_unit) * (direct.max() - seen[0])
        weighted = self._weighted(terms["dr"], weights, unchecked)
        exposed = float((weights * (1 - log.propensities)) @ (log.rewards - seen[0])) / len(log)
        few = estimates.size_doubts(size, outcomes)
        return estimates.Estimates(found, "dr", weighted, size, doubts, few, exposed)


class _Reliance:
    """How much the direct method's estimate depends on each of the model's weights."""

    def __init__(self, model: HybridLinear) -> None:
        self.model = model
        self.own, self.shared = np.zeros_like(model.posterior.base), np.zeros(len(model.pairs.T))

    def add(self, x: Floats, candidates: Floats, slots: Any, chances: Any) -> None:
        model, rows = self.model, np.arange(0, chances.size + 1, chances.shape[1])
        columns = np.broadcast_to(slots, chances.shape).ravel()
        summed = csr_array((chances.ravel(), columns, rows), (len(x), len(candidates))).T @ x
        np.add.at(self.own, model.places(candidates[:, 0]), summed[:, : self.own.shape[1]])
        self.shared += model.products(summed, model.traits.with_one(candidates)).sum(axis=0)

    def variance(self) -> float:
        fit = self.model.posterior
        left = self.shared - np.einsum("id,idk->k", self.own, fit.pull)
        own = np.einsum("id,ide,ie->", self.own, fit.own_covariance, self.own)
        return float(max(own + left @ fit.covariance @ left, 0) * fit.noise)
