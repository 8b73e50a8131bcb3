"""The first reset and step of a user's environment, checked against Gymnasium's contract."""

import inspect
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rlapps.errors import UserError, shown

_RESET = "def reset(self, *, seed=None, options=None), which calls super().reset(seed=seed)"


def require_env(env: object) -> gymnasium.Env[Any, Any]:
    kind = type(env).__name__
    if not isinstance(env, gymnasium.Env):
        if any(base.__module__.startswith("gym.") for base in type(env).__mro__):
            raise UserError(
                f"{kind} is written for gym, the package before Gymnasium. Derive it from "
                "gymnasium.Env, return (observation, info) from reset, and (observation, reward, "
                "terminated, truncated, info) from step."
            )
        advice = " Derive it from that class." if hasattr(env, "step") else ""
        raise UserError(f"The function made a {kind}, not a gymnasium.Env.{advice}")
    for name in ("observation_space", "action_space"):
        if not isinstance(space := getattr(env, name, None), spaces.Space):
            has = f"no {name}" if space is None else f"{shown(space)} as its {name}"
            raise UserError(f"{kind} has {has}. Set it in __init__, from gymnasium.spaces.")
    parameters = inspect.signature(env.unwrapped.reset).parameters
    if "seed" not in parameters and not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        raise UserError(f"The environment's reset takes no seed. Write {_RESET}.")
    return env


def _misfit(space: spaces.Space[Any], value: Any, path: str) -> str:
    """Only a wrong structure: a value beyond its bounds can still be learned from."""
    if isinstance(space, spaces.Dict):
        if not isinstance(value, Mapping):
            return f"{path} is a {type(value).__name__}, and should be a dict"
        missing = (f"{path} lacks the key {key!r}" for key in space.spaces if key not in value)
        inside = (_misfit(part, value[key], f"{path}[{key!r}]") for key, part in space.items())
        return next(missing, "") or next(filter(None, inside), "")
    if isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
        if value is None or isinstance(value, Mapping | str):
            return f"{path} is {shown(value)}, and should be numbers of shape {space.shape}"
        if np.asarray(value, object).size != np.prod(space.shape):
            return f"{path} has shape {np.asarray(value, object).shape}, not {space.shape}"
    return ""


def _require_fit(env: gymnasium.Env[Any, Any], method: str, observation: Any, info: Any) -> None:
    if misfit := _misfit(env.observation_space, observation, "it"):
        raise UserError(
            f"The environment's observation does not fit its observation_space after {method}: "
            f"{misfit}."
        )
    if not isinstance(info, Mapping):
        raise UserError(f"The environment's {method} gave {shown(info)} as info. Give a dict.")


def checked_reset(env: gymnasium.Env[Any, Any], seed: int) -> tuple[Any, dict[str, Any]]:
    result: Any = env.reset(seed=seed)
    if not (isinstance(result, tuple | list) and len(result) == 2) or np.isscalar(result[1]):
        raise UserError(
            f"The environment's reset returned {shown(result)}. It must return a pair, "
            "(observation, info), where info may be {}."
        )
    _require_fit(env, "reset", *result)
    return result[0], result[1]


def checked_step(env: gymnasium.Env[Any, Any], action: Any) -> Any:
    result: Any = env.step(action)
    if not (isinstance(result, tuple | list) and len(result) == 5):
        count = len(result) if isinstance(result, tuple | list) else int(result is not None)
        older = " Split done: terminated is a true end, and truncated a time limit." * (count == 4)
        raise UserError(
            f"The environment's step returned {count} value(s). It must return five: observation, "
            f"reward, terminated, truncated, info.{older}"
        )
    observation, reward, terminated, truncated, info = result
    if np.asarray(reward).dtype.kind not in "biufO" or reward is None:
        raise UserError(f"The environment's reward is {shown(reward)}. It must be a number.")
    for name, flag in (("terminated", terminated), ("truncated", truncated)):
        if np.size(flag) != 1 or isinstance(flag, str | Mapping):
            raise UserError(f"The environment's {name} is {shown(flag)}. Give True or False.")
    _require_fit(env, "step", observation, info)
    return result
