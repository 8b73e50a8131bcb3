"""How a ward titrates, and how a pharmacist with dosing software does."""

import numpy as np

from rlapps.api import Box, Policy, Problem, stage
from rlapps.api.policies import ContinuousHead, assemble
from rlapps_therapy.titration.drug import Drug
from rlapps_therapy.titration.forecast import forecast_stages

DRUG = "a drug's file"  # The trait under which a problem offers it.
CHOICES = Box(shape=(2,), low=(-1,), high=(1,), names=("dose", "bolus_or_hold"))


def nomogram(problem: Problem) -> Policy:
    drug: Drug = problem.offers[DRUG]
    table, most = drug.nomogram, problem.actions.columns.high
    rule = stage(
        "therapy-nomogram",
        edges=np.array([row.below for row in table.rows[:-1]], np.float64),
        rows=np.array([(row.change, row.bolus, row.hold_h)[: len(most)] for row in table.rows]),
        first=np.array([table.start, table.bolus, 0.0][: len(most)]),
        most=most,
        every_h=drug.every_h,
        start_total=table.start_total,
    )
    return assemble(problem, [rule], ContinuousHead(noise=(0.05,) * len(most)))


def bayesian(problem: Problem) -> Policy:
    """A learner's own forecast, with no correction."""
    features, orders = forecast_stages(problem.offers[DRUG])
    none, head = stage("constant", values=np.zeros(2)), ContinuousHead(noise=(0.05, 0.05))
    return assemble(problem, [none], head, before=[features], choices=CHOICES, after=[orders])
