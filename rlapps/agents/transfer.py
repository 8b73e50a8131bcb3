"""What a learner can take over besides a whole policy's weights, which is `WarmStarting`."""

import logging
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from rlapps.errors import UserError
from rlapps.policy.runtime import Policy
from rlapps.spaces import Booleans, Floats

log = logging.getLogger(__name__)


class Experience(NamedTuple):
    """Logged steps, oldest first, in the flat form of the problem's spaces."""

    observations: Floats
    masks: Booleans
    actions: Floats
    rewards: Floats
    terminated: Booleans
    next_observations: Floats
    next_masks: Booleans
    breaks: Booleans  # The next row does not go on from this one.

    def fitted_to(self, capacity: int, cost_of_break: int = 0) -> "Experience":
        """The latest steps that a buffer of so many slots can hold."""
        slots = np.cumsum((1 + cost_of_break * self.breaks)[::-1])
        count, total = int((slots <= capacity).sum()), len(slots)
        if count < total:
            log.warning(
                "The replay holds only the latest %s of the log's %s steps. Raise buffer_size to "
                "keep them all.", f"{count:,}", f"{total:,}",
            )  # fmt: skip
        return Experience._make(column[total - count :] for column in self)


@runtime_checkable
class Freezing(Protocol):
    def build_on(self, policy: Policy) -> None:
        """Take the representation of a policy for the same observations, and never change it."""


@runtime_checkable
class Replaying(Protocol):
    def absorb(self, experience: Experience) -> None:
        """Remember these steps as if it had taken them. They use none of the budget."""


@runtime_checkable
class Imitating(Protocol):
    def imitate(self, experience: Experience, advised: Floats) -> None:
        """Start out acting as a teacher does, and be ready to improve on it.

        The steps are whole episodes of the teacher, with some noise in the actions that were
        taken. `advised` has the teacher's own action for each. They use none of the budget.
        """


def no_replay() -> UserError:
    return UserError(
        "This agent cannot start from a log: it has no replay to fill. Use one that has, such as "
        "--agent q-learning, dqn or sac, or learn from the log alone with the task logs/episodes."
    )
