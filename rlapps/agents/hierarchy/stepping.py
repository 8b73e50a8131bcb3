"""What every hierarchical learner shares: one environment, a compiled step, and its schedules."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rlapps.agents.hierarchy.settings import Paced
from rlapps.agents.learner import Job, Progress
from rlapps.agents.reward_unit import with_unit
from rlapps.compiled.jit import compiled, kernel
from rlapps.envs.state import State, copy_into
from rlapps.spaces import Floats, Integers

# `length` counts the episode's steps, and `depth` the calls or subagents that are under way.
NOW = np.dtype(
    [("rate", "f8"), ("epsilon", "f8"), *((n, "i8") for n in ("step", "length", "here", "depth"))]
)


class Pace(NamedTuple):
    gamma: float
    steps: int
    rate: float
    final_rate: float
    exploring_steps: float
    epsilon: float
    final_epsilon: float


def pace_of(job: Job, settings: Paced) -> Pace:
    rate, final_rate = settings.learning_rate, settings.learning_rate_final
    epsilon, final_epsilon = settings.epsilon, settings.epsilon_final
    return Pace(
        job.gamma(settings.gamma),
        job.steps,
        rate,
        rate if final_rate is None else final_rate,
        job.steps * settings.exploration_fraction,
        epsilon,
        epsilon if final_epsilon is None else final_epsilon,
    )


@kernel
def tick(pace: Pace, now: Any) -> None:
    now.step, now.length = now.step + 1, now.length + 1
    now.rate = pace.rate + (pace.final_rate - pace.rate) * min(now.step / pace.steps, 1.0)
    explored = min(now.step / pace.exploring_steps, 1.0)
    now.epsilon = pace.epsilon + (pace.final_epsilon - pace.epsilon) * explored


@kernel
def row_of(sizes: Integers, observation: Floats) -> int:
    row = 0
    for axis in range(len(sizes)):
        row = row * sizes[axis] + int(observation[axis])
    return row


class Stepping(ABC):
    """`memory` is a named tuple with a field `now`. Both kernels take it, and the frame."""

    def __init__(
        self,
        job: Job,
        settings: Paced,
        begin: Callable[..., None],
        act: Callable[..., None],
    ) -> None:
        self.job, self._begin, self._act = job, begin, act
        self._now = np.zeros(1, NOW)
        self._now["rate"], self._now["epsilon"] = settings.learning_rate, settings.epsilon
        self.memory = self.new_memory(self._now.view(np.recarray)[0])
        self.env = job.env(1)
        self.begin()

    @abstractmethod
    def new_memory(self, now: Any) -> Any: ...

    def begin(self) -> None:
        compiled(self._begin)(self.memory, self.env.frame)

    def advance(self, steps: int) -> Progress:
        self.env.run(self._act, self.memory, steps)
        return Progress(int(self.memory.now.step), {})

    def state(self) -> State:
        arrays = {k: v for k, v in self.memory._asdict().items() if isinstance(v, np.ndarray)}
        return arrays | {"now": self._now.view(np.uint8)}

    def restore(self, state: State, restarted: bool) -> None:
        copy_into(self.state(), with_unit(state))
        if restarted:
            self.begin()
