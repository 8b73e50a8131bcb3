"""Elo ratings from a tournament, with intervals."""

import math
from collections.abc import Mapping

import numpy as np
from scipy.special import expit

from rlapps.api import Floats
from rlapps.api.scoring import Estimate

_POINTS = 400 / math.log(10)


def ratings(count: int, results: Mapping[tuple[int, int], Floats]) -> list[Estimate]:
    """The Bradley-Terry model by maximum likelihood, with a mean rating of 0.

    `results` holds the first player's score in each game of a pair: 1, 0.5 or 0. Each pair gains
    one drawn game, so that a player who wins every game still has a finite rating.
    """
    games, scores = np.zeros((2, count, count))
    for (first, second), shares in results.items():
        games[first, second] = games[second, first] = len(shares) + 1
        scores[first, second] = shares.sum() + 0.5
        scores[second, first] = len(shares) - shares.sum() + 0.5
    strengths = np.zeros(count)
    for _ in range(200):  # Newton's method, with steps short enough not to overshoot.
        probs = expit(strengths[:, None] - strengths)
        weights = games * probs * (1 - probs)
        covariance = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights, 1e-10)
        step = covariance.dot((scores - games * probs).sum(axis=1))
        strengths += step / max(1, abs(step).max())
        if abs(step).max() < 1e-9:
            break
    centres, halves = _POINTS * strengths, 1.96 * _POINTS * np.sqrt(covariance.diagonal())
    return [
        Estimate(c, c - h, c + h) for c, h in zip(centres.tolist(), halves.tolist(), strict=True)
    ]
