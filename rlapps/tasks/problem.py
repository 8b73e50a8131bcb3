"""What a task builds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from rlapps.envs.env import Env, MakeEnv, env_of
from rlapps.plugin.descriptors import Agent
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import PolicySpec, Stage
from rlapps.spaces import Space
from rlapps.tasks.presentation import Presentation
from rlapps.tasks.scoring import Scoring
from rlapps.tasks.views import View, behind, enclosed


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem(Presentation, Scoring, PolicySpec):
    """`Problem(observations, actions, make_env, max_steps, ...)`.

    Its further fields, all optional, are those of an `EnvSpec`, for learners; a `PolicySpec`, for
    the policy file; `Scoring`; and `Presentation`. Code that needs only one of those takes that.
    """

    views: tuple[View, ...] = ()  # From `with_view`. Each lies inside the one before.

    @cached_property
    def _layers(self) -> list["Problem"]:
        layers = [self]
        for view in self.views:
            layers.append(replace(behind(layers[-1], view), views=(), renderer=None))
        return layers

    @property
    def viewed(self) -> "Problem":
        """As learners see it, behind its views."""
        return self._layers[-1]

    def enclose(self, policy: Policy) -> Policy:
        """A policy for `viewed`, as one for this problem. It ends with this problem's guards."""
        for outer, view in reversed(list(zip(self._layers, self.views, strict=False))):
            policy = enclosed(outer, view, policy)
        return policy

    def env(self, n_envs: int, steps: int = 0) -> Env:
        return env_of(self, n_envs, steps)

    def seen_by(self, agent: Agent) -> "Problem":
        return self.viewed if agent.uses_view else self


def with_view(
    problem: Problem,
    *,
    before: Sequence[Stage] = (),
    features: Space | None = None,
    choices: Space | None = None,
    after: Sequence[Stage] = (),
    make_env: MakeEnv | None = None,
) -> Problem:
    """`problem`, of which learners see only the `features`, and pick only among the `choices`.

    The stages are those of `assemble`. Training runs them, and the problem's guards, around its
    simulator, unless `make_env` gives a faster one that compiles the same formulas. A second view
    goes inside the first: it sees that one's features, and its actions are that one's choices.
    """
    view = View(tuple(before), features, choices, tuple(after), make_env)
    return replace(problem, views=(*problem.views, view))
