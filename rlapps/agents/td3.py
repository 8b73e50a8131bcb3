"""Twin delayed deep deterministic policy gradient (Fujimoto, van Hoof and Meger, 2018).

With a' = pi_target(s') plus clipped noise, and the actor's step taken every `policy_delay`:

    critic loss = mean((Q(s, a) - (r + discount * min Q_target(s', a')))^2) / 2
    actor loss = -mean(Q1(s, pi(s)))
"""

from typing import Any

import numpy as np

from rlapps.agents.learner import Job
from rlapps.agents.losses import Batch
from rlapps.agents.off_policy_actor import OffPolicyActorCritic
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
        result: Float32Array = np.clip(np.tanh(self.actor_outputs(inputs)) + noise, -1, 1)
        return result

    def td_targets(self, batch: Batch) -> Floats:
        settings, limit = self.settings, self.settings.target_noise_clip
        noise = np.clip(
            settings.target_policy_noise * self.noise(len(batch.rewards)), -limit, limit
        )
        next_actions = np.clip(np.tanh(self.target_actor.forward(batch.next_inputs)) + noise, -1, 1)
        next_q = self.critics.min_target(batch.next_inputs, next_actions)
        targets: Floats = batch.rewards + batch.discounts * next_q
        return targets

    def update(self, batch: Batch, learning_rate: float) -> Floats:
        settings, critics = self.settings, self.critics
        errors = self.update_critics(batch, learning_rate)
        if critics.online[0].optimiser.adam.updates[0] % settings.policy_delay == 0:
            outputs = self.actor.forward(batch.inputs, training=True)
            deltas = critics.actor_deltas(batch.inputs, np.tanh(outputs))
            self.update_actor(batch.inputs, outputs, deltas, learning_rate)
            self.update_targets(settings.tau)
        return errors

    def update_targets(self, tau: float) -> None:
        super().update_targets(tau)
        self.target_actor.polyak_update(self.actor, tau)
