"""Intervals that hold for skewed samples, however often a growing sample is looked at.

A mean is ruled out once betting against it would have multiplied one's stake twentyfold
(Waudby-Smith and Ramdas, 2024). By Ville's inequality the true mean ever is with a probability of
at most 5%, on each side. The bets are constant, so the samples' order does not matter.
"""

import math

import numpy as np

from rlapps.spaces import Booleans, Floats
from rlapps.stats.chunks import chunks, variance_of
from rlapps.stats.intervals import Estimate, exactly, without_interval

_LOG_WEALTH = math.log(20)
# The stake is shared among bets that suit effects of these sizes, in standard deviations.
_DEVIATES = np.linspace(-3, 3, 31)
_EFFECTS = 0.03 * np.exp(1.3 * _DEVIATES)
_LOG_SHARES = -(_DEVIATES**2) / 2 - np.logaddexp.reduce(-(_DEVIATES**2) / 2)
_MOST_AT_RISK = 0.95
_POINTS = 512
_TAIL = 25
_RARER = 10
_HEAVY = 0.4  # From here, 25 values cannot tell a tail from one with no finite variance, at 0.5.
_SKEWED = 2.0  # As an exponential distribution is.


def _histogram(samples: Floats, mean: float, scale: float) -> tuple[Floats, Floats]:
    """Each sample is split between the two nearest points, which can only lower a bet's wealth."""
    if len(samples) <= _POINTS:
        return (samples - mean) / scale, np.ones(len(samples))
    low, high = np.arcsinh((np.array([samples.min(), samples.max()]) - mean) / scale)
    step = max(high - low, 1e-6) / (_POINTS - 1)
    points, counts = np.sinh(low + step * np.arange(_POINTS)), np.zeros(_POINTS)
    for rows in chunks(len(samples)):
        standard = (samples[rows] - mean) / scale
        below = ((np.arcsinh(standard) - low) / step).astype(np.int64).clip(max=_POINTS - 2)
        above = (standard - points[below]) / np.diff(points)[below]
        counts += np.bincount(below, 1 - above, _POINTS) + np.bincount(below + 1, above, _POINTS)
    return points, counts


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
        return without_interval(mean)
    deviation = math.sqrt(variance_of(samples))
    if not (scale := max(deviation, 1e-3 * (most - least) / math.sqrt(len(samples)))):
        return exactly(mean)
    points, counts = _histogram(samples, mean, scale)
    below = _shortfall(points, counts, max((mean - least) / scale, 1e-9))
    above = _shortfall(-points, counts, max((most - mean) / scale, 1e-9))
    return Estimate(mean, mean - scale * below, mean + scale * above)


def _farthest(excesses: Floats) -> float:
    """The likely largest in ten times as many, by Hill's (1975) estimate of the tail."""
    count, largest = min(_TAIL, len(excesses) // 2), float(excesses.max(initial=0))
    if count < 3:
        return largest
    base, *top = np.partition(excesses, -count - 1)[-count - 1 :]
    heaviness = float(np.log(np.array(top) / base).mean())
    # A sample that has missed its rare large values also makes their tail look lighter.
    heaviness = min(heaviness + max(heaviness - _HEAVY, 0), 2.0)
    return float(np.clip(base * (_RARER * count) ** heaviness, largest, 2 * _RARER * largest))


def _tail(kept: Floats, excesses: Floats) -> Floats:
    """The largest of both, which are all that `_farthest` goes by."""
    floor = kept.min() if len(kept) == 2 * _TAIL else 0
    return np.sort(np.append(kept, excesses[excesses > floor]))[-2 * _TAIL :]


def plausible_range(
    rewards: Floats, usual: float, where: Booleans | None = None
) -> tuple[float, float]:
    """Where rewards can lie. With a heavy tail, that is well beyond the largest so far."""
    below, above, negative = np.zeros(0), np.zeros(0), False
    for rows in chunks(len(rewards)):
        excesses, counted = rewards[rows] - usual, True if where is None else where[rows]
        excesses *= counted
        below, above = _tail(below, -excesses), _tail(above, excesses)
        negative = negative or bool(np.any((rewards[rows] < 0) & counted))
    least, most = usual - _farthest(below), usual + _farthest(above)
    return (least if negative else max(least, 0.0)), most


def with_tail(estimate: Estimate, samples: Floats) -> Estimate:
    """A single look's interval, with room for one more far sample on the side of a long tail."""
    gaps = samples - estimate.mean
    if abs(skew := float(np.mean(gaps**3))) <= _SKEWED * float(np.mean(gaps**2)) ** 1.5:
        return estimate
    least, most = plausible_range(samples, float(np.median(samples)))
    step = ((most if skew > 0 else least) - estimate.mean) / (len(samples) + 1)
    low, high = estimate.low + min(step, 0), estimate.high + max(step, 0)
    return Estimate(estimate.mean, low, high)
