"""The size of a typical reward. Settings count in it, so no result depends on the reward's unit."""

import math

import numpy as np

from rlapps.compiled.jit import kernel
from rlapps.envs.model import Model
from rlapps.envs.state import State
from rlapps.spaces import Floats

# The places in a unit's array. ROOM is how many more rewards may join the mean.
SIZE, MEAN, COUNT, ROOM, LARGEST, HIGHEST = range(6)
TINY = 1e-100  # A size, before any reward has been seen. Dividing by it does not overflow.
_RAREST = 100  # A reward that is seldom seen is still at most so many units.


def new_unit(room: float = math.inf) -> Floats:
    """It is the mean size of the rewards that are not 0, and 1 until there is one."""
    unit = np.zeros(6)
    unit[SIZE], unit[ROOM] = 1.0, room
    return unit


def settling_unit(model: Model | None) -> Floats:
    """One that soon holds still, so that exploring does not heat up as the rewards get better."""
    unit = new_unit(1000)
    if model is not None and len(sizes := abs(model.rewards[model.rewards != 0])):
        unit[SIZE], unit[ROOM] = max(np.median(sizes), sizes.max() / _RAREST), -1
    return unit


def with_unit(state: State) -> State:
    """A checkpoint that has none learned in the reward's own unit, and goes on doing so."""
    return {"unit": new_unit(-1)} | state


@kernel
def note_reward(unit: Floats, reward: float) -> None:
    if reward != 0 and unit[ROOM] >= 0:
        if unit[ROOM] > 0:
            unit[COUNT], unit[ROOM] = unit[COUNT] + 1, unit[ROOM] - 1
            unit[MEAN] += (abs(reward) - unit[MEAN]) / unit[COUNT]
        unit[LARGEST], unit[HIGHEST] = max(unit[LARGEST], abs(reward)), max(unit[HIGHEST], reward)
        unit[SIZE] = max(unit[MEAN], unit[LARGEST] / _RAREST)


@kernel
def note_rewards(unit: Floats, rewards: Floats) -> None:
    for reward in rewards:
        note_reward(unit, reward)
