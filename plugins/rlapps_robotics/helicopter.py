"""Hovering: keep a helicopter at the origin, level and still, in gusts and wind."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from pydantic import Field

from rlapps.api import Booleans, Box, Dynamics, Floats, Problem, kernel, normal, uniform
from rlapps.api.kernels import Rng
from rlapps_robotics import flight
from rlapps_robotics.disturbances import Disturbances, disturbed_problem, varied
from rlapps_robotics.flight import ATTITUDE, POSITION, Airframe, fly, observe, rotated, triple

MAX_STEPS = 6000
# A crash is beyond 5 m/s, 20 m, 4 pi rad/s or 30 degrees.
LIMITS = (5.0,) * 3 + (20.0,) * 3 + (4 * math.pi,) * 3
LEAST_W = math.cos(math.radians(30) / 2)
WORST_ERROR = sum(limit**2 for limit in LIMITS) + 1 - LEAST_W**2

# After its motion, a state holds these.
GUSTS, WIND, AIRFRAME, STEPS, ERROR, CRASHED, STATE_SIZE = 13, 19, 22, 33, 34, 35, 36

_AXES = ("forward", "right", "down")
NAMES = ("u", "v", "w", *(f"{axis}_offset" for axis in _AXES), "p", "q", "r", "qx", "qy", "qz")
UNITS = ("m/s",) * 3 + ("m",) * 3 + ("rad/s",) * 3 + ("",) * 3
_BOUNDS = (*(2 * limit for limit in LIMITS), 1.0, 1.0, 1.0)  # A served policy refuses more.


class Options(Disturbances):
    wind: float = Field(
        0.0, ge=0, le=20, description="A steady wind of up to this many m/s, from any side"
    )


class Weather(NamedTuple):
    craft: Airframe
    gusts: Floats
    wind_m_s: float
    randomisation: float


@kernel
def reset(weather: Weather, state: Floats, rng: Rng, observation: Floats, mask: Booleans) -> None:
    for i in range(STATE_SIZE):
        state[i] = 0.0
    state[ATTITUDE + 3] = 1.0
    speed, heading = weather.wind_m_s * uniform(rng), 2 * math.pi * uniform(rng)
    state[WIND], state[WIND + 1] = speed * math.cos(heading), speed * math.sin(heading)
    for i in range(len(weather.craft)):
        state[AIRFRAME + i] = weather.craft[i] * varied(weather.randomisation, rng)
    observe(state, observation)


@kernel
def step(
    weather: Weather, state: Floats, rng: Rng, action: Floats, observation: Floats, mask: Booleans
) -> tuple[float, bool]:
    gusts = state[GUSTS:WIND]
    for i in range(6):
        gusts[i] += (1 - flight.GUST_MEMORY) * (weather.gusts[i] * normal(rng) - gusts[i])
    drags = triple(state, AIRFRAME) + triple(state, AIRFRAME + 3)
    own: Any = drags + triple(state, AIRFRAME + 6) + (state[AIRFRAME + 9], state[AIRFRAME + 10])
    craft = Airframe(*own)
    fly(craft, state, action, gusts, triple(state, WIND), flight.CONTROL_STEP_S)
    observe(state, observation)

    error, crashed = 0.0, abs(state[ATTITUDE + 3]) < LEAST_W
    for i in range(ATTITUDE + 3):
        error += state[i] ** 2
        crashed |= i < ATTITUDE and abs(state[i]) > LIMITS[i]
    # As in the competition, a crash costs the worst error for every step that is left.
    state[ERROR] = WORST_ERROR * (MAX_STEPS - state[STEPS]) if crashed else error
    state[STEPS], state[CRASHED] = state[STEPS] + 1, crashed
    # The score spans seven orders of magnitude. Its logarithm teaches at every one of them, and
    # being positive, it makes a crash worse than any flight.
    return (0.0 if crashed else math.log(WORST_ERROR / (error + 0.01))), crashed


@kernel
def measure(weather: Weather, state: Floats, measures: Floats) -> None:
    measures[0], measures[1] = state[ERROR], state[CRASHED]


def draw(weather: Weather, state: Floats) -> Any:
    """From the side and from above, with a cross on the target."""
    picture = Image.new("RGB", (640, 320), "white")
    pen = ImageDraw.Draw(picture)
    rotor = [(0.7 * math.cos(a), 0.7 * math.sin(a), -0.25) for a in np.linspace(0, 2 * math.pi, 25)]
    parts: list[tuple[list[flight.Vector], str, int]] = [
        ([(-0.2, 0, 0), (0.3, 0, 0)], "firebrick", 14),
        (rotor, "grey", 2),
        ([(0, 0, -0.25), (0, 0, 0), (-0.9, 0, 0), (-0.9, 0, -0.15)], "black", 3),
    ]
    for middle, downward, title in ((160, 2, "side"), (480, 1, "above")):
        pen.text((middle - 150, 8), title, "black")
        pen.line([(middle - 150, 160), (middle + 150, 160)], "lightblue")
        pen.line([(middle, 10), (middle, 310)], "lightblue")
        for points, colour, width in parts:
            places = [
                np.add(rotated(state, point, 1.0), triple(state, POSITION)) for point in points
            ]
            pen.line([(middle + 80 * p[0], 160 + 80 * p[downward]) for p in places], colour, width)
    return np.asarray(picture)


def problem(options: Options, data: Sequence[Path]) -> Problem:
    craft, gusts = Airframe(), np.array(flight.GUSTS)
    findings: dict[str, float] = {}
    if data:
        from rlapps_robotics.flight_fit import fit_log

        craft, gusts, findings = fit_log(data[0])
    weather = Weather(craft, gusts, options.wind, options.randomisation)
    hovering = np.array([0, 0, 0, -flight.GRAVITY_M_S2 / craft.collective_gain])
    built = disturbed_problem(
        Dynamics(reset, step, weather, STATE_SIZE, measure, draw),
        options,
        Box(shape=(12,), low=tuple(-b for b in _BOUNDS), high=_BOUNDS, names=NAMES, units=UNITS),
        Box(shape=(4,), low=(-1,), high=(1,), names=flight.CONTROLS),
        hovering,
        max_steps=MAX_STEPS,
        step_s=flight.CONTROL_STEP_S,
    )
    fitted = {f"fit_{name}": value for name, value in findings.items()}
    return replace(built, measures=("squared_error", "crashed"), findings=fitted)
