"""Moore's mountain car (1990), with MountainCar-v0's constants and limits."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rlapps.api import (
    Booleans,
    Box,
    Discrete,
    DiscreteHead,
    Dynamics,
    Floats,
    Policy,
    Problem,
    Rng,
    Settings,
    assemble,
    kernel,
    stage,
    uniform,
)


class Valley(NamedTuple):
    left_wall: float = -1.2
    right_edge: float = 0.6
    goal: float = 0.5
    top_speed: float = 0.07
    engine: float = 0.001
    gravity: float = 0.0025


@kernel
def reset(valley: Valley, state: Floats, rng: Rng, observation: Floats, mask: Booleans) -> None:
    observation[0] = state[0] = 0.2 * uniform(rng) - 0.6
    observation[1] = state[1] = 0.0


@kernel
def step(
    valley: Valley, state: Floats, rng: Rng, action: Floats, observation: Floats, mask: Booleans
) -> tuple[float, bool]:
    velocity = state[1] + (
        (action[0] - 1) * valley.engine - valley.gravity * math.cos(3 * state[0])
    )
    velocity = min(max(velocity, -valley.top_speed), valley.top_speed)
    position = min(max(state[0] + velocity, valley.left_wall), valley.right_edge)
    if position == valley.left_wall:
        velocity = max(velocity, 0.0)
    observation[0] = state[0] = position
    observation[1] = state[1] = velocity
    return -1.0, position >= valley.goal and velocity >= 0


def problem(options: Settings, data: Sequence[Path]) -> Problem:
    valley = Valley()
    observations = Box(
        shape=(2,),
        low=(valley.left_wall, -valley.top_speed),
        high=(valley.right_edge, valley.top_speed),
        names=("position", "velocity"),
    )
    actions = Discrete(n=3, name="push", labels=("left", "none", "right"))
    return Problem(
        observations, actions, Dynamics(reset, step, valley, state_size=2), max_steps=200
    )


def momentum(problem: Problem) -> Policy:
    """Always add energy. From rest it goes right, which is the better of the two ways."""
    weights = np.outer([0.0, 1.0], [-1, 0, 1])
    rule = stage("mlp", activation="tanh", weight0=weights, bias0=np.array([0, 0, 1e-12]))
    return assemble(problem, [rule], DiscreteHead(scores="values"))
