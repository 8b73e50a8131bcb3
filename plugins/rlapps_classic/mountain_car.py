"""Moore's mountain car (1990), with MountainCar-v0's constants and limits."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from rlapps.api import (
    Booleans,
    Box,
    Discrete,
    Dynamics,
    Floats,
    Policy,
    Problem,
    Settings,
    kernel,
    stage,
    uniform,
)
from rlapps.api.kernels import Rng
from rlapps.api.policies import DiscreteHead, assemble
from rlapps.api.tasks import Renderer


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


def draw(valley: Valley, state: Floats) -> Any:
    def place(position: float) -> tuple[float, float]:
        return 20 + 310 * (position - valley.left_wall), 170 - 110 * math.sin(3 * position)

    picture = Image.new("RGB", (600, 300), "white")
    pen, (x, y), (flag_x, flag_y) = ImageDraw.Draw(picture), place(state[0]), place(valley.goal)
    pen.line([place(p) for p in np.linspace(valley.left_wall, valley.right_edge, 80)], "grey", 2)
    pen.line([(flag_x, flag_y), (flag_x, flag_y - 40)], "green", 4)
    pen.circle((x, y - 10), 10, "black")
    return np.asarray(picture)


def problem(options: Settings, data: Sequence[Path]) -> Problem:
    valley = Valley()
    observations = Box(
        shape=(2,),
        low=(valley.left_wall, -valley.top_speed),
        high=(valley.right_edge, valley.top_speed),
        names=("position", "velocity"),
    )
    actions = Discrete(n=3, name="push", labels=("left", "none", "right"))
    dynamics = Dynamics(reset, step, valley, state_size=2, draw=draw)
    return Problem(observations, actions, dynamics, max_steps=200, renderer=Renderer(dynamics, 30))


def momentum(problem: Problem) -> Policy:
    """Always add energy. From rest it goes right, which is the better of the two ways."""
    weights = np.outer([0.0, 1.0], [-1, 0, 1])
    rule = stage("mlp", activation="tanh", weight0=weights, bias0=np.array([0, 0, 1e-12]))
    return assemble(problem, [rule], DiscreteHead(scores="values"))
