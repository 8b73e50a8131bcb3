"""An Env whose dynamics are two kernels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.compiled.jit import compiled, kernel, specialised
from rlapps.compiled.rows import copy_row
from rlapps.envs.env import Env, EpisodeStats, interact, record_step
from rlapps.envs.frame import Frame
from rlapps.envs.spec import EnvSpec
from rlapps.envs.state import State, copy_into
from rlapps.spaces import Booleans, Floats


@kernel
def _no_measures(parameters: Any, state: Floats, measures: Floats) -> None:
    """For a problem whose reward says it all."""


@dataclass(frozen=True, eq=False)
class Dynamics:
    """A simulator. Its kernels write `state`, `observation` and `mask` in place.

        reset(parameters, state, rng, observation, mask) -> None
        step(parameters, state, rng, action, observation, mask) -> (reward, terminated)
        measure(parameters, state, measures) -> None, after each step, if the problem has measures
        draw(parameters, state) -> an RGB array; plain Python, if the problem has a renderer

    A mask starts out allowing everything. A Dynamics is an EnvSpec's `make_env`.
    """

    reset: Callable[..., None]
    step: Callable[..., tuple[float, bool]]
    parameters: Any
    state_size: int
    measure: Callable[..., None] = _no_measures
    draw: Callable[..., NDArray[np.uint8]] | None = None

    def __call__(self, problem: EnvSpec, n_envs: int, steps: int) -> Env:
        return CompiledEnv(self, problem, n_envs)


class World(NamedTuple):
    parameters: Any
    states: Floats
    rngs: NDArray[np.uint64]


@kernel
def _reset_env(reset: Callable[..., None], world: World, frame: Frame, i: int) -> None:
    reset(world.parameters, world.states[i], world.rngs[i], frame.observations[i], frame.masks[i])


@kernel
def _step_env(
    reset: Callable[..., None],
    step: Callable[..., tuple[float, bool]],
    measure: Callable[..., None],
    world: World,
    frame: Frame,
    stats: EpisodeStats,
    i: int,
) -> bool:
    observation, mask = frame.observations[i], frame.masks[i]
    reward, terminated = step(
        world.parameters, world.states[i], world.rngs[i], frame.actions[i], observation, mask
    )
    measure(world.parameters, world.states[i], frame.measures[i])
    truncated = not terminated and stats.lengths[i] + 1 >= stats.max_steps
    frame.rewards[i], frame.terminated[i], frame.truncated[i] = reward, terminated, truncated
    if terminated or truncated:
        copy_row(observation, frame.final_observations[i])
        copy_row(mask, frame.final_masks[i])
        _reset_env(reset, world, frame, i)
    return record_step(frame, stats, i)


@kernel
def _reset_all(reset: Callable[..., None], world: World, frame: Frame) -> None:
    for i in range(len(world.states)):
        _reset_env(reset, world, frame, i)


@kernel
def _step_all(
    step: Callable[..., bool], world: World, frame: Frame, stats: EpisodeStats, active: Booleans
) -> bool:
    valid = True
    for i in range(len(active)):
        if active[i]:
            valid &= step(world, frame, stats, i)
    return valid


class CompiledEnv(Env):
    def __init__(self, dynamics: Dynamics, problem: EnvSpec, n_envs: int) -> None:
        super().__init__(problem, n_envs)
        states, rngs = np.zeros((n_envs, dynamics.state_size)), np.zeros((n_envs, 1), np.uint64)
        self.world = World(dynamics.parameters, states, rngs)
        self._draw = dynamics.draw
        self._reset_all = compiled(_reset_all, dynamics.reset)
        self._step_env = specialised(_step_env, dynamics.reset, dynamics.step, dynamics.measure)
        self._step_all = compiled(_step_all, self._step_env)

    def _reset(self, seeds: NDArray[np.uint64]) -> None:
        self.world.rngs[:, 0] = seeds
        self._reset_all(self.world, self.frame)

    def _step(self, active: Booleans) -> bool:
        return bool(self._step_all(self.world, self.frame, self.stats, active))

    def _run(self, act: Callable[..., None], agent: Any, steps: int) -> bool:
        loop = compiled(interact, self._step_env, act)
        return bool(loop(self.world, self.frame, self.stats, agent, steps))

    def picture(self) -> NDArray[np.uint8]:
        assert self._draw is not None
        return self._draw(self.world.parameters, self.world.states[0])

    def state(self) -> State:
        return super().state() | {"states": self.world.states, "rngs": self.world.rngs}

    def restore(self, state: State) -> bool:
        copy_into(self.state(), state)
        return True

    def close(self) -> None:
        """Arrays need no closing."""
