"""Deep Q-networks (Mnih et al., 2015), with each part of Rainbow (Hessel et al., 2018) a setting.

With a' the next state's best legal action, by the online network if `double`:

    loss = mean(huber(Q(s, a) - (r + discount * Q_target(s', a'))))

If `distributional`, Q is a set of quantiles, which need no bounds on the return, and the loss is
the quantile Huber loss (Dabney et al., 2018). A plain Q-value is the case of one quantile.
"""

from typing import Any

import numpy as np

from rlapps.agents.inputs import Inputs
from rlapps.agents.learner import Job
from rlapps.agents.losses import Batch, huber_gradients, masked, quantile_huber_gradients
from rlapps.agents.off_policy import OffPolicy
from rlapps.agents.off_policy_settings import DqnSettings
from rlapps.agents.reward_unit import SIZE
from rlapps.agents.schedules import linear_schedule
from rlapps.nn.network import Network
from rlapps.policy.manifest import DiscreteHead, Head
from rlapps.policy.spec import Stage, stage
from rlapps.spaces import Booleans, Float32Array, Floats


def _greedy(q_values: Float32Array, masks: Booleans) -> Any:
    return masked(q_values.sum(axis=2), masks).argmax(axis=1)


class Dqn(OffPolicy):
    settings: DqnSettings

    def __init__(self, job: Job, settings: DqnSettings, inputs: Inputs | None = None) -> None:
        super().__init__(job, settings, inputs)
        self.actions = int(job.problem.actions.columns.sizes[0])
        self.quantiles = count = settings.n_quantiles if settings.distributional else 1
        self.levels = (np.arange(count, dtype=np.float32)[:, None] + 0.5) / count
        shape = self.inputs.architecture((self.actions + settings.dueling) * count)
        self.actor = self.online = self.networks.add("online", shape, settings.noisy)
        self.target = self.networks.add("target", shape)
        self.update_targets(1.0)

    def q_values(self, network: Network, inputs: Any, training: bool = False) -> Any:
        """By row, action and quantile. A dueling network's last "action" is the state's value."""
        outputs = network.forward(inputs, training).reshape(len(inputs), -1, self.quantiles)
        if not self.settings.dueling:
            return outputs
        advantages = outputs[:, :-1]
        return advantages + (outputs[:, -1:] - advantages.mean(axis=1, keepdims=True))

    def explore(self, inputs: Any, masks: Booleans) -> tuple[Float32Array, Floats]:
        """Epsilon-greedy, or else greedy under the noise of the weights."""
        settings = self.settings
        first, last = settings.exploration_initial_eps, settings.exploration_final_eps
        epsilon = linear_schedule(first, last, self.progress / settings.exploration_fraction)
        epsilon = 1.0 if self.warming_up else epsilon * (not settings.noisy)
        self.metrics["exploration_rate"] = epsilon
        exploring = self.rng.random(len(masks)) < epsilon
        actions, count = np.zeros(len(masks), np.int64), np.count_nonzero(exploring)
        if count < len(masks):
            actions = _greedy(self.q_values(self.online, inputs), masks)
        if count:
            at_random = (self.rng.random(masks.shape) + masks).argmax(axis=1)
            actions = np.where(exploring, at_random, actions)
        return actions[:, None].astype(np.float32), actions[:, None].astype(np.float64)

    def after_step(self) -> None:
        if int(self.steps[0]) % self.settings.target_update_interval < self.settings.n_envs:
            self.update_targets(self.settings.tau)

    def update_targets(self, tau: float) -> None:
        self.target.polyak_update(self.online, tau)

    def td_targets(self, batch: Batch) -> Any:
        next_q = ranking = self.q_values(self.target, batch.next_inputs)
        if self.settings.double:
            ranking = self.q_values(self.online, batch.next_inputs)
        chosen = next_q[np.arange(len(next_q)), _greedy(ranking, batch.next_masks)]
        return (batch.rewards[:, None] + batch.discounts[:, None] * chosen).astype(np.float32)

    def loss_gradients(self, estimates: Any, targets: Any) -> tuple[Any, Any]:
        """At the estimates of the actions taken; and the TD errors."""
        if self.quantiles == 1:
            return huber_gradients(estimates, targets), (targets - estimates)[:, 0]
        errors = targets.mean(axis=1) - estimates.mean(axis=1)
        return quantile_huber_gradients(estimates, targets, self.levels), errors

    def deltas(self, batch: Batch) -> tuple[Float32Array, Floats]:
        """The loss's gradient at the online network's outputs, and the TD errors."""
        targets, dueling, count = self.td_targets(batch), self.settings.dueling, len(batch.rewards)
        taken = np.arange(count), batch.actions[:, 0].astype(np.int64)
        estimates = self.q_values(self.online, batch.inputs, training=True)[taken]
        gradients, errors = self.loss_gradients(estimates, targets)
        gradients *= batch.weights[:, None]
        deltas = np.zeros((count, self.actions + dueling, self.quantiles), np.float32)
        deltas[taken] = gradients
        if dueling:
            deltas[:, :-1] -= gradients[:, None] / self.actions
            deltas[:, -1] = gradients
        return deltas.reshape(count, -1), errors.astype(np.float64)

    def update(self, batch: Batch, learning_rate: float) -> Floats:
        deltas, errors = self.deltas(batch)
        self.online.learn(deltas, learning_rate, self.settings.max_grad_norm)
        if self.settings.noisy:
            self.online.reset_noise(self.rng)
        return errors

    def network_and_head(self) -> tuple[list[Stage], Head]:
        stages, dueling, unit = self.online.stages(), self.settings.dueling, float(self.unit[SIZE])
        if self.online.shape.outputs != self.actions or unit != 1:
            stages.append(
                stage("action-values", dueling=dueling, quantiles=self.quantiles, unit=unit)
            )
        return stages, DiscreteHead(scores="values")
