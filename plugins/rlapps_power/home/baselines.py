"""What home batteries do today. The rule and the planner are tuned on the training period."""

from itertools import product
from typing import Any

import numpy as np

from rlapps.api import Policy, Problem, stage
from rlapps.api.policies import ContinuousHead, assemble
from rlapps_power.battery.accounts import cheapest
from rlapps_power.battery.forecasts import fitted_weights
from rlapps_power.battery.timeline import BUY, LOAD, SELL, SOLAR, Plant, Timeline

_RULES = [
    {"target": target, "rate": rate, "saving_hours": hours}
    for target, rate, hours in product((0.0, 0.6, 1.0), (1.0, 0.25), (0, 8, 24))
    if target or (rate, hours) == (1.0, 0)
]
_CAUTIONS = (-0.5, 0.0, 0.5, 1.0)


def _policy(problem: Problem, operation: str, **arguments: Any) -> Policy:
    rule = stage(operation, **problem.facts["home"], **arguments)
    return assemble(problem, [rule], ContinuousHead(noise=(0.1,)))


def self_consumption(problem: Problem) -> Policy:
    return _policy(problem, "power-self-consumption")


def time_of_use(problem: Problem, **settings: Any) -> Policy:
    return _policy(problem, "power-time-of-use", **settings or problem.facts["time_of_use"])


def mpc(problem: Problem, **settings: Any) -> Policy:
    weights = np.array(problem.facts["weights"])
    return _policy(problem, "power-home-plan", weights=weights, **settings or problem.facts["mpc"])


def forecast_weights(plant: Plant, timeline: Timeline) -> list[list[list[float]]]:
    steps, day = timeline.steps, plant.battery.steps_a_day
    return [fitted_weights(timeline.rows[row], steps, day) for row in (LOAD, SOLAR)]


def tuned(problem: Problem, plant: Plant, timeline: Timeline) -> dict[str, Any]:
    rule = cheapest(plant, timeline, (time_of_use(problem, **settings) for settings in _RULES))
    repair = bool((timeline.rows[SELL] > timeline.rows[BUY]).any())
    plans = [{"caution": caution, "repair": repair} for caution in _CAUTIONS]
    plan = cheapest(plant, timeline, (mpc(problem, **settings) for settings in plans))
    return {"time_of_use": _RULES[rule], "mpc": plans[plan]}
