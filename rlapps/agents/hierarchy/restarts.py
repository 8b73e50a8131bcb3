"""HQ-learning that starts afresh now and then, since subgoals can settle where they lead nowhere.

The run keeps the best policy that it validates, of any attempt.
"""

from dataclasses import replace

import numpy as np

from rlapps.agents.hierarchy.hq import Hq
from rlapps.agents.hierarchy.settings import HqSettings
from rlapps.agents.learner import Job, Progress
from rlapps.envs.state import State
from rlapps.policy.runtime import Policy


class RestartingHq(Hq):
    def __init__(self, job: Job, settings: HqSettings) -> None:
        # Its schedules run over one attempt.
        super().__init__(
            replace(job, steps=min(job.steps, settings.restart_steps or job.steps)), settings
        )
        self.earlier = np.zeros(1, np.int64)  # The steps of the attempts that are over.
        self.origin: Policy | None = None

    def start_from(self, policy: Policy) -> None:
        super().start_from(policy)
        self.origin = policy

    def _restart(self) -> None:
        ts = self.train_state
        self.earlier += ts.now.step
        ts.now.step = ts.values[:] = ts.subgoal_values[:] = 0
        if self.origin:
            self.start_from(self.origin)
        else:
            self.begin()

    def advance(self, steps: int) -> Progress:
        now, length = self.train_state.now, self.job.steps
        while steps:
            if now.step == length:  # Only now, in case a validation fell on the last step.
                self._restart()
            count = min(steps, length - int(now.step))
            super().advance(count)
            steps -= count
        return Progress(int(self.earlier[0] + now.step), {})

    def state(self) -> State:
        return super().state() | {"earlier": self.earlier}
