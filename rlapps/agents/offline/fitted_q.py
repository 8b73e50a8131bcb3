"""Fitted Q iteration (Ernst et al., 2005; Riedmiller, 2005).

With a' the next state's best legal action by the online network:

    loss = mean((Q(s, a) - (r + discount * Q_target(s', a')))^2) / 2
"""

import numpy as np

from rlapps.agents.learner import Job
from rlapps.agents.losses import Batch, cross_entropy_gradients, masked
from rlapps.agents.offline.learner import Offline
from rlapps.agents.offline.settings import FittedQSettings, ValueSettings
from rlapps.policy.runtime import Policy


class DiscreteQ(Offline):
    def __init__(self, job: Job, settings: ValueSettings) -> None:
        gamma = job.gamma(settings.gamma)
        super().__init__(job, settings, gamma)
        self.actor, self.target = (self.networks.add(n, self.shape) for n in ("online", "target"))
        self.target.polyak_update(self.actor)
        # No return can lie beyond these, so an overestimate cannot feed on itself for ever.
        rewards, steps = self.log.rewards * self.reward_scale, 1 / max(1 - gamma, 1e-6)
        going = rewards[self.log.bootstraps]
        self.bounds = [f(rewards) + steps * f(going, initial=0) for f in (np.min, np.max)]

    def start_from(self, policy: Policy) -> None:
        super().start_from(policy)
        self.target.polyak_update(self.actor)

    def fit(self, batch: Batch, conservative_weight: float, learning_rate: float) -> float:
        """The weight is that of the penalty which `cql` adds."""
        rows, taken = np.arange(len(batch.rewards)), batch.actions[:, 0]
        best = masked(self.actor.forward(batch.next_inputs), batch.next_masks).argmax(axis=1)
        next_q = self.target.forward(batch.next_inputs)[rows, best]
        q_values = self.actor.forward(batch.inputs, training=True)
        errors = q_values[rows, taken] - (batch.rewards + batch.discounts * next_q).clip(
            *self.bounds
        )
        gradients = cross_entropy_gradients(q_values, batch.masks, batch.actions, self.sizes)
        gradients *= conservative_weight
        gradients[rows, taken] += errors
        self.actor.learn(gradients / len(rows), learning_rate)
        return float(abs(errors).mean())

    def policy(self) -> Policy:
        return self.exported("values")


class FittedQ(DiscreteQ):
    settings: FittedQSettings

    def update(self, batch: Batch, learning_rate: float) -> float:
        if self.updates[0] % self.settings.target_update_interval == 0:
            self.target.polyak_update(self.actor)
        return self.fit(batch, 0.0, learning_rate)
