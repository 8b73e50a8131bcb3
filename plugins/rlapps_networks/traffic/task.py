"""networks/traffic: the roads as a problem, and its score."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rlapps.api import Policy, Problem, Recipe, Tuning, UserError, play, seeds
from rlapps.api.scoring import VALIDATION, Measurement, Sample, measurement
from rlapps_networks.traffic import SIGNALS
from rlapps_networks.traffic.baselines import fixed_time
from rlapps_networks.traffic.grid import Grid
from rlapps_networks.traffic.options import HOUR, Options
from rlapps_networks.traffic.roads import MEASURES, Roads
from rlapps_networks.traffic.sumo_env import SumoRoads

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_VALIDATION_S = 900
_HELD_BACK = (
    "the simulator held the policy to a min_green_s, max_red_s or phase_order that it would "
    "break when served, so train it with these options"
)


def _measured(problem: Problem, policy: Policy, sample: Sample) -> Measurement:
    """Every vehicle that was due counts, with all that it had lost when the episode ended."""
    played = play(problem, policy, seeds(sample.episodes, sample.stream, sample.seed))
    vehicles, finished, entered, teleports = (played.measures[name] for name in MEASURES)
    if sample.stream != VALIDATION and not vehicles.any():
        raise UserError("No vehicle departs in the simulated time. Check begin_s and minutes.")
    counts = {
        "vehicles": vehicles,
        "unfinished": entered - finished,
        "never_entered": vehicles - entered,
        "teleports": teleports,
    }
    means = {name: count.mean() for name, count in counts.items()}
    return measurement(-played.returns / np.maximum(vehicles, 1), means)


def problem(options: Options, data: Sequence[Path]) -> Problem:
    roads = SumoRoads(options, data) if data else Grid(options)

    def judge(policy: Policy, sample: Sample) -> Measurement:
        if sample.stream != VALIDATION:
            doubts = (_HELD_BACK,) * roads.hold_back(policy)
            return replace(_measured(whole, policy, sample), doubts=doubts)
        # A run validates twenty times, which whole episodes would make its largest cost.
        return _measured(short, policy, sample._replace(episodes=roads.validations))

    def hindsight(sample: Sample) -> dict[str, Measurement]:
        if not isinstance(roads, SumoRoads) or roads.plainly_fixed:
            return {}
        untouched = replace(whole, make_env=partial(roads.make_env, hands_off=True))
        return {"own-program": _measured(untouched, fixed_time(whole), sample)}

    def pictures(policy: Policy, sample: Sample) -> dict[str, "Figure"]:
        from rlapps_networks.traffic.picture import queues_picture

        return {"queues": queues_picture(whole, policy, fixed_time(whole), sample)}

    short = roads.problem(_VALIDATION_S)
    whole = replace(
        roads.problem(),
        offers={SIGNALS: roads},
        judge=judge,
        hindsight=hindsight,
        pictures=pictures,
    )
    return whole


def tuning(problem: Problem) -> Tuning:
    roads: Roads = problem.offers[SIGNALS]
    steps = HOUR * roads.hours
    settings: dict[str, float] = {
        "n_envs": min(roads.batch_limit, 32),
        "n_epochs": 3,
        "batch_size": 512,
    }
    settings |= {"gamma": 0.97, "learning_rate": 2e-3}
    general = Recipe(min(steps, 300_000), settings)
    return Tuning("phase-scoring", {"phase-scoring": Recipe(steps), "teams": general})
