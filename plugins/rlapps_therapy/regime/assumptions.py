"""What a verdict on a plan rests on. Whatever the records cannot show, the user must state."""

import re
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BeforeValidator
from scipy.special import ndtri

from rlapps.api import Booleans, Floats, Integers, UserError
from rlapps_therapy.regime.estimate import Estimator
from rlapps_therapy.regime.study import LEAST_IN_ARM, Study

_FALSE_ALARMS = 1e-4  # In each situation.


def _words(value: Any) -> Any:
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return re.findall(r"[\w-]+", text.lower().replace("ized", "ised").replace("_", "-"))


def _one_about_treatment(assumed: tuple[str, ...]) -> tuple[str, ...]:
    if {"randomised", "no-confounding"} <= set(assumed):
        raise ValueError("say randomised or no-confounding, not both")
    return assumed


Assumed = Annotated[
    tuple[Literal["randomised", "no-confounding", "dropout-at-random"], ...],
    BeforeValidator(_words),
    AfterValidator(_one_about_treatment),
]


def _imbalance(study: Study, stage: int, rows: Integers, propensities: Floats) -> str:
    """What these chances fail to even out. Weighted by them, each arm should look like everyone."""
    visit, design = study.visits[stage - 1], study.design
    terms, given = visit.terms[rows], visit.given[rows]
    terms = np.column_stack([terms[:, 0], terms[:, 1:] - terms[:, 1:].mean(axis=0)])
    terms = np.hstack([terms, abs(terms) - abs(terms).mean(axis=0)])  # The extremes may differ too.
    arms, worst = np.flatnonzero(np.bincount(given) >= LEAST_IN_ARM), np.zeros(terms.shape[1])
    for arm in arms:
        surplus = (given == arm) / propensities - 1
        spread = np.sqrt(surplus**2 @ terms**2)
        worst = np.maximum(worst, abs(surplus @ terms) / np.maximum(spread, 1e-6))
    if not len(arms) or worst.max() < -ndtri(_FALSE_ALARMS / 2 / len(worst) / len(arms)):
        return ""
    term = int(worst.argmax()) % visit.terms.shape[1]
    if not term:
        return f"at stage {stage}, the treatments have other frequencies"
    return f"{design.terms[term - 1].variable.name} predicts the treatment at stage {stage}"


def doubts_of(estimator: Estimator, held: Booleans, assumed: tuple[str, ...]) -> tuple[str, ...]:
    study, doubts = estimator.study, []
    # So few that their worst effect on the mean is within its standard error.
    few, unknown = 0.5 * np.sqrt(held.sum()), np.zeros(len(held), bool)
    for regression in estimator.model.regressions:
        stage, rows = regression.situation.stage, regression.inside
        visit = study.visits[stage - 1]
        if len(np.unique(visit.given[rows])) < 2:
            continue
        blank = np.isnan(visit.propensities[rows])
        unknown[rows[blank]] = True
        if "randomised" in assumed and blank.any():
            shares = estimator.offered[stage - 1, rows, visit.given[rows]]
            if fault := _imbalance(study, stage, rows[blank], shares[blank]):
                raise UserError(
                    f"--assume randomised does not fit these records: {fault}. If it was measured "
                    "later, leave it out with --option ignore. If the records hold all that "
                    "steered treatment, say --assume no-confounding."
                )
        rows = rows[~blank & (visit.propensities[rows] < 1)]
        if len(rows) and (fault := _imbalance(study, stage, rows, visit.propensities[rows])):
            doubts.append(f"the propensities do not fit: {fault}")
    if unknown[held].sum() > few and not {"randomised", "no-confounding"} & set(assumed):
        doubts.append(
            "the records lack propensities. Say --assume randomised, or --assume no-confounding "
            "if they hold all that steered treatment"
        )
    if (lost := np.isnan(study.outcomes[held]).sum()) > few and "dropout-at-random" not in assumed:
        doubts.append(
            f"{lost:,} of those who score it have no outcome. If leaving depended only on what was "
            "recorded before, say --assume dropout-at-random"
        )
    return tuple(doubts)
