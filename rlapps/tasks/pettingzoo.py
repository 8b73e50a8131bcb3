"""Any parallel PettingZoo environment as a team's Problem."""

import re
import sys
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from rlapps.envs.gym_env import Gym
from rlapps.envs.gym_generators import habits_of, made_alike
from rlapps.envs.gym_spaces import flattener, from_gymnasium, unflattener, with_room
from rlapps.envs.gym_sync import flat_mask, outside_code
from rlapps.envs.pettingzoo_env import Parallel, mask_in
from rlapps.errors import UserError, require_extra, shown
from rlapps.spaces import Floats, Space, example_action, mask_columns
from rlapps.tasks.gym import FALLBACK_MAX_STEPS, GymOptions
from rlapps.tasks.presentation import Renderer
from rlapps.tasks.problem import Problem
from rlapps.tasks.teams import Member, spaces_of, team_problem

_MOST_STATE_COLUMNS = 4096  # A larger state is a picture, which would slow every step.
_PROBED_STEPS = 3
_IN_TURN = (
    "its agents move in turn (AEC). Write a parallel_env that wraps it in "
    "pettingzoo.utils.turn_based_aec_to_parallel"
)


class Options(GymOptions):
    """Any other option goes to parallel_env."""

    side: str = Field(
        "", description="Score only the members whose names start so, against random others"
    )


def _from_module(name: str, local: bool, /, **arguments: Any) -> Any:
    if local and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # As `python -m` would find the user's module.
    if not all(piece.isidentifier() for piece in name.split(".")):
        raise UserError(
            f"{shown(name)} is no module's name. Write it as in pettingzoo:mpe2.simple_spread_v4."
        )
    try:
        module = import_module(name)
    except ImportError as error:
        bare = error.name == name and "." not in name
        hint = " Name it in full, as in pettingzoo:mpe2.simple_spread_v4." * bare
        raise UserError(f"Cannot import {name}: {str(error).rstrip('.')}.{hint}") from error
    if not hasattr(module, "parallel_env"):
        in_turn = hasattr(module, "env") or hasattr(module, "raw_env")
        why = _IN_TURN if in_turn else "it needs that function"
        raise UserError(f"{name} has no parallel_env: {why}.")
    try:
        return module.parallel_env(**arguments)
    except TypeError as error:
        if wrong := re.search(r"unexpected keyword argument '(\w+)'", str(error)):
            raise UserError(f"{name} has no option {wrong[1]}.") from error
        raise


def _checked(function: Callable[[], Any]) -> Any:
    from pettingzoo import AECEnv

    with outside_code():
        env = function()
    if isinstance(env, AECEnv):
        raise UserError(f"The environment is no ParallelEnv: {_IN_TURN}.")
    if not getattr(env, "possible_agents", None):
        raise UserError("The environment must list every agent it can have in possible_agents.")
    return env


def _with_room(function: Callable[..., Any], most: int, **drawing: str) -> Any:
    env = function(**drawing)
    declared = env.observation_space
    env.observation_space = cache(lambda agent: with_room(declared(agent), most))
    return env


def from_module(name: str, options: Options, local: bool) -> Problem:
    """With `local`, the module may be in the current folder."""
    require_extra("teams", "pettingzoo", *["mpe2"] * name.startswith("mpe2."))
    make = partial(_from_module, name, local, **options.model_extra or {})
    if options.max_observed_entities:
        make = partial(_with_room, make, options.max_observed_entities)
    drawing = partial(make, render_mode="rgb_array")
    return options.applied_to(parallel_problem(make, options.max_episode_steps, drawing))


class _Probe(NamedTuple):
    first: dict[Any, Any]  # Each agent's first observation, of those that were met.
    masked: dict[Any, bool]
    hidden: int
    seconds: float


def _state_width(env: Any, observations: dict[Any, Any]) -> int:
    """0 where there is no state, or it tells no more than the observations in a row."""
    try:
        state: Floats = np.ravel(np.asarray(env.state(), float))
    except (NotImplementedError, AttributeError, TypeError, ValueError):
        return 0
    rows = [flattener(env.observation_space(agent))(its) for agent, its in observations.items()]
    repeats = np.array_equal(state, np.concatenate([[], *rows]))
    return 0 if repeats or len(state) > _MOST_STATE_COLUMNS else len(state)


def _try_out(env: Any, actions: dict[Any, Space]) -> _Probe:
    observations, infos = env.reset(seed=0)
    observations = {agent: observations[agent] for agent in env.agents}
    probe, times = _Probe({}, {}, _state_width(env, observations), 0.0), list[float]()
    while env.agents and len(times) < _PROBED_STEPS:
        chosen = {}
        for agent in env.agents:
            mask = mask_in(observations[agent], infos.get(agent))
            probe.first.setdefault(agent, observations[agent])
            probe.masked.setdefault(agent, mask is not None)
            legal = None if mask is None else flat_mask(mask, actions[agent].columns.sizes.sum())
            row = example_action(actions[agent], legal)
            chosen[agent] = unflattener(env.action_space(agent))(row)
        began = time.perf_counter()
        observations, *_, infos = env.step(chosen)
        times.append(time.perf_counter() - began)
    return probe._replace(seconds=min(times, default=0.0))


def parallel_problem(
    function: Callable[[], Any],
    max_steps: int | None = None,
    drawing: Callable[[], Any] | None = None,
) -> Problem:
    """The problem for a function that makes a new ParallelEnv each time."""
    make = partial(_checked, function)
    with closing(made_alike(make)) as env:
        with outside_code():
            agents = list(env.possible_agents)
            seen = {agent: from_gymnasium(env.observation_space(agent)) for agent in agents}
            done = {agent: from_gymnasium(env.action_space(agent)) for agent in agents}
            for agent in agents:
                unflattener(env.action_space(agent))
            probed: list[_Probe] = []
            habits = habits_of(env, lambda: probed.append(_try_out(env, done)))
            (probe,) = probed
            first = {a: flattener(env.observation_space(a))(its) for a, its in probe.first.items()}
        metadata = getattr(env, "metadata", {})
        cycles = getattr(getattr(env, "unwrapped", env), "max_cycles", None)
    # An agent that joins late is taken to be like those that were met.
    in_infos = any(probe.masked[agent] and not mask_columns(seen[agent]) for agent in probe.masked)
    masked = tuple(
        probe.masked.get(agent, bool(mask_columns(seen[agent])) or in_infos)
        and bool(done[agent].columns.sizes.all())
        for agent in agents
    )
    members = {str(a): Member(seen[a], done[a], m) for a, m in zip(agents, masked, strict=True)}
    if len(members) < len(agents):
        raise UserError("Two of the environment's possible_agents have the same name.")
    # Some count a cycle more than they say, so their own limit must come first.
    limit = max_steps or (cycles + 1 if isinstance(cycles, int) else FALLBACK_MAX_STEPS)
    problem = team_problem(members, Gym(make), limit, hidden=probe.hidden, batch_limit=16)
    observations, actions = spaces_of(problem)

    def gym(make: Callable[[], Any]) -> Gym:
        return Gym(partial(Parallel, make, observations, actions, masked), probe.seconds, habits)

    renderer = None
    if drawing and "rgb_array" in metadata.get("render_modes", ()):
        renderer = Renderer(gym(partial(_checked, drawing)), metadata.get("render_fps", 25))
    example = observations.blank()
    for i, agent in enumerate(agents):
        if agent in first:
            example[observations.places[i]], example[observations.statuses][i] = first[agent], 1
    example = np.clip(example, observations.columns.low, observations.columns.high)
    return replace(problem, make_env=gym(make), renderer=renderer, example=tuple(example.tolist()))
