"""The two goals for a user's own MuJoCo model, as Gymnasium environments."""

import math
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from gymnasium.envs.mujoco import MujocoEnv
from gymnasium.spaces import Box

from rlapps.api import Floats
from rlapps_robotics.robot_options import Options

_FREE, _BALL, _SLIDE, _HINGE = range(4)  # MuJoCo's joint types.
_TURN, _SPIN = [(f"_q{axis}", "") for axis in "wxyz"], [(f"_w{axis}", "rad/s") for axis in "xyz"]
_POSITIONS = {_FREE: [(f"_{axis}", "m") for axis in "xyz"] + _TURN, _BALL: _TURN}
_POSITIONS |= {_SLIDE: [("", "m")], _HINGE: [("", "rad")]}
_SPEEDS = {_FREE: [(f"_v{axis}", "m/s") for axis in "xyz"] + _SPIN, _BALL: _SPIN}
_SPEEDS |= {_SLIDE: [("_speed", "m/s")], _HINGE: [("_speed", "rad/s")]}
_EFFORT_COST, _START_SPREAD = 0.01, 0.01


class _Robot(MujocoEnv):
    def __init__(
        self, path: Path, options: Options, subject: int, render_mode: str | None = None
    ) -> None:
        self.metadata = {"render_modes": ["human", "rgb_array", "depth_array", "rgbd_tuple"]}
        timestep = mujoco.MjModel.from_xml_path(str(path)).opt.timestep
        camera: Any = {"trackbodyid": subject, "type": 1} if isinstance(self, Forward) else None
        frames = max(1, round(options.control_step / timestep))
        super().__init__(str(path), frames, None, render_mode, default_camera_config=camera)
        self.metadata["render_fps"] = 1 / self.dt
        self.options, self.subject = options, subject
        mujoco.mj_forward(self.model, self.data)
        self.seen = self._visible_positions()
        self.observation_space = Box(-np.inf, np.inf, (len(self.features()),), np.float64)

    def _visible_positions(self) -> Any:
        return np.ones(self.model.nq, bool)

    def features(self) -> list[tuple[str, str]]:
        """The name and unit of each number in an observation."""
        joints = [
            (self.model.joint(i).name or f"joint{i}", int(kind))
            for i, kind in enumerate(self.model.jnt_type)
        ]
        positions, speeds = (
            [(name + suffix, unit) for name, kind in joints for suffix, unit in table[kind]]
            for table in (_POSITIONS, _SPEEDS)
        )
        return (
            [feature for feature, seen in zip(positions, self.seen, strict=True) if seen]
            + speeds
            + [(f"activation{i}", "") for i in range(self.model.na)]
        )

    def _place(self, position: Floats, speed: Floats) -> None:
        self.data.qpos[:], self.data.qvel[:] = position, speed
        mujoco.mj_forward(self.model, self.data)

    def observe(self) -> Floats:
        return np.concatenate([self.data.qpos[self.seen], self.data.qvel, self.data.act])

    def reset_model(self) -> Floats:
        position = self.init_qpos.copy()
        shift, speed = self.np_random.uniform(-_START_SPREAD, _START_SPREAD, (2, self.model.nv))
        mujoco.mj_integratePos(self.model, position, shift, 1.0)
        self._place(position, speed)
        return self.observe()

    def judge(self) -> tuple[float, bool, dict[str, Any]]:
        raise NotImplementedError

    def step(self, action: Any) -> tuple[Floats, Any, bool, bool, dict[str, Any]]:
        self.data.ctrl[:] = action
        mujoco.mj_step(self.model, self.data, nstep=self.frame_skip)
        mujoco.mj_kinematics(self.model, self.data)  # A step leaves these one moment behind.
        reward, terminated, info = self.judge()
        effort = float(np.square(action / abs(self.model.actuator_ctrlrange).max(axis=1)).mean())
        # MuJoCo silently restarts a simulation that has blown up. Cutting the episode there, not
        # ending it, gives a learner no reason to seek that out.
        if unstable := bool(self.data.warning[mujoco.mjtWarning.mjWARN_BADQACC].number):
            reward, terminated, info = 0.0, False, dict.fromkeys(info, False)
        info["unstable"] = unstable
        return self.observe(), reward - _EFFORT_COST * effort, terminated, unstable, info


class Reach(_Robot):
    """Each step costs the distance to the target, as a share of the model's size."""

    def features(self) -> list[tuple[str, str]]:
        return super().features() + [(f"to_target_{axis}", "m") for axis in "xyz"]

    def observe(self) -> Floats:
        return np.concatenate([super().observe(), self.target - self.data.site_xpos[self.subject]])

    def reset_model(self) -> Floats:
        self.target = (
            np.array(self.options.target) if self.options.target else self._reachable_point()
        )
        return super().reset_model()

    def _reachable_point(self) -> Floats:
        """Where the site is in a random pose."""
        model, pose = self.model, self.init_qpos.copy()
        for joint, kind in enumerate(model.jnt_type):
            if kind == _HINGE or (kind == _SLIDE and model.jnt_limited[joint]):
                low, high = (
                    model.jnt_range[joint] if model.jnt_limited[joint] else (-math.pi, math.pi)
                )
                pose[model.jnt_qposadr[joint]] = self.np_random.uniform(low, high)
        self._place(pose, self.init_qvel)
        return np.array(self.data.site_xpos[self.subject])

    def judge(self) -> tuple[float, bool, dict[str, Any]]:
        distance = math.dist(self.target, self.data.site_xpos[self.subject])
        return (
            -distance / self.model.stat.extent,
            False,
            {"success": distance <= self.options.tolerance},
        )


class Forward(_Robot):
    """Each step pays 1 for being upright, plus the speed along x in m/s."""

    def _visible_positions(self) -> Any:
        """A robot does not sense how far it has come."""
        model, seen = self.model, super()._visible_positions()
        for joint in np.flatnonzero(model.jnt_bodyid == model.body_rootid[self.subject]):
            first = model.jnt_qposadr[joint]
            if model.jnt_type[joint] == _FREE:
                seen[first : first + 2] = False
            elif model.jnt_type[joint] == _SLIDE and abs(self.data.xaxis[joint, 2]) < 0.5:
                seen[first] = False
        return seen

    def reset_model(self) -> Floats:
        observation = super().reset_model()
        self.x, _, self.height = self.data.xpos[self.subject]
        self.up = self.data.xmat[self.subject, 6:].copy()  # The world's z, in the body's axes.
        return observation

    def judge(self) -> tuple[float, bool, dict[str, Any]]:
        before, (self.x, _, height) = self.x, self.data.xpos[self.subject]
        tilted = self.up @ self.data.xmat[self.subject, 6:] < math.cos(
            math.radians(self.options.max_tilt)
        )
        fallen = bool(tilted or (self.height > 0 and height < self.height / 3))
        return (not fallen) + (self.x - before) / self.dt, fallen, {}
