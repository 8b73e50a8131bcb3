"""What every hierarchical learner shares: one environment, a compiled step, and its schedules."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rlapps.agents.hierarchy.settings import HierarchySettings
from rlapps.agents.learner import Job, Progress
from rlapps.agents.reward_unit import with_unit
from rlapps.agents.schedules import linear_schedule
from rlapps.compiled.jit import compiled, kernel
from rlapps.envs.state import State, copy_into

kernel(linear_schedule)

# `length` counts the episode's steps, and `depth` the calls or subagents that are under way.
NOW = np.dtype(
    [("rate", "f8"), ("epsilon", "f8"), *((n, "i8") for n in ("step", "length", "here", "depth"))]
)
_STORED_AS = {"node_values": "worth"}  # In checkpoints.


class Schedules(NamedTuple):
    gamma: float
    steps: int
    rate: float
    final_rate: float
    exploring_steps: float
    epsilon: float
    final_epsilon: float


def schedules_of(job: Job, settings: HierarchySettings) -> Schedules:
    rate, final_rate = settings.learning_rate, settings.learning_rate_final
    epsilon, final_epsilon = settings.epsilon, settings.epsilon_final
    return Schedules(
        job.gamma(settings.gamma),
        job.steps,
        rate,
        rate if final_rate is None else final_rate,
        job.steps * settings.exploration_fraction,
        epsilon,
        epsilon if final_epsilon is None else final_epsilon,
    )


@kernel
def tick(schedules: Schedules, now: Any) -> None:
    now.step, now.length = now.step + 1, now.length + 1
    now.rate = linear_schedule(schedules.rate, schedules.final_rate, now.step / schedules.steps)
    explored = now.step / schedules.exploring_steps
    now.epsilon = linear_schedule(schedules.epsilon, schedules.final_epsilon, explored)


class Stepping(ABC):
    """`train_state` is a named tuple with a field `now`. Both kernels take it, and the frame."""

    def __init__(
        self,
        job: Job,
        settings: HierarchySettings,
        begin: Callable[..., None],
        act: Callable[..., None],
    ) -> None:
        self.job, self._begin, self._act = job, begin, act
        self._now = np.zeros(1, NOW)
        self._now["rate"], self._now["epsilon"] = settings.learning_rate, settings.epsilon
        self.train_state = self.new_train_state(self._now.view(np.recarray)[0])
        self.env = job.env(1)
        self.begin()

    @abstractmethod
    def new_train_state(self, now: Any) -> Any: ...

    def begin(self) -> None:
        compiled(self._begin)(self.train_state, self.env.frame)

    def advance(self, steps: int) -> Progress:
        self.env.run(self._act, self.train_state, steps)
        return Progress(int(self.train_state.now.step), {})

    def state(self) -> State:
        arrays = {k: v for k, v in self.train_state._asdict().items() if isinstance(v, np.ndarray)}
        return {_STORED_AS.get(k, k): v for k, v in arrays.items()} | {
            "now": self._now.view(np.uint8)
        }

    def restore(self, state: State, restarted: bool) -> None:
        copy_into(self.state(), with_unit(state))
        if restarted:
            self.begin()
