"""Behaviour cloning (Pomerleau, 1988).

The loss is the mean of -log pi(a | s) for discrete actions, and else of (pi(s) - a)^2 / 2.
"""

from rlapps.agents.learner import Job
from rlapps.agents.losses import Batch, cross_entropy_gradients
from rlapps.agents.offline.learner import Offline
from rlapps.agents.offline.settings import CloningSettings
from rlapps.policy.runtime import Policy


class Cloning(Offline):
    def __init__(self, job: Job, settings: CloningSettings, gamma: float | None = None) -> None:
        super().__init__(job, settings, gamma)
        self.actor = self.networks.add("actor", self.shape)

    def update(self, batch: Batch, learning_rate: float) -> float:
        outputs = self.actor.forward(batch.inputs, training=True)
        if self.scale:
            gradients = outputs - batch.actions
        else:
            gradients = cross_entropy_gradients(outputs, batch.masks, batch.actions, self.sizes)
        self.actor.learn(gradients * batch.weights[:, None], learning_rate)
        return float(abs(gradients).mean())

    def policy(self) -> Policy:
        return self.exported("logits")
