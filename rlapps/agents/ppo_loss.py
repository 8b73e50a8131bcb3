"""The gradient of the loss that `ppo` states, at the networks' outputs, as kernels."""

import math
from typing import NamedTuple

import numpy as np

from rlapps.agents.action_distribution import ActionDistribution
from rlapps.agents.on_policy_settings import PpoSettings
from rlapps.agents.rollouts import Rollout
from rlapps.compiled.jit import kernel
from rlapps.nn.distributions import (
    LOG_ROOT_TWO_PI,
    Layout,
    logits_of,
    softmax,
    state_dependent_variance,
    through_logits,
)
from rlapps.spaces import Booleans, Float32Array, Floats, Integers

STATISTICS = ("policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction")
_POLICY_LOSS, _VALUE_LOSS, _ENTROPY, _KL, _CLIPPED = range(5)
ROWS, TOO_FAR, WITHIN_LIMIT = range(3)
# The actor's outputs, the critic's values, and the logs of the Gaussians' deviations.
Outputs = tuple[Float32Array, Float32Array, Float32Array]


class Objective(NamedTuple):
    rollout: Rollout
    layout: Layout
    clip_range: float
    ent_coef: float
    vf_coef: float
    normalize_advantage: bool
    kl_limit: float
    cloning: bool  # The actor's loss is minus the actions' log probability; `log_stds` are held.
    sums: Floats  # Each row adds its STATISTICS.
    counts: Integers  # Of rows; 1 once a minibatch has passed `kl_limit`; of minibatches before.
    categorical: tuple[Floats, Floats, Floats]  # Room for a number for each choice.
    gaussian: tuple[Floats, Floats, Floats]  # And for each of the `log_stds`.


def new_objective(
    rollout: Rollout, distribution: ActionDistribution, settings: PpoSettings
) -> Objective:
    def room(size: int) -> tuple[Floats, Floats, Floats]:
        return np.zeros(size), np.zeros(size), np.zeros(size)

    return Objective(
        rollout,
        distribution.layout,
        settings.clip_range,
        settings.ent_coef,
        settings.vf_coef,
        settings.normalize_advantage,
        kl_limit=1.5 * (settings.target_kl or math.inf),
        cloning=False,
        sums=np.zeros(len(STATISTICS)),
        counts=np.zeros(3, np.int64),
        categorical=room(rollout.masks.shape[1]),
        gaussian=room(distribution.deviations),
    )


@kernel
def _advantage_moments(objective: Objective, rows: Integers) -> tuple[float, float]:
    """What to subtract from a minibatch's advantages, and what to multiply them by."""
    if not objective.normalize_advantage or len(rows) < 2:
        return 0.0, 1.0
    advantages, total, squares = objective.rollout.advantages, 0.0, 0.0
    for i in range(len(rows)):
        total += advantages[rows[i]]
    mean = total / len(rows)
    for i in range(len(rows)):
        squares += (advantages[rows[i]] - mean) ** 2
    return mean, 1 / (math.sqrt(squares / (len(rows) - 1)) + 1e-8)


@kernel
def _surrogate_gradient(
    objective: Objective, row: int, log_prob: float, moments: tuple[float, float]
) -> float:
    """The derivative of the clipped loss by the action's log probability."""
    rollout, clip, sums = objective.rollout, objective.clip_range, objective.sums
    if objective.cloning:
        sums[_POLICY_LOSS] -= log_prob
        return -1.0
    log_ratio = log_prob - rollout.log_probs[row]
    ratio, advantage = math.exp(log_ratio), (rollout.advantages[row] - moments[0]) * moments[1]
    plain, clipped = ratio * advantage, min(max(ratio, 1 - clip), 1 + clip) * advantage
    sums[_POLICY_LOSS] -= min(plain, clipped)
    sums[_KL] += ratio - 1 - log_ratio
    sums[_CLIPPED] += abs(ratio - 1) > clip
    return 0.0 if clipped < plain else float(-plain)


@kernel
def _categorical(
    logits: Floats,
    mask: Booleans,
    action: Floats,
    sizes: Integers,
    probs: Floats,
    entropy_gradients: Floats,
) -> tuple[float, float]:
    """Log probability and entropy. It also writes the entropy's gradient at the logits."""
    start, log_prob, total_entropy = 0, 0.0, 0.0
    for element in range(len(sizes)):
        end = start + sizes[element]
        log_total, entropy = softmax(logits, mask, start, sizes[element], probs), 0.0
        for i in range(start, end):
            entropy -= probs[i] * (logits[i] - log_total)
        for i in range(start, end):
            entropy_gradients[i] = -probs[i] * (logits[i] - log_total + entropy)
        chosen = start + int(action[element])
        probs[chosen] -= 1  # What is left is minus the log probability's derivative.
        log_prob, total_entropy = log_prob + logits[chosen] - log_total, total_entropy + entropy
        start = end
    return log_prob, total_entropy


@kernel
def _gaussian(
    objective: Objective, row: int, means: Float32Array, offset: float
) -> tuple[float, float]:
    """Log density and entropy. It also writes each element's noise, in deviations."""
    action = objective.rollout.actions[row, len(objective.layout.choices) :]
    features, (noise, precisions, variances) = objective.rollout.features[row], objective.gaussian
    for j in range(len(means) if len(features) else 0):
        precisions[j] = 1 / math.sqrt(state_dependent_variance(features, variances, j))
        offset += LOG_ROOT_TWO_PI - math.log(precisions[j])
    log_density = -offset
    for j in range(len(means)):
        noise[j] = (action[j] - means[j]) * precisions[j]
        log_density -= 0.5 * noise[j] ** 2
    return log_density, offset + 0.5 * len(means)


@kernel
def _gaussian_deltas(
    objective: Objective,
    row: int,
    gradient: float,
    weight: float,
    of_means: Float32Array,
    of_log_stds: Float32Array,
) -> None:
    features, (noise, precisions, variances) = objective.rollout.features[row], objective.gaussian
    for j in range(len(of_means)):
        of_means[j] = gradient * noise[j] * precisions[j] * weight
        of_log_std = gradient * (noise[j] ** 2 - 1) * weight
        if not len(features):
            of_log_stds[j] += of_log_std
        # Each feature's deviation counts by its share of the variance.
        of_variance = (of_log_std - objective.ent_coef * weight) * precisions[j] ** 2
        for i in range(len(features)):
            at = j * len(features) + i
            of_log_stds[at] += of_variance * features[i] * features[i] * variances[at]


@kernel
def _prepare_gaussian(objective: Objective, log_stds: Float32Array, deltas: Float32Array) -> float:
    """What is the same for every row. It returns that part of minus the log density."""
    (_, precisions, variances), offset = objective.gaussian, 0.0
    for j in range(len(log_stds)):
        if objective.rollout.features.shape[1]:
            variances[j], deltas[j] = math.exp(2.0 * log_stds[j]), 0.0
        else:
            precisions[j], deltas[j] = math.exp(-log_stds[j]), -objective.ent_coef
            offset += log_stds[j] + LOG_ROOT_TWO_PI
    return offset


@kernel
def _actor_deltas(objective: Objective, rows: Integers, outputs: Outputs, deltas: Outputs) -> None:
    (actor, _, log_stds), (of_actor, _, of_log_stds) = outputs, deltas
    layout, rollout = objective.layout, objective.rollout
    logits, probs, of_entropy = objective.categorical
    moments, weight = _advantage_moments(objective, rows), 1 / len(rows)
    ordered, has_means = layout.means - layout.centres, layout.means < actor.shape[1]
    for j in range(ordered):
        of_log_stds[j] = 0.0
    offset = _prepare_gaussian(objective, log_stds[ordered:], of_log_stds[ordered:])
    for i in range(len(rows)):
        row, log_prob, entropy = rows[i], 0.0, 0.0
        if len(logits):
            logits_of(layout, actor[i], log_stds, logits)
            log_prob, entropy = _categorical(
                logits, rollout.masks[row], rollout.actions[row], layout.choices, probs, of_entropy
            )
        if has_means:
            log_density, spread = _gaussian(objective, row, actor[i, layout.means :], offset)
            log_prob, entropy = log_prob + log_density, entropy + spread
        gradient = _surrogate_gradient(objective, row, log_prob, moments)
        objective.sums[_ENTROPY] += entropy
        if len(logits):
            for j in range(len(logits)):
                probs[j] = -(gradient * probs[j] + objective.ent_coef * of_entropy[j]) * weight
            through_logits(layout, actor[i], log_stds, probs, of_actor[i], of_log_stds)
        if has_means:
            of_means = of_actor[i, layout.means :]
            _gaussian_deltas(objective, row, gradient, weight, of_means, of_log_stds[ordered:])
    for j in range(len(of_log_stds) if objective.cloning else 0):
        of_log_stds[j] = 0.0


@kernel
def ppo_deltas(objective: Objective, rows: Integers, outputs: Outputs, deltas: Outputs) -> None:
    """For one minibatch, which is those `rows` of the rollout."""
    counts, before = objective.counts, objective.sums[_KL]
    _actor_deltas(objective, rows, outputs, deltas)
    counts[ROWS] += len(rows)
    counts[TOO_FAR] |= objective.sums[_KL] - before > objective.kl_limit * len(rows)
    counts[WITHIN_LIMIT] += 1 - counts[TOO_FAR]
    values, of_values = outputs[1], deltas[1]
    for i in range(len(rows)):
        for head in range(values.shape[1]):
            error = values[i, head] - objective.rollout.returns[rows[i], head]
            of_values[i, head] = 2 * objective.vf_coef * error / len(rows)
            objective.sums[_VALUE_LOSS] += error * error
