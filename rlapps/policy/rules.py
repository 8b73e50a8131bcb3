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
from rlapps.policy.heads import ActionScores, leaves_of
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import PolicySpec, stage
from rlapps.spaces import Box, Composite, Discrete, Floats, MultiDiscrete, Space

_SPACES = TypeAdapter(tuple[Space, Space])
_ACTION = "The rule's action"


def unbounded(actions: Space) -> Space:
    """The space with any finite number in its Boxes, for an action that a head will clip."""
    if isinstance(actions, Composite):
        return Composite(parts=tuple(map(unbounded, actions.parts)), keys=actions.keys)
    return Box(shape=actions.shape, names=actions.names) if isinstance(actions, Box) else actions


class FollowsRule:
    """Scores that make the head take the function's action. `spaces` is JSON."""

    def __init__(self, function: Callable[..., Any], /, spaces: Any, **parameters: Any) -> None:
        self.function, self.parameters = function, parameters
        self.observations, self.actions = _SPACES.validate_python(spaces)
        self.accepted, self.scores = unbounded(self.actions), ActionScores(self.actions)

    def __call__(self, rows: Floats) -> Floats:
        actions = np.zeros((*rows.shape[:-1], len(self.actions.columns.sizes)))
        for row, flat in zip(np.atleast_2d(rows), np.atleast_2d(actions), strict=True):
            action = self.function(self.observations.decode(row), **self.parameters)
            flat[:] = self.accepted.encode(action, _ACTION)
        return self.scores(actions)


def rule_policy(rule: Rule, problem: PolicySpec, parameters: Mapping[str, Any]) -> Policy:
    if rule.operation.id not in host().operations:
        raise UserError(f"The rule {rule.name} is not declared. Return it from rlapps_operations.")
    leaves = leaves_of(problem.actions)
    if not all(isinstance(leaf, Discrete | MultiDiscrete | Box) for leaf in leaves):
        raise UserError(
            f"The rule {rule.name} needs Discrete, MultiDiscrete or Box actions, or a Dict or "
            "Tuple of those. Write an operation instead."
        )
    spaces = [json.loads(s.model_dump_json()) for s in (problem.observations, problem.actions)]
    follow = stage(rule.name, rule.version, spaces=spaces, **parameters)
    return assemble(problem, [follow], ActionScores(problem.actions).head)
