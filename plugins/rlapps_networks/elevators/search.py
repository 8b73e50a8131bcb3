"""Tuning a controller by an evolution strategy with common random numbers.

Two mirrored changes to the knobs meet the very same passengers, and the knobs move towards the one
that kept them waiting less (Salimans et al., 2017). The rules are tuned in just the same way.
"""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from rlapps.api import Floats, Job, Policy, Progress, Settings, UserError, stage
from rlapps.api.agents import Learner, State, generation
from rlapps.api.kernels import compiled
from rlapps.api.policies import DiscreteHead, assemble
from rlapps_networks.elevators import GROUP
from rlapps_networks.elevators.knobs import RANGES, RULES, Controller, Knobs
from rlapps_networks.elevators.simulator import (
    DECISIONS,
    MEASURES,
    PASSENGERS,
    SQUARES,
    World,
    compiled_plan,
    episode,
)

_LARGEST_GAP = 0.5  # Between the logs of a pair's costs, so that one disaster does not decide all.


class SearchSettings(Settings):
    pairs: int = Field(16, ge=2, le=10_000, description="Of mirrored changes, in a generation")
    sigma: float = Field(0.15, gt=0, le=1, description="A change's deviation, in a knob's range")
    sigma_final: float | None = Field(
        0.1, gt=0, le=1, description="Anneal it geometrically to this, or none"
    )
    learning_rate: float = Field(
        0.7, gt=0, le=10, description="The first step, in sigmas; it falls linearly to 0"
    )


def totals(world: World, controller: Controller, seeds: NDArray[np.uint64]) -> Floats:
    """By measure and episode."""
    state, plan = np.empty(world.size), compiled_plan(controller.building)
    measures = np.empty((len(MEASURES), len(seeds)))
    for i, seed in enumerate(seeds):
        compiled(episode)(world, state, np.array([seed]), controller, plan)
        measures[:, i] = state[world.counters_at :][: len(MEASURES)]
    return measures


class DispatchSearch(Learner):
    """`position` holds each knob as a share of its range."""

    def __init__(self, job: Job, settings: SearchSettings, rule: str = "dispatcher") -> None:
        self.job, self.settings, self.rule = job, settings, rule
        self.world: World = job.problem.offers[GROUP]
        self.low, self.high = np.array(list(RANGES[rule].values())).T
        self.position, self.steps = self._position(Knobs()._asdict()), np.zeros(1, np.int64)

    def _position(self, knobs: dict[str, float]) -> Floats:
        values = np.array([knobs[name] for name in RANGES[self.rule]])
        position: Floats = (values - self.low) / (self.high - self.low)
        return position

    def controller(self, position: Floats) -> Controller:
        values = self.low + position.clip(0, 1) * (self.high - self.low)
        knobs = Knobs(**dict(zip(RANGES[self.rule], values.tolist(), strict=True)))
        return Controller(self.world.building, RULES.index(self.rule), knobs)

    def start_from(self, policy: Policy) -> None:
        call = policy.manifest.operations[0]
        if call.id != "elevator-controller":
            raise UserError(f"Cannot start from {policy.name}: it is a network, not a controller.")
        self.position[:] = self._position(call.config["knobs"])

    def _fitness(self, members: Floats, rng: np.random.Generator) -> Floats:
        hours = rng.integers(2**63, size=(self.settings.pairs, 1), dtype=np.uint64)
        controllers = zip(map(self.controller, members), np.tile(hours, (2, 1)), strict=True)
        played = np.hstack([totals(self.world, *each) for each in controllers])
        self.steps += int(played[DECISIONS].sum())
        result: Floats = -np.log1p(played[SQUARES] / played[PASSENGERS])
        return result

    def _generation(self) -> float:
        settings, progress = self.settings, min(int(self.steps[0]) / self.job.steps, 1)
        shrink = (settings.sigma_final or settings.sigma) / settings.sigma
        sigma = settings.sigma * shrink**progress
        rng = np.random.default_rng([*self.job.rng(), *self.steps])
        tried = generation(self._fitness, self.position, sigma, settings.pairs, rng)
        step = settings.learning_rate * (1 - progress) / np.sqrt(settings.pairs)
        self.position[:] = (self.position + step * tried.direction(_LARGEST_GAP)).clip(0, 1)
        return float(np.expm1(-tried.fitness).mean())

    def advance(self, steps: int) -> Progress:
        goal, metrics = self.steps[0] + steps, {}
        while self.steps[0] < goal:
            metrics = {"squared_wait_searching": self._generation()}
        return Progress(int(self.steps[0]), metrics)

    def policy(self) -> Policy:
        control = stage("elevator-controller", **self.controller(self.position).arguments())
        return assemble(self.job.problem, [control], DiscreteHead(scores="values"))

    def state(self) -> State:
        return {"steps": self.steps, "position": self.position}
