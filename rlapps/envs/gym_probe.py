"""Trying a Gymnasium environment out, to learn what its spaces do not say."""

import time
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any
from zlib import crc32

import gymnasium
import numpy as np

from rlapps.envs.gym_check import checked_reset, checked_step
from rlapps.envs.gym_generators import habits_of, made_alike
from rlapps.envs.gym_spaces import flattener, unflattener
from rlapps.envs.gym_sync import MakeGym, Masks, flat_mask, measures_in
from rlapps.envs.info_metrics import looked_up
from rlapps.spaces import Booleans, Floats, Space, example_row
from rlapps.spaces.nested import MASK_KEY

_PROBED_STEPS, _SEARCHED_EPISODES = 32, 10


class Probe:
    """What some steps of random play show. There are as many on any machine."""

    def __init__(self, env: gymnasium.Env[Any, Any], actions: Space) -> None:
        self._env, self._actions = env, actions
        self._masks = Masks(env, int(actions.columns.sizes.sum()))
        self.masked, self.mask_observed = False, self._masks.observed
        self.measures, self.reward_size, self._times = set[str](), 1, list[float]()
        self.example: tuple[float, ...] | None = None
        self.trace: list[int] = []
        self.info: dict[str, Any] = {}  # Every key that it has had.
        self.habits = habits_of(env, self._play)
        self.repeatable = True  # The same seed and actions give the same steps.
        self.seconds = min(self._times, default=0.0)

    def _play(self) -> None:
        env, rng = self._env, np.random.default_rng(0)
        observation, info = checked_reset(env, 0)
        self.masked = self._masks(observation, info) is not None
        if self._masks.observed:  # The middle of each range would be a mask that allows nothing.
            self.example = tuple(map(float, flattener(env.observation_space)(observation)))
        observation, info = self._step(observation, info, rng)
        with suppress(Exception):  # Real play will meet it too, and say more of where.
            for _ in range(_PROBED_STEPS - 1):
                observation, info = self._step(observation, info, rng)

    def play_until(self, keys: Sequence[str], max_steps: int) -> None:
        """Until `info` has had them all, or for some episodes: many are told only at the end."""
        rng = np.random.default_rng(0)
        for seed in range(_SEARCHED_EPISODES):
            seen, self._ended = self._env.reset(seed=seed), False
            for _ in range(max_steps):
                if all(looked_up(self.info, key) is not None for key in keys):
                    return
                seen = self._step(seen[0], seen[1], rng)
                if self._ended:
                    break

    def _step(self, observation: Any, info: dict[str, Any], rng: np.random.Generator) -> Any:
        env, legal = self._env, self._masks(observation, info)
        if legal is not None and not legal.any():
            return observation, info  # The first real step will say so.
        if self.mask_observed:  # Unless another source rules out more.
            shown = flat_mask(observation[MASK_KEY], len(legal))
            self.mask_observed = np.array_equal(legal != 0, shown != 0)
        action = unflattener(env.action_space)(self._any_action(legal, rng))
        began = time.perf_counter()
        observation, reward, terminated, truncated, info = checked_step(env, action)
        self._times.append(time.perf_counter() - began)
        self.info |= info
        self.reward_size = np.size(np.asarray(reward))
        with suppress(ValueError, TypeError, LookupError):  # Real play says what does not fit.
            numbers = np.append(flattener(env.observation_space)(observation), np.asarray(reward))
            self.trace.append(crc32(numbers.tobytes()))
        self.measures.update(measures_in(info))
        self._ended = bool(terminated or truncated)
        return env.reset() if self._ended else (observation, info)

    def _any_action(self, legal: Booleans | None, rng: np.random.Generator) -> Floats:
        columns, action = self._actions.columns, example_row(self._actions).copy()
        reach = np.where(columns.high - columns.low < 1e30, columns.high - columns.low, 2) / 2
        free = columns.sizes == 0
        action[free] = rng.uniform((action - reach)[free], (action + reach)[free])
        ranks = rng.random(columns.sizes.sum()) + (0 if legal is None else legal != 0)
        parts = np.split(ranks, columns.sizes.cumsum()[:-1])
        action[~free] = [part.argmax() for part in parts if len(part)]
        return np.clip(action, columns.low, columns.high)


def probed(env: gymnasium.Env[Any, Any], actions: Space, make: MakeGym) -> Probe:
    probe = Probe(env, actions)
    if Probe(env, actions).trace != probe.trace:
        with closing(made_alike(make)) as other:
            in_order = Probe(other, actions).trace == probe.trace
        probe.habits, probe.repeatable = probe.habits._replace(in_order=in_order), in_order
    return probe
