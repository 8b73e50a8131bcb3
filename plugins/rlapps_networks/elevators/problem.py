"""networks/elevators: its spaces and its score."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rlapps.api import Box, Floats, Policy, Problem, play, seeds, stage, with_view
from rlapps.api.policies import Stage, assemble
from rlapps.api.scoring import Measurement, Sample, measurement, ratio_samples
from rlapps_networks.elevators import GROUP
from rlapps_networks.elevators.building import ACTIONS, DARK, observations
from rlapps_networks.elevators.control import FEATURES
from rlapps_networks.elevators.knobs import DISPATCHER, Controller, Knobs, controller_of
from rlapps_networks.elevators.options import Options
from rlapps_networks.elevators.search import totals
from rlapps_networks.elevators.simulator import MEASURES, dynamics, most_decisions, world_of

_METRICS = ("wait", "system_time", "over_60_seconds", "unserved")


def _totals(problem: Problem, policy: Policy, hours: NDArray[np.uint64]) -> dict[str, Floats]:
    """The policy's first operation runs compiled: it is the same code, many times faster."""
    manifest, world = policy.manifest, problem.offers[GROUP]
    first, *others = manifest.operations
    if first.id == "elevator-controller" and not others and not manifest.explores:
        return dict(zip(MEASURES, totals(world, controller_of(**first.config), hours), strict=True))
    if first.id == "elevator-features" and problem.views:
        make_env = dynamics(world, controller_of(**first.config), derived=True)
        problem = replace(problem.viewed, make_env=make_env)
        stages = [Stage(call, policy.arrays_at(i)) for i, call in enumerate(others, 1)]
        policy = assemble(problem, stages, manifest.head, mixed=manifest.explores)
    return play(problem, policy, hours).measures


def problem(options: Options, data: Sequence[Path]) -> Problem:
    world, building = world_of(options), options.building
    adviser = Controller(building, DISPATCHER, Knobs())

    def judge(policy: Policy, sample: Sample) -> Measurement:
        played = _totals(viewed, policy, seeds(sample.episodes, sample.stream, sample.seed))
        people = played["passengers"]
        metrics = {name: played[name].sum() / people.sum() for name in _METRICS}
        return measurement(ratio_samples(played["squared_wait"], people), metrics)

    calls = [DARK] * (2 * building.floors - 1) + [12.0]
    at_lobby = [0, 1, *[0] * (3 + building.floors)]
    whole = Problem(
        observations(building),
        ACTIONS,
        dynamics(world, adviser, derived=False),
        most_decisions(world),
        batch_limit=max(1, min(256, 30_000_000 // world.size)),
        measures=MEASURES,
        duration="seconds",
        guards=(stage("elevator-constraints", building=building._asdict()),),
        offers={GROUP: world},
        example=(0, 0, *calls, *at_lobby * building.cars),
        judge=judge,
    )
    viewed = with_view(
        whole,
        before=[stage("elevator-features", **adviser.arguments())],
        features=Box(shape=(len(FEATURES),), names=FEATURES),
        make_env=dynamics(world, adviser, derived=True),
    )
    return viewed
