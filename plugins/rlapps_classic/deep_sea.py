"""Deep sea treasure (Vamplew et al., 2011): the richer a treasure, the farther it lies.

The map, the moves and the time limit are those of MO-Gymnasium's deep-sea-treasure-concave-v0.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import Field

from rlapps.api import (
    Booleans,
    Discrete,
    Dynamics,
    Floats,
    MultiDiscrete,
    Problem,
    Settings,
    kernel,
)
from rlapps.api.kernels import Rng
from rlapps.api.objectives import checked_weights, front_of
from rlapps.api.scoring import Measurement

OBJECTIVES = ("treasure", "time")
_SIDE = 11
# By column. Below a treasure is rock, and the last column is open water.
_DEPTHS = (1, 2, 3, 4, 4, 4, 7, 7, 9, 10, _SIDE - 1)
_TREASURES = (1.0, 2.0, 3.0, 5.0, 8.0, 16.0, 24.0, 50.0, 74.0, 124.0, 0.0)
_UP, _DOWN, _LEFT, _RIGHT = range(4)
_DEPTH, _COLUMN, _FOUND = range(3)


class Options(Settings):
    objective_weights: tuple[float, ...] | dict[str, float] = Field(
        (1.0, 1.0), description="Of treasure and time, for an agent that learns one policy"
    )


class Sea(NamedTuple):
    treasure_weight: float
    time_weight: float


@kernel
def reset(sea: Sea, state: Floats, rng: Rng, observation: Floats, mask: Booleans) -> None:
    observation[0] = observation[1] = state[_DEPTH] = state[_COLUMN] = state[_FOUND] = 0


@kernel
def step(
    sea: Sea, state: Floats, rng: Rng, action: Floats, observation: Floats, mask: Booleans
) -> tuple[float, bool]:
    move = int(action[0])
    depth = int(state[_DEPTH]) + (move == _DOWN) - (move == _UP)
    column = int(state[_COLUMN]) + (move == _RIGHT) - (move == _LEFT)
    if 0 <= column < _SIDE and 0 <= depth <= _DEPTHS[column]:
        observation[0] = state[_DEPTH] = depth
        observation[1] = state[_COLUMN] = column
        state[_FOUND] = _TREASURES[column] if depth == _DEPTHS[column] else 0.0
    return sea.treasure_weight * state[_FOUND] - sea.time_weight, state[_FOUND] > 0


@kernel
def measure(sea: Sea, state: Floats, measures: Floats) -> None:
    measures[0], measures[1] = state[_FOUND], -1.0


def _known_fronts(problem: Problem) -> dict[str, Measurement]:
    """The way along the surface and then down is clear, and none is shorter."""
    points = np.array([(t, -c - _DEPTHS[c]) for c, t in enumerate(_TREASURES) if t])
    shares = np.linspace(0.001, 0.999, 999)
    weighed = np.unique((points @ [shares, 1 - shares]).argmax(axis=0))
    fronts = {
        name: front_of(problem, np.array([chosen, chosen]))
        for name, chosen in (("weighted-sums", points[weighed]), ("pareto-front", points))
    }
    return {name: Measurement(f.hypervolume, {}, None, front=f) for name, f in fronts.items()}


def problem(options: Options, data: Sequence[Path]) -> Problem:
    weights = checked_weights(options.objective_weights, OBJECTIVES, "objective_weights").tolist()
    sea = Problem(
        MultiDiscrete(shape=(2,), sizes=(_SIDE, _SIDE), start=(0, 0)),
        Discrete(n=4, name="move", labels=("up", "down", "left", "right")),
        Dynamics(reset, step, Sea(*weights), state_size=3, measure=measure),
        max_steps=100,
        measures=OBJECTIVES,
        objectives=OBJECTIVES,
        weights=tuple(weights),
        reference=(0.0, -25.0),
    )
    return replace(sea, hindsight=lambda sample: _known_fronts(sea))
