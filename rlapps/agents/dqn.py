"""Deep Q-networks (Mnih et al., 2015), with each part of Rainbow (Hessel et al., 2018) a setting.

With a' the next state's best legal action, by the online network if `double`:

    loss = mean(huber(Q(s, a) - (r + discount * Q_target(s', a'))))

If `distributional`, Q is a set of quantiles, which need no bounds on the return, and the loss is
the quantile Huber loss (Dabney et al., 2018). A plain Q-value is the case of one quantile.

With a teacher whose action is t, DQfD's large-margin loss is added (Hester et al., 2018):

    max(Q(s, b) + margin * 1(b != t)) - Q(s, t), over the legal b of each branch
"""

from typing import Any

import numpy as np

from rlapps.agents.branches import Branches
from rlapps.agents.inputs import Inputs
from rlapps.agents.learner import Job
from rlapps.agents.losses import Batch, huber_gradients, quantile_huber_gradients
from rlapps.agents.off_policy import OffPolicy
from rlapps.agents.off_policy_settings import DqnSettings
from rlapps.agents.reward_unit import SIZE
from rlapps.agents.schedules import linear_schedule
from rlapps.nn.network import Network
from rlapps.policy.manifest import DiscreteHead, Head
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import Stage, stage
from rlapps.spaces import Booleans, Float32Array, Floats, Integers

_MARGIN = 0.5  # In typical rewards.
_GUIDED_EPSILON = 0.1  # The most that it starts from, where there is a teacher.


class Dqn(OffPolicy):
    settings: DqnSettings

    def __init__(self, job: Job, settings: DqnSettings, inputs: Inputs | None = None) -> None:
        self.branches = Branches(job.problem, settings.branching)
        super().__init__(job, settings, inputs)
        self.quantiles = count = settings.n_quantiles if settings.distributional else 1
        shape = self.architecture((self.branches.width + settings.dueling) * count)
        self.actor = self.online = self.networks.add("online", shape, settings.noisy)
        self.target = self.networks.add("target", shape)
        self.given_unit = 0.0  # That of the values which it started from, if they were values.
        self.update_targets(1.0)

    def _combined(self, outputs: Float32Array) -> Any:
        """By row, action and quantile. A dueling network's last "action" is the state's value."""
        outputs = outputs.reshape(len(outputs), -1, self.quantiles)
        if not self.settings.dueling:
            return outputs
        advantages = outputs[:, :-1]
        return advantages + (outputs[:, -1:] - advantages.mean(axis=1, keepdims=True))

    def q_values(self, network: Network, inputs: Any, training: bool = False) -> Any:
        return self._combined(network.forward(inputs, training))

    def _greedy(self, q_values: Float32Array, masks: Booleans) -> Integers:
        return self.branches.best(q_values.sum(axis=2), masks)

    def explore(self, inputs: Any, masks: Booleans) -> tuple[Float32Array, Floats]:
        """Epsilon-greedy in each element, or else greedy under the noise of the weights."""
        settings, branches = self.settings, self.branches
        first, last = settings.exploration_initial_eps, settings.exploration_final_eps
        if self.teacher:
            first = min(first, max(last, _GUIDED_EPSILON))
        epsilon = linear_schedule(first, last, self.progress / settings.exploration_fraction)
        if self.warming_up:
            epsilon = epsilon if self.teacher else 1.0
        elif settings.noisy:
            epsilon = 0.0
        self.metrics["exploration_rate"] = epsilon
        exploring = self.rng.random((len(masks), branches.count)) < epsilon
        actions: Any = 0
        if (count := np.count_nonzero(exploring)) < exploring.size:
            q_values = self._combined(self.actor_outputs(inputs))
            actions = branches.actions(self._greedy(q_values, masks))
        if count:
            actions = np.where(exploring, branches.at_random(masks, self.rng), actions)
        return actions.astype(np.float32), actions.astype(np.float64)

    def after_step(self) -> None:
        if int(self.steps[0]) % self.settings.target_update_interval < self.settings.n_envs:
            self.update_targets(self.settings.tau)

    def update_targets(self, tau: float) -> None:
        self.target.polyak_update(self.online, tau)

    def td_targets(self, batch: Batch) -> Any:
        next_q = ranking = self.q_values(self.target, batch.next_inputs)
        if self.settings.double:
            ranking = self.q_values(self.online, batch.next_inputs)
        chosen = self.branches.value(next_q, self._greedy(ranking, batch.next_masks))
        return (batch.rewards[:, None] + batch.discounts[:, None] * chosen).astype(np.float32)

    def loss_gradients(self, estimates: Any, targets: Any) -> tuple[Any, Any]:
        """At the estimates of the actions taken; and the TD errors."""
        if self.quantiles == 1:
            return huber_gradients(estimates, targets), (targets - estimates)[:, 0]
        errors = targets.mean(axis=1) - estimates.mean(axis=1)
        return quantile_huber_gradients(estimates, targets), errors

    def deltas(
        self, batch: Batch, advised: Integers | None = None, guidance: float = 1.0
    ) -> tuple[Float32Array, Floats]:
        """The loss's gradient at the online network's outputs, and the TD errors.

        `guidance` is the weight of the margin around any `advised` places.
        """
        targets, dueling, branches = self.td_targets(batch), self.settings.dueling, self.branches
        rows, taken = np.arange(len(targets))[:, None], branches.places(batch.actions)
        q_values = self.q_values(self.online, batch.inputs, training=True)
        gradients, errors = self.loss_gradients(branches.value(q_values, taken), targets)
        gradients *= batch.weights[:, None]
        deltas = np.zeros((len(rows), branches.width + dueling, self.quantiles), np.float32)
        deltas[rows, taken] = gradients[:, None]
        if branches.count > 1:
            deltas /= branches.count
        if dueling:
            deltas[:, :-1] -= gradients[:, None] / branches.width
            deltas[:, -1] = gradients
        if advised is not None:
            scores = q_values.mean(axis=2)
            scores[rows, advised] -= _MARGIN
            pull = guidance / branches.count * batch.weights[:, None, None]
            deltas[rows, branches.best(scores, self.buffer.masks[self.samples.slots])] += pull
            deltas[rows, advised] -= pull
        return deltas.reshape(len(rows), -1), errors.astype(np.float64)

    def _learn(
        self, batch: Batch, advised: Integers | None, guidance: float, learning_rate: float
    ) -> Floats:
        if advised is None and self.teacher and guidance:
            masks = self.buffer.masks[self.samples.slots]
            advised = self._greedy(self.q_values(self.teacher, batch.inputs), masks)
        deltas, errors = self.deltas(batch, advised, guidance)
        self.online.learn(deltas, learning_rate, self.settings.max_grad_norm)
        if self.settings.noisy:
            self.online.reset_noise(self.rng)
        return errors

    def update(self, batch: Batch, learning_rate: float) -> Floats:
        return self._learn(batch, None, self.guidance if self.teacher else 0.0, learning_rate)

    def rehearse(self, batch: Batch, advised: Float32Array | None, learning_rate: float) -> None:
        if self.given_unit and self.networks.untrained:  # Only a batch tells the present unit.
            last_layer = sum(self.online.shape.lengths[-2:])
            self.online.means[-last_layer:] *= self.given_unit / float(self.unit[SIZE])
            self.update_targets(1.0)
        places = None if advised is None else self.branches.places(advised)
        self._learn(batch, places, 1.0, learning_rate)

    def start_from(self, policy: Policy) -> None:
        super().start_from(policy)
        if getattr(policy.manifest.head, "scores", "") == "values":
            configs = {call.id: call.config for call in policy.manifest.operations}
            self.given_unit = configs.get("action-values", {}).get("unit", 1.0)

    def network_and_head(self) -> tuple[list[Stage], Head]:
        stages, dueling, unit = self.online.stages(), self.settings.dueling, float(self.unit[SIZE])
        if self.given_unit and self.networks.untrained:
            unit = self.given_unit
        if self.online.shape.outputs != self.branches.width or unit != 1:
            stages.append(
                stage("action-values", dueling=dueling, quantiles=self.quantiles, unit=unit)
            )
        return [*stages, *self.branches.stages()], DiscreteHead(scores="values")
