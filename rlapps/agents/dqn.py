"""Deep Q-networks (Mnih et al., 2015), with each part of Rainbow (Hessel et al., 2018) a setting.

The distribution is learned as quantiles (Dabney et al., 2018), which need no bounds on the return.
A plain Q-value is the case of one quantile.
"""

from typing import Any

import numpy as np

from rlapps.agents.learner import Job
from rlapps.agents.off_policy import Batch, OffPolicy
from rlapps.agents.reward_unit import SIZE
from rlapps.agents.settings import DqnSettings
from rlapps.policy.assembly import assemble
from rlapps.policy.manifest import DiscreteHead, Head
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import Stage, stage
from rlapps.spaces import Booleans, Float32Array, Floats


class Dqn(OffPolicy):
    def __init__(self, job: Job, settings: DqnSettings) -> None:
        super().__init__(job, settings)
        self.settings, self.actions = settings, int(job.problem.actions.columns.sizes[0])
        self.quantiles = settings.n_quantiles if settings.distributional else 1
        shape = self.inputs.architecture((self.actions + settings.dueling) * self.quantiles)
        self.online, self.target = (
            self.network("online", shape, settings.noisy),
            self.network("target", shape),
        )
        self.target.follow(self.online)
        levels = (np.arange(self.quantiles, dtype=np.float32) + 0.5) / self.quantiles
        self.levels = levels[:, None]

    def start_from(self, policy: Policy) -> None:
        self.inputs.load(policy)
        self.online.load(policy)
        self.target.follow(self.online)

    def build_on(self, policy: Policy) -> None:
        self.inputs.load(policy)
        self.online.freeze(policy)
        self.target.follow(self.online)

    def returns(self, outputs: Float32Array) -> Float32Array:
        """By row, action and quantile. A dueling network's last "action" is the state's value."""
        spread = outputs.reshape(len(outputs), -1, self.quantiles)
        if not self.settings.dueling:
            return spread
        advantages = spread[:, :-1]
        result: Float32Array = advantages + (
            spread[:, -1:] - advantages.mean(axis=1, keepdims=True)
        )
        return result

    def _best(self, returns: Float32Array, masks: Booleans) -> Any:
        return np.where(masks, returns.sum(axis=2), -np.inf).argmax(axis=1)

    def explore(self, inputs: Any, masks: Booleans, at_random: bool) -> tuple[Float32Array, Floats]:
        settings = self.settings
        first, last = settings.exploration_initial_eps, settings.exploration_final_eps
        epsilon = first + (last - first) * min(self.progress / settings.exploration_fraction, 1)
        self.metrics["exploration_rate"] = epsilon = (
            1.0 if at_random else epsilon * (not settings.noisy)
        )
        wandering = self.rng.random(len(masks)) < epsilon
        actions, count = np.zeros(len(masks), np.int64), np.count_nonzero(wandering)
        if count < len(masks):
            actions = self._best(self.returns(self.online.forward(inputs)), masks)
        if count:
            actions = np.where(
                wandering, (self.rng.random(masks.shape) + masks).argmax(axis=1), actions
            )
        return actions[:, None].astype(np.float32), actions[:, None].astype(np.float64)

    def after_step(self) -> None:
        if int(self.steps[0]) % self.settings.target_update_interval < self.settings.n_envs:
            self.target.follow(self.online, self.settings.tau)

    def targets(self, lesson: Batch) -> Float32Array:
        ahead = self.returns(self.target.forward(lesson.next_inputs))
        judge = (
            self.returns(self.online.forward(lesson.next_inputs)) if self.settings.double else ahead
        )
        chosen = ahead[np.arange(len(ahead)), self._best(judge, lesson.next_masks)]
        targets: Floats = lesson.rewards[:, None] + lesson.discounts[:, None] * chosen
        return targets.astype(np.float32)

    def deltas(self, lesson: Batch) -> tuple[Float32Array, Floats]:
        """The gradient at the outputs of the Huber loss, or its quantile form; and the errors."""
        targets, rows = self.targets(lesson), np.arange(len(lesson.rewards))
        taken, outputs = (
            lesson.actions[:, 0].astype(np.int64),
            self.online.forward(lesson.inputs, learning=True),
        )
        estimates = self.returns(outputs)[rows, taken]
        errors = (
            targets.mean(axis=1) - estimates.mean(axis=1)
            if self.quantiles > 1
            else (targets - estimates)[:, 0]
        )
        if self.quantiles > 1:
            gaps = np.clip(targets[:, None, :] - estimates[:, :, None], -1, 1)
            slopes = -(gaps * abs(self.levels - (gaps < 0))).mean(axis=2)
        else:
            slopes = np.minimum(np.maximum(estimates - targets, -1), 1)
        slopes *= lesson.weights[:, None]
        deltas = np.zeros(
            (len(rows), self.actions + self.settings.dueling, self.quantiles), np.float32
        )
        deltas[rows, taken] = slopes
        if self.settings.dueling:
            deltas[:, :-1] -= slopes[:, None] / self.actions
            deltas[:, -1] = slopes
        return deltas.reshape(len(outputs), -1), errors.astype(np.float64)

    def update(self, lesson: Batch, rate: float) -> Floats:
        deltas, errors = self.deltas(lesson)
        self.online.learn(deltas, rate, self.settings.max_grad_norm)
        if self.settings.noisy:
            self.online.shake(self.rng)
        return errors

    def network_and_head(self) -> tuple[list[Stage], Head]:
        shape = self.online.shape
        stages = shape.stages(self.online.numpy(self.online.means))
        dueling, unit = self.settings.dueling, float(self.unit[SIZE])
        if shape.outputs != self.actions or unit != 1:
            stages.append(
                stage("action-values", dueling=dueling, quantiles=self.quantiles, unit=unit)
            )
        return stages, DiscreteHead(scores="values")

    def policy(self) -> Policy:
        network, head = self.network_and_head()
        return assemble(self.job.problem, [*self.inputs.stages(), *network], head)
