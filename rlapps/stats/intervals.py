"""Means with 95% intervals."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, stdtrit

from rlapps.spaces import Floats
from rlapps.stats.chunks import chunks, variance_of


class Estimate(NamedTuple):
    """A mean, with its 95% interval."""

    mean: float
    low: float
    high: float


def exactly(value: float) -> Estimate:
    return Estimate(value, value, value)


def without_interval(value: float) -> Estimate:
    return Estimate(value, -math.inf, math.inf)


def student(samples: Floats, extra_variance: float = 0.0) -> Estimate:
    mean, count = float(samples.mean()), len(samples)
    if count < 2:
        return without_interval(mean)
    half = float(
        stdtrit(count - 1, 0.975) * math.sqrt(variance_of(samples, 1) / count + extra_variance)
    )
    return Estimate(mean, mean - half, mean + half)


def ratio_samples(numerators: Floats, denominators: Floats, out: Floats | None = None) -> Floats:
    """Samples whose mean is the ratio of the two sums, and whose spread is the delta method's."""
    ratio, usual = numerators.sum() / denominators.sum(), denominators.mean()
    out = np.empty(numerators.shape) if out is None else out
    for rows in chunks(len(out)):
        out[rows] = ratio + (numerators[rows] - ratio * denominators[rows]) / usual
    return out


def mean_of(samples: Floats) -> Estimate:
    """Student's interval; for wins and losses, Clopper and Pearson's, which stays within 0 to 1."""
    if not np.isin(samples, (0, 1)).all():
        return student(samples)
    wins, losses = samples.sum(), len(samples) - samples.sum()
    low = float(betaincinv(wins, losses + 1, 0.025)) if wins else 0.0
    high = float(betaincinv(wins + 1, losses, 0.975)) if losses else 1.0
    return Estimate(float(samples.mean()), low, high)
