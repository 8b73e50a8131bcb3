"""The gradient of the loss that `ppo` states, at the networks' outputs, as kernels."""

import math
from typing import NamedTuple

from rlapps.agents.rollouts import Rollout
from rlapps.compiled.jit import kernel
from rlapps.nn.distributions import LOG_ROOT_TWO_PI, softmax
from rlapps.spaces import Booleans, Float32Array, Floats, Integers

STATISTICS = ("policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction")
_POLICY_LOSS, _VALUE_LOSS, _ENTROPY, _KL, _CLIPPED = range(5)
# The actor's logits or means, the critic's values, and the logs of a Gaussian's deviations.
Outputs = tuple[Float32Array, Float32Array, Float32Array]


class Objective(NamedTuple):
    rollout: Rollout
    choices: Integers  # For each element of a discrete action; empty for a continuous one.
    clip_range: float
    ent_coef: float
    vf_coef: float
    normalize_advantage: bool
    sums: Floats  # Each row adds its STATISTICS.
    scratch: Floats  # Two rows, as wide as the actor's outputs.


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
    log_ratio = log_prob - rollout.log_probs[row]
    ratio, advantage = math.exp(log_ratio), (rollout.advantages[row] - moments[0]) * moments[1]
    plain, clipped = ratio * advantage, min(max(ratio, 1 - clip), 1 + clip) * advantage
    sums[_POLICY_LOSS] -= min(plain, clipped)
    sums[_KL] += ratio - 1 - log_ratio
    sums[_CLIPPED] += abs(ratio - 1) > clip
    return 0.0 if clipped < plain else float(-plain)


@kernel
def _categorical(
    logits: Float32Array,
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
def _categorical_deltas(
    objective: Objective, rows: Integers, logits: Float32Array, deltas: Float32Array
) -> None:
    rollout, moments = objective.rollout, _advantage_moments(objective, rows)
    probs, of_entropy, weight = objective.scratch[0], objective.scratch[1], 1 / len(rows)
    for i in range(len(rows)):
        mask, action = rollout.masks[rows[i]], rollout.actions[rows[i]]
        log_prob, entropy = _categorical(
            logits[i], mask, action, objective.choices, probs, of_entropy
        )
        gradient = _surrogate_gradient(objective, rows[i], log_prob, moments)
        objective.sums[_ENTROPY] += entropy
        for j in range(logits.shape[1]):
            delta = -(gradient * probs[j] + objective.ent_coef * of_entropy[j]) * weight
            deltas[i, j] = delta if abs(delta) > 1e-20 else 0.0  # Subnormals slow matmul down.


@kernel
def _gaussian_deltas(
    objective: Objective, rows: Integers, outputs: Outputs, deltas: Outputs
) -> None:
    (means, _, log_stds), (of_means, _, of_log_stds) = outputs, deltas
    actions, moments = objective.rollout.actions, _advantage_moments(objective, rows)
    precisions, noise, weight = objective.scratch[0], objective.scratch[1], 1 / len(rows)
    offset = 0.0
    for j in range(means.shape[1]):
        precisions[j], of_log_stds[j] = math.exp(-log_stds[j]), -objective.ent_coef
        offset += log_stds[j] + LOG_ROOT_TWO_PI
    objective.sums[_ENTROPY] += (offset + 0.5 * means.shape[1]) * len(rows)
    for i in range(len(rows)):
        log_prob = -offset
        for j in range(means.shape[1]):
            noise[j] = (actions[rows[i], j] - means[i, j]) * precisions[j]
            log_prob -= 0.5 * noise[j] ** 2
        gradient = _surrogate_gradient(objective, rows[i], log_prob, moments)
        for j in range(means.shape[1]):
            of_means[i, j] = gradient * noise[j] * precisions[j] * weight
            of_log_stds[j] += gradient * (noise[j] ** 2 - 1) * weight


@kernel
def ppo_deltas(objective: Objective, rows: Integers, outputs: Outputs, deltas: Outputs) -> None:
    """For one minibatch, which is those `rows` of the rollout."""
    if len(objective.choices):
        _categorical_deltas(objective, rows, outputs[0], deltas[0])
    else:
        _gaussian_deltas(objective, rows, outputs, deltas)
    values, of_values = outputs[1], deltas[1]
    for i in range(len(rows)):
        for head in range(values.shape[1]):
            error = values[i, head] - objective.rollout.returns[rows[i], head]
            of_values[i, head] = 2 * objective.vf_coef * error / len(rows)
            objective.sums[_VALUE_LOSS] += error * error
