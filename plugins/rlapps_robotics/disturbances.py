"""What separates a simulator from a real robot: other parameters, late actions, noisy sensors."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from rlapps.api import Booleans, Box, Dynamics, Floats, Problem, Settings, kernel, normal, uniform
from rlapps.api.kernels import Rng, specialised
from rlapps.api.tasks import Renderer


class Disturbances(Settings):
    randomisation: float = Field(
        0.0, ge=0, le=0.9, description="Each episode scales each parameter by up to this share"
    )
    action_delay: int = Field(0, ge=0, le=100, description="Steps before an action takes effect")
    sensor_noise: float = Field(0.0, ge=0, description="Deviation of each reading, in its own unit")


@kernel
def varied(share: float, rng: Rng) -> float:
    return 1 + share * (2 * uniform(rng) - 1)


class _Link(NamedTuple):
    """The state is the simulator's own, then a queue of actions, oldest first."""

    inner: Any
    inner_size: int
    resting: Floats  # The action in effect until the first one arrives.
    noise: float
    low: Floats
    high: Floats


@kernel
def _sense(link: _Link, rng: Rng, observation: Floats) -> None:
    if link.noise:
        for i in range(len(observation)):
            reading = observation[i] + link.noise * normal(rng)
            observation[i] = min(max(reading, link.low[i]), link.high[i])


@kernel
def _reset(
    reset: Any, link: _Link, state: Floats, rng: Rng, observation: Floats, mask: Booleans
) -> None:
    reset(link.inner, state, rng, observation, mask)
    for i in range(len(state) - link.inner_size):
        state[link.inner_size + i] = link.resting[i % len(link.resting)]
    _sense(link, rng, observation)


@kernel
def _step(
    step: Any,
    link: _Link,
    state: Floats,
    rng: Rng,
    action: Floats,
    observation: Floats,
    mask: Booleans,
) -> tuple[float, bool]:
    queue, width = state[link.inner_size :], len(action)
    for i in range(len(queue)):
        queue[i] = queue[i + width] if i + width < len(queue) else action[i + width - len(queue)]
    reward, terminated = step(link.inner, state, rng, queue[:width], observation, mask)
    _sense(link, rng, observation)
    return reward, terminated


@kernel
def _measure(measure: Any, link: _Link, state: Floats, measures: Floats) -> None:
    measure(link.inner, state, measures)


def disturbed_problem(
    dynamics: Dynamics,
    options: Disturbances,
    observations: Box,
    actions: Box,
    resting: Floats,
    *,
    max_steps: int,
    step_s: float,
) -> Problem:
    """A compiled simulator behind a delay and noisy sensors. It randomises its own parameters."""
    columns, draw = observations.columns, dynamics.draw
    assert draw is not None
    linked = replace(
        dynamics,
        reset=specialised(_reset, dynamics.reset),
        step=specialised(_step, dynamics.step),
        measure=specialised(_measure, dynamics.measure),
        draw=lambda link, state: draw(link.inner, state),
        parameters=_Link(
            dynamics.parameters,
            dynamics.state_size,
            np.array(resting, float),
            options.sensor_noise,
            columns.low,
            columns.high,
        ),
        state_size=dynamics.state_size + (options.action_delay + 1) * len(resting),
    )
    return Problem(observations, actions, linked, max_steps, renderer=Renderer(linked, 1 / step_s))
