"""A torque-limited pendulum, with Pendulum-v1's constants and cost."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from rlapps.api import Booleans, Box, Dynamics, Floats, Problem, kernel, uniform
from rlapps.api.kernels import Rng
from rlapps_robotics.disturbances import Disturbances, disturbed_problem, varied

ANGLE, SPIN, MASS_KG, LENGTH_M = range(4)  # The state. The angle is 0 when upright.


class Rig(NamedTuple):
    randomisation: float
    gravity_m_s2: float = 10.0
    step_s: float = 0.05
    top_spin_rad_s: float = 8.0
    top_torque_n_m: float = 2.0


@kernel
def _observe(state: Floats, observation: Floats) -> None:
    observation[0], observation[1] = math.cos(state[ANGLE]), math.sin(state[ANGLE])
    observation[2] = state[SPIN]


@kernel
def reset(rig: Rig, state: Floats, rng: Rng, observation: Floats, mask: Booleans) -> None:
    state[ANGLE], state[SPIN] = math.pi * (2 * uniform(rng) - 1), 2 * uniform(rng) - 1
    state[MASS_KG], state[LENGTH_M] = varied(rig.randomisation, rng), varied(rig.randomisation, rng)
    _observe(state, observation)


@kernel
def step(
    rig: Rig, state: Floats, rng: Rng, action: Floats, observation: Floats, mask: Booleans
) -> tuple[float, bool]:
    """A uniform rod about its end, by semi-implicit Euler."""
    torque, length = min(max(action[0], -rig.top_torque_n_m), rig.top_torque_n_m), state[LENGTH_M]
    from_upright = (state[ANGLE] + math.pi) % (2 * math.pi) - math.pi
    cost = from_upright**2 + 0.1 * state[SPIN] ** 2 + 0.001 * torque**2
    change = 1.5 * rig.gravity_m_s2 / length * math.sin(state[ANGLE]) + 3 * torque / (
        state[MASS_KG] * length**2
    )
    state[SPIN] = min(
        max(state[SPIN] + change * rig.step_s, -rig.top_spin_rad_s), rig.top_spin_rad_s
    )
    state[ANGLE] += state[SPIN] * rig.step_s
    _observe(state, observation)
    return -cost, False


def draw(rig: Rig, state: Floats) -> Any:
    picture = Image.new("RGB", (320, 320), "white")
    pen, reach = ImageDraw.Draw(picture), 110 * state[LENGTH_M]
    tip = 160 - reach * math.sin(state[ANGLE]), 160 - reach * math.cos(state[ANGLE])
    pen.line([(160, 160), tip], "firebrick", 14)
    pen.circle((160, 160), 9, "black")
    return np.asarray(picture)


def problem(options: Disturbances, data: Sequence[Path]) -> Problem:
    rig = Rig(options.randomisation)
    high, names = (1.0, 1.0, rig.top_spin_rad_s), ("cos_angle", "sin_angle", "angular_velocity")
    observations = Box(
        shape=(3,), low=tuple(-x for x in high), high=high, names=names, units=("", "", "rad/s")
    )
    limit = rig.top_torque_n_m
    actions = Box(shape=(1,), low=(-limit,), high=(limit,), names=("torque",), units=("N m",))
    dynamics = Dynamics(reset, step, rig, state_size=4, draw=draw)
    return disturbed_problem(
        dynamics, options, observations, actions, np.zeros(1), max_steps=200, step_s=rig.step_s
    )
