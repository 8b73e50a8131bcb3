"""Soft actor-critic, with its temperature alpha tuned as it learns (Haarnoja et al., 2018).

With a' sampled from pi(. | s'), and b from pi(. | s):

    target = r + discount * (min Q_target(s', a') - alpha * log pi(a' | s'))
    critic loss = mean((Q(s, a) - target)^2) / 2
    actor loss = mean(alpha * log pi(b | s) - min Q(s, b))
    temperature loss = log(alpha) * (entropy - target_entropy)
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rlapps.agents.learner import Job
from rlapps.agents.losses import Batch
from rlapps.agents.off_policy import OffPolicyActorCritic
from rlapps.agents.off_policy_settings import SacSettings
from rlapps.compiled.jit import compiled
from rlapps.envs.state import State, nested
from rlapps.nn.distributions import LOG_ROOT_TWO_PI
from rlapps.nn.optimisers import adam_step, new_adam
from rlapps.spaces import Float32Array, Floats

_LOG_STD_MIN, _LOG_STD_MAX = -20, 2


class Sample(NamedTuple):
    actions: Float32Array
    log_probs: Float32Array
    shifts: Float32Array  # What the noise added before squashing.


def squashed_gaussian(outputs: Float32Array, noise: Float32Array) -> Sample:
    """The outputs are the means, then the logs of the deviations."""
    width = noise.shape[1]
    log_stds = np.minimum(np.maximum(outputs[:, width:], _LOG_STD_MIN), _LOG_STD_MAX)
    shifts = np.exp(log_stds) * noise
    raw = outputs[:, :width] + shifts
    # This is log(1 - tanh(raw) ** 2), in a form that holds where tanh rounds to 1.
    log_jacobian = 2 * (math.log(2) - abs(raw) - np.log1p(np.exp(-2 * abs(raw))))
    log_probs = -(0.5 * noise * noise + log_stds + log_jacobian).sum(axis=1)
    return Sample(np.tanh(raw), log_probs - width * LOG_ROOT_TWO_PI, shifts)


class Sac(OffPolicyActorCritic):
    settings: SacSettings

    def __init__(self, job: Job, settings: SacSettings) -> None:
        super().__init__(job, settings, outputs_per_action=2)
        self.log_alpha, wanted = new_adam(1), settings.target_entropy
        self.target_entropy = -self.width if wanted is None else wanted

    @property
    def alpha(self) -> float:
        fixed = self.settings.ent_coef
        return math.exp(min(self.log_alpha.parameters[0], 50)) if fixed == "auto" else fixed

    def sample_actions(self, inputs: Any) -> Float32Array:
        return squashed_gaussian(self.actor.forward(inputs), self.noise(len(inputs))).actions

    def update(self, batch: Batch, learning_rate: float) -> Floats:
        rows, critics = len(batch.rewards), self.critics
        later = squashed_gaussian(self.actor.forward(batch.next_inputs), self.noise(rows))
        next_q = critics.min_target(batch.next_inputs, later.actions)
        targets = batch.rewards + batch.discounts * (next_q - self.alpha * later.log_probs)
        errors = critics.learn(batch.inputs, batch.actions, targets, batch.weights, learning_rate)

        deltas, sample = self.actor_deltas(batch.inputs, self.noise(rows))
        self.actor.learn(deltas, learning_rate)

        entropy = -float(sample.log_probs.sum()) / rows
        self.log_alpha.gradients[0] = entropy - self.target_entropy
        compiled(adam_step)(self.log_alpha, learning_rate, math.inf, 1e-8)
        self.update_targets(self.settings.tau)
        self.metrics |= {"entropy": entropy, "ent_coef": self.alpha}
        return errors

    def actor_deltas(self, inputs: Any, noise: Float32Array) -> tuple[Float32Array, Sample]:
        """The gradient of the actor's loss at its outputs, by reparameterisation."""
        outputs, alpha = self.actor.forward(inputs, training=True), self.alpha
        sample, (first, second) = squashed_gaussian(outputs, noise), self.critics.online
        pairs = np.concatenate([inputs, sample.actions], axis=1)
        lower = first.forward(pairs, training=True) <= second.forward(pairs, training=True)
        by_action = first.input_gradient(lower) + second.input_gradient(~lower)
        by_mean = 2 * alpha * sample.actions - by_action * (1 - sample.actions**2)
        log_stds = outputs[:, self.width :]
        unclipped = (log_stds > _LOG_STD_MIN) & (log_stds < _LOG_STD_MAX)
        by_log_std = (by_mean * sample.shifts - alpha) * unclipped
        return np.concatenate([by_mean, by_log_std], axis=1) / len(inputs), sample

    def arrays(self) -> State:
        return super().arrays() | nested("temperature", self.log_alpha._asdict())
