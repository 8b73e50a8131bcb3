"""Any Gymnasium environment as a Problem. Gymnasium's own toy-text tables become Models."""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs import toy_text
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit
from pydantic import ConfigDict, Field, SerializerFunctionWrapHandler, model_serializer

from rlapps.envs.gym_check import require_env
from rlapps.envs.gym_env import Gym
from rlapps.envs.gym_generators import made_alike, set_aside
from rlapps.envs.gym_probe import Probe, probed
from rlapps.envs.gym_spaces import MAX_ENTITIES, from_gymnasium, unflattener, with_room
from rlapps.envs.gym_sync import MakeGym, outside_code
from rlapps.envs.gym_wrappers import notes_of, peeled, wrappers_of
from rlapps.envs.info_metrics import InfoMetric, looked_up, measures_of, number_in
from rlapps.envs.model import Model
from rlapps.envs.objectives import by_objective, checked_weights
from rlapps.envs.spec import Goals
from rlapps.errors import UserError, unknown
from rlapps.plugin.settings import Settings
from rlapps.spaces import Booleans, Composite, Discrete, Floats, Space
from rlapps.tasks.models import model_problem
from rlapps.tasks.presentation import Grid, Renderer
from rlapps.tasks.problem import Problem

# For an environment that declares no time limit, so that a policy that loops can be scored.
FALLBACK_MAX_STEPS = 10_000
OWN_METRICS = ("episode_length", "timed_out", "hypervolume")  # Metrics of every result.
_FOR_VECTORS = {"objective_weights", "objective_reference"}
_IF_THEY_APPLY = {*_FOR_VECTORS, "max_observed_entities"}


class GymOptions(Settings):
    """Any other option goes to the environment's constructor."""

    model_config = ConfigDict(extra="allow")
    inherited = ("max_observed_entities",)

    max_episode_steps: int | None = Field(
        None, ge=1, description=f"Time limit; by default its own, or else {FALLBACK_MAX_STEPS}"
    )
    max_observed_entities: int | None = Field(
        None, ge=1, description=f"The most items in an observed Sequence; by default {MAX_ENTITIES}"
    )
    objective_weights: tuple[float, ...] | dict[str, float] | None = Field(
        None, description="For a reward vector: what each is worth to the score; by default 1"
    )
    objective_reference: tuple[float, ...] | dict[str, float] | None = Field(
        None, description="Where its hypervolume is measured from; by default below random play"
    )

    @model_serializer(mode="wrap")
    def _as_stored(self, usual: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return self._applying(usual(self))

    def _applying(self, values: dict[str, Any]) -> dict[str, Any]:
        """Promotion compares stored options, so those that do not apply are left out."""
        return {k: v for k, v in values.items() if v is not None or k not in _IF_THEY_APPLY}

    def roomy(self, function: MakeGym) -> MakeGym:
        most = self.max_observed_entities
        return partial(_with_room, function, most) if most else function

    def applied_to(self, problem: Problem) -> Problem:
        names, changes = problem.objectives, dict[str, Any]()
        for field, check in (("weights", checked_weights), ("reference", by_objective)):
            if (given := getattr(self, option := f"objective_{field}")) is not None:
                if not names:
                    raise UserError(f"{option} does not apply: the reward is a single number.")
                changes[field] = tuple(check(given, names, option).tolist())
        return replace(problem, **changes)


def _with_room(function: MakeGym, most: int) -> gymnasium.Env[Any, Any]:
    if isinstance(env := function(), gymnasium.Env):  # `_checked` refuses anything else.
        env = gymnasium.Wrapper(env)
        env.observation_space = with_room(env.observation_space, most)
    return env


def _checked(function: MakeGym) -> gymnasium.Env[Any, Any]:
    with outside_code():
        return peeled(require_env(function()))


def _headless(function: MakeGym) -> gymnasium.Env[Any, Any]:
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("MUJOCO_GL", "egl")
    return _checked(function)


def _objectives(env: gymnasium.Env[Any, Any], count: int, taken: Sequence[str]) -> tuple[str, ...]:
    """A reward vector's names: the environment's own `reward_names`, or else numbers."""
    if count < 2:
        return ()
    if not env.has_wrapper_attr("reward_names"):
        return tuple(f"objective_{i}" for i in range(count))
    names = tuple(map(str, env.get_wrapper_attr("reward_names")))
    usable = {name for name in names if re.fullmatch(r"[\w .-]{1,100}", name)} - {
        *taken,
        *OWN_METRICS,
    }
    if len(names) != count or len(usable) != count:
        raise UserError(
            f"reward_names must be {count} different names, of letters, digits, spaces and _.-. "
            f"These are taken: {', '.join([*taken, *OWN_METRICS])}."
        )
    return names


def gym_problem(
    function: MakeGym,
    max_steps: int | None = None,
    drawing: MakeGym | None = None,
    measures: Sequence[str] = (),
    metrics: Sequence[InfoMetric] = (),
) -> Problem:
    """The problem for a function that makes a new Gymnasium environment each time.

    `drawing` makes one that renders RGB arrays. `measures` are keys of `info` to add up, beside
    "cost" and success, which are found by themselves. A reward that is a vector gives objectives.
    """
    make = partial(_checked, function)
    with closing(made_alike(make)) as env:
        observations, actions = map(from_gymnasium, (env.observation_space, env.action_space))
        unflattener(env.action_space)
        layers = wrappers_of(env)
        limits = [layer._max_episode_steps for layer in layers if isinstance(layer, TimeLimit)]
        max_steps = max_steps or min(limits, default=FALLBACK_MAX_STEPS)
        if _follows_its_table(env.unwrapped, layers) and not metrics:
            assert isinstance(observations, Discrete) and isinstance(actions, Discrete)
            model, grid = _table(env.unwrapped), _grid(env.unwrapped)
            max_steps = min([max_steps, *limits])
            return model_problem(model, observations, actions, max_steps=max_steps, grid=grid)
        with outside_code():
            probe = probed(env, actions, make)
            _require_told(probe, [metric.key for metric in metrics], max_steps)
        asked = measures_of(metrics)
        named = [*asked, *sorted(probe.measures - {*measures, *asked}), *measures]
        objectives = _objectives(env, probe.reward_size, named)
        drawing, renderer = function if env.render_mode == "rgb_array" else drawing, None
        if drawing and "rgb_array" in env.metadata.get("render_modes", ()):
            gym = Gym(partial(_headless, drawing), habits=probe.habits)
            renderer = Renderer(gym, env.metadata.get("render_fps", 25))
        return Problem(
            observations,
            actions,
            Gym(make, probe.seconds, probe.habits, tuple(metrics), probe.repeatable),
            max_steps,
            masked=probe.masked,
            mask_observed=probe.mask_observed,
            example=probe.example,
            notes=notes_of(env),
            # Parallel envs would all play the same few episodes.
            batch_limit=1 if probe.habits.in_order else 16,
            measures=(*named, *objectives),
            means={metric.name: metric.counter for metric in metrics if metric.counter},
            threshold=_threshold(env),
            objectives=objectives,
            goals=_goals(make, observations) if hasattr(env.unwrapped, "compute_reward") else None,
            renderer=renderer,
            # One that sets no time limit may well be a bandit.
            offers={} if limits else {"one-step episodes": None},
        )


def _require_told(probe: Probe, keys: Sequence[str], max_steps: int) -> None:
    if keys:
        with set_aside():
            probe.play_until(keys, max_steps)
    for key in keys:
        if looked_up(probe.info, key) is None:
            see = "It was in no step of random play. If it is rare, give 0 for the other steps."
            raise unknown("key of info", key, map(str, probe.info), see)
        number_in(probe.info, key)


def _threshold(env: gymnasium.Env[Any, Any]) -> float | None:
    declared = getattr(env.unwrapped.spec, "reward_threshold", None)
    declared = getattr(env.unwrapped, "reward_threshold", declared)
    return float(declared) if isinstance(declared, int | float) else None


def _goals(make: MakeGym, space: Space) -> Goals | None:
    if not (isinstance(space, Composite) and {"achieved_goal", "desired_goal"} <= set(space.keys)):
        return None
    shape = getattr(space.parts[space.keys.index("achieved_goal")], "shape", ())
    referee = cache(lambda: made_alike(make).unwrapped)

    def judge(reached: Floats, wanted: Floats) -> tuple[Floats, Booleans | None]:
        core: Any = referee()
        pair = reached.reshape(-1, *shape), wanted.reshape(-1, *shape)
        with outside_code():
            rewards = np.reshape(
                core.compute_reward(*pair, np.full(len(reached), {})), len(reached)
            )
            if not hasattr(core, "compute_terminated"):
                return rewards, None
            return rewards, np.array(
                [core.compute_terminated(*row, {}) for row in zip(*pair, strict=True)]
            )

    return Goals(space.place_of("achieved_goal"), space.place_of("desired_goal"), judge)


def _follows_its_table(core: object, layers: Sequence[object]) -> bool:
    """A subclass, a wrapper or Taxi's fickle passenger may each do what the table does not say."""
    return (
        type(core) in (toy_text.CliffWalkingEnv, toy_text.FrozenLakeEnv, toy_text.TaxiEnv)
        and all(type(layer) in (TimeLimit, OrderEnforcing, PassiveEnvChecker) for layer in layers)
        and not getattr(core, "fickle_passenger", False)
    )


def _table(core: Any) -> Model:
    outcomes = [
        (state, action, *outcome)
        for state, row in core.P.items()
        for action in (
            np.flatnonzero(core.action_mask(state)) if hasattr(core, "action_mask") else row
        )
        for outcome in row[action]
    ]
    states, actions, probabilities, successors, rewards, ends = zip(*outcomes, strict=True)
    return Model.from_outcomes(
        states=states,
        actions=actions,
        successors=successors,
        probabilities=probabilities,
        rewards=rewards,
        ends=ends,
        start=core.initial_state_distrib,
        action_count=int(core.action_space.n),
    )


def _grid(core: Any) -> Grid | None:
    if isinstance(core, toy_text.FrozenLakeEnv):
        letters = np.asarray(core.desc).astype(str)
        marks = {i: letter for i, letter in enumerate(letters.ravel().tolist()) if letter != "F"}
        states = np.arange(letters.size).reshape(letters.shape)
        return Grid(states, marks, moves=((0, -1), (1, 0), (0, 1), (-1, 0)))
    if isinstance(core, toy_text.CliffWalkingEnv):
        marks = {36: "S", **dict.fromkeys(range(37, 47), "C"), 47: "G"}
        return Grid(np.arange(48).reshape(4, 12), marks, moves=((-1, 0), (0, 1), (1, 0), (0, -1)))
    return None
