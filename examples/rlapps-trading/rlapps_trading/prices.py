"""A series of prices, and an invented one for trying the task out."""

from datetime import date
from typing import NamedTuple

import numpy as np

from rlapps.api import Floats

DAYS_A_YEAR, DAY_MS = 365.25, 86_400_000


def day_of(when: date) -> int:
    return (when - date(1970, 1, 1)).days


def spelled(day: float) -> str:
    return str(np.datetime64(int(day), "D"))


def periods_a_year(days: Floats) -> float:
    return float((len(days) - 1) * DAYS_A_YEAR / (days[-1] - days[0]))


def warm_up(frequency: float) -> int:
    return max(round(frequency / 4), 12)


class Prices(NamedTuple):
    days: Floats  # Since 1970-01-01, rising.
    closes: Floats
    notes: tuple[str, ...] = ()


def invented() -> Prices:
    """Twelve years of a random walk with drift, and GARCH(1, 1) volatility with fat tails."""
    days = np.busday_offset([date(2010, 1, 4)], range(12 * 261)).astype(np.float64)
    shocks = np.random.default_rng(0).standard_t(6, len(days)) * np.sqrt(4 / 6)
    returns, variance = np.zeros(len(days)), 1e-4
    for i, shock in enumerate(shocks):
        returns[i] = shock * np.sqrt(variance)
        variance = 2e-6 + 0.08 * returns[i] ** 2 + 0.9 * variance
    note = "The prices are invented. Give your own with --data."
    return Prices(days, 100 * np.exp(np.cumsum(returns + 3e-4)), (note,))
