"""What a trader would otherwise use. What they fit to the training period is kept in the facts."""

from typing import Any

import numpy as np

from rlapps.api import Policy, Problem, stage
from rlapps.api.policies import ContinuousHead, assemble
from rlapps_power.battery.accounts import cheapest
from rlapps_power.battery.forecasts import fading_weights, fitted_weights
from rlapps_power.battery.optimum import best_schedule
from rlapps_power.battery.physics import Battery, Site, stored_by
from rlapps_power.battery.timeline import BUY, HOURS, Plant, Timeline

_PERSISTENCES = (1.0, 0.99, 0.97, 0.93, 0.8)


def fitted(problem: Problem, plant: Plant, timeline: Timeline) -> dict[str, Any]:
    """What the two forecasts need, and the mean price at each time of day."""
    steps, day = timeline.steps, plant.battery.steps_a_day
    slots = (timeline.rows[HOURS, steps] * day / 24).astype(np.int64)
    means = np.bincount(slots, timeline.rows[BUY, steps], day) / np.bincount(slots, None, day).clip(
        1
    )
    best = cheapest(plant, timeline, (mean_day_lp(problem, kept) for kept in _PERSISTENCES))
    weights = fitted_weights(timeline.rows[BUY], steps, day)
    return {"persistence": _PERSISTENCES[best], "weights": weights, "mean_day": means.tolist()}


def _policy(problem: Problem, operation: str, **arguments: Any) -> Policy:
    rule = stage(operation, battery=problem.facts["battery"], **arguments)
    return assemble(problem, [rule], ContinuousHead(noise=(0.1,)))


def mean_day_lp(problem: Problem, persistence: float | None = None) -> Policy:
    facts = problem.facts
    weights = fading_weights(
        persistence or facts["persistence"], Battery(*facts["battery"]).steps_a_day
    )
    return _policy(problem, "power-market-plan", wear=facts["wear"], known=0, weights=weights)


def forecast_lp(problem: Problem, known: int = 0) -> Policy:
    wear, weights = problem.facts["wear"], np.array(problem.facts["weights"])
    return _policy(problem, "power-market-plan", wear=wear, known=known, weights=weights)


def day_ahead_lp(problem: Problem) -> Policy | None:
    known = problem.facts["known_steps"]
    return forecast_lp(problem, known) if known else None


def clock(problem: Problem) -> Policy:
    """The best schedule for the training period's mean day, repeated for ever."""
    battery, day = Battery(*problem.facts["battery"]), np.array(problem.facts["mean_day"])
    week = np.tile(day, 7)
    power = best_schedule(battery, Site(week, week, problem.facts["wear"]))[0]
    targets = stored_by(battery, power).cumsum().reshape(7, -1)[3]
    return _policy(problem, "power-clock", targets=targets)
