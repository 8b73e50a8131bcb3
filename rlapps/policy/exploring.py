"""How a bandit explores. Each rule is an explicit distribution, so its probabilities are true."""

from typing import Any

import numpy as np

from rlapps.policy.heads import Chooser
from rlapps.policy.manifest import BanditHead
from rlapps.spaces import Booleans, Floats, Space

_GRID = np.linspace(0, 1, 49)[:, None, None]
_CELLS_AT_ONCE = 4000


def best_of(values: Floats) -> Floats:
    """Ties share the lead, so that no candidate gains from its place in the list."""
    shares: Floats = (values >= values.max(axis=1, keepdims=True) - 1e-12).astype(np.float64)
    shares *= 1 / shares.sum(axis=1, keepdims=True)
    return shares


def _choices(means: Floats) -> Any:
    """How many are legal in each row."""
    if means.min(initial=0) > -np.inf:
        return means.shape[1]
    return (means > -np.inf).sum(axis=1, keepdims=True)


def inverse_gap(means: Floats, gamma: float) -> Floats:
    """SquareCB (Foster and Rakhlin, 2020): 1 / (choices + gamma * gap); the rest to the best."""
    probs: Floats = means.max(axis=1, keepdims=True) - means
    best = (probs <= 1e-12).astype(np.float64)
    probs *= max(gamma, 1e-300)  # An illegal choice's gap stays infinite.
    probs += _choices(means)
    np.reciprocal(probs, out=probs)
    best *= (1 - probs.sum(axis=1, keepdims=True)) / best.sum(axis=1, keepdims=True)
    probs += best
    return probs


def probability_of_being_best(means: Floats, deviations: Floats) -> Floats:
    """For independent normal beliefs, by integrating over the value of the best."""
    if len(means) > 1 and means.size > _CELLS_AT_ONCE:  # Pieces this small stay in the cache.
        half = len(means) // 2
        parts = [slice(half), slice(half, None)]
        return np.vstack([probability_of_being_best(means[p], deviations[p]) for p in parts])
    legal = means > -np.inf
    deviations = np.maximum(deviations, 1e-12)
    low, high = ((means + side * deviations).max(axis=1, keepdims=True) for side in (-4, 4))
    z = np.clip((low + _GRID * (high - low) - means) / deviations, -7, 7)
    # Page's (1977) form of the normal distribution function, good to 2e-4.
    below = 1 / (1 + np.exp(-1.5976 * z * (1 + 0.04417 * z * z)))
    middle = (below[1:] + below[:-1]) / 2
    others = middle.prod(axis=2, keepdims=True) / middle
    probs = (np.diff(below, axis=0) * others).sum(axis=0) * legal + 1e-12 * best_of(means)
    result: Floats = probs / probs.sum(axis=1, keepdims=True)
    return result


class Explorer(Chooser):
    """Its scores have a last axis of two: the mean and the deviation. Greedily, the mean wins."""

    head: BanditHead

    def __init__(self, head: BanditHead, actions: Space) -> None:
        super().__init__(head, actions)
        self.shape = (self.width, 2)

    def greedy(self, scores: Floats, masks: Booleans | None) -> Any:
        return super().greedy(scores[..., 0], masks)

    def distribution(self, scores: Floats, masks: Booleans | None, explore: bool) -> Floats:
        means, head = scores[..., 0], self.head
        if masks is not None:
            means = np.where(masks, means, -np.inf)
        if not explore:
            return super().distribution(means, masks, explore)
        if head.rule == "inverse-gap":
            probs = inverse_gap(means, head.strength)
        elif head.rule == "thompson":
            probs = probability_of_being_best(means, head.strength * scores[..., 1])
        else:
            bounded = head.rule == "upper-bound"
            probs = best_of(means + head.strength * scores[..., 1] if bounded else means)
        probs *= 1 - head.epsilon
        counts = _choices(means)
        probs += head.epsilon / counts * (means > -np.inf if np.ndim(counts) else 1)
        return probs
