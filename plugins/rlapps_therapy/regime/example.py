"""A made-up trial in depression, with two randomisations, whose best plan is known.

The outcome is the fall in a symptom score. Each treatment that is not the best for a participant
takes its regret off the outcome, so the best plan's value is the mean before regrets: 10.
Medication helps everyone sooner, and is not the best for everyone in the end.
"""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from rlapps.api import Floats
from rlapps_therapy.regime.trial import Measured, Trial

BEST_VALUE = 10.0

Texts = NDArray[np.str_]
# From a stage, the history, the two options and the first one's true gain, to the treatments.
Chooser = Callable[[int, Mapping[str, Measured], tuple[Texts, Texts], Floats], Texts]


def follow(
    count: int, rng: np.random.Generator, choose: Chooser
) -> tuple[dict[str, Measured], Texts, Floats]:
    """The participants' covariates, their treatments, and their outcomes less the last noise."""
    age = rng.integers(18, 67, count).astype(np.float64)
    severity = rng.normal(24, 4.5, count).round()
    anxious, recorded = rng.random(count) < 0.4, rng.random(count) > 0.05
    luck, adherence = rng.normal(0, 3, count), rng.beta(4, 2, count).round(2)
    history = {
        "age": Measured(1, age),
        "severity": Measured(1, severity),
        "anxiety": Measured(1, np.where(recorded, np.where(anxious, "yes", "no"), "")),
    }
    regrets = np.zeros(count)

    def treat(stage: int, options: tuple[Texts, Texts], gain: Floats) -> Texts:
        given = choose(stage, history, options, gain)
        regrets[:] += np.maximum(np.where(given == options[0], -gain, gain), 0)
        return given

    options = np.full(count, "medication"), np.full(count, "therapy")
    first = treat(1, options, 0.5 + 0.45 * (severity - 24) - 2.5 * anxious)
    medicated = first == "medication"
    improvement = (5 + 1.5 * medicated + 0.15 * (severity - 24) + luck).round(1)
    responded = improvement >= 6
    covariates = history | {
        "improvement": Measured(2, improvement),
        "adherence": Measured(2, adherence),
        "response": Measured(2, np.where(responded, "yes", "no")),
    }
    history = covariates | {"treatment_1": Measured(2, first)}
    options = np.where(responded, "continue", "augment"), np.where(responded, "step down", "switch")
    gain = np.where(
        responded,
        1.5 * medicated - 0.8 * (improvement - 8.5),
        12 * (adherence - 0.62) + 0.5 * (improvement - 3.5),
    )
    second = treat(2, options, gain)
    before_regrets = BEST_VALUE + 0.2 * (severity - 24) - 0.03 * (age - 42) + 0.6 * luck
    return covariates, np.array([first, second]), before_regrets - regrets


def randomised(rng: np.random.Generator) -> Chooser:
    return lambda stage, history, options, gain: np.where(rng.random(len(gain)) < 0.5, *options)


def best(
    stage: int, history: Mapping[str, Measured], options: tuple[Texts, Texts], gain: Floats
) -> Texts:
    return np.where(gain > 0, *options)


def example_trial(count: int, seed: int) -> Trial:
    """About one in five drops out: more on medication at first, and the less adherent later."""
    rng = np.random.default_rng([0, seed])
    covariates, treatments, expected = follow(count, rng, randomised(rng))
    early = rng.random(count) < np.where(treatments[0] == "medication", 0.1, 0.05)
    late = rng.random(count) < expit(1 - 5 * covariates["adherence"].values)
    for measured in covariates.values():
        if measured.stage == 2:
            measured.values[early] = "" if measured.is_text else np.nan
    treatments[1, early] = ""
    outcomes = np.where(early | late, np.nan, (expected + rng.normal(0, 3, count)).round(1))
    ids = np.arange(1, count + 1).astype(str)
    return Trial(ids, covariates, treatments, outcomes, np.where(treatments == "", np.nan, 0.5))


def as_rows(trial: Trial) -> list[list[str]]:
    """A table with a row for each participant and stage."""

    def cell(value: object) -> str:
        return value if isinstance(value, str) else f"{value:g}".replace("nan", "")

    rows = [["id", "stage", *trial.covariates, "treatment", "propensity", "outcome"]]
    for who, stage in np.argwhere(trial.treatments.T != ""):
        known = [m.values[who] if m.stage == stage + 1 else "" for m in trial.covariates.values()]
        outcome = trial.outcomes[who] if stage == len(trial.treatments) - 1 else ""
        given = trial.treatments[stage, who], trial.propensities[stage, who]
        rows.append([*map(cell, (trial.ids[who], stage + 1, *known, *given, outcome))])
    return rows
