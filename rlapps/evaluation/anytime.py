"""Intervals that hold for skewed samples, however often a growing sample is looked at.

A mean is ruled out once betting against it would have multiplied one's stake twentyfold
(Waudby-Smith and Ramdas, 2024). By Ville's inequality the true mean ever is with a probability of
at most 5%, on each side. The bets are constant, so the samples' order does not matter.
"""

import math

import numpy as np

from rlapps.evaluation.intervals import Estimate
from rlapps.problems.spaces import Floats

_LOG_WEALTH = math.log(20)
# The stake is shared among bets that suit effects of these sizes, in standard deviations.
_DEVIATES = np.linspace(-3, 3, 31)
_EFFECTS = 0.03 * np.exp(1.3 * _DEVIATES)
_LOG_SHARES = -(_DEVIATES**2) / 2 - np.logaddexp.reduce(-(_DEVIATES**2) / 2)
_MOST_AT_RISK = 0.95
_POINTS = 512
_TAIL = 25
_RARER = 10
_SKEWED = 2.0  # As an exponential distribution is.


def _histogram(standard: Floats) -> tuple[Floats, Floats]:
    """Each sample is split between the two nearest points, which can only lower a bet's wealth."""
    if len(standard) <= _POINTS:
        return standard, np.ones(len(standard))
    curved = np.arcsinh(standard)
    low, step = curved.min(), max(np.ptp(curved), 1e-6) / (_POINTS - 1)
    points = np.sinh(low + step * np.arange(_POINTS))
    below = ((curved - low) / step).astype(np.int64).clip(max=_POINTS - 2)
    above = (standard - points[below]) / np.diff(points)[below]
    counts = np.bincount(below, 1 - above, _POINTS) + np.bincount(below + 1, above, _POINTS)
    return points, counts.astype(np.float64)


def _shortfall(points: Floats, counts: Floats, reach: float) -> float:
    """How far below 0 the mean may be, if no sample can be more than `reach` below 0."""
    reach = max(reach, -float(points.min()))
    kept, ruled_out = 0.0, reach
    for _ in range(26):
        gap = (kept + ruled_out) / 2
        bets = np.minimum(_EFFECTS, _MOST_AT_RISK / (reach - gap))
        wealth = np.logaddexp.reduce(
            _LOG_SHARES + np.log1p(bets[:, None] * (points + gap)) @ counts
        )
        kept, ruled_out = (kept, gap) if wealth > _LOG_WEALTH else (gap, ruled_out)
    return ruled_out


def confidence_sequence(samples: Floats, least: float, most: float) -> Estimate:
    """For the mean of samples that can only lie from `least` to `most`."""
    mean = float(samples.mean())
    if len(samples) < 2:
        return Estimate(mean, -math.inf, math.inf)
    if not (scale := max(float(samples.std()), 1e-3 * (most - least) / math.sqrt(len(samples)))):
        return Estimate(mean, mean, mean)
    points, counts = _histogram((samples - mean) / scale)
    below = _shortfall(points, counts, max((mean - least) / scale, 1e-9))
    above = _shortfall(-points, counts, max((most - mean) / scale, 1e-9))
    return Estimate(mean, mean - scale * below, mean + scale * above)


def _farthest(excesses: Floats) -> float:
    """The likely largest in ten times as many, by Hill's (1975) estimate of the tail."""
    count, largest = min(_TAIL, len(excesses) // 2), float(excesses.max(initial=0))
    if count < 3:
        return largest
    base, *top = np.partition(excesses, -count - 1)[-count - 1 :]
    heaviness = min(float(np.log(np.array(top) / base).mean()), 2.0)
    return float(np.clip(base * (_RARER * count) ** heaviness, largest, _RARER * largest))


def plausible_range(rewards: Floats, usual: float) -> tuple[float, float]:
    """Where rewards can lie. With a heavy tail, that is well beyond the largest so far."""
    below, above = usual - rewards[rewards < usual], rewards[rewards > usual] - usual
    least, most = usual - _farthest(below), usual + _farthest(above)
    return (0.0 if least < 0 <= rewards.min(initial=0) else least), most


def with_tail(estimate: Estimate, samples: Floats) -> Estimate:
    """A single look's interval, with room for one more far sample on the side of a long tail."""
    gaps = samples - estimate.mean
    if abs(skew := float(np.mean(gaps**3))) <= _SKEWED * float(np.mean(gaps**2)) ** 1.5:
        return estimate
    least, most = plausible_range(samples, float(np.median(samples)))
    step = ((most if skew > 0 else least) - estimate.mean) / (len(samples) + 1)
    low, high = estimate.low + min(step, 0), estimate.high + max(step, 0)
    return Estimate(estimate.mean, low, high)
