"""A new patient's course on a drug. Each step runs from one visit to the next."""

import math
from typing import NamedTuple

from rlapps.api import Booleans, Dynamics, Floats, kernel, normal, uniform
from rlapps.api.kernels import Rng
from rlapps_therapy.compartments import (
    COMPARTMENTS,
    INPUT,
    ROOM,
    advance,
    clear,
    exponentiate,
    feed,
    flow,
)
from rlapps_therapy.titration.drug import CENTRAL, DEPOT, PERIPHERAL, Drug
from rlapps_therapy.variation import usual_normal

SLICES = 24  # Of the time between visits.
MEASURES = ("in_range", "below", "above", "toxic", "level")
HIGHEST_READING = 20  # Times the toxic level.

# After the compartments, a state holds these. Rates and volumes are the patient's own.
WEIGHT, CLEARANCE, VOLUME, EXCHANGE, OUTER_VOLUME, ABSORPTION = range(
    COMPARTMENTS, COMPARTMENTS + 6
)
DRIFT, VISIT, READING, READING_AGE, SHARES = range(ABSORPTION + 1, ABSORPTION + 6)
MATRIX = SHARES + len(MEASURES)
STATE_SIZE = MATRIX + ROOM


class Varying(NamedTuple):
    median: float
    spread: float  # The deviation of its logarithm.


class Course(NamedTuple):
    """A Drug, as kernels take it."""

    weight_kg: Varying
    clearance_l_h: Varying
    volume_l: Varying
    exchange_l_h: Varying
    peripheral_volume_l: Varying
    absorption_per_h: Varying
    correlation: float
    reference_weight_kg: float
    clearance_exponent: float
    bioavailability: float
    daily_drift: float
    infused: bool
    per_kg: bool
    every_h: float
    level_factor: float
    low: float
    high: float
    toxic: float
    at_trough: bool
    lab_spread: float
    lab_sd: float
    lab_every: int
    lab_slice: int  # Blood is drawn at its end.
    lab_missed: float


def log_spread(cv: float) -> float:
    return math.sqrt(math.log(1 + cv**2))


def course_of(drug: Drug) -> Course:
    def varying(median: float | None, cv: float) -> Varying:
        return Varying(float(median or 0), log_spread(cv))

    model, lab, target = drug.model, drug.lab, drug.target
    return Course(
        varying(drug.patients.weight_kg, drug.patients.weight_cv),
        varying(model.clearance_l_h, model.clearance_cv),
        varying(model.volume_l, model.volume_cv),
        varying(model.exchange_l_h, model.exchange_cv),
        varying(model.peripheral_volume_l or 1, model.peripheral_volume_cv),
        varying(model.absorption_per_h, model.absorption_cv),
        correlation=model.correlation,
        reference_weight_kg=float(model.reference_weight_kg),
        clearance_exponent=model.clearance_exponent,
        bioavailability=model.bioavailability,
        daily_drift=log_spread(model.daily_drift_cv),
        infused=drug.infused,
        per_kg=drug.per_kg,
        every_h=drug.every_h,
        level_factor=drug.level_factor,
        low=target.low,
        high=target.high,
        toxic=target.toxic,
        at_trough=target.at == "trough",
        lab_spread=log_spread(lab.cv),
        lab_sd=lab.sd,
        lab_every=lab.every,
        lab_slice=max(SLICES - 1 - round(lab.turnaround_h / drug.every_h * SLICES), 0),
        lab_missed=lab.missed,
    )


@kernel
def _at(value: Varying, deviations: float) -> float:
    return value.median * math.exp(value.spread * deviations)


@kernel
def admit(course: Course, state: Floats, rng: Rng, variation: float) -> None:
    """A patient who has had no drug. With a `variation` of 0, the typical one."""
    for i in range(MATRIX):
        state[i] = 0.0
    drawn = state[MATRIX:]
    for i in range(6):
        drawn[i] = variation * usual_normal(rng)
    state[WEIGHT] = _at(course.weight_kg, drawn[0])
    size = state[WEIGHT] / course.reference_weight_kg
    of_volume = course.correlation * drawn[1] + math.sqrt(1 - course.correlation**2) * drawn[2]
    state[CLEARANCE] = _at(course.clearance_l_h, drawn[1]) * size**course.clearance_exponent
    state[VOLUME] = _at(course.volume_l, of_volume) * size
    state[EXCHANGE] = _at(course.exchange_l_h, drawn[3]) * size**course.clearance_exponent
    state[OUTER_VOLUME] = _at(course.peripheral_volume_l, drawn[4]) * size
    state[ABSORPTION] = _at(course.absorption_per_h, drawn[5])


@kernel
def write_rates(state: Floats, room: Floats) -> None:
    clear(room)
    feed(room, INPUT, CENTRAL, 1.0)
    feed(room, CENTRAL, CENTRAL, -state[CLEARANCE] * math.exp(state[DRIFT]) / state[VOLUME])
    flow(room, DEPOT, CENTRAL, state[ABSORPTION])
    flow(room, CENTRAL, PERIPHERAL, state[EXCHANGE] / state[VOLUME])
    flow(room, PERIPHERAL, CENTRAL, state[EXCHANGE] / state[OUTER_VOLUME])


@kernel
def _observe(course: Course, state: Floats, observation: Floats) -> None:
    observation[0], observation[1] = state[READING], state[READING_AGE]
    observation[2], observation[3] = state[VISIT] * course.every_h, state[WEIGHT]


@kernel
def reset(course: Course, state: Floats, rng: Rng, observation: Floats, mask: Booleans) -> None:
    admit(course, state, rng, 1.0)
    for i in range(len(observation)):
        observation[i] = 0.0
    _observe(course, state, observation)


@kernel
def _tally(course: Course, level: float, share: float, shares: Floats) -> float:
    """Its reward: time in range with soft edges, less more for straying far, or into toxicity."""
    shares[0] += share * (course.low <= level <= course.high)
    shares[1] += share * (level < course.low)
    shares[2] += share * (level > course.high)
    shares[3] += share * (level > course.toxic)
    outside = max(course.low - level, level - course.high) / (course.high - course.low)
    missed = min(max(0.5 + 5 * outside, 0.0), 1.0) + 0.2 * min(max(outside, 0.0), 5.0)
    return share * (1 - missed - (level > course.toxic))


@kernel
def step(
    course: Course, state: Floats, rng: Rng, action: Floats, observation: Floats, mask: Booleans
) -> tuple[float, bool]:
    """The action is the regular dose or rate, a bolus on top, and for an infusion, a hold."""
    room, shares, slice_h = state[MATRIX:], state[SHARES:MATRIX], course.every_h / SLICES
    # Clearance wanders about the patient's own, and forgets where it was within about a week.
    kept = math.exp(-course.every_h / (24 * 7))
    state[DRIFT] = kept * state[DRIFT] + course.daily_drift * math.sqrt(
        3.5 * (1 - kept**2)
    ) * normal(rng)
    write_rates(state, room)
    exponentiate(room, slice_h)

    scale = course.bioavailability * (state[WEIGHT] if course.per_kg else 1.0)
    rate, held_h = (scale * action[0], action[2]) if course.infused else (0.0, 0.0)
    at_once = action[1] if course.infused else action[0] + action[1]
    state[DEPOT if state[ABSORPTION] else CENTRAL] += scale * at_once
    reward, level, drawn = 0.0, 0.0, 0.0
    for i in range(len(shares)):
        shares[i] = 0.0
    for i in range(SLICES):
        advance(room, state, rate * min(max(i + 1 - held_h / slice_h, 0.0), 1.0))
        level = course.level_factor * state[CENTRAL] / state[VOLUME]
        drawn = level if i == course.lab_slice else drawn
        if not course.at_trough or i == SLICES - 1:
            reward += _tally(course, level, 1.0 if course.at_trough else 1 / SLICES, shares)
    shares[4] = level

    state[VISIT], state[READING_AGE] = state[VISIT] + 1, state[READING_AGE] + course.every_h
    reading = drawn * math.exp(course.lab_spread * normal(rng)) + course.lab_sd * normal(rng)
    if uniform(rng) >= course.lab_missed and int(state[VISIT]) % course.lab_every == 0:
        state[READING] = min(max(reading, 0.0), HIGHEST_READING * course.toxic)
        state[READING_AGE] = (SLICES - 1 - course.lab_slice) * slice_h
    _observe(course, state, observation)
    for i in range(len(action)):
        observation[4 + i] = action[i]
    return reward, False


@kernel
def measure(course: Course, state: Floats, measures: Floats) -> None:
    for i in range(len(measures)):
        measures[i] = state[SHARES + i]


def dynamics(course: Course) -> Dynamics:
    return Dynamics(reset, step, course, STATE_SIZE, measure)
