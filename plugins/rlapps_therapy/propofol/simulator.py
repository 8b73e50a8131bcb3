"""An hour of anaesthesia for a new patient, in steps of ten seconds."""

import math
from typing import NamedTuple

from rlapps.api import Booleans, Dynamics, Floats, kernel, normal, uniform
from rlapps.api.kernels import Rng
from rlapps_therapy.compartments import COMPARTMENTS, ROOM, advance, exponentiate
from rlapps_therapy.propofol import eleveld
from rlapps_therapy.propofol.device import MOST_MG_KG_H, PUMP_MOST_MG_H, STEP_MIN
from rlapps_therapy.propofol.eleveld import AWAKE_BIS, EFFECT_SITE, VARIANCES, Kinetics
from rlapps_therapy.variation import usual_normal

INDUCTION_STEPS, STEPS = 60, 360  # Surgery begins after ten minutes.
MEASURES = ("bis", "delivered")
TARGET, RANGE, OVERSHOOT_BELOW = 50.0, (40.0, 60.0), 45.0

MOST_EXTRA_DELAY_S = 120
_REMEMBERED = 32  # Steps of BIS, which is more than the longest delay.
_NOISE_MEMORY = 0.5

# After the compartments, a state holds these.
(AGE, WEIGHT, HEIGHT, MALE, CE50, DELAY_STEPS, STEP, NOISE, DELIVERED, LOWEST) = range(
    COMPARTMENTS, COMPARTMENTS + 10
)
STIMULUS, AROUSAL, PAST_BIS = range(LOWEST + 1, LOWEST + 4)
MATRIX = PAST_BIS + _REMEMBERED
STATE_SIZE = MATRIX + ROOM


class Theatre(NamedTuple):
    variation: float
    stimulus: float
    extra_delay_s: float
    sensor_noise: float


@kernel
def _own(typical: Kinetics, i: int, theatre: Theatre, rng: Rng) -> float:
    return typical[i] * math.exp(theatre.variation * math.sqrt(VARIANCES[i]) * usual_normal(rng))


@kernel
def _bis(state: Floats, steps_ago: int) -> float:
    return float(state[PAST_BIS + (int(state[STEP]) - steps_ago) % _REMEMBERED])


@kernel
def _observe(theatre: Theatre, state: Floats, rng: Rng, observation: Floats) -> None:
    whole, part = int(state[DELAY_STEPS]), state[DELAY_STEPS] % 1
    late = (1 - part) * _bis(state, whole) + part * _bis(state, whole + 1)
    state[NOISE] = _NOISE_MEMORY * state[NOISE] + math.sqrt(1 - _NOISE_MEMORY**2) * normal(rng)
    observation[0] = min(max(late + theatre.sensor_noise * state[NOISE], 0.0), 100.0)
    observation[1] = state[DELIVERED]
    for i in range(4):
        observation[2 + i] = state[AGE + i]


@kernel
def reset(theatre: Theatre, state: Floats, rng: Rng, observation: Floats, mask: Booleans) -> None:
    for i in range(MATRIX):
        state[i] = AWAKE_BIS if i >= PAST_BIS or i == LOWEST else 0.0
    age, male = 18 + 67 * uniform(rng), uniform(rng) < 0.5
    height = (176 if male else 163) + 7 * usual_normal(rng)
    weight = 26 * math.exp(0.17 * usual_normal(rng)) * (height / 100) ** 2
    state[AGE], state[WEIGHT], state[HEIGHT], state[MALE] = age, weight, height, male
    typical, drawn = eleveld.typical(age, height, weight, male), state[MATRIX:]
    for i in range(len(VARIANCES)):
        drawn[i] = _own(typical, i, theatre, rng)
    own = Kinetics(drawn[0], drawn[1], drawn[2], drawn[3], drawn[4], drawn[5], drawn[6], drawn[7])
    eleveld.write_rates(own, state[MATRIX:])
    exponentiate(state[MATRIX:], STEP_MIN)
    state[CE50] = own.ce50_mg_l
    state[DELAY_STEPS] = (eleveld.monitor_delay_s(age) + theatre.extra_delay_s) / 60 / STEP_MIN
    _observe(theatre, state, rng, observation)


@kernel
def _operate(theatre: Theatre, state: Floats, rng: Rng) -> None:
    """The incision, then stimuli that last 3 minutes and pauses that last 6, on average."""
    minutes = 3.0 if state[STIMULUS] else 6.0
    if state[STEP] == INDUCTION_STEPS or uniform(rng) < STEP_MIN / minutes:
        state[STIMULUS] = 0.0 if state[STIMULUS] else 0.25 + 0.75 * uniform(rng)
    state[AROUSAL] += (theatre.stimulus * state[STIMULUS] - state[AROUSAL]) * STEP_MIN / 0.5


@kernel
def step(
    theatre: Theatre, state: Floats, rng: Rng, action: Floats, observation: Floats, mask: Booleans
) -> tuple[float, bool]:
    state[DELIVERED] = min(max(action[0], 0.0), MOST_MG_KG_H, PUMP_MOST_MG_H / state[WEIGHT])
    advance(state[MATRIX:], state, state[DELIVERED] * state[WEIGHT] / 60)
    if state[STEP] >= INDUCTION_STEPS:
        _operate(theatre, state, rng)
    state[STEP] += 1
    bis = min(eleveld.bis_at(state[EFFECT_SITE], state[CE50]) + state[AROUSAL], 100.0)
    state[PAST_BIS + int(state[STEP]) % _REMEMBERED] = bis
    _observe(theatre, state, rng, observation)

    # Time in range with soft edges. In induction, each further point of overshoot costs too.
    error = abs(bis - TARGET)
    reward = 1 - min(max((error - 8) / 4, 0.0), 1.0) - error / 100
    if state[STEP] <= INDUCTION_STEPS:
        reward -= 2 * max(min(state[LOWEST], OVERSHOOT_BELOW) - bis, 0.0)
        state[LOWEST] = min(state[LOWEST], bis)
    return reward, False


@kernel
def measure(theatre: Theatre, state: Floats, measures: Floats) -> None:
    measures[0], measures[1] = _bis(state, 0), state[DELIVERED]


def dynamics(theatre: Theatre) -> Dynamics:
    return Dynamics(reset, step, theatre, STATE_SIZE, measure)
