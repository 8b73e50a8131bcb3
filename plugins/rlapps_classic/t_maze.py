"""The T-maze of Bakker (2001): only the first observation says which way to turn at the far end."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from rlapps.api import Booleans, Discrete, Dynamics, Floats, Problem, Settings, integer, kernel
from rlapps.api.kernels import Rng
from rlapps_classic.compass import COMPASS

SIGHTS = Discrete(n=4, name="sight", labels=("sign: up", "sign: down", "corridor", "junction"))
_CORRIDOR, _JUNCTION = 2, 3
_UP, _RIGHT, _DOWN, _LEFT = range(4)
_POSITION, _SIGN, _SUCCESS = range(3)
_PRIZE, _PENALTY = 4.0, -0.1


class Options(Settings):
    length: int = Field(20, ge=1, le=1000, description="Steps from the sign to the junction")


@kernel
def reset(length: int, state: Floats, rng: Rng, observation: Floats, mask: Booleans) -> None:
    state[_POSITION], state[_SUCCESS] = 0, 0
    observation[0] = state[_SIGN] = integer(rng, 2)


@kernel
def step(
    length: int, state: Floats, rng: Rng, action: Floats, observation: Floats, mask: Booleans
) -> tuple[float, bool]:
    before, move = state[_POSITION], int(action[0])
    if before == length and move in (_UP, _DOWN):
        state[_SUCCESS] = (move == _DOWN) == (state[_SIGN] == 1)
        return (_PRIZE if state[_SUCCESS] else _PENALTY), True
    state[_POSITION] = now = min(max(before + (move == _RIGHT) - (move == _LEFT), 0), length)
    observation[0] = _JUNCTION if now == length else _CORRIDOR if now else state[_SIGN]
    return (_PENALTY if now == before else 0.0), False


@kernel
def measure(length: int, state: Floats, measures: Floats) -> None:
    measures[0] = state[_SUCCESS]


def problem(options: Options, data: Sequence[Path]) -> Problem:
    dynamics = Dynamics(reset, step, options.length, state_size=3, measure=measure)
    return Problem(
        SIGHTS, COMPASS, dynamics, max_steps=10 * (options.length + 1), measures=("success",)
    )
