"""The field's standard robots, scored exactly as Gymnasium defines them."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium

from rlapps.api import Problem
from rlapps.api.errors import require_extra
from rlapps_robotics.disturbances import Disturbances
from rlapps_robotics.simulation import AnyEnv, mujoco_problem


def _problem(env_id: str, options: Disturbances, data: Sequence[Path]) -> Problem:
    return mujoco_problem(partial(gymnasium.make, env_id, disable_env_checker=True), options)


reacher = partial(_problem, "Reacher-v5")
hopper = partial(_problem, "Hopper-v5")
walker = partial(_problem, "Walker2d-v5")
cheetah = partial(_problem, "HalfCheetah-v5")
swimmer = partial(_problem, "Swimmer-v5")


class _Coached(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Adds reward for nearing the handle, and turning the latch and the door.

    In Gymnasium-Robotics 1.4.2, the reward grows with the hand's distance from the handle, so a
    learner backs away. That reward, unchanged, is still the score.
    """

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        seen, reward, terminated, truncated, info = self.env.step(action)
        latch_rad, door_rad, to_handle_m = seen[27], seen[28], math.hypot(*seen[35:38])
        coaching = 0.5 * latch_rad + 2 * door_rad - 2 * to_handle_m
        return seen, float(reward) + coaching, terminated, truncated, info | {"own_reward": reward}


def _coached_door(**drawing: Any) -> AnyEnv:
    env_id = "gymnasium_robotics:AdroitHandDoor-v1"
    return _Coached(gymnasium.make(env_id, disable_env_checker=True, **drawing))


def door(options: Disturbances, data: Sequence[Path]) -> Problem:
    require_extra("robotics", "gymnasium_robotics")
    return mujoco_problem(_coached_door, options, measures=["own_reward"])
