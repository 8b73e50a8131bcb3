"""What the MuJoCo tasks share: the extra, disturbances, and a quiet simulator."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gymnasium
import numpy as np

from rlapps.api import Problem, gym_problem
from rlapps.api.errors import require_extra
from rlapps_robotics.disturbances import Disturbances

AnyEnv = gymnasium.Env[Any, Any]

_VARIED = (("body_mass", "body_inertia"), ("dof_damping",), ("geom_friction",), ("actuator_gear",))


def quiet_mujoco() -> Any:
    """Left alone, MuJoCo writes its warnings to a file in the working folder."""
    require_extra("robotics", "mujoco", "imageio")
    import mujoco

    mujoco.set_mju_user_warning(lambda message: None)
    return mujoco


class Disturbed(gymnasium.Wrapper[Any, Any, Any, Any]):
    """It draws from the environment's own generator, so that an episode can be played again."""

    def __init__(self, env: AnyEnv, options: Disturbances) -> None:
        super().__init__(env)
        self.options, self.model = options, env.get_wrapper_attr("model")
        self.nominal = {
            name: getattr(self.model, name).copy() for group in _VARIED for name in group
        }
        self.queue: deque[Any] = deque()

    def _sensed(self, observation: Any) -> Any:
        if not self.options.sensor_noise:
            return observation
        return observation + self.np_random.normal(0, self.options.sensor_noise, observation.shape)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        if share := self.options.randomisation:
            for group in _VARIED:
                factors = self.np_random.uniform(1 - share, 1 + share, len(self.nominal[group[0]]))
                for name in group:
                    getattr(self.model, name)[:] = (self.nominal[name].T * factors).T
        space: Any = self.action_space
        self.queue = deque([np.clip(0, space.low, space.high)] * self.options.action_delay)
        return self._sensed(observation), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self.queue.append(action)
        observation, *rest = self.env.step(self.queue.popleft())
        return self._sensed(observation), *rest  # type: ignore[return-value]


def _make(build: Callable[..., AnyEnv], options: Disturbances, **drawing: str) -> AnyEnv:
    quiet_mujoco()
    calm = not (options.randomisation or options.action_delay or options.sensor_noise)
    return build(**drawing) if calm else Disturbed(build(**drawing), options)


def mujoco_problem(
    build: Callable[..., AnyEnv],
    options: Disturbances,
    max_steps: int | None = None,
    measures: Sequence[str] = (),
) -> Problem:
    make = partial(_make, build, options)
    return gym_problem(make, max_steps, partial(make, render_mode="rgb_array"), measures)
