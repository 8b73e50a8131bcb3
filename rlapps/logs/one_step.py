"""Estimating a policy's reward from single decisions, with a cross-fitted reward model."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from rlapps.agents.bandits.model import RewardModel, rounds_of
from rlapps.logs import estimates
from rlapps.logs.boosting import (
    FOLDS,
    Confounders,
    Trees,
    fold_of,
    folds_of,
    levels_of,
    others_than,
)
from rlapps.logs.replaying import replay
from rlapps.policy.hybrid import HybridLinear, Means, Sums, means_of
from rlapps.policy.runtime import Policy
from rlapps.spaces import Floats
from rlapps.stats.chunks import chunks
from rlapps.stats.off_policy import Weighted
from rlapps.tasks.dataset import Dataset

_UNLIKELY = 0.005
# More rows would hardly improve the model, and dr does not depend on it.
_MOST_FITTED, _MOST_FITTED_CELLS = 500_000, 25_000_000
_MOST_COLUMNS = 1000  # The time to fit grows with their cube.


class OneStep:
    """With `confounders`, trees on those take the place of the linear model where it matters."""

    def __init__(
        self, log: Dataset, cap: float | None = None, confounders: Confounders | None = None
    ) -> None:
        self.log, self.confounders = log, confounders
        self.outcomes = estimates.outcomes_of(log, log.rewards, cap)
        counts = log.sample_weights
        self.shares = None if counts is None else counts / counts.mean()
        self.logged = self._weighted(estimates.unthinned(log.rewards, self.shares), 1.0)

    def _weighted(self, samples: Floats, weights: Floats | float, slack: float = 0.0) -> Weighted:
        leverage = weights if self.shares is None else weights * self.shares
        return Weighted(self.outcomes, samples, leverage, slack)

    def _sums(self, model: RewardModel, fold: int, onto: Sums) -> Sums:
        most = min(_MOST_FITTED, _MOST_FITTED_CELLS // model.pairs.shape[1])
        rows = fold_of(self.log, fold)[:: -(-len(self.log) // most)]
        rows = rows[np.argsort(self.log.chosen(rows), kind="stable")]  # Few ids in each batch.
        for first in range(0, len(rows), model.rows_at_once):
            model.sums_of(rounds_of(self.log, rows[first:][: model.rows_at_once]), onto)
        return onto

    def _fitted(self) -> Iterator[HybridLinear]:
        """For each fold, a model that was fitted to the others. Each may be large."""
        log, width = self.log, len(self.log.observations.columns.sizes)
        narrowed = replace(log, withheld=(*log.withheld, *range(_MOST_COLUMNS, width)))
        whole = RewardModel.empty(log.observations, log.actions).prepared_for(
            narrowed if width > _MOST_COLUMNS else log
        )
        for fold in range(FOLDS):
            self._sums(whole, fold, whole.sums)
        for fold in range(FOLDS):
            others = self._sums(whole, fold, whole.no_sums())
            for total, part in zip(whole.sums, others, strict=True):
                np.subtract(total, part, out=part)
            yield replace(whole, sums=others).tuned(6, exact=0).operation()

    @cached_property
    def models(self) -> list[tuple[Means, HybridLinear | None]]:
        """Only without propensities does the whole posterior matter."""
        alone = self.log.propensities is None
        return [(model.means, model if alone else None) for model in self._fitted()]

    @cached_property
    def catalogue(self) -> Floats:
        offers, count = self.log.offers, self.log.actions.columns.sizes[0]
        return offers.catalogue if offers else np.arange(1.0, count + 1)[:, None]

    @cached_property
    def levels(self) -> Floats:
        """By row of the catalogue, its id's place by frequency; NaN if it was never chosen."""
        ids = np.unique(self.catalogue[:, 0], return_inverse=True)[1]
        counts = np.bincount(ids, self.log.times_chosen)
        result: Floats = np.where(counts, levels_of(counts), np.nan)[ids]
        return result

    @cached_property
    def trees(self) -> list[Trees | None]:
        """As `models`."""
        if self.confounders is None:
            return [None] * FOLDS
        log, folds, found = self.log, folds_of(self.log), list[Trees | None]()
        for fold in range(FOLDS):
            if (rows := others_than(folds, fold)) is None:
                found.append(None)
                continue
            inputs = np.c_[self.confounders.at(log, rows), self.levels[log.chosen(rows)]]
            found.append(self.confounders.fitted("Regressor", inputs, log.rewards[rows], True))
        return found

    def _replayed(self, policy: Policy | None) -> tuple[Floats, Floats, Floats, float, float]:
        """By row, the policy's probability of the logged action, the model's reward under the
        policy, and that of the logged action. Then the untried share, and the model's variance.
        """
        log, untried, variance, models = self.log, 0.0, 0.0, self.models
        seen, forests = (log.rewards.min(), log.rewards.max()), self.trees
        chosen, direct, fitted = (np.zeros(len(log)) for _ in range(3))
        for number, ((model, whole), trees) in enumerate(zip(models, forests, strict=True)):
            fold, reliance, slopes = fold_of(log, number), whole and _Reliance(whole), None
            for rows, probs, _ in replay(log, policy, fold):
                assert probs is not None
                x, (used, slots) = model.context.with_one(log.observed(rows)), log.offered(rows)
                if slopes is None or log.offers_vary:
                    slopes = model.weights(self.catalogue[used])
                means = means_of(x, slopes, slots if log.offers_vary else None)
                levels = self.levels[used[slots]]
                if trees and self.confounders and (likely := probs > _UNLIKELY).any():
                    known = self.confounders.at(log, rows)[likely.nonzero()[0]]
                    means[likely] = trees(
                        np.c_[known, np.broadcast_to(levels, means.shape)[likely]]
                    )
                means.clip(*seen, out=means)
                taken = np.arange(len(rows)), log.taken(rows)[:, 0].astype(np.int64)
                direct[rows], fitted[rows] = _expected(probs, means), means[taken]
                chosen[rows] = probs[taken]
                if (never := np.isnan(levels)).any():
                    untried += float((probs * never).sum()) / len(log)
                if reliance:
                    reliance.add(x, self.catalogue[used], slots, probs / len(fold))
            variance += reliance.variance() / FOLDS if reliance else 0
        return chosen, direct, fitted, untried, variance

    def __call__(self, policy: Policy | None) -> estimates.Estimates:
        log, outcomes, least = self.log, self.outcomes, self.log.rewards.min()
        weights, direct, fitted, untried, variance = self._replayed(policy)
        bounds, doubts = outcomes.range, estimates.untried_doubts(untried)
        if log.propensities is None:
            dm = estimates.interval(outcomes.by_unit(direct), len(log), bounds, variance)
            few = estimates.size_doubts(float(weights.sum()), outcomes)
            weighted = Weighted(outcomes, direct, 0.0, 2 * variance**0.5)
            return estimates.Estimates({"dm": dm}, "dm", weighted, None, doubts, few, 0.0)
        weights /= log.propensities
        size = estimates.sample_size(weights if self.shares is None else weights * self.shares)
        reach, found = direct.max() - least, {}
        for name, samples in estimates.one_step_samples(
            log.rewards, weights, direct, fitted, self.shares
        ):
            count = len(log) if name == "dm" else size
            found[name] = estimates.interval(outcomes.by_unit(samples), count, bounds)
        del direct
        # The model's bias is known only as well as dr knows it.
        found = {name: found[name] for name in ("ips", "snips", "dm", "dr")}
        found["dm"] = estimates.hull(found["dm"], found["dr"])
        by_unit = outcomes.by_unit(estimates.unthinned(weights, self.shares))
        doubts = doubts or estimates.weight_doubts(by_unit)
        # Where the log had no chance to check the model, the model gets no credit.
        weighted = self._weighted(samples, weights, estimates.shortfall(by_unit) * reach)
        exposed = sum(
            float((weights[rows] * (1 - log.propensities[rows])) @ (log.rewards[rows] - least))
            for rows in chunks(len(log))
        ) / len(log)
        few = estimates.size_doubts(size, outcomes)
        return estimates.Estimates(found, "dr", weighted, size, doubts, few, exposed)


def _expected(probs: Floats, means: Floats) -> Floats:
    """Where all rows share their probabilities, a matrix product is far quicker."""
    result: Floats = np.einsum("nk,nk->n", probs, means) if probs.strides[0] else means @ probs[0]
    return result


class _Reliance:
    """How much the direct method's estimate depends on each of the model's weights."""

    def __init__(self, model: HybridLinear) -> None:
        self.model = model
        self.own, self.shared = np.zeros_like(model.posterior.base), np.zeros(len(model.pairs.T))

    def add(self, x: Floats, candidates: Floats, slots: Any, probs: Any) -> None:
        model, rows = self.model, np.arange(0, probs.size + 1, probs.shape[1])
        columns = np.broadcast_to(slots, probs.shape).ravel()
        summed = csr_array((probs.ravel(), columns, rows), (len(x), len(candidates))).T @ x
        np.add.at(self.own, model.means.places(candidates[:, 0]), summed[:, : self.own.shape[1]])
        self.shared += model.products(summed, model.traits.with_one(candidates)).sum(axis=0)

    def variance(self) -> float:
        fit = self.model.posterior
        left = self.shared - np.einsum("id,idk->k", self.own, fit.pull)
        own = np.einsum("id,ide,ie->", self.own, fit.own_covariance, self.own)
        return float(max(own + left @ fit.covariance @ left, 0) * fit.noise)
