"""The cart-pole of Barto, Sutton and Anderson (1983), with CartPole-v1's constants and limits."""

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


class Rig(NamedTuple):
    gravity_m_s2: float = 9.8
    cart_kg: float = 1.0
    pole_kg: float = 0.1
    half_pole_m: float = 0.5
    push_n: float = 10.0
    step_s: float = 0.02
    track_limit_m: float = 2.4
    angle_limit_rad: float = math.radians(12)


@kernel
def reset(rig: Rig, state: Floats, rng: Rng, observation: Floats, mask: Booleans) -> None:
    for i in range(4):
        observation[i] = state[i] = 0.1 * uniform(rng) - 0.05


@kernel
def step(
    rig: Rig, state: Floats, rng: Rng, action: Floats, observation: Floats, mask: Booleans
) -> tuple[float, bool]:
    """One Euler step of the frictionless equations in Florian (2007)."""
    position, velocity, angle, spin = state[0], state[1], state[2], state[3]
    sin, cos, total_kg = math.sin(angle), math.cos(angle), rig.cart_kg + rig.pole_kg
    force_n = rig.push_n if action[0] == 1 else -rig.push_n
    moment = rig.pole_kg * rig.half_pole_m
    drive = (force_n + moment * spin**2 * sin) / total_kg
    inertia = rig.half_pole_m * (4 / 3 - rig.pole_kg * cos**2 / total_kg)
    spin_change = (rig.gravity_m_s2 * sin - cos * drive) / inertia
    acceleration = drive - moment * spin_change * cos / total_kg

    observation[0] = state[0] = position + rig.step_s * velocity
    observation[1] = state[1] = velocity + rig.step_s * acceleration
    observation[2] = state[2] = angle + rig.step_s * spin
    observation[3] = state[3] = spin + rig.step_s * spin_change
    return 1.0, abs(state[0]) > rig.track_limit_m or abs(state[2]) > rig.angle_limit_rad


def draw(rig: Rig, state: Floats) -> Any:
    picture = Image.new("RGB", (600, 240), "white")
    pen, x = ImageDraw.Draw(picture), 300 + 120 * state[0]
    pen.line([(0, 190), (600, 190)], "grey", 2)
    pen.rectangle((x - 28, 174, x + 28, 202), "black")
    pen.line([(x, 180), (x + 120 * math.sin(state[2]), 180 - 120 * math.cos(state[2]))], "peru", 9)
    return np.asarray(picture)


def problem(options: Settings, data: Sequence[Path]) -> Problem:
    rig = Rig()
    high = (2 * rig.track_limit_m, math.inf, 2 * rig.angle_limit_rad, math.inf)
    observations = Box(
        shape=(4,),
        low=tuple(-bound for bound in high),
        high=high,
        names=("cart_position", "cart_velocity", "pole_angle", "pole_angular_velocity"),
        units=("m", "m/s", "rad", "rad/s"),
    )
    actions = Discrete(n=2, name="push", labels=("left", "right"))
    dynamics = Dynamics(reset, step, rig, state_size=4, draw=draw)
    return Problem(
        observations, actions, dynamics, 500, renderer=Renderer(dynamics, 1 / rig.step_s)
    )


def controller(problem: Problem) -> Policy:
    """Push towards the side that the pole is falling to, leaning it back to the track's middle."""
    gains = np.array([0.1, 0.3, 3.0, 0.7])
    rule = stage("mlp", activation="tanh", weight0=np.outer(gains, [-1, 1]), bias0=np.zeros(2))
    return assemble(problem, [rule], DiscreteHead(scores="values"))
