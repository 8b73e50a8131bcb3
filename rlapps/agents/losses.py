"""The losses that agents share, each as its gradient at a network's outputs."""

from typing import Any, NamedTuple

import numpy as np

from rlapps.compiled.jit import compiled, vector_kernel
from rlapps.spaces import Booleans, Float32Array, Floats, Integers

f32 = np.float32


class Batch(NamedTuple):
    """Transitions, ready for the networks. Continuous actions run from -1 to 1."""

    inputs: Any
    actions: Any
    rewards: Floats
    discounts: Floats  # 0 after a true ending. A time limit is not one, and keeps bootstrapping.
    next_inputs: Any
    next_masks: Any
    weights: Floats  # Of each row in the loss; they add up to 1 unless replay is prioritised.
    masks: Booleans | None = None


def masked(scores: Any, masks: Booleans | None) -> Any:
    return scores if masks is None else np.where(masks, scores, -np.inf)


def softmax(logits: Any) -> Any:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def huber_gradients(estimates: Any, targets: Any) -> Any:
    """Of gap^2 / 2 up to a gap of 1, and of |gap| - 1/2 beyond (Huber, 1964)."""
    return (estimates - targets).clip(-1, 1)


@vector_kernel
def _quantile_huber(estimates: Float32Array, targets: Float32Array, out: Float32Array) -> None:
    for row in range(len(estimates)):
        for i in range(estimates.shape[1]):
            estimate, level, total = estimates[row, i], f32((i + 0.5) / estimates.shape[1]), f32(0)
            for j in range(targets.shape[1]):
                gap = estimate - targets[row, j]
                gap = f32(1) if gap > f32(1) else gap
                gap = f32(-1) if gap < f32(-1) else gap
                total += gap * (f32(1) - level if gap > f32(0) else level)
            out[row, i] = total / targets.shape[1]


def quantile_huber_gradients(estimates: Any, targets: Any) -> Float32Array:
    """Equation 10 of Dabney et al. (2018), by row and quantile."""
    estimates, targets = np.ascontiguousarray(estimates, f32), np.ascontiguousarray(targets, f32)
    compiled(_quantile_huber)(estimates, targets, gradients := np.empty(estimates.shape, f32))
    return gradients


def expectile_gradients(values: Floats, targets: Floats, expectile: float) -> Any:
    """Of |expectile - 1(gap < 0)| * gap^2 / 2, where gap = target - value."""
    gaps = targets - values
    return -abs(expectile - (gaps < 0)) * gaps


def cross_entropy_gradients(
    scores: Any, masks: Booleans | None, actions: Integers, sizes: Integers
) -> Any:
    """Of logsumexp(scores) - scores[action], for each element of the action."""
    ends = sizes.cumsum()
    gradients = np.hstack([*map(softmax, np.split(masked(scores, masks), ends[:-1], axis=1))])
    gradients[np.arange(len(scores))[:, None], actions + ends - sizes] -= 1
    return gradients
