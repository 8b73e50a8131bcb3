"""Comparing ways to train, from the test scores of a few seeds of each.

There are two sources of variance: the training seed, and which test episodes were drawn. All
policies share the episodes, so that part is paired.
"""

import math
from collections.abc import Callable, Sequence
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy.special import stdtrit

from rlapps.spaces import Floats
from rlapps.stats.anytime import confidence_sequence
from rlapps.stats.intervals import Estimate
from rlapps.tasks.scoring import Measurement

Verdict = Literal["better", "worse", "equal", "unclear"]

MOST_SAMPLES = 10_000
RESAMPLES = 2000
_AT_ONCE = 100


class Scored(BaseModel):
    """A Measurement as it is stored."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")

    score: Estimate
    metrics: dict[str, float] = {}
    doubts: tuple[str, ...] = ()
    samples: tuple[float, ...] = ()  # Empty for an exact score.
    pooled: bool = False  # Each sample stands for several.
    variance: float = 0.0  # Of the score, beyond what the samples show.
    reach: float | None = None  # On a log: how far one unseen reward could move the score.

    @classmethod
    def of(cls, measured: Measurement) -> Self:
        samples = np.zeros(0) if measured.samples is None else measured.samples
        reach, count = None, len(samples)
        if weighted := measured.weighted:
            least, most = weighted.outcomes.range
            samples, reach = weighted.outcomes.by_unit(samples), (most - least) / count
        if len(samples) > MOST_SAMPLES:
            # Sums of neighbours, scaled so that their mean and its variance are as before.
            starts, mean = np.arange(MOST_SAMPLES) * len(samples) // MOST_SAMPLES, samples.mean()
            samples = mean + np.add.reduceat(samples - mean, starts) * MOST_SAMPLES / len(samples)
        return cls(
            score=measured.score,
            metrics=measured.metrics,
            doubts=measured.doubts,
            samples=tuple(samples.tolist()),
            pooled=len(samples) < count,
            reach=reach,
            variance=measured.variance,
        )


class Scores(BaseModel):
    """A policy and its baselines, on the same test samples."""

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")

    policy: Scored
    baselines: dict[str, Scored]
    played: bool  # Each sample is what happened in an episode, not a term of an estimator.


Seeds = Sequence[Scored]


def _means(seeds: Seeds) -> Floats:
    return np.array([each.score.mean for each in seeds])


def _deviations(seeds: Seeds, count: int) -> Floats:
    """By seed and test sample, from the seed's own mean."""
    rows = np.array([each.samples or (0.0,) * count for each in seeds], float)
    result: Floats = rows - rows.mean(axis=1, keepdims=True)
    return result


def _count(*sides: Seeds) -> int:
    return max(len(each.samples) for side in sides for each in side)


def _unsampled(seeds: Seeds) -> float:
    """The seeds share their test, so more of them do not shrink this variance."""
    return sum(each.variance for each in seeds) / len(seeds)


def gap(ours: Seeds, theirs: Seeds = ()) -> Estimate:
    """Our mean over seeds, minus theirs, with Welch's interval over seeds and test samples.

    For a side with one policy, it is about that policy, and not about its way of training.
    """
    sides, count = [(1, ours), *[(-1, theirs)] * bool(theirs)], _count(ours, theirs)
    mean = float(sum(sign * _means(side).mean() for sign, side in sides))
    if count == 1:
        return Estimate(mean, -math.inf, math.inf)
    # Each part is a variance with its degrees of freedom.
    parts = [(_unsampled(side), math.inf) for _, side in sides]
    parts += [(_means(s).var(ddof=1) / len(s), len(s) - 1) for _, s in sides if len(s) > 1]
    if count:
        paired = np.sum([sign * _deviations(s, count).mean(axis=0) for sign, s in sides], axis=0)
        parts.append((paired.var(ddof=1) / count, count - 1))
        if reach := count * max(each.reach or 0 for _, side in sides for each in side):
            _, low, high = confidence_sequence(paired, paired.min() - reach, paired.max() + reach)
            parts[-1] = ((max(-low, high) / 1.96) ** 2, count - 1)
    variance = sum(part for part, _ in parts)
    if not variance:
        return Estimate(mean, mean, mean)
    freedom = 1 / max(sum((part / variance) ** 2 / degrees for part, degrees in parts), 1e-9)
    half = float(stdtrit(freedom, 0.975) * math.sqrt(variance))
    return Estimate(mean, mean - half, mean + half)


def verdict_of(difference: Estimate, higher_is_better: bool) -> Verdict:
    above, below = difference.low > 1e-9, difference.high < -1e-9
    if above or below:
        return "better" if above == higher_is_better else "worse"
    return "equal" if difference.high - difference.low < 1e-9 else "unclear"


def _middle_half(scores: Floats) -> Floats:
    """The mean along the last axis, without the lowest and the highest quarter."""
    count = scores.shape[-1]
    result: Floats = np.sort(scores)[..., count // 4 : count - count // 4].mean(axis=-1)
    return result


def _wins(leads: Floats, higher_is_better: bool) -> Floats:
    """A tie counts half."""
    signs = np.sign(leads) * (np.abs(leads) > 1e-9)
    result: Floats = (1 + (signs if higher_is_better else -signs)) / 2
    return result


def _bootstrap(value: Floats, draw: Callable[[np.random.Generator], Floats]) -> Estimate:
    rng = np.random.default_rng(0)
    drawn = np.concatenate([draw(rng) for _ in range(RESAMPLES // _AT_ONCE)])
    low, high = np.percentile(drawn, [2.5, 97.5])
    return Estimate(float(value), float(low), float(high))


def _over_seeds(statistic: Callable[..., Floats], *sides: Seeds) -> Estimate:
    """The stratified percentile bootstrap of Agarwal et al. (2021): each side's seeds are drawn
    from that side alone. The test samples are drawn again too, once for all sides.
    """
    count = max(_count(*sides), 1)
    tables = [(_means(side), _deviations(side, count), _unsampled(side)) for side in sides]

    def draw(rng: np.random.Generator) -> Floats:
        weights, drawn = rng.multinomial(count, np.full(count, 1 / count), _AT_ONCE) / count, []
        for means, deviations, variance in tables:
            scores = means + weights @ deviations.T + rng.normal(0, variance**0.5, (_AT_ONCE, 1))
            drawn.append(np.take_along_axis(scores, rng.integers(len(means), size=scores.shape), 1))
        return statistic(*drawn)

    return _bootstrap(statistic(*(means for means, *_ in tables)), draw)


def interquartile_mean(seeds: Seeds) -> Estimate:
    return _over_seeds(_middle_half, seeds)


def probability_of_improvement(ours: Seeds, theirs: Seeds, higher_is_better: bool) -> Estimate:
    """That a seed of ours scores better than a seed of theirs."""

    def share(first: Floats, second: Floats) -> Floats:
        leads = first[..., :, None] - second[..., None, :]
        result: Floats = _wins(leads, higher_is_better).mean(axis=(-2, -1))
        return result

    return _over_seeds(share, ours, theirs)


def curve_with_band(curves: Floats) -> Floats:
    """From scores by seed and step: at each step their interquartile mean, and its two bounds."""
    drawn = np.random.default_rng(0).integers(len(curves), size=(RESAMPLES, len(curves)))
    bounds = np.percentile(_middle_half(curves.T[:, drawn]), [2.5, 97.5], axis=1)
    return np.vstack([_middle_half(curves.T), bounds])


def _over_samples(statistic: Callable[[Floats], Floats], values: Floats) -> Estimate:
    return _bootstrap(
        statistic(values), lambda rng: statistic(rng.choice(values, (_AT_ONCE, len(values))))
    )


def episode_interquartile_mean(policy: Scored) -> Estimate:
    return _over_samples(_middle_half, np.array(policy.samples))


def episode_improvement(ours: Scored, theirs: Scored, higher_is_better: bool) -> Estimate:
    """That one policy does better than another in the same episode."""
    wins = _wins(np.subtract(ours.samples, theirs.samples), higher_is_better)
    return _over_samples(lambda drawn: drawn.mean(axis=-1), wins)
