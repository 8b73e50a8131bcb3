"""Twin delayed deep deterministic policy gradient (Fujimoto, van Hoof and Meger, 2018).

With a' = pi_target(s') plus clipped noise, and the actor's step taken every `policy_delay`:

    critic loss = mean((Q(s, a) - (r + discount * min Q_target(s', a')))^2) / 2
    actor loss = -mean(Q1(s, pi(s)))
"""

from typing import Any

import numpy as np

from rlapps.agents.learner import Job
from rlapps.agents.losses import Batch
from rlapps.agents.off_policy import OffPolicyActorCritic
from rlapps.agents.off_policy_settings import Td3Settings
from rlapps.spaces import Float32Array, Floats


class Td3(OffPolicyActorCritic):
    settings: Td3Settings

    def __init__(self, job: Job, settings: Td3Settings) -> None:
        super().__init__(job, settings, outputs_per_action=1)
        self.target_actor = self.networks.add("target_actor", self.actor.shape)
        self.target_actor.polyak_update(self.actor)

    def sample_actions(self, inputs: Any) -> Float32Array:
        noise = self.settings.action_noise * self.noise(len(inputs))
        result: Float32Array = np.clip(np.tanh(self.actor.forward(inputs)) + noise, -1, 1)
        return result

    def update(self, batch: Batch, learning_rate: float) -> Floats:
        settings, critics, limit = self.settings, self.critics, self.settings.target_noise_clip
        noise = np.clip(
            settings.target_policy_noise * self.noise(len(batch.rewards)), -limit, limit
        )
        next_actions = np.clip(np.tanh(self.target_actor.forward(batch.next_inputs)) + noise, -1, 1)
        next_q = critics.min_target(batch.next_inputs, next_actions)
        targets = batch.rewards + batch.discounts * next_q
        errors = critics.learn(batch.inputs, batch.actions, targets, batch.weights, learning_rate)
        if critics.online[0].optimiser.adam.updates[0] % settings.policy_delay == 0:
            actions = np.tanh(self.actor.forward(batch.inputs, training=True))
            self.actor.learn(critics.actor_deltas(batch.inputs, actions), learning_rate)
            self.update_targets(settings.tau)
        return errors

    def update_targets(self, tau: float) -> None:
        super().update_targets(tau)
        self.target_actor.polyak_update(self.actor, tau)
