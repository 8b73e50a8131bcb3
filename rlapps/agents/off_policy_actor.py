"""What SAC, TQC and TD3 share: twin critics, and an actor that tanh squashes to the actions."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from rlapps.agents.learner import Job, diverged
from rlapps.agents.losses import Batch
from rlapps.agents.networks import TwinCritics
from rlapps.agents.off_policy import OffPolicy
from rlapps.agents.off_policy_settings import TwinCriticSettings
from rlapps.agents.relaxation import Relaxation
from rlapps.agents.transfer import Experience
from rlapps.nn.architecture import Architecture
from rlapps.policy.manifest import Head
from rlapps.policy.spec import Stage, stage
from rlapps.spaces import Booleans, Float32Array, Floats

_NEARLY_ONE = 0.995  # Cloning an action at its bound would drive tanh to where nothing moves it.
_FIRST_REACH = 0.05  # About how far the critics can draw the actor from its teacher at first.


class OffPolicyActorCritic(OffPolicy):
    """Inside, actions run from -1 to 1, so noise has the same meaning for each."""

    def __init__(self, job: Job, settings: TwinCriticSettings, outputs_per_action: int) -> None:
        self.relaxation = Relaxation(job.problem.actions, settings.ordered)
        self.width = self.relaxation.width
        super().__init__(job, settings, action_width=self.width)
        shape = self.architecture(outputs_per_action * self.width)
        self.actor = self.networks.add("actor", shape)
        own = settings.critic_arch
        self.critics = self.new_critics(shape if own is None else replace(shape, hidden=own))

    def new_critics(self, like: Architecture) -> TwinCritics:
        return TwinCritics(self.networks, like, self.width)

    def noise(self, rows: int) -> Float32Array:
        return self.rng.standard_normal((rows, self.width), np.float32)

    @abstractmethod
    def sample_actions(self, inputs: Any) -> Float32Array: ...

    @abstractmethod
    def td_targets(self, batch: Batch) -> Floats: ...

    def explore(self, inputs: Any, masks: Booleans) -> tuple[Float32Array, Floats]:
        if self.warming_up and not self.teacher:
            actions = 2 * self.rng.random((len(inputs), self.width), np.float32) - 1
        elif not np.isfinite(actions := self.sample_actions(inputs)).all():
            raise diverged("the policy's actions are")
        return actions, self.relaxation(actions, masks)

    def update_critics(self, batch: Batch, learning_rate: float) -> Floats:
        targets = self.td_targets(batch)
        return self.critics.learn(
            batch.inputs, batch.actions, targets, batch.weights, learning_rate
        )

    def update_actor(
        self, inputs: Any, outputs: Float32Array, deltas: Float32Array, learning_rate: float
    ) -> None:
        """A teacher's pull is scaled by the critics', as in TD3+BC (Fujimoto and Gu, 2021)."""
        if self.teacher and (guidance := self.guidance):
            means = slice(self.width)
            gaps = np.tanh(outputs[:, means]) - np.tanh(self.teacher.forward(inputs)[:, means])
            usual = np.sqrt(np.square(deltas[:, means]).mean(axis=0))
            deltas[:, means] += guidance / _FIRST_REACH * usual * gaps
            learning_rate *= 1 - 0.95 * guidance  # Adam's first steps are all of full length.
        self.actor.learn(deltas, learning_rate)

    def cloning_gradients(self, outputs: Float32Array, advised: Float32Array) -> Float32Array:
        """Of the loss that matches tanh as cross-entropy does the logistic function."""
        gaps: Float32Array = np.tanh(outputs) - advised.clip(-_NEARLY_ONE, _NEARLY_ONE)
        return gaps

    def rehearse(self, batch: Batch, advised: Float32Array | None, learning_rate: float) -> None:
        if advised is not None:
            outputs = self.actor.forward(batch.inputs, training=True)
            gradients = self.cloning_gradients(outputs, advised)
            self.actor.learn(gradients * batch.weights[:, None], learning_rate)
        self.update_critics(batch, learning_rate)

    def imitate(self, experience: Experience, advised: Floats) -> None:
        super().imitate(experience, self.relaxation.inverse(advised))
        adam = self.actor.optimiser.adam  # Its moments are those of another loss.
        adam.first_moments[:] = adam.second_moments[:] = adam.updates[:] = 0

    def absorb(self, experience: Experience) -> None:
        relaxed = self.relaxation.inverse(experience.actions, self.rng)
        super().absorb(experience._replace(actions=relaxed))

    def update_targets(self, tau: float) -> None:
        self.critics.polyak_update(tau)

    def network_and_head(self) -> tuple[list[Stage], Head]:
        squash = stage("squash", width=self.width)
        return [*self.actor.stages(), squash, *self.relaxation.stages], self.relaxation.head
