"""How feeders are run today. The droop is tuned on the training period."""

import math
from itertools import product
from typing import Any

from rlapps.api import Box, Policy, Problem, stage
from rlapps.api.policies import ContinuousHead, Stage, assemble

MODEL = "a feeder's linear model"
DROOPS = [
    {"start": start, "full": full, "alarm": alarm}
    for (start, full), alarm in product([(0.1, 0.6), (0.3, 0.8), (0.6, 0.95)], (0.6, 0.85))
]


def _policy(problem: Problem, rule: Stage) -> Policy:
    width = len(problem.actions.columns.sizes)
    return assemble(
        problem, [rule], ContinuousHead(noise=(0.0,) * width), choices=Box(shape=(width,))
    )


def _absorbing(problem: Problem, ratio: float) -> Policy:
    model = problem.offers[MODEL]
    feeder = {"buses": len(model["per_tap"]), "ratings": model["ratings"]}
    return _policy(problem, stage("power-fixed-factor", ratio=ratio, **feeder))


def none(problem: Problem) -> Policy:
    return _absorbing(problem, 0.0)


def power_factor(problem: Problem) -> Policy:
    return _absorbing(problem, math.tan(math.acos(problem.facts["power_factor"])))


def droop(problem: Problem, **settings: Any) -> Policy:
    chosen = settings or problem.facts["droop"]
    return _policy(problem, stage("power-droop", **problem.offers[MODEL], **chosen))
