"""An Env whose dynamics are two kernels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.compiled.jit import compiled, kernel, specialised
from rlapps.compiled.rows import copy_row
from rlapps.problems.env import Env, Ledger, book, interact
from rlapps.problems.frame import Frame
from rlapps.problems.problem import Problem
from rlapps.problems.spaces import Booleans, Floats
from rlapps.problems.state import State, copy_into


@kernel
def _no_measures(parameters: Any, state: Floats, measures: Floats) -> None:
    """For a problem whose reward says it all."""


@dataclass(frozen=True, eq=False)
class Dynamics:
    """One copy of a simulator. Its kernels write `state`, `observation` and `mask` in place.

        reset(parameters, state, rng, observation, mask) -> None
        step(parameters, state, rng, action, observation, mask) -> (reward, terminated)
        measure(parameters, state, measures) -> None, after each step, if the problem has measures
        draw(parameters, state) -> an RGB array; plain Python, if the problem has a film

    A mask starts out allowing everything. A Dynamics is a Problem's `make_env`.
    """

    reset: Callable[..., None]
    step: Callable[..., tuple[float, bool]]
    parameters: Any
    state_size: int
    measure: Callable[..., None] = _no_measures
    draw: Callable[..., NDArray[np.uint8]] | None = None

    def __call__(self, problem: Problem, copies: int, steps: int) -> Env:
        return CompiledEnv(self, problem, copies)


class World(NamedTuple):
    parameters: Any
    states: Floats
    rngs: NDArray[np.uint64]


@kernel
def _reset_copy(reset: Callable[..., None], world: World, frame: Frame, i: int) -> None:
    reset(world.parameters, world.states[i], world.rngs[i], frame.observations[i], frame.masks[i])


@kernel
def _step_copy(
    reset: Callable[..., None],
    step: Callable[..., tuple[float, bool]],
    measure: Callable[..., None],
    world: World,
    frame: Frame,
    ledger: Ledger,
    i: int,
) -> bool:
    observation, mask = frame.observations[i], frame.masks[i]
    reward, terminated = step(
        world.parameters, world.states[i], world.rngs[i], frame.actions[i], observation, mask
    )
    measure(world.parameters, world.states[i], frame.measures[i])
    truncated = not terminated and ledger.lengths[i] + 1 >= ledger.max_steps
    frame.rewards[i], frame.terminated[i], frame.truncated[i] = reward, terminated, truncated
    if terminated or truncated:
        copy_row(observation, frame.final_observations[i])
        copy_row(mask, frame.final_masks[i])
        _reset_copy(reset, world, frame, i)
    return book(frame, ledger, i)


@kernel
def _reset_all(reset: Callable[..., None], world: World, frame: Frame) -> None:
    for i in range(len(world.states)):
        _reset_copy(reset, world, frame, i)


@kernel
def _step_all(
    step: Callable[..., bool], world: World, frame: Frame, ledger: Ledger, active: Booleans
) -> bool:
    valid = True
    for i in range(len(active)):
        if active[i]:
            valid &= step(world, frame, ledger, i)
    return valid


class CompiledEnv(Env):
    def __init__(self, dynamics: Dynamics, problem: Problem, copies: int) -> None:
        super().__init__(problem, copies)
        states, rngs = np.zeros((copies, dynamics.state_size)), np.zeros((copies, 1), np.uint64)
        self.world = World(dynamics.parameters, states, rngs)
        self._draw = dynamics.draw
        self._reset_all = compiled(_reset_all, dynamics.reset)
        self._step_copy = specialised(_step_copy, dynamics.reset, dynamics.step, dynamics.measure)
        self._step_all = compiled(_step_all, self._step_copy)

    def _reset(self, seeds: NDArray[np.uint64]) -> None:
        self.world.rngs[:, 0] = seeds
        self._reset_all(self.world, self.frame)

    def _step(self, active: Booleans) -> bool:
        return bool(self._step_all(self.world, self.frame, self.ledger, active))

    def _run(self, act: Callable[..., None], agent: Any, steps: int) -> bool:
        loop = compiled(interact, self._step_copy, act)
        return bool(loop(self.world, self.frame, self.ledger, agent, steps))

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
