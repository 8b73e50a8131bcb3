"""A plain function from an observation to an action, as a policy's one operation."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from rlapps.errors import UserError
from rlapps.plugin.host import host
from rlapps.plugin.rules import Rule
from rlapps.policy.assembly import assemble
from rlapps.policy.heads import ActionScale
from rlapps.policy.manifest import ContinuousHead, DiscreteHead, Head
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import PolicySpec, stage
from rlapps.spaces import LARGEST, Box, Discrete, Floats, MultiDiscrete, Space, numbers

_SPACES = TypeAdapter(tuple[Space, Space])
_ACTION = "The rule's action"
_EXPLORING_NOISE = 0.1


class FollowsRule:
    """Scores that make the head take the function's action. `spaces` is JSON."""

    def __init__(self, function: Callable[..., Any], /, spaces: Any, **parameters: Any) -> None:
        self.function, self.parameters = function, parameters
        self.observations, self.actions = _SPACES.validate_python(spaces)
        sizes = self.actions.columns.sizes
        self.starts, self.width = np.cumsum(sizes) - sizes, int(np.maximum(sizes, 1).sum())
        self.scale = ActionScale(self.actions) if isinstance(self.actions, Box) else None

    def __call__(self, rows: Floats) -> Floats:
        scores = np.zeros((*rows.shape[:-1], self.width))
        for row, scored in zip(np.atleast_2d(rows), np.atleast_2d(scores), strict=True):
            action = self.function(self.observations.decode(row), **self.parameters)
            if self.scale is None:
                scored[self.starts + self.actions.encode(action, _ACTION).astype(np.int64)] = 1
                continue
            assert isinstance(self.actions, Box)
            wanted = numbers(action, self.actions.shape, _ACTION)  # The head clips it.
            if not (abs(wanted) <= LARGEST).all():
                raise UserError(f"{_ACTION} is {wanted.tolist()}, but must be finite.")
            scored[:] = (wanted - self.scale.centre) / np.maximum(self.scale.radius, 1e-300)
        return scores


def rule_policy(rule: Rule, problem: PolicySpec, parameters: Mapping[str, Any]) -> Policy:
    if rule.operation.id not in host().operations:
        raise UserError(f"The rule {rule.name} is not declared. Return it from rlapps_operations.")
    if not isinstance(problem.actions, Discrete | MultiDiscrete | Box):
        raise UserError(
            f"The rule {rule.name} needs Discrete, MultiDiscrete or Box actions. "
            "Write an operation instead."
        )
    head: Head = DiscreteHead(scores="values")
    if isinstance(problem.actions, Box):
        head = ContinuousHead(noise=(_EXPLORING_NOISE,) * len(problem.actions.columns.sizes))
    spaces = [json.loads(s.model_dump_json()) for s in (problem.observations, problem.actions)]
    return assemble(problem, [stage(rule.name, rule.version, spaces=spaces, **parameters)], head)
