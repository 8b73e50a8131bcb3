"""A day of second-price auctions, with traffic and prices that wander from their usual shape.

Each auction has a predicted click rate, and a price: the best rival bid. We bid the rate times our
bid per click. What is drawn never depends on the bids, so every policy meets the same day.
"""

import math
from functools import cache
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from rlapps.api import Booleans, Dynamics, Floats, Settings, integer, kernel, normal, uniform
from rlapps.api.kernels import Rng
from rlapps_ads.pacing.operations import (
    BUDGET,
    HOUR,
    INTERVALS,
    LAST_AUCTIONS,
    LAST_BID,
    LAST_SPEND,
    LEFT,
)

MEASURES = ("spend",)

_POOL = 2**16  # Each interval takes a run of these auctions, at its own price level.
_MOST_SIMULATED = 50_000  # On a usual day. Beyond it, each auction stands for several.
# Deviations of logs at a volatility of 1: of a whole day, and of the wandering within it.
_DAY_TRAFFIC, _DAY_PRICE, _DRIFT_TRAFFIC, _DRIFT_PRICE = 0.2, 0.2, 0.15, 0.15
_MEMORY = 0.9  # Of the wandering, from one interval to the next.
_SURGE_PROB, _SURGE = 0.01, 0.4  # A rival campaign starts, and lifts the log price.
_BUDGET_RANGE = 1.5  # Each day's budget is the usual one, times or over up to this.

_Hourly = Annotated[
    tuple[Annotated[float, Field(ge=1e-3, le=1e12)], ...], Field(min_length=24, max_length=24)
]
_TRAFFIC = (5, 3, 2, 2, 2, 3, 5, 8, 10, 11, 11, 11, 12, 12, 11, 11, 11, 12, 13, 14, 15, 14, 11, 8)
_PRICES = (10, 9, 8, 8, 8, 9, 10, 11, 12, 12, 12, 11, 11, 11, 10, 10, 10, 10, 11, 11, 11, 10, 9, 8)


class Options(Settings):
    budget: float = Field(1000.0, ge=1e-3, le=1e12, description="Of a usual day, in your currency")
    auctions: int = Field(2_000_000, ge=1000, le=10**11, description="On a usual day")
    cpm: float = Field(3.0, ge=1e-6, le=1e9, description="The mean price of 1,000 auctions")
    click_rate: float = Field(0.002, ge=1e-7, le=0.5, description="The mean predicted one")
    hourly_traffic: _Hourly = Field(_TRAFFIC, description="24 numbers from midnight, on any scale")
    hourly_prices: _Hourly = Field(_PRICES, description="24 numbers from midnight, on any scale")
    volatility: float = Field(1.0, ge=0, le=3, description="Scales every departure from the usual")
    price_level: float = Field(
        1.0, ge=0.01, le=100, description="Scales real prices, unknown to the plan"
    )
    max_bid: float | None = Field(
        None, gt=0, description="Per click; by default 5 times the usual bid"
    )
    max_interval_share: float = Field(
        0.1, ge=0.02, le=1, description="The most of the budget to spend in 15 minutes"
    )


class Market(NamedTuple):
    clicks: Floats  # The pool's predicted click rates.
    prices: Floats  # Its prices, at a level of 1.
    traffic: Floats  # Simulated auctions on a usual day, by interval.
    levels: Floats  # Usual price levels, by interval.
    weight: float  # How many real auctions each simulated one stands for.
    budget: float
    volatility: float
    price_level: float


@cache
def market_of(options: Options) -> Market:
    def by_interval(hourly: tuple[float, ...]) -> Floats:
        hours = (np.arange(INTERVALS) + 0.5) * 24 / INTERVALS
        result: Floats = np.interp(hours, np.arange(24) + 0.5, hourly, period=24)
        return result

    rng = np.random.default_rng(0)
    clicks = rng.lognormal(0, 0.8, _POOL)
    prices = np.sqrt(clicks) * rng.lognormal(0, 0.7, _POOL)  # Rivals value a visitor much as we do.
    traffic, levels = by_interval(options.hourly_traffic), by_interval(options.hourly_prices)
    simulated = min(options.auctions, _MOST_SIMULATED)
    return Market(
        clicks * options.click_rate / clicks.mean(),
        prices * options.cpm / 1000 / prices.mean(),
        traffic * simulated / traffic.sum(),
        levels / np.average(levels, weights=traffic),
        options.auctions / simulated,
        options.budget,
        options.volatility,
        options.price_level,
    )


class Forecast:
    """What a constant bid would spend on the usual day."""

    def __init__(self, market: Market) -> None:
        order = np.argsort(market.prices / market.clicks)
        self.market, self._per_click = market, (market.prices / market.clicks)[order]
        self._mean_cost = market.prices[order].cumsum() / len(order)

    def spending(self, bid: float) -> Floats:
        market = self.market
        each = np.interp(bid / market.levels, self._per_click, self._mean_cost) * market.levels
        result: Floats = each * market.traffic * market.weight
        return result

    def bid_for(self, budget: float) -> float:
        bids = np.geomspace(self._per_click[0], self._per_click[-1], 400)
        return float(np.interp(budget, [self.spending(bid).sum() for bid in bids], bids))


_INTERVAL, _DAY_LOG_TRAFFIC, _DAY_LOG_PRICE, _LOG_TRAFFIC, _LOG_PRICE, _SPENT = range(6)


@kernel
def reset(market: Market, state: Floats, rng: Rng, observation: Floats, mask: Booleans) -> None:
    state[_INTERVAL] = 0
    state[_DAY_LOG_TRAFFIC] = _DAY_TRAFFIC * normal(rng)
    state[_DAY_LOG_PRICE] = _DAY_PRICE * normal(rng)
    state[_LOG_TRAFFIC] = _DRIFT_TRAFFIC * normal(rng)
    state[_LOG_PRICE] = _DRIFT_PRICE * normal(rng)
    observation[BUDGET] = market.budget * _BUDGET_RANGE ** (2 * uniform(rng) - 1)
    observation[LEFT] = observation[BUDGET]
    observation[HOUR] = observation[LAST_BID] = 0.0
    observation[LAST_AUCTIONS] = observation[LAST_SPEND] = 0.0


@kernel
def buy(
    market: Market, first: int, count: int, level: float, bid: float, cap: float
) -> tuple[float, float]:
    """The expected clicks won, and their cost. No bid is above what is left of the cap."""
    clicks, room = 0.0, cap
    for i in range(first, first + count):
        rate, price = market.clicks[i & (_POOL - 1)], market.prices[i & (_POOL - 1)] * level
        won = (price < bid * rate) & (price * market.weight <= room)
        clicks += won * rate * market.weight
        room -= won * price * market.weight
    return clicks, cap - room


@kernel
def step(
    market: Market, state: Floats, rng: Rng, action: Floats, observation: Floats, mask: Booleans
) -> tuple[float, bool]:
    """Only the action's cap limits spending, as in a real bidder."""
    now, fresh = int(state[_INTERVAL]), math.sqrt(1 - _MEMORY**2)
    state[_LOG_TRAFFIC] = _MEMORY * state[_LOG_TRAFFIC] + fresh * _DRIFT_TRAFFIC * normal(rng)
    state[_LOG_PRICE] = _MEMORY * state[_LOG_PRICE] + fresh * _DRIFT_PRICE * normal(rng)
    state[_LOG_PRICE] += _SURGE * (uniform(rng) < _SURGE_PROB)
    busier = math.exp(market.volatility * (state[_DAY_LOG_TRAFFIC] + state[_LOG_TRAFFIC]))
    dearer = math.exp(market.volatility * (state[_DAY_LOG_PRICE] + state[_LOG_PRICE]))
    count = int(market.traffic[now] * busier + uniform(rng))
    level = market.levels[now] * dearer * market.price_level
    clicks, spent = buy(market, integer(rng, _POOL), count, level, action[0], action[1])

    state[_INTERVAL], state[_SPENT] = now + 1, spent
    observation[HOUR] = (now + 1) * 24 / INTERVALS
    observation[LEFT] = max(observation[LEFT] - spent, 0.0)
    observation[LAST_BID], observation[LAST_SPEND] = action[0], spent
    observation[LAST_AUCTIONS] = count * market.weight
    return clicks, now + 1 == INTERVALS


@kernel
def measure(market: Market, state: Floats, measures: Floats) -> None:
    measures[0] = state[_SPENT]


def dynamics(market: Market) -> Dynamics:
    return Dynamics(reset, step, market, _SPENT + 1, measure)
