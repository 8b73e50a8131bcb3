"""ICU-Sepsis (Choudhary, Gupta and Thomas, 2024): an MDP estimated from MIMIC-III records."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from rlapps.api import Discrete, Model, Policy, Problem, Settings, model_problem, table_policy

DIED, SURVIVED = 713, 714  # The states from the first of these on are not patients in care.
LEVELS = 5
MAX_STEPS = 500


def _extract() -> dict[str, Any]:
    with files("rlapps_therapy").joinpath("data/icu_sepsis.npz").open("rb") as file:
        return dict(np.load(file))


def problem(options: Settings, data: Sequence[Path]) -> Problem:
    arrays = _extract()
    model = Model.from_outcomes(
        states=arrays["states"],
        actions=arrays["actions"],
        successors=arrays["successors"],
        probabilities=arrays["probabilities"],
        rewards=arrays["successors"] == SURVIVED,
        ends=arrays["successors"] >= DIED,
        start=arrays["start"],
        action_count=LEVELS**2,
    )
    states = Discrete(n=len(model.start), name="state")
    return model_problem(
        model, states, Discrete(n=LEVELS**2, name="treatment"), max_steps=MAX_STEPS
    )


def clinicians(problem: Problem) -> Policy:
    """Their recorded mix of actions in each state.

    ICU-Sepsis gives a rarely taken, inadmissible action the mean outcome of the admissible ones.
    Spreading its share evenly over those is therefore the same policy, inside the mask.
    """
    admissible = problem.stored_mask
    assert admissible is not None
    shares = _extract()["clinicians"] * admissible
    rest = (1 - shares.sum(axis=1, keepdims=True)).clip(0) / admissible.sum(axis=1, keepdims=True)
    return table_policy(problem, shares + rest * admissible, "probabilities")
