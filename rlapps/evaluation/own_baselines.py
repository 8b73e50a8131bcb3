"""A user's own function or class in the place of a policy. It plays, but has no file."""

import inspect
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from rlapps.envs.gym_generators import Callers, Generators, Habits
from rlapps.envs.gym_reach import mentions_random
from rlapps.envs.gym_sync import raised_by
from rlapps.errors import UserError
from rlapps.evaluation.scores import mismatch
from rlapps.plugin.user_code import UserCode
from rlapps.policy.assembly import random_policy
from rlapps.policy.decisions import Decisions
from rlapps.policy.runtime import Policy
from rlapps.spaces import Booleans, Box, Composite, Floats, Space, numbers
from rlapps.tasks.problem import Problem

_MASK_NAMES = ("mask", "action_mask", "action_masks")


def _encoded(space: Space, action: Any, path: str) -> Floats:
    """Amounts are clipped to their range, and rounded if whole, as a policy's would be."""
    if isinstance(space, Box):
        amounts = numbers(action, space.shape, path) if np.size(action) > 1 else np.ravel(action)
        amounts = np.clip(amounts.astype(float), space.columns.low, space.columns.high)
        whole = space.dtype == "int64"
        return space.encode((amounts.round() if whole else amounts).reshape(space.shape), path)
    if isinstance(space, Composite):
        keys: Any = space.keys or range(len(space.parts))
        given = action.keys() if isinstance(action, Mapping) else range(len(action))
        if set(given) == set(keys):
            pairs = zip(keys, space.parts, strict=True)
            return np.hstack([_encoded(part, action[k], f"{path}[{k!r}]") for k, part in pairs])
    is_single = isinstance(action, np.ndarray) and action.size == 1 and not hasattr(space, "shape")
    return space.encode(action.item() if is_single else action, path)


class OwnBaseline(Policy):
    # One episode at a time, so that whatever it remembers, wherever, is of that episode.
    batch_limit = 1

    def __init__(self, code: UserCode, problem: Problem) -> None:
        like = random_policy(problem)
        super().__init__(like.manifest.model_copy(update={"explores": False}), like.tensors)
        self.name, self._thing = code.label, code.thing
        self.slots = {0: slice(0)}  # It may have memory, so it cannot be scored on a model.
        habits = Habits(python=mentions_random(code.thing))
        self._callers, self._generators = Callers(habits), Generators(habits)
        self._episodes, self._mask_name = 0, ""

    def _begin(self) -> Callable[..., Any]:
        """A class is made anew, an object is copied, and either is then reset."""
        thing = self._thing
        self._generators.seed(self._episodes)
        if isinstance(thing, type):
            thing = thing()
        elif not inspect.isroutine(thing) and not hasattr(thing, "reset"):
            thing = deepcopy(thing)
        if callable(reset := getattr(getattr(thing, "__self__", thing), "reset", None)):
            reset()
        act: Callable[..., Any] = getattr(thing, "act", thing)
        if not callable(act):
            raise UserError(
                f"The baseline {self.name} must be a function from an observation to an action, or "
                "have a method act or __call__ that is. For a trained model, see `rlapps import`."
            )
        parameters = inspect.signature(act).parameters
        self._mask_name = next((name for name in _MASK_NAMES if name in parameters), "")
        return act

    def initial_states(self, count: int) -> Floats:
        return np.zeros((count, 1))

    def decide(
        self,
        rows: Floats,
        masks: Booleans | None,
        states: Floats | None,
        rng: np.random.Generator | None,
    ) -> Decisions:
        with self._callers:
            self._generators.enter()
            try:
                if states is None or not states.any():
                    self._episodes += 1
                    self._act = self._begin()
                mask = None if masks is None else masks[0].copy()
                named = {self._mask_name: mask} if self._mask_name else {}
                action = self._act(self.observations.decode(rows[0]), **named)
                row = _encoded(self.actions, action, f"The action of {self.name}")
            except Exception as error:
                raise raised_by(f"The baseline {self.name}", error) from error
            self._generators.leave()
        sizes = self.actions.columns.sizes
        places = (np.cumsum(sizes) - sizes + row)[sizes > 0].astype(int)
        if masks is not None and not masks[0, places].all():
            raise UserError(
                f"The baseline {self.name} chose {action}, which the action mask rules out. Give "
                "it a parameter named mask, to see which actions are legal."
            )
        return Decisions(row[None], np.ones(1), np.ones((1, 1)))


def baseline_policy(code: UserCode, problem: Problem) -> Policy:
    if isinstance(policy := code.thing, Policy):
        if reason := mismatch(problem, policy):
            raise UserError(f"The baseline {code.label} does not fit this task: {reason}.")
        return policy
    if problem.judge or problem.members or problem.actions.offered:
        raise UserError(
            f"This task scores policies in its own way, so it cannot play {code.label}. "
            "Give --baseline a policy instead."
        )
    return OwnBaseline(code, problem)
