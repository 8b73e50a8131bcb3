"""Masked categorical and diagonal Gaussian actions, for one row of a batch, in kernels."""

import math
from typing import NamedTuple

from rlapps.compiled.jit import kernel
from rlapps.compiled.rng import Rng, normal, uniform
from rlapps.spaces import Booleans, Float32Array, Floats, Integers

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class Layout(NamedTuple):
    """How an actor's outputs and `log_stds` describe an action.

    The outputs are the free logits, the ordered elements' centres, and the continuous ones' means.
    The `log_stds` are those of the ordered elements, and then those of the continuous ones.
    """

    choices: Integers  # For each discrete element.
    free: Booleans  # Whether each of its choices has a logit of its own.
    ordered: Booleans  # Whether its logits hold a Gaussian, over choices spread from -1 to 1.
    centres: int  # Where those begin among the outputs.
    means: int
    pace: float  # An ordered element's log deviation is its entry in `log_stds` times this.


@kernel
def logits_of(layout: Layout, outputs: Float32Array, log_stds: Float32Array, out: Floats) -> None:
    start, own, nth = 0, 0, 0
    for element in range(len(layout.choices)):
        size = layout.choices[element]
        for i in range(size):
            out[start + i] = outputs[own + i] if layout.free[element] else 0.0
        if layout.ordered[element]:
            centre = outputs[layout.centres + nth]
            precision = math.exp(-2.0 * layout.pace * log_stds[nth])
            for i in range(size):
                out[start + i] -= 0.5 * precision * (i * (2 / (size - 1)) - 1 - centre) ** 2
            nth += 1
        start, own = start + size, own + size * layout.free[element]


@kernel
def through_logits(
    layout: Layout,
    outputs: Float32Array,
    log_stds: Float32Array,
    of_logits: Floats,
    of_outputs: Float32Array,
    of_log_stds: Float32Array,
) -> None:
    """From a gradient at the logits, set the one at the outputs and add to that of `log_stds`."""
    start, own, nth = 0, 0, 0
    for element in range(len(layout.choices)):
        size = layout.choices[element]
        for i in range(size * layout.free[element]):
            of_outputs[own + i] = _normal_or_zero(of_logits[start + i])
        if layout.ordered[element]:
            centre = outputs[layout.centres + nth]
            precision = math.exp(-2.0 * layout.pace * log_stds[nth])
            first, second = 0.0, 0.0
            for i in range(size):
                gap = i * (2 / (size - 1)) - 1 - centre
                first += of_logits[start + i] * gap
                second += of_logits[start + i] * gap * gap
            of_outputs[layout.centres + nth] = _normal_or_zero(first * precision)
            of_log_stds[nth] += second * precision * layout.pace
            nth += 1
        start, own = start + size, own + size * layout.free[element]


@kernel
def _normal_or_zero(delta: float) -> float:
    return delta if abs(delta) > 1e-20 else 0.0  # Subnormals slow matmul down.


@kernel
def softmax(logits: Floats, mask: Booleans, start: int, size: int, probs: Floats) -> float:
    """Write the probabilities of one element's choices, and return the log of their normaliser."""
    top, total = -math.inf, 0.0
    for i in range(start, start + size):
        if mask[i]:
            top = max(top, logits[i])
    for i in range(start, start + size):
        probs[i] = math.exp(logits[i] - top) if mask[i] else 0.0
        total += probs[i]
    for i in range(start, start + size):
        probs[i] /= total
    return top + math.log(total)


@kernel
def sample_choices(
    logits: Floats, mask: Booleans, sizes: Integers, rng: Rng, probs: Floats, action: Floats
) -> float:
    """Write an action, and return its log probability."""
    start, log_prob = 0, 0.0
    for element in range(len(sizes)):
        log_total = softmax(logits, mask, start, sizes[element], probs)
        left, chosen = uniform(rng), start
        for i in range(start, start + sizes[element]):
            if mask[i]:
                chosen, left = i, left - probs[i]
                if left < 0:
                    break
        action[element] = chosen - start
        log_prob += logits[chosen] - log_total
        start += sizes[element]
    return log_prob


@kernel
def sample_gaussian(means: Float32Array, log_stds: Float32Array, rng: Rng, action: Floats) -> float:
    log_density = 0.0
    for i in range(len(means)):
        noise = normal(rng)
        action[i] = means[i] + math.exp(log_stds[i]) * noise
        log_density -= 0.5 * noise * noise + log_stds[i] + LOG_ROOT_TWO_PI
    return log_density


@kernel
def state_dependent_variance(features: Float32Array, variances: Floats, element: int) -> float:
    """Of the noise `features @ weights`, whose weights have those variances."""
    total, first = 0.0, element * len(features)
    for i in range(len(features)):
        total += features[i] * features[i] * variances[first + i]
    return total


@kernel
def sample_state_dependent(
    means: Float32Array, features: Float32Array, variances: Floats, draws: Floats, action: Floats
) -> float:
    """`draws` are standard normal, one for each of the `variances`. They last for many steps."""
    log_density = 0.0
    for element in range(len(means)):
        noise, first = 0.0, element * len(features)
        for i in range(len(features)):
            noise += features[i] * math.sqrt(variances[first + i]) * draws[first + i]
        variance = state_dependent_variance(features, variances, element)
        action[element] = means[element] + noise
        log_density -= 0.5 * (noise * noise / variance + math.log(variance)) + LOG_ROOT_TWO_PI
    return log_density
