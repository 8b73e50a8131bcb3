"""Environments that exist already, and vectors of them, as functions that make new ones."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from copy import deepcopy
from functools import partial
from itertools import islice
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.vector.utils import concatenate, create_empty_array, iterate
from gymnasium.wrappers import vector

from rlapps.envs.gym_probe import Probe
from rlapps.envs.gym_spaces import from_gymnasium
from rlapps.envs.gym_sync import MakeGym, outside_code
from rlapps.envs.gym_wrappers import GymnasiumEnv, Peeled
from rlapps.errors import UserError

_WAY_OUT = "Pass a function that makes a new one each time, such as lambda: MyEnv(...)."
_NORMALISERS = vector.NormalizeObservation, vector.NormalizeReward
_BOOKKEEPING = vector.RecordEpisodeStatistics, vector.DictInfoToList


def exists_already(thing: object) -> bool:
    """Stable-Baselines3's vectors are known by their methods, so that it need not be installed."""
    is_made = isinstance(thing, gymnasium.Env | VectorEnv) or hasattr(thing, "step")
    return is_made and not isinstance(thing, type)


class _AnyOf(gymnasium.Wrapper[Any, Any, Any, Any]):
    """The members of a vector may differ, so each episode is that of one, drawn by its seed."""

    def __init__(self, makers: Sequence[MakeGym]) -> None:
        super().__init__(makers[0]())
        self._makers, self._made, self._rng = makers, {0: self.env}, np.random.default_rng(0)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self._rng = self._rng if seed is None else np.random.default_rng(seed)
        member, own_seed = self._rng.integers([len(self._makers), 2**31]).tolist()
        if member not in self._made:
            self._made[member] = self._makers[member]()
        self.env = self._made[member]
        return self.env.reset(seed=own_seed)

    def close(self) -> None:
        for env in self._made.values():
            env.close()


class _OneLane(gymnasium.Env[Any, Any]):
    """A natively batched simulator cannot reset or hold back one member, so it follows only one."""

    def __init__(self, make: Callable[[], VectorEnv[Any, Any, Any]]) -> None:
        self._all = make()
        self.observation_space = self._all.single_observation_space
        self.action_space = self._all.single_action_space
        self.spec, self._lane = self._all.spec, 0

    def _own(self, observations: Any) -> Any:
        members = iterate(self._all.observation_space, observations)
        return deepcopy(next(islice(members, self._lane, None)))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._lane, own_seed = self.np_random.integers([self._all.num_envs, 2**31]).tolist()
        observations, infos = self._all.reset(seed=own_seed)
        return self._own(observations), _info_of(infos, self._lane)

    def step(self, action: Any) -> Any:
        empty: Any = create_empty_array(self.action_space, self._all.num_envs)
        actions = concatenate(self.action_space, [action] * self._all.num_envs, empty)
        observations, rewards, terminated, truncated, infos = self._all.step(actions)
        info = _info_of(infos, lane := self._lane)
        observation = info.pop("final_obs") if "final_obs" in info else self._own(observations)
        info |= info.pop("final_info", {})
        return observation, rewards[lane], bool(terminated[lane]), bool(truncated[lane]), info

    def close(self) -> None:
        self._all.close()


def _info_of(infos: Any, lane: int) -> Any:
    if not isinstance(infos, Mapping):
        return infos[lane] if np.ndim(infos) else infos
    keys = (key for key in infos if not key.startswith("_"))
    said = (key for key in keys if _info_of(infos.get(f"_{key}", True), lane))
    return {key: _info_of(infos[key], lane) for key in said}


def _copier(env: Any) -> Callable[[], Any]:
    try:
        return partial(deepcopy, deepcopy(env))
    except Exception as error:
        raise UserError(f"The environment cannot be copied ({error}). {_WAY_OUT}") from error


def _faithful_copier(env: GymnasiumEnv) -> MakeGym:
    """Box2D and MuJoCo copy only the constructor's arguments, and lose whatever was set since."""
    make = _copier(env)
    if isinstance(env.unwrapped, gymnasium.utils.EzPickle):
        actions = from_gymnasium(env.action_space)
        with outside_code(), closing(make()) as first, closing(make()) as second:
            own, copied, again = (Probe(each, actions).trace for each in (env, first, second))
        if own != copied == again:
            raise UserError(f"A copy of the environment behaves differently. {_WAY_OUT}")
    return make


def _with_note(make: MakeGym, note: str) -> GymnasiumEnv:
    return Peeled(make(), [note], None)


def maker_of(made: Any) -> MakeGym:
    kind = type(made).__name__
    if isinstance(made, _NORMALISERS) or kind == "VecNormalize":
        inner = made.venv if kind == "VecNormalize" else made.env
        note = f"Peeled off: {kind}. The policy and its scores are in the units from before that."
        return partial(_with_note, maker_of(inner), note)
    if isinstance(made, _BOOKKEEPING) or kind == "VecMonitor":
        return maker_of(made.venv if kind == "VecMonitor" else made.env)
    if isinstance(made, SyncVectorEnv) or kind == "DummyVecEnv":
        return partial(_AnyOf, [*map(_faithful_copier, made.envs)])
    if isinstance(made, AsyncVectorEnv):
        return partial(_AnyOf, list(made.env_fns))
    if isinstance(made, VectorEnv):
        if isinstance(made, VectorWrapper) and isinstance(made.unwrapped, AsyncVectorEnv):
            raise UserError(f"{kind} around other processes cannot be copied. {_WAY_OUT}")
        return partial(_OneLane, _copier(made))
    if not isinstance(made, gymnasium.Env):
        raise UserError(f"The task is a {kind}, not a gymnasium.Env or a VectorEnv. {_WAY_OUT}")
    return _faithful_copier(made)
