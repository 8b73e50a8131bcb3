"""The fixed dose, and the International Warfarin Pharmacogenetics Consortium's formulas (2009)."""

import math

import numpy as np

from rlapps.api import Policy, Problem, stage
from rlapps.api.policies import DiscreteHead, assemble
from rlapps_therapy.warfarin.operations import HIGH_ABOVE, LOW_BELOW, MEDIUM

# The square root of the weekly dose in mg: a constant, then a weight for each of the Terms.
CLINICAL = (
    *(4.0376, -0.2546, 0.0118, 0.0134),
    *[0.0] * 9,
    *(-0.6752, 0.4060, 0.0443, 1.2799, -0.5695),
)
GENETIC = (
    *(5.6044, -0.2614, 0.0087, 0.0128),
    *(-0.8677, -1.6974, -0.4854),
    *(-0.5211, -0.9357, -1.0616, -1.9206, -2.3312, -0.2188),
    *(-0.1092, -0.2760, -0.1032, 1.1816, -0.5503),
)

_HEAD = DiscreteHead(scores="values")


def _formula(problem: Problem, formula: tuple[float, ...]) -> Policy:
    """A band's score is how far the formula's root lies inside it, and the medium one's is 0."""
    constant, *weights = formula
    bias = np.array([math.sqrt(LOW_BELOW) - constant, 0, constant - math.sqrt(HIGH_ABOVE)])
    scores = stage("mlp", activation="relu", weight0=np.outer(weights, [-1, 0, 1]), bias0=bias)
    terms = stage("therapy-warfarin-terms", products=False)
    return assemble(problem, [scores], _HEAD, before=[terms])


def fixed(problem: Problem) -> Policy:
    return assemble(problem, [stage("constant", values=np.eye(3)[MEDIUM])], _HEAD)


def iwpc_clinical(problem: Problem) -> Policy:
    return _formula(problem, CLINICAL)


def iwpc_genetic(problem: Problem) -> Policy:
    return _formula(problem, GENETIC)
