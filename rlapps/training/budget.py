"""From a request to a plan that fits its budget, and to the entrants of a race."""

import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from rlapps.errors import UserError, shown
from rlapps.evaluation.gate import LEAST_EPISODES
from rlapps.evaluation.survey import Survey, survey_of
from rlapps.plugin.descriptors import AUTO, Agent, load
from rlapps.plugin.host import host
from rlapps.tasks.matching import fitting
from rlapps.training.candidates import entries_for
from rlapps.training.imitation import teacher_of
from rlapps.training.origins import Origin
from rlapps.training.plan import MAX_STEPS, Candidate, Plan, agent_of, make_plan, tuning_of
from rlapps.training.setup import Setup

log = logging.getLogger(__name__)

MAX_SECONDS, _MOST_VALIDATIONS = 10**8, 10_000
_SURVEYED_STEPS, _IMITATED_STEPS, _FIRST_RUNG_STEPS = 10_000, 20_000, 12_000
_MOST_STEPS_A_SECOND = 2_000_000
# About what ppo adds to each step, and for each number of its observation.
_LEARNING_SECONDS, _NUMBER_SECONDS = 20e-6, 0.15e-6
_VALIDATED_STEPS = 10_000
# Shares of a time limit.
_SURVEY, _ONE_VALIDATION, _IMITATION, _ONE_ROLLOUT, _TEST = 0.02, 0.008, 0.05, 0.03, 0.07


@dataclass(frozen=True)
class Request:
    """What `train` was asked for, beside the task."""

    agent: str | None = None
    steps: int | None = None
    seed: int = 0
    name: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    device: str = "cpu"
    seconds: float | None = None
    stop_at: float | None = None
    imitate: bool | int = False
    schedule: Sequence[Sequence[int]] = ()
    validation_episodes: int | None = None

    def __post_init__(self) -> None:
        for label, value, low, high in (
            ("The time limit", self.seconds, 0, MAX_SECONDS),
            ("The score to stop at", self.stop_at, -math.inf, math.inf),
            ("imitate", self.imitate, -1, 10**7),
            ("validation_episodes", self.validation_episodes, 0, 10**6),
        ):
            if value is not None and not (isinstance(value, Real) and low < value < high):
                span = f" from {low + (low < 0)} to {high:,}" * math.isfinite(high)
                raise UserError(f"{label} cannot be {shown(value)}. Give a number{span}.")
        if self.schedule and not (_is_schedule(self.schedule) and self.agent and not self.seconds):
            raise UserError(
                "A schedule is pairs of a step and a horizon, as a run's config file has them. It "
                "needs an --agent, and no --time."
            )


def _is_schedule(legs: Any) -> bool:
    with suppress(TypeError, ValueError):
        table = np.array(legs)
        if table.dtype.kind == "i" and table.shape[1:] == (2,) and len(table) <= _MOST_VALIDATIONS:
            return bool((table > 0).all() and (np.diff(table[:, 0]) > 0).all())
    return False


@dataclass
class Planner:
    setup: Setup
    request: Request
    origin: Origin | None = None

    @cached_property
    def _is_simulator(self) -> bool:
        return tuning_of(self.setup).untuned

    @cached_property
    def survey(self) -> Survey:
        request = self.request
        steps = min(_SURVEYED_STEPS, max((request.steps or math.inf) // 10, 1))
        found = survey_of(
            self.setup.problem.viewed, int(steps), _SURVEY * (request.seconds or math.inf)
        )
        for warning in found.warnings:
            log.warning("%s", warning)
        return found

    @property
    def _training_step_seconds(self) -> float:
        width = len(self.setup.problem.observations.columns.sizes)
        return self.survey.step_seconds + _LEARNING_SECONDS + _NUMBER_SECONDS * width

    def _steps_in(self, share: float, training: bool = False) -> float:
        """How many the simulator can take in that share of the time limit."""
        if not (self.request.seconds and self._is_simulator):
            return math.inf
        each = self._training_step_seconds if training else self.survey.step_seconds
        return share * self.request.seconds / each

    @property
    def _races(self) -> bool:
        request = self.request
        if request.agent is None:
            return self._is_simulator and not (request.settings or self.origin)
        if request.agent == AUTO.id and (self.origin or request.schedule):
            raise UserError("auto starts its entrants anew. Name an --agent to go on from --from.")
        if request.agent == AUTO.id and not self._is_simulator:
            raise UserError(
                f"auto is for a Gymnasium environment that has no tuned agent, and "
                f"{self.setup.task.id} has one. Leave --agent out, or try `rlapps sweep`."
            )
        return request.agent == AUTO.id

    def _plan_of(self, agent: str | None, settings: Mapping[str, Any]) -> Plan:
        asked = self.request
        plan = make_plan(
            self.setup,
            agent,
            asked.steps,
            asked.seed,
            asked.name,
            settings,
            asked.device,
            self.origin,
        )
        chosen, recipe = agent_of(self.setup, plan.recipe.agent), plan.recipe
        if asked.seconds and chosen.open_ended and not asked.steps:
            plan = plan.with_recipe(
                steps=min(math.ceil(asked.seconds * _MOST_STEPS_A_SECOND), MAX_STEPS)
            )
        # A rollout cannot be cut short, so on a slow simulator it must be a short one.
        if "gae_lambda" in recipe.settings and "n_steps" not in asked.settings:
            fits = max(self._steps_in(_ONE_ROLLOUT, training=True) / recipe.settings["n_envs"], 4)
            shorter = {"n_steps": int(min(recipe.settings["n_steps"], fits))}
            plan = plan.with_recipe(settings=recipe.settings | shorter)
        return plan

    def _candidates(self) -> list[Candidate]:
        request, problem, found, faults = self.request, self.setup.problem, list[Candidate](), []
        able = fitting(problem, host().agents.values())
        affordable = min(self._steps_in(1), request.steps or math.inf)
        for entry in entries_for(problem, self.survey, tuning_of(self.setup).agent, affordable):
            agent = host().agents[entry.agent]
            if entry.agent not in able or (request.imitate and not _imitates(agent)):
                continue
            try:
                recipe = self._plan_of(entry.agent, entry.settings | dict(request.settings)).recipe
            except UserError as error:  # It lacks a setting that the user has pinned.
                faults.append(error)
                continue
            budget = recipe.steps if request.seconds or not agent.open_ended else request.steps
            candidate = Candidate(
                label=entry.label,
                agent=entry.agent,
                settings=recipe.settings,
                steps=budget or AUTO.steps,
                cost=1.0 if request.steps else entry.cost,
                handicap=entry.handicap,
            )
            if all((c.agent, c.settings) != (candidate.agent, candidate.settings) for c in found):
                found.append(candidate)
        if not found:
            raise faults[0]
        return found

    def _race(self) -> Plan:
        request, candidates, returns = self.request, self._candidates(), self.survey.returns
        steps = request.steps or (
            max(c.steps for c in candidates) if request.seconds else AUTO.steps
        )
        plan = self._plan_of(candidates[0].agent, request.settings)
        each = self._training_step_seconds if request.seconds else 1
        facts = {"candidates": tuple(candidates), "first_rung": _FIRST_RUNG_STEPS * each}
        if len(returns):
            facts["chance_level"] = float(returns.mean() + returns.std() / 2)
        recipe = {"agent": AUTO.id, "settings": {}, "steps": int(steps)}
        return plan.model_copy(update=facts).with_recipe(**recipe)

    def _episodes(self, races: bool) -> dict[str, int | None]:
        """Of each validation, and of the test."""
        task, request = self.setup.task, self.request
        if not (self._is_simulator and (races or request.seconds or task.limits)):
            return {"validation_episodes": request.validation_episodes}
        horizon, usual = self.survey.horizon, task.episodes
        wanted = usual if task.limits or request.seconds else max(16, _VALIDATED_STEPS / horizon)
        share = _ONE_VALIDATION * (2 if task.limits else 1)
        room, players = self._steps_in(1) / horizon, len(task.baselines)
        # Each may take three times its share, to get as many as a choice or a verdict needs.
        validated, tested = (
            max(int(fits), int(min(3 * fits, needed)), 1)
            for fits, needed in (
                (min(share * room, wanted, usual), min(4, usual)),
                (min(_TEST * room / players, usual), min(LEAST_EPISODES, usual)),
            )
        )
        tested = usual if 3 * _TEST * room / players >= usual else tested
        if room < 1 + players:
            log.warning(
                "An episode takes about %.2g s. Scoring needs several, so --time cannot hold.",
                horizon * self.survey.step_seconds,
            )
        return {
            "validation_episodes": request.validation_episodes or validated,
            "test_episodes": tested,
        }

    def plan(self) -> Plan:
        request, races = self.request, self._races
        if request.imitate:
            teacher_of(self.setup)
            if self.origin:
                raise UserError("--imitate and --from both say where to start. Leave one out.")
        plan = self._race() if races else self._plan_of(request.agent, request.settings)
        if self._is_simulator:
            _ = self.survey  # For its warnings.
        imitated = min(_IMITATED_STEPS, max(self._steps_in(_IMITATION), 100))
        return plan.model_copy(
            update={
                "seconds": request.seconds and float(request.seconds),
                "stop_at": None if request.stop_at is None else float(request.stop_at),
                "imitate": int(imitated if request.imitate is True else request.imitate),
                "schedule": tuple((int(step), int(end)) for step, end in request.schedule),
                **self._episodes(races),
            }
        )


def _imitates(agent: Agent) -> bool:
    return hasattr(load(agent.learner), "imitate")
