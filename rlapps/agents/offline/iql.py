"""Implicit Q-learning (Kostrikov, Nair and Levine, 2022). It values only logged actions.

With the advantage A = min Q_target(s, a) - V(s):

    value loss = mean(|expectile - 1(A < 0)| * A^2) / 2
    critic loss = mean((Q(s, a) - (r + discount * V(s')))^2) / 2
    actor loss = that of cloning, with each row weighed by exp(temperature * A / std(A))
"""

from dataclasses import replace

import numpy as np

from rlapps.agents.learner import Job
from rlapps.agents.losses import Batch, expectile_gradients
from rlapps.agents.networks import TwinCritics
from rlapps.agents.offline.cloning import Cloning
from rlapps.agents.offline.settings import IqlSettings

_MAX_WEIGHT = 100.0


class Iql(Cloning):
    settings: IqlSettings

    def __init__(self, job: Job, settings: IqlSettings) -> None:
        super().__init__(job, settings, job.gamma(settings.gamma))
        self.value = self.networks.add("value", replace(self.shape, outputs=1))
        self.critics = TwinCritics(self.networks, self.shape, self.width)

    def update(self, batch: Batch, learning_rate: float) -> float:
        settings, count, taken = self.settings, len(batch.rewards), batch.actions
        if not self.scale:
            taken = np.zeros((count, self.width), np.float32)
            np.put_along_axis(taken, batch.actions + self.sizes.cumsum() - self.sizes, 1, axis=1)
        q_values = self.critics.min_target(batch.inputs, taken)
        targets = batch.rewards + batch.discounts * self.value.forward(batch.next_inputs)[:, 0]
        values = self.value.forward(batch.inputs, training=True)[:, 0].astype(np.float64)
        gradients = expectile_gradients(values, q_values, settings.expectile)
        self.value.learn(gradients[:, None] / count, learning_rate)
        errors = self.critics.learn(batch.inputs, taken, targets, batch.weights, learning_rate)
        self.critics.polyak_update(settings.tau)
        advantages = (q_values - values) / (np.std(q_values - values) + 1e-12)
        weights = np.minimum(np.exp(settings.temperature * advantages), _MAX_WEIGHT) + 1e-12
        super().update(batch._replace(weights=weights / weights.sum()), learning_rate)
        return float(abs(errors).mean())
