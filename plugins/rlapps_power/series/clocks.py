"""From local clocks, which skip and repeat an hour, to time that runs evenly."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from rlapps.api import Booleans, Integers
from rlapps_power.series.stamps import DAY_MINUTES, Stamps

NEVER = np.iinfo(np.int64).min

# One zone for each of the common rules on when clocks change.
_RULES = (
    "UTC",
    "Europe/Brussels",
    "Europe/London",
    "Europe/Athens",
    "America/New_York",
    "Australia/Sydney",
    "Pacific/Auckland",
)


def _index(minutes: Integers) -> pd.DatetimeIndex:
    return pd.DatetimeIndex((minutes * 60).astype("datetime64[s]"))


def _minutes(index: pd.DatetimeIndex) -> Integers:
    minutes: Integers = index.tz_localize(None).to_numpy().astype("datetime64[m]").view(np.int64)
    return minutes


def _located(clock: Integers, zone: str, repeated: Booleans) -> Integers:
    """Of two rows with one time, the one that is not flagged, or the first, is in summer time."""
    index = pd.Index(clock)
    # Some files flag all of summer instead.
    trusted = repeated.any() and index.duplicated(keep=False)[repeated].all()
    first: Booleans = ~(repeated if trusted else index.duplicated())
    located = _index(clock).tz_localize(zone, ambiguous=first, nonexistent="NaT")
    return _minutes(located.tz_convert("UTC"))


def _oddities(utc: Integers) -> int:
    steps = np.diff(np.sort(utc[utc != NEVER]))
    usual = np.median(steps) if len(steps) else 0
    return int((utc == NEVER).sum() + (steps != usual).sum())


def _readings(stamps: Stamps, zone: str) -> Iterator[Integers]:
    """The ways in which files write the days on which clocks change."""
    clock, counted, repeated = stamps.minutes, stamps.counted, stamps.repeated
    yield _located(clock, zone, repeated)
    if stamps.ends:  # An interval that ends just then may read the old clock.
        just_before = _located(clock - 1, zone, repeated)
        yield just_before + (just_before != NEVER)
    if (counted >= 0).all():
        # Periods may simply run on, to 46 or 50.
        midnights, which = np.unique(clock - counted, return_inverse=True)
        starts = _located(midnights, zone, np.zeros(len(midnights), bool))[which]
        yield starts + counted * (starts != NEVER)
        # Or hour 25 is the one that came twice.
        extra = counted >= DAY_MINUTES
        for hour in (1, 2, 3) if extra.any() else ():
            yield _located(clock - extra * (DAY_MINUTES - 60 * hour), zone, extra)


def in_utc(stamps: Stamps, zone: str, filled: Booleans) -> Integers:
    """By the reading under which the `filled` rows run most evenly. A skipped time gives NEVER."""
    return min(_readings(stamps, zone), key=lambda utc: _oddities(utc[filled]))


def on_the_clock(utc: Integers, zone: str) -> Integers:
    return _minutes(_index(utc).tz_localize("UTC").tz_convert(zone))


def changing_rule(clocks: Sequence[Stamps]) -> str:
    """A zone whose changes of clock explain the most of these files' gaps and doubles."""

    def oddities(zone: str) -> int:
        return sum(min(map(_oddities, _readings(stamps, zone))) for stamps in clocks)

    # Counted periods do not show the hour of the change, and half hours are Britain's.
    british = all((stamps.counted[:4] % 60 == 30).any() for stamps in clocks)
    return min(("UTC", "Europe/London", *_RULES) if british else _RULES, key=oddities)
