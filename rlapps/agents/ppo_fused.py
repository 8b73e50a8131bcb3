"""PPO's update for small networks on a CPU: the gradient of `ppo_torch.loss`, written out."""

import math
from typing import NamedTuple

import numpy as np

from rlapps.agents.rollouts import Rollout
from rlapps.compiled.jit import array_kernel, kernel
from rlapps.nn.dense import Adam, Dense, adam_step, backward, forward, output_deltas
from rlapps.nn.distributions import LOG_ROOT_TWO_PI, softmax
from rlapps.spaces import Booleans, Float32Array, Floats, Integers

ADAM_EPSILON = 1e-5
STATISTICS = ("policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction")
_POLICY_LOSS, _VALUE_LOSS, _ENTROPY, _KL, _CLIPPED = range(5)


class Networks(NamedTuple):
    actor: Dense
    critic: Dense
    choices: Integers  # For each element of a discrete action; empty for a continuous one.
    log_stds: Float32Array
    log_std_gradients: Float32Array


class Objective(NamedTuple):
    clip_range: float
    ent_coef: float
    vf_coef: float
    max_grad_norm: float
    normalize_advantage: bool


@kernel
def _surrogate_slope(log_ratio: float, advantage: float, clip: float, sums: Floats) -> float:
    """The derivative of the clipped loss by the action's log probability."""
    ratio = math.exp(log_ratio)
    plain, clipped = ratio * advantage, min(max(ratio, 1 - clip), 1 + clip) * advantage
    sums[_POLICY_LOSS] -= min(plain, clipped)
    sums[_KL] += ratio - 1 - log_ratio
    sums[_CLIPPED] += abs(ratio - 1) > clip
    return 0.0 if clipped < plain else -plain


@kernel
def _categorical(
    logits: Float32Array,
    mask: Booleans,
    action: Floats,
    sizes: Integers,
    probs: Floats,
    spread: Floats,
) -> tuple[float, float]:
    """Log probability and entropy. `spread` gets the entropy's derivative by each logit."""
    start, log_prob, total_entropy = 0, 0.0, 0.0
    for element in range(len(sizes)):
        end = start + sizes[element]
        log_total, entropy = softmax(logits, mask, start, sizes[element], probs), 0.0
        for i in range(start, end):
            entropy -= probs[i] * (logits[i] - log_total)
        for i in range(start, end):
            spread[i] = -probs[i] * (logits[i] - log_total + entropy)
        chosen = start + int(action[element])
        probs[chosen] -= 1  # What is left is minus the log probability's derivative.
        log_prob, total_entropy = log_prob + logits[chosen] - log_total, total_entropy + entropy
        start = end
    return log_prob, total_entropy


@kernel
def _advantage_moments(
    objective: Objective, rollout: Rollout, rows: Integers
) -> tuple[float, float]:
    """What to subtract from a minibatch's advantages, and what to multiply them by."""
    if not objective.normalize_advantage or len(rows) < 2:
        return 0.0, 1.0
    total = squares = 0.0
    for i in range(len(rows)):
        total += rollout.advantages[rows[i]]
    mean = total / len(rows)
    for i in range(len(rows)):
        squares += (rollout.advantages[rows[i]] - mean) ** 2
    return mean, 1 / (math.sqrt(squares / (len(rows) - 1)) + 1e-8)


@kernel
def _discrete_deltas(
    nets: Networks,
    objective: Objective,
    rollout: Rollout,
    rows: Integers,
    logits: Float32Array,
    deltas: Float32Array,
    scratch: Floats,
    sums: Floats,
) -> None:
    mean, scale = _advantage_moments(objective, rollout, rows)
    probs, spread, share = scratch[0], scratch[1], 1 / len(rows)
    for i in range(len(rows)):
        row = rows[i]
        mask, action = rollout.masks[row], rollout.actions[row]
        log_prob, entropy = _categorical(logits[i], mask, action, nets.choices, probs, spread)
        log_ratio, advantage = log_prob - rollout.log_probs[row], rollout.advantages[row]
        slope = _surrogate_slope(log_ratio, (advantage - mean) * scale, objective.clip_range, sums)
        sums[_ENTROPY] += entropy
        for j in range(logits.shape[1]):
            delta = -(slope * probs[j] + objective.ent_coef * spread[j]) * share
            deltas[i, j] = delta if abs(delta) > 1e-20 else 0.0  # Subnormals slow products down.


@kernel
def _gaussian_deltas(
    nets: Networks,
    objective: Objective,
    rollout: Rollout,
    rows: Integers,
    means: Float32Array,
    deltas: Float32Array,
    scratch: Floats,
    sums: Floats,
) -> None:
    mean, scale = _advantage_moments(objective, rollout, rows)
    precisions, noise, share = scratch[0], scratch[1], 1 / len(rows)
    offset = 0.0
    for j in range(means.shape[1]):
        precisions[j], nets.log_std_gradients[j] = math.exp(-nets.log_stds[j]), -objective.ent_coef
        offset += nets.log_stds[j] + LOG_ROOT_TWO_PI
    sums[_ENTROPY] += (offset + 0.5 * means.shape[1]) * len(rows)
    for i in range(len(rows)):
        row, log_density = rows[i], -offset
        for j in range(means.shape[1]):
            noise[j] = (rollout.actions[row, j] - means[i, j]) * precisions[j]
            log_density -= 0.5 * noise[j] ** 2
        log_ratio, advantage = log_density - rollout.log_probs[row], rollout.advantages[row]
        slope = _surrogate_slope(log_ratio, (advantage - mean) * scale, objective.clip_range, sums)
        for j in range(means.shape[1]):
            deltas[i, j] = slope * noise[j] * precisions[j] * share
            nets.log_std_gradients[j] += slope * (noise[j] ** 2 - 1) * share


@array_kernel
def _first_inputs(rollout: Rollout, rows: Integers, width: int) -> Float32Array:
    inputs = np.empty((len(rows), width), np.float32)
    for i in range(len(rows)):
        for j in range(width):
            inputs[i, j] = rollout.inputs[rows[i], j]
    return inputs


@array_kernel
def gradients(
    nets: Networks, objective: Objective, rollout: Rollout, rows: Integers, sums: Floats
) -> None:
    """Set every gradient for one minibatch, and add its statistics to `sums`."""
    inputs = _first_inputs(rollout, rows, nets.actor.sizes[0])
    outputs, deltas = forward(nets.actor, inputs), output_deltas(nets.actor, len(rows))
    scratch = np.empty((2, outputs.shape[1]))
    if len(nets.choices):
        _discrete_deltas(nets, objective, rollout, rows, outputs, deltas, scratch, sums)
    else:
        _gaussian_deltas(nets, objective, rollout, rows, outputs, deltas, scratch, sums)
    backward(nets.actor, inputs, 0)

    if nets.critic.sizes[0] > inputs.shape[1]:  # A central critic sees more than the actor.
        inputs = _first_inputs(rollout, rows, nets.critic.sizes[0])
    values, deltas = forward(nets.critic, inputs), output_deltas(nets.critic, len(rows))
    for i in range(len(rows)):
        for head in range(values.shape[1]):
            error = values[i, head] - rollout.returns[rows[i], head]
            deltas[i, head] = 2 * objective.vf_coef * error / len(rows)
            sums[_VALUE_LOSS] += error * error
    backward(nets.critic, inputs, 0)


@array_kernel
def update(
    nets: Networks,
    adam: Adam,
    objective: Objective,
    rollout: Rollout,
    orders: Integers,
    batch_size: int,
    rate: float,
) -> Floats:
    """An epoch for each row of `orders`. It returns the sums of the STATISTICS."""
    sums = np.zeros(len(STATISTICS))
    for epoch in range(len(orders)):
        for start in range(0, orders.shape[1], batch_size):
            gradients(nets, objective, rollout, orders[epoch, start : start + batch_size], sums)
            adam_step(adam, rate, objective.max_grad_norm, ADAM_EPSILON)
    return sums
