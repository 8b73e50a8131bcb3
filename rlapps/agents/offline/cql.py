"""Conservative Q-learning (Kumar et al., 2020).

    loss = mean((Q(s, a) - target)^2 / 2 + conservative_weight * (logsumexp(Q(s, .)) - Q(s, a)))

For continuous actions, the logsumexp runs over the logged action, uniform samples, and samples
around the actor's. The target and the actor are then TD3's, with no noise and no delay.
"""

import numpy as np

from rlapps.agents.learner import Job
from rlapps.agents.losses import Batch, cross_entropy_gradients
from rlapps.agents.networks import TwinCritics
from rlapps.agents.offline.fitted_q import DiscreteQ
from rlapps.agents.offline.learner import Offline
from rlapps.agents.offline.settings import CqlSettings
from rlapps.errors import UserError
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import stage

_SAMPLES = 3  # Of each kind, for each step.
_SPREAD = 0.3


class DiscreteCql(DiscreteQ):
    settings: CqlSettings

    def update(self, batch: Batch, learning_rate: float) -> float:
        self.target.polyak_update(self.actor, self.settings.tau)
        return self.fit(batch, self.settings.conservative_weight, learning_rate)


class ContinuousCql(Offline):
    settings: CqlSettings

    def __init__(self, job: Job, settings: CqlSettings) -> None:
        super().__init__(job, settings, job.gamma(settings.gamma))
        if not self.scale or not self.scale.bounded.all():
            raise UserError(
                "cql needs one discrete action, or continuous ones with bounds. Try iql."
            )
        self.actor = self.networks.add("actor", self.shape)
        self.critics = TwinCritics(self.networks, self.shape, self.width, 1 + 2 * _SAMPLES)

    def update(self, batch: Batch, learning_rate: float) -> float:
        count, shape = len(batch.rewards), (_SAMPLES, *batch.actions.shape)
        next_actions = np.tanh(self.actor.forward(batch.next_inputs))
        next_q = self.critics.min_target(batch.next_inputs, next_actions)
        targets = batch.rewards + batch.discounts * next_q
        own = np.tanh(self.actor.forward(batch.inputs, training=True))
        near = (own + _SPREAD * self.rng.standard_normal(shape)).clip(-1, 1)
        tried = np.concatenate([batch.actions[None], near, self.rng.uniform(-1, 1, shape)])
        sides = np.tile(batch.inputs, (len(tried), 1)), tried.reshape(-1, self.width)
        pairs, logged = np.hstack(sides, dtype=np.float32), np.zeros((count, 1), np.int64)
        for critic in self.critics.online:
            q_values = critic.forward(pairs, training=True).reshape(-1, count).T
            errors = q_values[:, 0] - targets
            gradients = cross_entropy_gradients(q_values, None, logged, np.array([len(tried)]))
            gradients *= self.settings.conservative_weight
            gradients[:, 0] += errors
            critic.learn(gradients.T.reshape(-1, 1) / count, learning_rate)
        self.critics.polyak_update(self.settings.tau)
        self.actor.learn(self.critics.actor_deltas(batch.inputs, own), learning_rate)
        return float(abs(errors).mean())

    def policy(self) -> Policy:
        return self.exported("values", (stage("squash", width=self.width),))


def cql(job: Job, settings: CqlSettings) -> Offline:
    discrete = not job.problem.lacks("one discrete action")
    return DiscreteCql(job, settings) if discrete else ContinuousCql(job, settings)
