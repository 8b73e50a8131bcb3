"""Helicopter flight near hover: the model of Abbeel et al. (2007), as in the RL Competition.

The world's axes are north, east and down; the body's are forward, right and down.
"""

import math
from typing import NamedTuple

import numpy as np

from rlapps.api import Floats, kernel

GRAVITY_M_S2, CONTROL_STEP_S, INTEGRATION_STEP_S = 9.81, 0.1, 0.01
GUST_MEMORY = 0.8  # For each control step.

# Where things are in a state. The attitude is a unit quaternion: x, y, z, then w.
VELOCITY, POSITION, RATES, ATTITUDE, MOTION_SIZE = 0, 3, 6, 9, 13

MOTION = ("u", "v", "w", "p", "q", "r")
CONTROLS = ("aileron", "elevator", "rudder", "collective")
Vector = tuple[float, float, float]


class Airframe(NamedTuple):
    """Drag in 1/s; gains in m/s² or rad/s² at full control. By default, an XCell Tempest's."""

    u_drag: float = 0.18
    v_drag: float = 0.43
    w_drag: float = 0.49
    p_drag: float = 12.78
    q_drag: float = 10.12
    r_drag: float = 8.16
    aileron_gain: float = 33.04
    elevator_gain: float = -33.32
    rudder_gain: float = 70.54
    collective_gain: float = -42.15
    side_thrust_m_s2: float = -0.54


# What drives the random accelerations along u, v and w, and about p, q and r.
GUSTS = tuple(2 * sigma for sigma in (0.1941, 0.2975, 0.6058, 0.1508, 0.2492, 0.0734))


@kernel
def rotated(state: Floats, vector: Vector, sense: float) -> Vector:
    """From the body's axes to the world's with a sense of 1, and back with -1."""
    x, y, z = triple(state, ATTITUDE)
    w = sense * state[ATTITUDE + 3]
    a, b, c = vector
    d, e, f = 2 * (y * c - z * b), 2 * (z * a - x * c), 2 * (x * b - y * a)
    return a + w * d + y * f - z * e, b + w * e + z * d - x * f, c + w * f + x * e - y * d


@kernel
def triple(values: Floats, first: int) -> Vector:
    return values[first], values[first + 1], values[first + 2]


@kernel
def _turn(state: Floats, step_s: float) -> None:
    p, q, r = triple(state, RATES)
    # The series of a small turn's sine and cosine; the next terms are below 1e-10.
    square = (p * p + q * q + r * r) * step_s**2 / 4
    sine = step_s / 2 * (1 - square / 6 * (1 - square / 20))
    cosine = 1 - square / 2 * (1 - square / 12)
    (x, y, z), w = triple(state, ATTITUDE), state[ATTITUDE + 3]
    a, b, c = p * sine, q * sine, r * sine
    state[ATTITUDE] = w * a + x * cosine + y * c - z * b
    state[ATTITUDE + 1] = w * b + y * cosine + z * a - x * c
    state[ATTITUDE + 2] = w * c + z * cosine + x * b - y * a
    state[ATTITUDE + 3] = w * cosine - x * a - y * b - z * c


@kernel
def fly(
    craft: Airframe, state: Floats, controls: Floats, gusts: Floats, wind: Vector, seconds: float
) -> None:
    """Euler steps, with the controls (aileron, elevator, rudder, collective) held."""
    count = max(1, round(seconds / INTEGRATION_STEP_S))
    step_s = seconds / count
    for _ in range(count):
        north, east, down = triple(state, VELOCITY)
        u, v, w = rotated(state, (north - wind[0], east - wind[1], down - wind[2]), -1.0)
        thrust = (
            -craft.u_drag * u + gusts[0],
            -craft.v_drag * v + craft.side_thrust_m_s2 + gusts[1],
            -craft.w_drag * w + craft.collective_gain * controls[3] + gusts[2],
        )
        change = rotated(state, thrust, 1.0)
        for i in range(3):
            state[POSITION + i] += step_s * state[VELOCITY + i]
            state[VELOCITY + i] += step_s * change[i]
        state[VELOCITY + 2] += step_s * GRAVITY_M_S2
        _turn(state, step_s)
        p, q, r = triple(state, RATES)
        state[RATES] += step_s * (craft.aileron_gain * controls[0] - craft.p_drag * p + gusts[3])
        state[RATES + 1] += step_s * (
            craft.elevator_gain * controls[1] - craft.q_drag * q + gusts[4]
        )
        state[RATES + 2] += step_s * (craft.rudder_gain * controls[2] - craft.r_drag * r + gusts[5])


@kernel
def observe(state: Floats, observation: Floats) -> None:
    """Velocity and position in the body's axes, then rates, and the quaternion's vector part."""
    for first in (VELOCITY, POSITION):
        observation[first], observation[first + 1], observation[first + 2] = rotated(
            state, triple(state, first), -1.0
        )
    for i in range(RATES, ATTITUDE + 3):
        observation[i] = state[i]


def state_from(observation: Floats) -> Floats:
    """The inverse of `observe`."""
    state = np.append(observation, math.sqrt(1 - observation[ATTITUDE:] @ observation[ATTITUDE:]))
    for first in (VELOCITY, POSITION):
        state[first : first + 3] = rotated(state, triple(observation, first), 1.0)
    return state
