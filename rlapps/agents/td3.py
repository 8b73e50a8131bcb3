"""Twin delayed deep deterministic policy gradient (Fujimoto, van Hoof and Meger, 2018)."""

from typing import Any

import numpy as np

from rlapps.agents.learner import Job
from rlapps.agents.off_policy import Batch
from rlapps.agents.settings import Td3Settings
from rlapps.agents.twin_critics import TwinCritics
from rlapps.spaces import Float32Array, Floats


class Td3(TwinCritics):
    def __init__(self, job: Job, settings: Td3Settings) -> None:
        super().__init__(job, settings, outputs_per_action=1)
        self.settings = settings
        self.network("target_actor", self.actor.shape).follow(self.actor)

    def move_targets(self, share: float) -> None:
        super().move_targets(share)
        if target := self.networks.get("target_actor"):
            target.follow(self.actor, share)

    def behave(self, inputs: Any) -> Float32Array:
        noise = self.settings.action_noise * self.noise(len(inputs))
        result: Float32Array = np.clip(np.tanh(self.actor.forward(inputs)) + noise, -1, 1)
        return result

    def actor_deltas(self, inputs: Any) -> Float32Array:
        """The gradient of minus the first critic's mean at the actor's outputs."""
        actions = np.tanh(self.actor.forward(inputs, learning=True))
        values = self.critics[0].forward(np.concatenate([inputs, actions], axis=1), learning=True)
        pull = self.critics[0].extra_gradient(np.ones_like(values))
        result: Float32Array = -pull * (1 - actions**2) / len(inputs)
        return result

    def update(self, lesson: Batch, rate: float) -> Floats:
        settings, limit = self.settings, self.settings.target_noise_clip
        noise = np.clip(
            settings.target_policy_noise * self.noise(len(lesson.rewards)), -limit, limit
        )
        ahead = np.tanh(self.networks["target_actor"].forward(lesson.next_inputs))
        errors = self.teach_critics(lesson, np.clip(ahead + noise, -1, 1), 0.0, rate)
        if self.critics[0].adam.updates[0] % settings.policy_delay == 0:
            self.actor.learn(self.actor_deltas(lesson.inputs), rate)
            self.move_targets(self.tau)
        return errors
