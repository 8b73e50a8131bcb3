"""The contract between the runner and an agent."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from rlapps.compiled.rng import seeds
from rlapps.envs.env import Env
from rlapps.envs.penalty import Penalty
from rlapps.envs.state import State, copy_into
from rlapps.errors import DivergedError, UserError
from rlapps.policy.runtime import Policy
from rlapps.tasks.problem import Problem

# Evaluation draws its seeds from other streams, so training never sees them.
_ENV_STREAM, _LEARNER_STREAM = 0, 1


@dataclass
class Job:
    """What a learner is asked to do."""

    problem: Problem
    steps: int
    seed: int
    device: str = "cpu"
    envs: list[Env] = field(default_factory=list)

    def env(self, n_envs: int) -> Env:
        """A seeded environment, which the runner checkpoints, reports on and closes."""
        env = self.problem.env(n_envs, self.steps)
        self.envs.append(env)
        env.penalty = Penalty(self.problem, n_envs) if self.problem.constraints else None
        env.reset(seeds(n_envs, _ENV_STREAM, self.seed, len(self.envs)))
        return env

    def rng(self, purpose: int = 0) -> NDArray[np.uint64]:
        """A generator for kernels, or a seed for numpy."""
        return seeds(1, _LEARNER_STREAM, self.seed, purpose)

    def gamma(self, setting: float | None) -> float:
        """The learner's discount: its setting, or else the score's, or else 0.99."""
        if setting is not None:
            return setting
        return self.problem.discount if self.problem.discount < 1 else 0.99


class Progress(NamedTuple):
    """What `Learner.advance` returns."""

    steps: int  # In all, so far.
    metrics: Mapping[str, float]
    finished: bool = False  # There is nothing left to learn, whatever the budget.


class Learner(Protocol):
    """An agent's code. It is made from a `Job` and its settings, and owns its whole state."""

    def advance(self, steps: int) -> Progress:
        """Learn for about `steps` more. How the budget is split must not change the result."""

    def policy(self) -> Policy:
        """A copy of the current policy."""

    def state(self) -> State:
        """Everything that later learning depends on, generators included."""

    def restore(self, state: State, restarted: bool) -> None:
        """Return to a `state()`. If `restarted`, the environments are in new episodes.

        By default it fills the arrays that `state()` gives, which must then be the live ones.
        """
        copy_into(self.state(), state)


@runtime_checkable
class WarmStarting(Protocol):
    def start_from(self, policy: Policy) -> None:
        """Take the weights of a policy for the same spaces, or raise UserError."""


def diverged(what: str) -> DivergedError:
    return DivergedError(f"{what} no longer finite; try a lower learning_rate")


def require_memory(size_bytes: float, what: str, advice: str) -> None:
    """Refuse, before allocating it, something that would take most of the machine's memory."""
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if size_bytes > total / 2:
        raise UserError(
            f"{what} would take {size_bytes / 1e9:,.1f} GB, more than half of this machine's "
            f"{total / 1e9:.0f} GB. {advice}"
        )
