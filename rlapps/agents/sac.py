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
from rlapps.agents.off_policy_actor import OffPolicyActorCritic
from rlapps.agents.off_policy_settings import SacSettings
from rlapps.agents.smooth_noise import SmoothNoise
from rlapps.agents.transfer import Experience
from rlapps.compiled.jit import compiled
from rlapps.envs.state import State, nested
from rlapps.nn.distributions import LOG_ROOT_TWO_PI
from rlapps.nn.optimisers import adam_step, new_adam
from rlapps.policy.runtime import Policy
from rlapps.spaces import Float32Array, Floats

_LOG_STD_MIN, _LOG_STD_MAX = -20, 2
# With a teacher, a wide policy and a large entropy bonus would undo what it was taught.
_GUIDED_ALPHA, _GUIDED_LOG_STD = 0.02, math.log(0.15)


class Sample(NamedTuple):
    actions: Float32Array
    log_probs: Float32Array
    shifts: Float32Array  # What the noise added before squashing.
    outputs: Float32Array  # The actor's.


def squashed_gaussian(outputs: Float32Array, noise: Float32Array) -> Sample:
    """The outputs are the means, then the logs of the deviations."""
    width = noise.shape[1]
    log_stds = np.minimum(np.maximum(outputs[:, width:], _LOG_STD_MIN), _LOG_STD_MAX)
    shifts = np.exp(log_stds) * noise
    raw = outputs[:, :width] + shifts
    # This is log(1 - tanh(raw) ** 2), in a form that holds where tanh rounds to 1.
    log_jacobian = 2 * (math.log(2) - abs(raw) - np.log1p(np.exp(-2 * abs(raw))))
    log_probs = -(0.5 * noise * noise + log_stds + log_jacobian).sum(axis=1)
    return Sample(np.tanh(raw), log_probs - width * LOG_ROOT_TWO_PI, shifts, outputs)


class Sac(OffPolicyActorCritic):
    settings: SacSettings

    def __init__(self, job: Job, settings: SacSettings) -> None:
        super().__init__(job, settings, outputs_per_action=2)
        self.log_alpha, wanted = new_adam(1), settings.target_entropy
        self.target_entropy = -self.width if wanted is None else wanted
        self.smooth_noise = (
            SmoothNoise(self.actor, self.width, settings.n_envs, self.rng)
            if settings.use_sde
            else None
        )

    @property
    def alpha(self) -> float:
        fixed = self.settings.ent_coef
        return math.exp(min(self.log_alpha.parameters[0], 50)) if fixed == "auto" else fixed

    def sample_actions(self, inputs: Any) -> Float32Array:
        smooth = self.smooth_noise
        noise = smooth(inputs, self.lstm_state) if smooth else self.noise(len(inputs))
        return squashed_gaussian(self.actor_outputs(inputs), noise).actions

    def after_step(self) -> None:
        if self.smooth_noise:
            frame, period = self.env.frame, self.settings.sde_sample_freq
            due = period > 0 and int(self.steps[0]) // self.settings.n_envs % period == 0
            self.smooth_noise.redraw(frame.terminated | frame.truncated | due)

    def td_targets(self, batch: Batch) -> Floats:
        noise = self.noise(len(batch.rewards))
        later = squashed_gaussian(self.actor.forward(batch.next_inputs), noise)
        next_q = self.critics.min_target(batch.next_inputs, later.actions)
        targets: Floats = batch.rewards + batch.discounts * (next_q - self.alpha * later.log_probs)
        return targets

    def update(self, batch: Batch, learning_rate: float) -> Floats:
        rows, errors = len(batch.rewards), self.update_critics(batch, learning_rate)

        deltas, sample = self.actor_deltas(batch.inputs, self.noise(rows))
        self.update_actor(batch.inputs, sample.outputs, deltas, learning_rate)

        entropy = -float(sample.log_probs.sum()) / rows
        self.log_alpha.gradients[0] = entropy - self.target_entropy
        compiled(adam_step)(self.log_alpha, learning_rate, math.inf, 1e-8)
        self.update_targets(self.settings.tau)
        self.metrics |= {"entropy": entropy, "ent_coef": self.alpha}
        return errors

    def actor_deltas(self, inputs: Any, noise: Float32Array) -> tuple[Float32Array, Sample]:
        """The gradient of the actor's loss at its outputs, by reparameterisation."""
        outputs, alpha = self.actor.forward(inputs, training=True), self.alpha
        sample = squashed_gaussian(outputs, noise)
        by_action = self.critics.action_gradient(inputs, sample.actions)
        by_mean = 2 * alpha * sample.actions - by_action * (1 - sample.actions**2)
        log_stds = outputs[:, self.width :]
        unclipped = (log_stds > _LOG_STD_MIN) & (log_stds < _LOG_STD_MAX)
        by_log_std = (by_mean * sample.shifts - alpha) * unclipped
        return np.concatenate([by_mean, by_log_std], axis=1) / len(inputs), sample

    def cloning_gradients(self, outputs: Float32Array, advised: Float32Array) -> Float32Array:
        by_mean = super().cloning_gradients(outputs[:, : self.width], advised)
        return np.hstack([by_mean, 0.1 * (outputs[:, self.width :] - _GUIDED_LOG_STD)])

    def imitate(self, experience: Experience, advised: Floats) -> None:
        self.log_alpha.parameters[0] = math.log(_GUIDED_ALPHA)
        super().imitate(experience, advised)

    def start_from(self, policy: Policy) -> None:
        self.log_alpha.parameters[0] = math.log(_GUIDED_ALPHA)
        super().start_from(policy)

    def arrays(self) -> State:
        noise = {"sde_matrices": self.smooth_noise.matrices} if self.smooth_noise else {}
        return super().arrays() | nested("temperature", self.log_alpha._asdict()) | noise
