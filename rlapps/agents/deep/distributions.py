"""Masked categorical and diagonal Gaussian actions, for one row of a batch, in kernels."""

import math

from rlapps.agents.deep.products import Singles
from rlapps.compiled.jit import kernel
from rlapps.compiled.rng import Rng, normal, uniform
from rlapps.problems.spaces import Booleans, Floats, Integers

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


@kernel
def softmax(logits: Singles, mask: Booleans, start: int, size: int, chances: Floats) -> float:
    """Write the chances of one element's choices, and return the log of their normaliser."""
    top, total = -math.inf, 0.0
    for i in range(start, start + size):
        if mask[i]:
            top = max(top, logits[i])
    for i in range(start, start + size):
        chances[i] = math.exp(logits[i] - top) if mask[i] else 0.0
        total += chances[i]
    for i in range(start, start + size):
        chances[i] /= total
    return top + math.log(total)


@kernel
def sample_choices(
    logits: Singles, mask: Booleans, sizes: Integers, rng: Rng, chances: Floats, action: Floats
) -> float:
    """Write an action, and return its log probability."""
    start, log_chance = 0, 0.0
    for element in range(len(sizes)):
        log_total = softmax(logits, mask, start, sizes[element], chances)
        left, chosen = uniform(rng), start
        for i in range(start, start + sizes[element]):
            if mask[i]:
                chosen, left = i, left - chances[i]
                if left < 0:
                    break
        action[element] = chosen - start
        log_chance += logits[chosen] - log_total
        start += sizes[element]
    return log_chance


@kernel
def sample_gaussian(means: Singles, log_stds: Singles, rng: Rng, action: Floats) -> float:
    log_density = 0.0
    for i in range(len(means)):
        noise = normal(rng)
        action[i] = means[i] + math.exp(log_stds[i]) * noise
        log_density -= 0.5 * noise * noise + log_stds[i] + LOG_ROOT_TWO_PI
    return log_density
