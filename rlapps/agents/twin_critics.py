"""What SAC and TD3 share: an actor squashed to the action range, and the lower of two critics."""

from dataclasses import replace
from typing import Any

import numpy as np

from rlapps.agents.learner import Job
from rlapps.agents.off_policy import Batch, OffPolicy
from rlapps.agents.settings import TwinCriticSettings
from rlapps.agents.transfer import Experience
from rlapps.errors import DivergedError, UserError
from rlapps.policy.assembly import assemble
from rlapps.policy.heads import ActionScale
from rlapps.policy.manifest import ContinuousHead
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import stage
from rlapps.spaces import Booleans, Float32Array, Floats

_SERVED_NOISE = 0.1  # For a request that asks to explore.


class TwinCritics(OffPolicy):
    """Inside, actions run from -1 to 1, so noise has the same meaning for each."""

    def __init__(self, job: Job, settings: TwinCriticSettings, outputs_per_action: int) -> None:
        self.scale, self.tau = ActionScale(job.problem.actions), settings.tau
        if not self.scale.bounded.all():
            raise UserError(
                "This agent needs bounds on every action. Give the space some, or use ppo."
            )
        super().__init__(job, settings)
        self.width = len(self.scale.low)
        self.actor = self.network(
            "actor", self.inputs.architecture(outputs_per_action * self.width)
        )
        shape = replace(self.actor.shape, outputs=1, extra=self.width)
        self.critics = [self.network(f"critic{i}", shape) for i in range(2)]
        self.targets = [self.network(f"target{i}", shape) for i in range(2)]
        self.move_targets(1.0)

    def start_from(self, policy: Policy) -> None:
        self.inputs.load(policy)
        self.actor.load(policy)
        self.move_targets(1.0)

    def build_on(self, policy: Policy) -> None:
        self.inputs.load(policy)
        self.actor.freeze(policy)
        self.move_targets(1.0)

    def absorb(self, experience: Experience) -> None:
        unit = (experience.actions - self.scale.centre) / np.maximum(self.scale.radius, 1e-30)
        super().absorb(experience._replace(actions=unit))

    def move_targets(self, share: float) -> None:
        for target, critic in zip(self.targets, self.critics, strict=True):
            target.follow(critic, share)

    def noise(self, rows: int) -> Float32Array:
        return self.rng.standard_normal((rows, self.width), np.float32)

    def behave(self, inputs: Any) -> Float32Array:
        raise NotImplementedError

    def explore(self, inputs: Any, masks: Booleans, at_random: bool) -> tuple[Float32Array, Floats]:
        if at_random:
            actions = 2 * self.rng.random((len(inputs), self.width), np.float32) - 1
        elif not np.isfinite(actions := self.behave(inputs)).all():
            raise DivergedError(
                "the policy's actions are no longer finite; try a lower learning_rate"
            )
        return actions, self.scale(actions)

    def teach_critics(
        self, lesson: Batch, next_actions: Float32Array, bonus: Any, rate: float
    ) -> Floats:
        following = np.concatenate([lesson.next_inputs, next_actions], axis=1)
        lower = np.minimum(*(target.forward(following)[:, 0] for target in self.targets))
        targets = lesson.rewards + lesson.discounts * (lower + bonus)
        present = np.concatenate([lesson.inputs, lesson.actions], axis=1)
        for critic in self.critics:
            errors: Floats = critic.forward(present, learning=True)[:, 0] - targets
            critic.learn((errors * lesson.weights)[:, None], rate)
        return errors

    def policy(self) -> Policy:
        network = self.actor.shape.stages(self.actor.numpy(self.actor.means))
        stages = [*self.inputs.stages(), *network, stage("squash", width=self.width)]
        return assemble(
            self.job.problem, stages, ContinuousHead(noise=(_SERVED_NOISE,) * self.width)
        )
