"""Comparing two estimates from the same log: by unit, and in a way that holds at every look."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.spaces import Booleans, Floats
from rlapps.stats.anytime import confidence_sequence, plausible_range
from rlapps.stats.chunks import chunks, totals_by, variance_of
from rlapps.stats.intervals import Estimate, ratio_samples

_DAY_MS = 86_400_000
_SHORTEST_PART = 200
_Z_REVERSED, _Z_CHANGED = 2.33, 2.8
_Z_SEQUENCE, _Z_POWER = 3.0, 0.84
_LEAST_LIFT = 0.02  # Of the rival's score.


@dataclass(frozen=True, eq=False)
class Outcomes:
    """What a log's decisions or episodes earned, in their order. Every policy shares them."""

    values: Floats
    units: NDArray[np.int32] | None = None  # Numbered from 0.
    cap: float | None = None  # On the size of a value, if the user declared one.
    days: float | None = None  # From the first to the last, if the log has dates.
    ordered: bool = True  # Whether the last are the latest.
    timed: bool = False  # Whether a column says so, and not only the file's order.
    matured: int | None = None  # How many began early enough to show all of their rewards.

    @cached_property
    def usual(self) -> float:
        return float(np.median(self.values[:: 1 + len(self.values) // 100_000]))

    def range_within(self, rows: Booleans | None) -> tuple[float, float]:
        least, most = plausible_range(self.values, self.usual, rows)
        if self.cap is not None:
            return (-self.cap if least < 0 else least), (self.cap if most > 0 else most)
        return least, most

    @cached_property
    def range(self) -> tuple[float, float]:
        """A log with no click still allows for one."""
        least, most = self.range_within(None)
        return (0.0, 1.0) if least == most and least in (0, 1) else (least, most)

    def by_unit(self, samples: Floats, first: int = 0, last: int | None = None) -> Floats:
        """Independent samples, with the mean of those from `first` to `last`."""
        if self.units is None:
            return samples[first:last]
        units = self.units[first:last]
        sizes = self._sizes if len(units) == len(self.units) else totals_by(units)
        totals, there = totals_by(units, samples[first:last]), sizes > 0
        if not there.all():
            totals, sizes = totals[there], sizes[there]
        return ratio_samples(totals, sizes, out=totals)

    @cached_property
    def _sizes(self) -> Any:
        return None if self.units is None else totals_by(self.units).astype(np.int32)


@dataclass(frozen=True, eq=False)
class Weighted:
    """An estimate as the mean of `samples`, each of which moves with its outcome by `weights`."""

    outcomes: Outcomes
    samples: Floats
    weights: Floats | float
    slack: float = 0.0  # How far the truth may lie from it for other reasons than chance.
    # The part of it that a hidden confounder could inflate, if the user assumed there is none.
    exposed: float | None = None
    sound: bool = True  # If not, more of the same log would give no verdict either.


def limits_of_gaps(ours: Weighted, theirs: Weighted) -> tuple[Floats, float, float]:
    """The differences by unit, and the least and the most that one of them could have been."""
    outcomes, gaps = ours.outcomes, ours.samples - theirs.samples
    first, second = (np.broadcast_to(side.weights, gaps.shape) for side in (ours, theirs))
    # One arm's heavy tail may hide in the bulk of another's rewards.
    arms = first > second, first < second
    ranges = [outcomes.range, *map(outcomes.range_within, arms)]
    least, most = math.inf, -math.inf
    for rows in chunks(len(gaps)):
        leverage = first[rows] - second[rows]
        for extreme in (min(r[0] for r in ranges), max(r[1] for r in ranges)):
            possible = gaps[rows] + leverage * (extreme - outcomes.values[rows])
            least, most = min(least, float(possible.min())), max(most, float(possible.max()))
    samples = outcomes.by_unit(gaps)
    mean, share = float(samples.mean()), len(samples) / len(gaps)
    least, most = (mean + share * (end - mean) for end in (least, most))
    if outcomes.units is not None or not any(arm.any() for arm in arms):
        # A large unit could as well have been in the other arm.
        widest = max(float(samples.max()) - mean, mean - float(samples.min()))
        least, most = min(least, mean - widest), max(most, mean + widest)
    return samples, least, most


def difference(ours: Weighted, theirs: Weighted) -> Estimate:
    mean, low, high = confidence_sequence(*limits_of_gaps(ours, theirs))
    slack = float(ours.slack + theirs.slack)
    return Estimate(mean, low - slack, high + slack)


def level(estimate: Weighted) -> Estimate:
    """The estimate itself, with an interval that holds at every look."""
    zeros = np.zeros(len(estimate.samples))
    return difference(estimate, Weighted(estimate.outcomes, zeros, 0.0))


def _mean_and_variance(samples: Floats) -> tuple[float, float]:
    variance = variance_of(samples, 1) / len(samples) if len(samples) > 1 else math.inf
    return float(samples.mean()), variance


def latest_reversal(ours: Weighted, theirs: Weighted, sign: int) -> tuple[int, float] | None:
    """The size and the difference of a latest part in which the difference lacks this `sign`.

    The latest half, quarter and so on are tried. One counts if it clearly has the other sign, or
    has it after a clear change.
    """
    outcomes, gaps = ours.outcomes, sign * (ours.samples - theirs.samples)
    count = len(gaps) if outcomes.matured is None else outcomes.matured
    size, found, clearest = count / 2, None, 0.0
    overall = _mean_and_variance(outcomes.by_unit(gaps))[1]
    while size >= _SHORTEST_PART and outcomes.ordered:
        first, size = count - int(size), size / 2
        if gaps[first:count].mean() >= -1e-12 * abs(outcomes.range[1]):
            continue
        mean, variance = _mean_and_variance(outcomes.by_unit(gaps, first, count))
        # A short part may have had no reward yet, and so hide its spread.
        variance = max(variance, overall * len(gaps) / (count - first))
        clarity = -mean / math.sqrt(variance + 1e-300) - _Z_REVERSED
        if outcomes.timed:
            before, spread = _mean_and_variance(outcomes.by_unit(gaps, 0, first))
            change = (before - mean) / math.sqrt(variance + spread + 1e-300)
            clarity = max(clarity, change - _Z_CHANGED)
        if clarity > clearest:
            found, clearest = (count - first, sign * mean), clarity
    return found


class Power(NamedTuple):
    """A lift is detected if it gets a verdict four times in five."""

    detectable_lift: float
    lift: float  # The one that the rest is for.
    more_samples: int
    more_days: int | None


def power_of(gap: Estimate, outcomes: Outcomes, rival: float) -> Power | None:
    """For the lift that was estimated, unless that is next to nothing."""
    detectable = (gap.mean - gap.low) * (1 + _Z_POWER / _Z_SEQUENCE)
    if not 0 < detectable < math.inf:
        return None
    lift = min(max(abs(gap.mean), _LEAST_LIFT * abs(rival), detectable / 30), detectable / 1.2)
    growth = (detectable / lift) ** 2 - 1
    more = int(float(f"{growth * len(outcomes.values):.2g}")) or 1
    days = math.ceil(float(f"{growth * outcomes.days:.2g}")) if outcomes.days else None
    return Power(detectable, lift, more, days)


def e_value(gap: Estimate, ours: Weighted, theirs: Weighted) -> float | None:
    """How strong a hidden confounder must be to bring the interval to 0, as a risk ratio with both
    the choice and the reward (VanderWeele and Ding, 2017). None unless that was assumed away.
    """
    if ours.exposed is None:
        return None
    exposed = ours.exposed + (theirs.exposed or 0.0)
    if gap.low > 0:
        bias = exposed / max(exposed - gap.low, 1e-3 * gap.low)
    else:
        bias = 1 + max(-gap.high, 0) / max(exposed, 1e-3 * abs(gap.high), 1e-300)
    bias = max(bias, 1.0)
    return bias + math.sqrt(bias * (bias - 1))


class Conclusion(NamedTuple):
    doubts: list[str]
    notes: list[str]
    details: dict[str, Any]  # For the result's JSON.


def _power_in_words(power: Power, rival: float, sample: str) -> str:
    share = f" ({power.detectable_lift / abs(rival):.1%})" if rival else ""
    days = f", or {power.more_days:,} more day(s) at this rate" if power.more_days else ""
    return (
        f"This log can detect a lift of about {power.detectable_lift:.2g}{share}. A lift of "
        f"{power.lift:.2g} needs about {power.more_samples:,} more {sample}s{days}."
    )


def conclusion(
    gap: Estimate, ours: Weighted, theirs: Weighted, name: str, sample: str
) -> Conclusion:
    """`gap` is the difference from the rival, whose name is `name`."""
    found, clear = Conclusion([], [], {"power": None}), gap.low > 0 or gap.high < 0
    if not (ours.sound and theirs.sound):
        return found
    if reversal := latest_reversal(ours, theirs, -1 if gap.high < 0 else 1):
        size, mean = reversal
        found.doubts.append(
            f"on the log's latest {size:,} {sample}s it is {'better' if mean > 0 else 'worse'} "
            f"than {name}, by {abs(mean):.2g}"
        )
    rival = float(theirs.samples.mean())
    if power := power_of(gap, ours.outcomes, rival):
        found.details["power"] = power._asdict()
        if not clear:
            found.notes.append(_power_in_words(power, rival, sample))
    if (strength := e_value(gap, ours, theirs)) is not None:
        found.details["e_value"] = strength
        if clear:
            found.notes.append(
                "A hidden confounder would overturn this if it made both the choice and the "
                f"reward {strength:.2f} times as likely, beyond the features (the E-value)."
            )
    return found


def with_dates(outcomes: Outcomes, times: Floats | None) -> Outcomes:
    """`times` are in milliseconds since 1970, or in seconds, or else only give an order."""
    if times is None:
        return outcomes
    first, span = float(np.nanmin(times)), float(np.nanmax(times) - np.nanmin(times))
    day = _DAY_MS if 1e11 < first < 1e13 else _DAY_MS / 1000 if 1e8 < first < 1e10 else None
    return replace(outcomes, timed=True, days=span / day if day and span else None)
