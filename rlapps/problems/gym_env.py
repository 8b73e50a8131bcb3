"""An Env over plain Gymnasium environments, stepped one after another in Python."""

import logging
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from rlapps.compiled.jit import compiled, kernel
from rlapps.errors import UserError
from rlapps.problems.env import Env, Frame, Ledger, book, interact
from rlapps.problems.gym_spaces import flattener, unflattener
from rlapps.problems.problem import Problem
from rlapps.problems.spaces import Booleans, Floats
from rlapps.problems.state import State, copy_into, packed, unpacked

log = logging.getLogger(__name__)

MakeGym = Callable[[], gymnasium.Env[Any, Any]]

_VALID, _OUT_OF_RANGE, _INVALID = range(3)


def raised_by_environment(error: Exception) -> UserError:
    """One message, with the place, for an exception in code that is not ours."""
    if isinstance(error, UserError):
        return error
    place = traceback.extract_tb(error.__traceback__)[-1]
    return UserError(
        f"The environment raised {type(error).__name__}: {error} "
        f"({place.filename}, line {place.lineno})"
    )


@kernel
def _book_all(frame: Frame, ledger: Ledger, active: Booleans, accepted: Floats) -> int:
    verdict = _VALID
    for copy in range(len(active)):
        if active[copy]:
            if not book(frame, ledger, copy):
                return _INVALID
            for column in range(accepted.shape[1]):
                if (
                    not accepted[0, column]
                    <= frame.observations[copy, column]
                    <= accepted[1, column]
                ):
                    verdict = _OUT_OF_RANGE
    return verdict


@dataclass
class _Episode:
    """Enough to play an open episode again: its seed, or the generator before it, and actions."""

    origin: int | dict[str, Any]
    actions: list[list[float]] = field(default_factory=list)


class GymEnv(Env):
    def __init__(self, make: MakeGym, problem: Problem, copies: int) -> None:
        super().__init__(problem, copies)
        self._envs = [make() for _ in range(copies)]
        if len({id(env.unwrapped) for env in self._envs}) < copies:
            raise UserError("The function must make a new environment each time it is called.")
        self._generators = [env.unwrapped for env in self._envs]
        self._episodes = [_Episode(0) for _ in range(copies)]
        self._flatten = flattener(self._envs[0].observation_space)
        self._unflatten = unflattener(self._envs[0].action_space)
        self._book_all = compiled(_book_all)
        self._accepted = problem.observations.columns.accepted
        self._in_range = True

    def _see(self, copy: int, observation: Any, info: dict[str, Any], ended: bool = False) -> None:
        try:
            self.frame.observations[copy] = self._flatten(observation)
        except (ValueError, TypeError, LookupError) as error:
            wanted = self.problem.observations.describe()
            raise UserError(f"The environment's observation is not {wanted}: {error}") from error
        mask = info.get("action_mask")
        if (mask is not None) != self.problem.masked and not ended:
            raise UserError(
                'The environment must give info["action_mask"] on reset and on every step, '
                "or never."
            )
        if mask is not None and self.problem.masked:
            # For MultiDiscrete, Gymnasium's own form is a tuple with one mask for each element.
            flat = np.hstack(mask) if isinstance(mask, tuple | list) else np.ravel(mask)
            if len(flat) != self.frame.masks.shape[1]:
                raise UserError(
                    f"The environment's action mask has {len(flat)} entries, "
                    f"for {self.frame.masks.shape[1]} discrete actions."
                )
            self.frame.masks[copy] = flat

    def _begin(self, copy: int, origin: int | dict[str, Any]) -> None:
        self._episodes[copy] = _Episode(origin)
        self._see(copy, *self._envs[copy].reset(seed=origin if isinstance(origin, int) else None))

    def _begin_next(self, copy: int) -> None:
        self._begin(copy, dict(self._generators[copy].np_random.bit_generator.state))

    def _reset(self, seeds: NDArray[np.uint64]) -> None:
        try:
            for copy, seed in enumerate(seeds.tolist()):
                self._begin(copy, seed % 2**31)  # Many simulators take only a 32-bit seed.
        except Exception as error:
            raise raised_by_environment(error) from error

    def _step_copy(self, copy: int) -> None:
        frame, row, taken = self.frame, self.frame.actions[copy], self._episodes[copy].actions
        taken.append(row.tolist())
        seen, reward, terminated, truncated, info = self._envs[copy].step(self._unflatten(row))
        truncated = not terminated and (truncated or len(taken) >= self.problem.max_steps)
        frame.rewards[copy] = reward.item() if isinstance(reward, np.ndarray) else reward
        frame.terminated[copy], frame.truncated[copy] = terminated, truncated
        self._see(copy, seen, info, terminated or truncated)
        if terminated or truncated:
            frame.final_observations[copy] = frame.observations[copy]
            frame.final_masks[copy] = frame.masks[copy]
            self._begin_next(copy)

    def _step(self, active: Booleans) -> bool:
        try:
            for copy, wanted in enumerate(active.tolist()):
                if wanted:
                    self._step_copy(copy)
        except Exception as error:
            raise raised_by_environment(error) from error
        verdict = self._book_all(self.frame, self.ledger, active, self._accepted)
        if verdict == _OUT_OF_RANGE and self._in_range:
            self._in_range = False
            log.warning(
                "The environment returned an observation outside its own observation_space. "
                "A served policy refuses such values, so widen the space."
            )
        return bool(verdict != _INVALID)

    def _run(self, act: Callable[..., None], agent: Any, steps: int) -> bool:
        def step(*_: Any) -> bool:
            return self._step(self._everyone)

        return interact(step, compiled(act), None, self.frame, self.ledger, agent, steps)

    def state(self) -> State:
        episodes = [[episode.origin, episode.actions] for episode in self._episodes]
        return super().state() | {"episodes": packed(episodes)}

    def restore(self, state: State) -> bool:
        """Play each open episode again, and check that it leads to the same place."""
        try:
            episodes = unpacked(state["episodes"])
            exact = all(
                self._replay(copy, origin, actions, state)
                for copy, (origin, actions) in enumerate(episodes)
            )
            if exact:
                copy_into(super().state(), state)
            else:
                self.ledger.lengths[:], self.ledger.returns[:] = 0, 0.0
                for copy in range(len(episodes)):
                    self._begin_next(copy)
        except Exception as error:
            raise raised_by_environment(error) from error
        return exact

    def _replay(
        self, copy: int, origin: int | dict[str, Any], actions: list[list[float]], state: State
    ) -> bool:
        if isinstance(origin, dict):
            self._generators[copy].np_random.bit_generator.state = origin
        self._begin(copy, origin)
        earned = 0.0
        for action in actions:
            self.frame.actions[copy] = action
            self._step_copy(copy)
            earned += self.frame.rewards[copy]
            if self.frame.terminated[copy] or self.frame.truncated[copy]:
                return False
        return (
            earned == state["returns"][copy]
            and np.array_equal(self.frame.observations[copy], state["observations"][copy])
            and np.array_equal(self.frame.masks[copy], state["masks"][copy])
        )

    def close(self) -> None:
        for env in self._envs:
            env.close()
