"""A patient with a pump, a sensor and meals, in steps of five minutes."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.api import Booleans, Dynamics, Floats, integer, kernel, normal, uniform
from rlapps.api.kernels import Rng
from rlapps_therapy.insulin.device import MOST_CARBS_G, PULSE_U, PUMP_MOST_U, SENSOR_MG_DL, STEP_MIN
from rlapps_therapy.insulin.physiology import PHYSIOLOGY_SIZE, glucose_mg_dl, live_a_minute

DAY_MIN = 1440
MEASURES = ("glucose", "minute", "insulin")

# simglucose's meals: the chance; the earliest, usual and latest hour, and its deviation; the
# usual grams of carbohydrate, and their deviation.
MEALS = (
    (0.95, 5.0, 7.0, 9.0, 1.0, 45.0, 10.0),
    (0.3, 9.0, 9.5, 10.0, 0.5, 10.0, 5.0),
    (0.95, 10.0, 12.0, 14.0, 1.0, 70.0, 10.0),
    (0.3, 14.0, 15.0, 16.0, 0.5, 10.0, 5.0),
    (0.95, 16.0, 18.0, 20.0, 1.0, 80.0, 10.0),
    (0.3, 20.0, 21.5, 23.0, 0.5, 10.0, 5.0),
)

# After its physiology, a state holds these.
PATIENT, MINUTE, DAY, OWED_U, DELIVERED_U, NOISE, KNOTS = range(
    PHYSIOLOGY_SIZE, PHYSIOLOGY_SIZE + 7
)
MEAL_MINUTES = KNOTS + 8
MEAL_GRAMS = MEAL_MINUTES + len(MEALS)
STATE_SIZE = MEAL_GRAMS + len(MEALS)


class Scenario(NamedTuple):
    patients: NDArray[Any]  # An episode's seed, modulo their number, picks one.
    diary: NDArray[np.float32]  # Grams by day and minute. With no days, meals are random.
    meal_scale: float
    announced: bool
    carb_error: float


@kernel
def _plan_meals(state: Floats, rng: Rng) -> None:
    for i in range(len(MEALS)):
        prob, earliest, usual, latest, spread, grams, grams_spread = MEALS[i]
        hour = -1.0
        while not earliest <= hour <= latest:
            hour = usual + spread * normal(rng)
        state[MEAL_MINUTES + i] = round(60 * hour)
        eaten = uniform(rng) < prob
        state[MEAL_GRAMS + i] = eaten * max(round(grams + grams_spread * normal(rng)), 0)


@kernel
def _served_g(scenario: Scenario, state: Floats) -> float:
    grams = 0.0
    if len(scenario.diary):
        grams += scenario.diary[int(state[DAY]) % len(scenario.diary), int(state[MINUTE])]
    else:
        for i in range(len(MEALS)):
            grams += state[MEAL_GRAMS + i] * (state[MEAL_MINUTES + i] == state[MINUTE])
    return grams * scenario.meal_scale


@kernel
def _next_knot(state: Floats, rng: Rng) -> None:
    """simglucose's sensor error: an autoregression every 15 minutes, in Johnson's SU transform."""
    state[NOISE] = 0.7 * (state[NOISE] + normal(rng))
    for i in range(KNOTS, MEAL_MINUTES - 1):
        state[i] = state[i + 1]
    state[MEAL_MINUTES - 1] = -5.47 + 15.9574 * math.sinh((state[NOISE] + 0.5444) / 1.6898)


@kernel
def _slope(state: Floats, knot: int) -> float:
    """A cubic spline's. Each further knot has 0.268 of the say, so three each way are enough."""
    slope = 0.0
    for away, weight in ((1, 0.8038), (2, -0.2154), (3, 0.0577)):
        slope += weight * (state[knot + away] - state[knot - away])
    return slope


@kernel
def _sensor_error(state: Floats) -> float:
    """Between the middle two knots."""
    t, left, right = int(state[MINUTE]) % 15 / 15, KNOTS + 3, KNOTS + 4
    bend = t * (1 - t) * ((1 - t) * _slope(state, left) - t * _slope(state, right))
    return float(state[left] + t * t * (3 - 2 * t) * (state[right] - state[left]) + bend)


@kernel
def _observe(patient: Any, state: Floats, carbs_g: float, observation: Floats) -> None:
    reading = glucose_mg_dl(patient, state) + _sensor_error(state)
    observation[0] = min(max(reading, SENSOR_MG_DL[0]), SENSOR_MG_DL[1])
    observation[1], observation[2] = state[DELIVERED_U], min(carbs_g, MOST_CARBS_G)
    observation[3], observation[4] = state[MINUTE] / 60, patient.basal_u_h
    observation[5], observation[6], observation[7] = patient.CR, patient.CF, patient.TDI
    observation[8], observation[9] = patient.BW, patient.Age


@kernel
def reset(scenario: Scenario, state: Floats, rng: Rng, observation: Floats, mask: Booleans) -> None:
    for i in range(STATE_SIZE):
        state[i] = 0.0
    state[PATIENT] = rng[0] % np.uint64(len(scenario.patients))
    patient = scenario.patients[int(state[PATIENT])]
    for i in range(len(patient.at_rest)):
        state[i] = patient.at_rest[i]
    state[MINUTE], state[DAY] = 60 * integer(rng, 24), integer(rng, len(scenario.diary))
    state[DELIVERED_U], state[NOISE] = patient.basal_u_h * STEP_MIN / 60, normal(rng)
    for _ in range(KNOTS, MEAL_MINUTES):
        _next_knot(state, rng)
    _plan_meals(state, rng)
    _observe(patient, state, 0.0, observation)


@kernel
def reward_for(glucose: float) -> float:
    """Time in range with soft edges. A low costs far more than a high, and depth counts in both."""
    high = min(max((glucose - 170) / 20, 0.0), 1.0) + max(glucose - 180, 0.0) / 800
    low = 4 * min(max((78 - glucose) / 16, 0.0), 1.0) + max(62 - glucose, 0.0) / 5
    return 1 - high - low


@kernel
def step(
    scenario: Scenario, state: Floats, rng: Rng, action: Floats, observation: Floats, mask: Booleans
) -> tuple[float, bool]:
    patient, carbs_g = scenario.patients[int(state[PATIENT])], 0.0
    # The pump gives whole pulses, and carries the remainder over.
    owed = state[OWED_U] + min(max(action[0], 0.0), PUMP_MOST_U)
    state[DELIVERED_U] = min(math.floor(owed / PULSE_U + 1e-9) * PULSE_U, PUMP_MOST_U)
    state[OWED_U] = owed - state[DELIVERED_U]
    for _ in range(STEP_MIN):
        served_g = _served_g(scenario, state)
        live_a_minute(patient, state, served_g, state[DELIVERED_U] / STEP_MIN)
        state[MINUTE], carbs_g = state[MINUTE] + 1, carbs_g + served_g
    if state[MINUTE] == DAY_MIN:
        state[MINUTE], state[DAY] = 0, state[DAY] + 1
        _plan_meals(state, rng)
    if int(state[MINUTE]) % 15 == 0:
        _next_knot(state, rng)
    if carbs_g:  # The error is drawn even if nobody is told, so that the meals to come are alike.
        carbs_g *= math.exp(scenario.carb_error * normal(rng)) * scenario.announced
    _observe(patient, state, carbs_g, observation)
    return reward_for(glucose_mg_dl(patient, state)), False


@kernel
def measure(scenario: Scenario, state: Floats, measures: Floats) -> None:
    measures[0] = glucose_mg_dl(scenario.patients[int(state[PATIENT])], state)
    measures[1], measures[2] = state[MINUTE], state[DELIVERED_U]


def dynamics(scenario: Scenario) -> Dynamics:
    return Dynamics(reset, step, scenario, STATE_SIZE, measure)
