"""The field's standard robots, exactly as Gymnasium defines them, so that scores compare."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import gymnasium

from rlapps.api import Problem, require_extra
from rlapps_robotics.disturbances import Disturbances
from rlapps_robotics.simulation import mujoco_problem


def _problem(env_id: str, options: Disturbances, data: Sequence[Path]) -> Problem:
    if ":" in env_id:
        require_extra("robotics", env_id.partition(":")[0])
    return mujoco_problem(partial(gymnasium.make, env_id, disable_env_checker=True), options)


reacher = partial(_problem, "Reacher-v5")
hopper = partial(_problem, "Hopper-v5")
walker = partial(_problem, "Walker2d-v5")
cheetah = partial(_problem, "HalfCheetah-v5")
swimmer = partial(_problem, "Swimmer-v5")
door = partial(_problem, "gymnasium_robotics:AdroitHandDoor-v1")
