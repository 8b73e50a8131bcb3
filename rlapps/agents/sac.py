"""Soft actor-critic, with its temperature tuned as it learns (Haarnoja et al., 2018)."""

import math
from typing import Any, NamedTuple

import numpy as np

from rlapps.agents.learner import Job
from rlapps.agents.off_policy import Batch
from rlapps.agents.settings import SacSettings
from rlapps.agents.twin_critics import TwinCritics
from rlapps.compiled.jit import compiled
from rlapps.envs.state import State, nested
from rlapps.nn import dense
from rlapps.nn.distributions import LOG_ROOT_TWO_PI
from rlapps.spaces import Float32Array, Floats

_LEAST_LOG_STD, _MOST_LOG_STD = -20, 2


class Draw(NamedTuple):
    actions: Float32Array
    log_densities: Float32Array
    shifts: Float32Array  # What the noise added before squashing.


def squashed_draw(outputs: Float32Array, noise: Float32Array) -> Draw:
    """The outputs are the means, then the logs of the deviations."""
    width = noise.shape[1]
    log_stds = np.minimum(np.maximum(outputs[:, width:], _LEAST_LOG_STD), _MOST_LOG_STD)
    shifts = np.exp(log_stds) * noise
    raw = outputs[:, :width] + shifts
    # This is log(1 - tanh(raw) ** 2), in a form that holds where tanh rounds to 1.
    squeeze = 2 * (math.log(2) - abs(raw) - np.log1p(np.exp(-2 * abs(raw))))
    log_densities = (
        -(0.5 * noise * noise + log_stds + squeeze).sum(axis=1) - width * LOG_ROOT_TWO_PI
    )
    return Draw(np.tanh(raw), log_densities, shifts)


class Sac(TwinCritics):
    def __init__(self, job: Job, settings: SacSettings) -> None:
        super().__init__(job, settings, outputs_per_action=2)
        self.settings, self.log_temperature = settings, dense.new_adam(1)
        wanted = settings.target_entropy
        self.target_entropy = -self.width if wanted is None else wanted

    @property
    def temperature(self) -> float:
        fixed = self.settings.ent_coef
        return math.exp(min(self.log_temperature.parameters[0], 50)) if fixed == "auto" else fixed

    def behave(self, inputs: Any) -> Float32Array:
        return squashed_draw(self.actor.forward(inputs), self.noise(len(inputs))).actions

    def actor_deltas(self, inputs: Any, noise: Float32Array) -> tuple[Float32Array, Draw]:
        """The gradient of mean(temperature * log density - lower Q) at the actor's outputs."""
        outputs, temperature = self.actor.forward(inputs, learning=True), self.temperature
        drawn = squashed_draw(outputs, noise)
        present = np.concatenate([inputs, drawn.actions], axis=1)
        first, second = (critic.forward(present, learning=True) for critic in self.critics)
        lower = first <= second
        pull = self.critics[0].extra_gradient(lower) + self.critics[1].extra_gradient(~lower)
        by_mean = 2 * temperature * drawn.actions - pull * (1 - drawn.actions**2)
        log_stds = outputs[:, self.width :]
        free = (log_stds > _LEAST_LOG_STD) & (log_stds < _MOST_LOG_STD)
        by_log_std = (by_mean * drawn.shifts - temperature) * free
        return np.concatenate([by_mean, by_log_std], axis=1) / len(inputs), drawn

    def update(self, lesson: Batch, rate: float) -> Floats:
        rows = len(lesson.rewards)
        ahead = squashed_draw(self.actor.forward(lesson.next_inputs), self.noise(rows))
        errors = self.teach_critics(
            lesson, ahead.actions, -self.temperature * ahead.log_densities, rate
        )
        deltas, drawn = self.actor_deltas(lesson.inputs, self.noise(rows))
        self.actor.learn(deltas, rate)
        entropy = -float(drawn.log_densities.sum()) / rows
        self.log_temperature.gradients[0] = entropy - self.target_entropy
        compiled(dense.adam_step)(self.log_temperature, rate, math.inf, 1e-8)
        self.move_targets(self.tau)
        self.metrics |= {"entropy": entropy, "ent_coef": self.temperature}
        return errors

    def arrays(self) -> State:
        return super().arrays() | nested("temperature", self.log_temperature._asdict())
