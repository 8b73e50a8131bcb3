"""Any Gymnasium environment as a Problem. Gymnasium's own toy-text tables become Models."""

import re
import sys
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs import toy_text
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit
from pydantic import ConfigDict, Field

from rlapps.errors import UserError, unknown
from rlapps.plugin.settings import Settings
from rlapps.problems.gym_env import GymEnv, MakeGym, raised_by_environment
from rlapps.problems.gym_spaces import from_gymnasium, unflattener
from rlapps.problems.model import Model
from rlapps.problems.model_env import model_problem
from rlapps.problems.problem import Grid, Problem
from rlapps.problems.spaces import Discrete

# For an environment that declares no time limit, so that a policy that loops can be scored.
FALLBACK_MAX_STEPS = 10_000


class GymOptions(Settings):
    """Any other option goes to the environment's constructor."""

    model_config = ConfigDict(extra="allow")

    max_episode_steps: int | None = Field(
        None, ge=1, description=f"Time limit; by default its own, or else {FALLBACK_MAX_STEPS}"
    )


def from_id(env_id: str, options: GymOptions, data: Sequence[Path]) -> Problem:
    if ":" in env_id and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # As `python -m` would find the user's module.
    arguments = options.model_dump()

    def make() -> gymnasium.Env[Any, Any]:
        try:
            # Our own checks run on every step, and give one message where Gymnasium's give many.
            return gymnasium.make(env_id, **{"disable_env_checker": True, **arguments})
        except (gymnasium.error.NameNotFound, gymnasium.error.NamespaceNotFound) as error:
            see = "An environment from another package is written gym:MODULE:ID."
            name = env_id.rpartition(":")[2]
            raise unknown("Gymnasium environment", name, gymnasium.registry, see) from error
        except (gymnasium.error.Error, ImportError) as error:
            raise UserError(f"Cannot make {env_id}: {error}") from error
        except TypeError as error:
            if wrong := re.search(r"unexpected keyword argument '(\w+)'", str(error)):
                raise UserError(f"{env_id} has no option {wrong[1]}.") from error
            raise

    return gym_problem(make, options.max_episode_steps)


def from_function(function: MakeGym, options: GymOptions, data: Sequence[Path]) -> Problem:
    return gym_problem(partial(function, **options.model_extra or {}), options.max_episode_steps)


def gym_problem(function: MakeGym, max_steps: int | None = None) -> Problem:
    """The problem for a function that makes a new Gymnasium environment each time."""

    def make() -> gymnasium.Env[Any, Any]:
        try:
            env = function()
        except Exception as error:
            raise raised_by_environment(error) from error
        if not isinstance(env, gymnasium.Env):
            raise UserError(f"The function made a {type(env).__name__}, not a gymnasium.Env.")
        return env

    with closing(make()) as env:
        observations, actions = map(from_gymnasium, (env.observation_space, env.action_space))
        unflattener(env.action_space)
        try:
            _, info = env.reset(seed=0)
            masked = info.get("action_mask") is not None
        except Exception as error:
            raise raised_by_environment(error) from error
        layers = _wrappers(env)
        limits = [layer._max_episode_steps for layer in layers if isinstance(layer, TimeLimit)]
        max_steps = max_steps or min(limits, default=FALLBACK_MAX_STEPS)
        if _follows_its_table(env.unwrapped, layers):
            assert isinstance(observations, Discrete) and isinstance(actions, Discrete)
            model, grid = _table(env.unwrapped), _grid(env.unwrapped)
            max_steps = min([max_steps, *limits])
            return model_problem(model, observations, actions, max_steps=max_steps, grid=grid)
    make_env = partial(GymEnv, make)
    return Problem(observations, actions, make_env, max_steps, masked=masked, batch_limit=16)


def _wrappers(env: gymnasium.Env[Any, Any]) -> list[gymnasium.Env[Any, Any]]:
    return [env, *_wrappers(env.env)] if isinstance(env, gymnasium.Wrapper) else []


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
