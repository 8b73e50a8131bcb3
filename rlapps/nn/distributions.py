"""Masked categorical and diagonal Gaussian actions, for one row of a batch, in kernels."""

import math

from rlapps.compiled.jit import kernel
from rlapps.compiled.rng import Rng, normal, uniform
from rlapps.spaces import Booleans, Float32Array, Floats, Integers

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


@kernel
def softmax(logits: Float32Array, mask: Booleans, start: int, size: int, probs: Floats) -> float:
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
    logits: Float32Array, mask: Booleans, sizes: Integers, rng: Rng, probs: Floats, action: Floats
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
