"""Tasks on which to try an agent."""

from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from rlapps.plugin.descriptors import Agent, Task, Tuning
from rlapps.plugin.host import host
from rlapps.training.own_tasks import task_of


class Guess(gymnasium.Env[Any, Any]):
    """A contextual bandit: each choice pays one of the features, and some noise."""

    observation_space = gymnasium.spaces.Box(0, 1, (3,), np.float64)
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.features = self.np_random.random(3)
        return self.features, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return self.features, self.features[action] + self.np_random.random(), True, False, {}


def tasks_for(agent: Agent) -> Iterator[Task]:
    """Those that it is likely to fit, the likeliest first. Building all tasks would take long."""
    if agent.example_task:
        yield host().task(agent.example_task)
        return
    plugin = host().owner("agent", agent.id)
    kin = {agent.id, agent.family} | {
        other.id
        for other in host().agents.values()
        if agent.family and other.family == agent.family
    }
    tasks = [task for task in host().tasks.values() if isinstance(task, Task)]
    own = [task for task in tasks if host().owner("task", task.id) is plugin]
    tuned = [
        task
        for task in tasks
        if isinstance(task.tuning, Tuning) and kin & {task.tuning.agent, *task.tuning.recipes}
    ]
    yield from sorted(own, key=lambda task: task not in tuned)
    yield from map(host().task, ("gym:Pendulum-v1", "gym:FrozenLake-v1"))
    yield task_of(Guess)
    yield from tuned
