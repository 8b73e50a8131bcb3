"""A plan's value on held-out records: the augmented inverse probability weighted estimate.

It is right if either the outcome models are, or those of treatment and dropout. Nothing can make it
right if treatment or dropout depended on something that the records lack.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from rlapps.api import Booleans, Floats, Integers, Policy, UserError
from rlapps.api.scoring import Measurement, measurement
from rlapps_therapy.regime.fitting import FittedQ, independent
from rlapps_therapy.regime.study import Study, with_situations

LEAST_PROB, LEAST_EFFECTIVE, MOST_UNSUPPORTED = 0.02, 30, 0.05


def probs(terms: Floats, events: Booleans) -> Floats:
    """By logistic regression, with a standard normal prior on each standardised weight."""
    if events.all() or not events.any():
        return events.astype(np.float64)
    varied = terms[:, independent(terms)[1:]]
    x = np.column_stack([np.ones(len(terms)), (varied - varied.mean(axis=0)) / varied.std(axis=0)])
    weights, prior = np.zeros(x.shape[1]), np.diag([1e-6, *np.ones(varied.shape[1])])
    for _ in range(50):
        fitted: Floats = expit(x @ weights)
        curvature = (x.T * (fitted * (1 - fitted))) @ x + prior
        change = np.linalg.solve(curvature, x.T @ (events - fitted) - prior @ weights)
        weights += change / max(1, abs(change).max())
        if abs(change).max() < 1e-8:
            break
    return fitted


def _with_hinges(terms: Floats) -> Floats:
    """Each number bends at its quintiles, as treatment seldom follows a straight line."""
    numbers = [column for column in terms.T if len(np.unique(column)) > 2]
    bends = (0.2, 0.4, 0.6, 0.8) if len(terms) >= 50 * len(numbers) else ()
    hinges = [np.maximum(x - knot, 0) for x in numbers for knot in np.quantile(x, bends)]
    return np.column_stack([terms, *hinges])


def _require_fitting(propensities: Floats, stage: int) -> None:
    """Of two treatments, the likelier is given about as often as its chance says.

    That fails for the usual propensity score, which is the same treatment's chance for everyone.
    """
    uneven = propensities[abs(propensities - 0.5) > 0.01]
    likelier = np.maximum(uneven, 1 - uneven)
    surplus = (uneven > 0.5).sum() - likelier.sum()
    if abs(surplus) > max(5 * np.sqrt((likelier * (1 - likelier)).sum()), 0.05 * len(uneven), 5):
        raise UserError(
            f"At stage {stage}, the propensities do not fit the treatments. Each must be the "
            "chance of the treatment that this participant got at this stage. Correct them, or "
            "leave them out with --option ignore to have them estimated."
        )


class Estimator:
    """Its own models are fitted to every participant. They depend on no plan's training."""

    def __init__(self, study: Study, randomised: bool) -> None:
        everyone, size = np.ones(len(study.outcomes), bool), len(study.design.treatments)
        self.study = study = with_situations(study, everyone)
        self.model = FittedQ(
            study, everyone, [variable.name for variable in study.design.variables]
        )
        self.offered = np.zeros((len(study.visits), len(everyone), size))
        self.staying = np.ones((len(study.visits), len(everyone)))
        for regression in self.model.regressions:
            stage, inside, terms = regression.situation.stage, regression.inside, regression.terms
            given = study.visits[stage - 1].given[inside, None] == np.arange(size)
            if given.any(axis=0).sum() == 2:
                _require_fitting(study.visits[stage - 1].propensities[inside], stage)
            basis = terms[:, :1] if randomised else _with_hinges(terms)
            offered = np.column_stack([probs(basis, arm) for arm in given.T])
            self.offered[stage - 1, inside] = offered / offered.sum(axis=1, keepdims=True)
            stayed = study.informative(stage)[inside]
            self.staying[stage - 1, inside] = probs(np.hstack([terms, given]), stayed)

    def of_policy(self, policy: Policy, held: Booleans) -> Measurement:
        plan, propensities = [], []
        for visit, offered in zip(self.study.visits, self.offered, strict=True):
            plan.append(np.zeros(len(held), np.int64))
            plan[-1][visit.present] = policy.decide(visit.rows, None, None, None).actions[:, 0]
            recorded = (plan[-1] == visit.given) & ~np.isnan(visit.propensities)
            propensities.append(
                np.where(recorded, visit.propensities, offered[np.arange(len(held)), plan[-1]])
            )
        return self._estimate(plan, propensities, held)

    def as_treated(self, held: Booleans) -> Measurement:
        """What the participants got, with the same allowance for dropout."""
        visits = self.study.visits
        return self._estimate(
            [visit.given for visit in visits], [np.ones(len(held))] * len(visits), held
        )

    def _estimate(
        self, plan: Sequence[Integers], propensities: Sequence[Floats], held: Booleans
    ) -> Measurement:
        _, predicted = self.model.fit(plan=plan)
        values = self.study.outcomes
        weights = np.ones(len(held))
        unsupported = np.zeros(len(held), bool)
        for i, visit in reversed(list(enumerate(self.study.visits))):
            followed = self.study.informative(i + 1) & (visit.given == plan[i])
            weight = followed / np.maximum(propensities[i] * self.staying[i], LEAST_PROB)
            corrected = predicted[i] + weight * np.nan_to_num(values - predicted[i])
            values = np.where(visit.present, corrected, values)
            weights = np.where(visit.present, weights * weight, weights)
            unsupported |= visit.present & (propensities[i] < LEAST_PROB)
        weights = weights[held]
        effective = weights.sum() ** 2 / max((weights**2).sum(), 1e-12)
        metrics = {
            "followed": (weights > 0).mean(),
            "effective_participants": effective,
            "unsupported": unsupported[held].mean(),
        }
        doubts = []
        if effective < LEAST_EFFECTIVE:
            doubts.append(
                f"those who followed it count as {effective:.0f}, and it takes {LEAST_EFFECTIVE}"
            )
        if (share := metrics["unsupported"]) > MOST_UNSUPPORTED:
            doubts.append(f"it gives {share:.0%} a treatment that hardly anyone like them got")
        return replace(measurement(values[held], metrics), doubts=tuple(doubts))
