"""Off-policy estimates with their intervals, and the reasons not to trust them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import stdtrit

from rlapps.evaluation.gate import LEAST_EPISODES
from rlapps.spaces import Floats
from rlapps.stats.chunks import chunks, variance_of
from rlapps.stats.intervals import Estimate, ratio_samples
from rlapps.stats.off_policy import Outcomes, Weighted, with_dates
from rlapps.tasks.dataset import Dataset
from rlapps.tasks.scoring import Measurement

LEAST_SAMPLE_SIZE = 100
_LEAST_EVENTS = 10
_MOST_UNTRIED = 0.05
_FEW, _DOMINANT = 3, 0.25


def unthinned(samples: Floats, shares: Floats | None) -> Floats:
    """Samples whose plain mean is that of all decisions, where each row stands for its share."""
    return samples if shares is None else ratio_samples(shares * samples, shares)


def one_step_samples(
    rewards: Floats, weights: Floats, direct: Floats, fitted: Floats, shares: Floats | None = None
) -> Iterator[tuple[str, Floats]]:
    """Each estimator as one number a row, whose mean is the estimate (Dudik et al., 2011).

    `direct` is the model's reward under the policy, and `fitted` that of the logged action. The
    samples overwrite those two, and each lasts only until the next. The last is dr.
    """
    for rows in chunks(len(rewards)):
        fitted[rows] = direct[rows] + weights[rows] * (rewards[rows] - fitted[rows])
    yield "dm", unthinned(direct, shares)
    weighted = np.multiply(weights, rewards, out=direct)
    yield "ips", unthinned(weighted, shares)
    above, below = (weighted, weights) if shares is None else (shares * weighted, shares * weights)
    yield "snips", ratio_samples(above, below, out=weighted) if weights.any() else weighted
    yield "dr", unthinned(fitted, shares)


def sample_size(weights: Floats) -> float:
    """Kish's: how many equally weighted rows would tell as much."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def outcomes_of(log: Dataset, values: Floats, cap: float | None) -> Outcomes:
    """`values` has one for each episode."""
    cap = cap if log.ends is None else None
    outcomes = Outcomes(values, log.units, cap, ordered=not log.is_sorted, matured=_matured(log))
    return with_dates(outcomes, log.label("time"))


def _matured(log: Dataset) -> int | None:
    """Where the latest episodes are the censored ones, they favour whatever pays soonest."""
    if log.ends is None or not (cut := log.censored[log.ends]).any():
        return None
    tenth = len(cut) // 10 + 1
    if cut[-tenth:].mean() <= 2 * cut[:tenth].mean():
        return None
    return int(np.quantile(np.flatnonzero(cut), 0.02))


def interval(
    samples: Floats, size: float, bounds: tuple[float, float], variance: float = 0.0
) -> Estimate:
    """Student's interval, after one more sample of typical weight at the nearer of the `bounds`.

    With rare rewards and heavy weights, what a log has not yet shown matters as much as its spread.
    This is the idea of Fay and Feuer's (1997) interval for weighted counts.
    """
    mean = float(samples.mean())
    variance += variance_of(samples, 1) / len(samples) if len(samples) > 1 else math.inf
    ends, quantile = [], float(stdtrit(max(len(samples) - 1, 1), 0.975))
    for bound, side in zip(bounds, (-1, 1), strict=True):
        reach = max(side * (bound - mean), 0.0)
        step = reach / (size + 1)
        half = step + quantile * math.sqrt(variance + step**2)
        ends.append(mean + side * (min(half, reach) if bounds[0] <= mean <= bounds[1] else half))
    return Estimate(mean, *ends)


def hull(estimate: Estimate, other: Estimate) -> Estimate:
    return Estimate(estimate.mean, min(estimate.low, other.low), max(estimate.high, other.high))


def untried_doubts(share: float) -> list[str]:
    if share <= _MOST_UNTRIED:
        return []
    return [f"the log never tried {min(share, 1):.0%} of what the policy would do"]


def weight_doubts(weights: Floats) -> list[str]:
    """Where the log could have done all that the policy does, the weights, by unit, average 1."""
    mean, slack = float(weights.mean()), 4 * math.sqrt(variance_of(weights) / len(weights))
    if mean - slack > 1 + _MOST_UNTRIED:
        return [f"the weights average {mean:.3g}, not 1, so the propensities seem wrong"]
    return untried_doubts(1 - mean) if mean + slack < 1 - _MOST_UNTRIED else []


def shortfall(weights: Floats) -> float:
    """The share of the policy's choices that the log clearly had no chance to make."""
    return max(1 - float(weights.mean()) - 2 * math.sqrt(variance_of(weights) / len(weights)), 0.0)


def size_doubts(size: float, outcomes: Outcomes) -> list[str]:
    """Those that a longer log would lift."""
    if size < LEAST_SAMPLE_SIZE:
        return [f"the effective sample size is {size:.0f}, under {LEAST_SAMPLE_SIZE}"]
    if outcomes.units is not None and (count := outcomes.units.max() + 1) < LEAST_EPISODES:
        return [
            f"it rests on {count} units, under {LEAST_EPISODES}. For no unit, add --column unit="
        ]
    sizes = outcomes.values - outcomes.usual
    np.abs(sizes, out=sizes)
    if (events := size * np.count_nonzero(sizes) / len(sizes)) < _LEAST_EVENTS:
        return [f"in effect it rests on only {events:.1f} clicks or other telling rewards"]
    return dominance(sizes)


def dominance(sizes: Floats) -> list[str]:
    """From each reward's distance to the usual one."""
    if _FEW * sizes.max(initial=0) <= _DOMINANT * sizes.sum():
        return []
    if len(sizes := sizes[sizes > 0]) < _LEAST_EVENTS:
        return []
    largest = np.partition(sizes, -_FEW)[-_FEW:]
    share = largest.sum() / sizes.sum()
    if share <= _DOMINANT or largest.max() <= 10 * np.median(sizes):
        return []
    return [
        f"{_FEW} rewards, of up to {largest.max():.4g}, make up {share:.0%} of all. To count a "
        "larger reward as some amount, give that with --cap"
    ]


@dataclass(frozen=True)
class Estimates:
    """`best` names the one to go by, and `weighted` is its own."""

    by_method: dict[str, Estimate]
    best: str
    weighted: Weighted
    sample_size: float | None
    doubts: list[str]
    size_doubts: list[str]
    exposed: float  # What it counts on from choices that the log would not have made.

    def measurement(self, more_doubts: list[str], unconfounded: bool) -> Measurement:
        details: dict[str, Any] = {
            "estimates": {name: value._asdict() for name, value in self.by_method.items()},
            "estimator": self.best,
            "effective_sample_size": self.sample_size,
        }
        metrics = {} if self.sample_size is None else {"effective_sample_size": self.sample_size}
        doubts, exposed = more_doubts + self.doubts, self.exposed if unconfounded else None
        return Measurement(
            self.by_method[self.best],
            metrics,
            self.weighted.samples,
            details,
            (*doubts, *self.size_doubts),
            weighted=replace(self.weighted, sound=not doubts, exposed=exposed),
        )
