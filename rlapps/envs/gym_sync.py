"""Some Gymnasium environments, stepped one after another, here or in a worker."""

import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import compress
from typing import Any

import gymnasium
import numpy as np

from rlapps.envs.frame import Frame
from rlapps.envs.gym_generators import Callers, Generators, Habits, made_alike, next_seed
from rlapps.envs.gym_spaces import flattener, unflattener
from rlapps.envs.gym_wrappers import holds_mask
from rlapps.envs.info_metrics import InfoMetric, measures_of, step_measures
from rlapps.errors import UserError
from rlapps.spaces import Floats
from rlapps.spaces.nested import MASK_KEY

MakeGym = Callable[[], gymnasium.Env[Any, Any]]
Origin = int | dict[str, Any]
SUCCESS = "success"
_NUMBERS = int, float, np.number, np.bool_


def raised_by(who: str, error: Exception) -> UserError:
    """One message, with the place, for an exception in code that is not ours."""
    if isinstance(error, UserError):
        return error
    place = traceback.extract_tb(error.__traceback__)[-1]
    return UserError(
        f"{who} raised {type(error).__name__}: {error} ({place.filename}, line {place.lineno})"
    )


raised_by_environment = partial(raised_by, "The environment")


@contextmanager
def outside_code() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise raised_by_environment(error) from error


def flat_mask(mask: Any, width: int) -> Any:
    """For MultiDiscrete, Gymnasium's own form is a tuple with one mask for each element."""
    flat = np.hstack(mask) if isinstance(mask, tuple | list) else np.ravel(mask)
    if len(flat) != width:
        raise UserError(
            f"The environment's action mask has {len(flat)} entries, for {width} discrete actions."
        )
    return flat


class Masks:
    """An action is legal if the info, the observation and `action_masks()` all allow it."""

    def __init__(self, env: gymnasium.Env[Any, Any], width: int) -> None:
        self._env, self._width = env, width
        self.observed = bool(width) and holds_mask(env.observation_space)
        self.asked = bool(width) and env.has_wrapper_attr("action_masks")

    def __call__(self, observation: Any, info: dict[str, Any], terminated: bool = False) -> Any:
        """None if it has none. After an ending there is no next action to ask about."""
        given = [info.get(MASK_KEY), observation[MASK_KEY] if self.observed else None]
        if self.asked and not terminated:
            own = self._env.get_wrapper_attr("action_masks")
            given.append(own() if callable(own) else own)
        masks = [flat_mask(mask, self._width) for mask in given if mask is not None]
        return reduce(np.logical_and, masks) if masks else None


def measures_in(info: dict[str, Any]) -> dict[str, float]:
    """Those that are found by themselves."""
    found = {}
    success = info.get("is_success", info.get(SUCCESS))
    for name, value in (("cost", info.get("cost")), (SUCCESS, success)):
        if isinstance(value, np.ndarray) and value.size == 1:
            value = value.item()
        if isinstance(value, _NUMBERS):
            found[name] = float(value)
    return found


@dataclass(frozen=True)
class GymConfig:
    make: MakeGym
    max_steps: int
    masked: bool
    measures: tuple[str, ...]  # Where the reward is a vector, its objectives come last.
    weights: tuple[float, ...]
    habits: Habits
    metrics: tuple[InfoMetric, ...]  # Their measures come first.


@dataclass
class _Episode:
    """Enough to play an open episode again: its seed, or the generator before it, and actions."""

    origin: Origin
    seed: int  # Of the global generators.
    actions: list[list[float]] = field(default_factory=list)
    success: float = 0.0  # The last word on it so far.
    last_values: dict[str, float] = field(default_factory=dict)  # Of metrics, likewise.
    follows: bool = False  # It began by itself, at the end of another.


class SyncEnvs:
    """Each method that takes an argument takes one item for each env."""

    def __init__(self, config: GymConfig, frame: Frame) -> None:
        self.config, self.frame = config, frame
        self.envs = [made_alike(config.make) for _ in frame.rewards]
        self._cores = [env.unwrapped for env in self.envs]
        if len(set(map(id, self._cores))) < len(self.envs):
            raise UserError("The function must make a new environment each time it is called.")
        self._episodes = [_Episode(0, 0) for _ in self.envs]
        self.generators = [Generators(config.habits) for _ in self.envs]
        self._callers = Callers(config.habits)
        self._masks = [Masks(env, frame.masks.shape[1]) for env in self.envs]
        # By env, the last step's success and cost, once a step has told of them.
        self.info_measures: dict[str, Floats] = {}
        self._asked = len(measures_of(config.metrics))
        self._flatten = flattener(self.envs[0].observation_space)
        self._unflatten = unflattener(self.envs[0].action_space)

    def _see(
        self, env_id: int, observation: Any, info: dict[str, Any], ended: bool = False
    ) -> None:
        try:
            self.frame.observations[env_id] = self._flatten(observation)
        except (ValueError, TypeError, LookupError) as error:
            wanted = self.envs[env_id].observation_space
            raise UserError(
                f"The environment's observation does not fit {wanted}: {error}"
            ) from error
        mask = info.get(MASK_KEY)
        if self.config.masked:
            mask = self._masks[env_id](observation, info, ended and self.frame.terminated[env_id])
        if (mask is not None) != self.config.masked and not ended:
            raise UserError(
                "The environment must give its action mask on reset and on every step, or never."
            )
        if mask is not None and self.config.masked:
            self.frame.masks[env_id] = mask

    def _begin(self, env_id: int, origin: Origin | None = None, seed: int | None = None) -> None:
        if seed is None:
            seed = origin if isinstance(origin, int) else next_seed(self._episodes[env_id].seed)
        if origin is None and self.config.habits.seeds:
            origin = seed
        elif origin is None:
            origin = dict(self._cores[env_id].np_random.bit_generator.state)
        self._episodes[env_id] = _Episode(origin, seed)
        self.generators[env_id].seed(seed)
        self._see(
            env_id, *self.envs[env_id].reset(seed=origin if isinstance(origin, int) else None)
        )

    def _weighed(self, reward: Any, objectives: Floats) -> float:
        if np.size(reward) != len(objectives):
            raise UserError(
                f"The environment's reward has {np.size(reward)} number(s), where it had "
                f"{len(objectives)} before."
            )
        objectives[:] = np.ravel(reward)
        return float(objectives @ self.config.weights)

    def _measure(
        self, env_id: int, info: dict[str, Any], ended: bool, names: Iterable[str]
    ) -> None:
        """Success is judged at an episode's end. Any other measure adds up over its steps."""
        episode, found = self._episodes[env_id], measures_in(info)
        for name in found.keys() - self.info_measures.keys():
            self.info_measures[name] = np.zeros(len(self.envs))
        episode.success = found.get(SUCCESS, episode.success)
        found[SUCCESS] = episode.success if ended else 0.0
        for name, values in self.info_measures.items():
            values[env_id] = found.get(name, 0.0)
        if self._asked:
            row = step_measures(self.config.metrics, info, episode.last_values)
            self.frame.measures[env_id, : self._asked] = row
        for column, name in enumerate(names, self._asked):
            self.frame.measures[env_id, column] = found.get(name, info.get(name, 0.0))

    def _step(self, env_id: int) -> None:
        frame, row, episode = self.frame, self.frame.actions[env_id], self._episodes[env_id]
        (taken := episode.actions).append(row.tolist())
        seen, reward, terminated, truncated, info = self.envs[env_id].step(self._unflatten(row))
        truncated = not terminated and (truncated or len(taken) >= self.config.max_steps)
        ended = terminated or truncated
        named = len(self.config.measures) - len(self.config.weights)
        if self.config.weights:
            reward = self._weighed(reward, frame.measures[env_id, named:])
        frame.rewards[env_id] = reward.item() if isinstance(reward, np.ndarray) else reward
        frame.terminated[env_id], frame.truncated[env_id] = terminated, truncated
        if info or self.info_measures or named:
            self._measure(env_id, info, ended, self.config.measures[self._asked : named])
        self._see(env_id, seen, info, ended)
        if ended:
            frame.final_observations[env_id] = frame.observations[env_id]
            frame.final_masks[env_id] = frame.masks[env_id]
            self._begin(env_id)
            self._episodes[env_id].follows = True

    def _each(self, method: Callable[..., Any], calls: Iterable[tuple[Any, ...]]) -> list[Any]:
        """Call it for each env and its arguments, under that env's generators."""
        results = []
        with self._callers:
            for call in calls:
                (generators := self.generators[call[0]]).enter()
                results.append(method(*call))
                generators.leave()
        return results

    def reset(self, seeds: list[int | None]) -> None:
        # One more reset would skip every other episode of an environment that keeps an order.
        ready = [
            self.config.habits.in_order and e.follows and not e.actions for e in self._episodes
        ]
        self._each(self._begin, [call for call in enumerate(seeds) if not ready[call[0]]])

    def step(self, active: list[bool]) -> None:
        with self._callers:  # As `_each`, but this is the inner loop of training.
            for env_id, generators in compress(enumerate(self.generators), active):
                generators.enter()
                self._step(env_id)
                if generators.copied:
                    generators.leave()

    def episodes(self, _: list[None]) -> list[Any]:
        return [[episode.origin, episode.actions, episode.seed] for episode in self._episodes]

    def replay(self, episodes: list[Any]) -> list[float]:
        """Play each open episode again. It gives what each earned, or NaN if one ended early."""
        earned = []
        for env_id, (origin, actions, *seed) in enumerate(episodes):  # Older ones have no seed.
            if isinstance(origin, dict):
                self._cores[env_id].np_random.bit_generator.state = origin
            self._each(self._begin, [(env_id, origin, *seed)])
            earned.append(0.0)
            for action in actions:
                self.frame.actions[env_id] = action
                self._each(self._step, [(env_id,)])
                ended = self.frame.terminated[env_id] or self.frame.truncated[env_id]
                earned[-1] += np.nan if ended else self.frame.rewards[env_id]
        return earned

    def close(self) -> None:
        self._each(lambda env_id: self.envs[env_id].close(), zip(range(len(self.envs))))
        self._callers.close()
