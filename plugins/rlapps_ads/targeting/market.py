"""A synthetic ad market: visitors with tastes, and campaigns that start and end."""

import math
from typing import Any, NamedTuple

import numpy as np

from rlapps.api import Booleans, Dynamics, Floats, Integers, Problem, integer, kernel, uniform
from rlapps.api.kernels import Rng
from rlapps.api.logs import Candidates, Features, category_code

TOPICS = ("cars", "fashion", "finance", "food", "games", "travel")
DEVICES, FORMATS = ("desktop", "phone", "tablet"), ("banner", "native", "video")
REGIONS = ("central", "east", "north", "south", "west")
IDS = tuple(f"ad-{number}" for number in range(1, 101))
SLOTS, _FEWEST = 10, 6
TRAINING_DAYS, TEST_DAYS = 28, 7

VISITORS = Features(
    names=("device", "hour", "interest", "region", "visits"),
    categories=("device", "interest", "region"),
    known={"device": DEVICES, "interest": TOPICS, "region": REGIONS},
)
ADS = Candidates(
    features=Features(
        names=("id", "discount", "format", "topic"),
        categories=("id", "format", "topic"),
        known={"id": IDS, "format": FORMATS, "topic": TOPICS},
    ),
    slots=SLOTS,
)
_SEEN, _EACH = len(VISITORS.names), len(ADS.features.names)
_SERVED, _CHANCE, _BEST, _OFFER = range(4)  # The state; each slot's click chance comes last.


class Market(NamedTuple):
    ads: Floats  # As a policy sees them.
    log_odds: Floats  # By interest, device and ad.
    by_region: Floats
    live: Integers  # By day, the ads that run; `counts` says how many.
    counts: Integers
    devices: Floats
    topics: Floats
    regions: Floats
    days_per_visitor: float  # In training. With 0, visitors come from the week after it.


def _codes(texts: tuple[str, ...]) -> Floats:
    return np.array([category_code(text) for text in texts])


def _market(days_per_visitor: float) -> Market:
    rng, count, days = np.random.default_rng(2024), len(IDS), TRAINING_DAYS + TEST_DAYS
    topics, formats = rng.integers(len(TOPICS), size=count), rng.integers(len(FORMATS), size=count)
    discounts = rng.choice([0, 0, 0.1, 0.2, 0.3], count)
    taste = 0.8 * np.eye(len(TOPICS)) + rng.normal(0, 0.2, (len(TOPICS), len(TOPICS)))
    fit, quality = rng.normal(0, 0.3, (len(DEVICES), len(FORMATS))), rng.normal(0, 0.35, count)
    log_odds = -3.6 + quality + taste[:, None, topics] + fit[None, :, formats]
    starts, day = np.linspace(-25, days, count), np.arange(days)[:, None]
    running = (starts <= day) & (day < starts + rng.uniform(10, 30, count))
    return Market(
        np.stack(
            [_codes(IDS), discounts, _codes(FORMATS)[formats], _codes(TOPICS)[topics]], axis=1
        ),
        np.ascontiguousarray(log_odds),
        rng.normal(0, 0.15, len(REGIONS)),
        np.argsort(~running, axis=1, kind="stable"),
        running.sum(axis=1),
        _codes(DEVICES),
        _codes(TOPICS),
        _codes(REGIONS),
        days_per_visitor,
    )


@kernel
def _arrive(market: Market, state: Floats, rng: Rng, observation: Floats, mask: Booleans) -> None:
    day = min(int(state[_SERVED] * market.days_per_visitor), TRAINING_DAYS - 1)
    if not market.days_per_visitor:
        day = TRAINING_DAYS + integer(rng, TEST_DAYS)
    draw = uniform(rng)
    device = 0 if draw < 0.3 else 1 if draw < 0.9 else 2
    hour, interest, region = integer(rng, 24), integer(rng, len(TOPICS)), integer(rng, len(REGIONS))
    visits = math.floor(-2 * math.log(1 - uniform(rng)))
    observation[0] = market.devices[device]
    observation[1] = hour
    observation[2] = market.topics[interest]
    observation[3], observation[4] = market.regions[region], visits
    mood = market.by_region[region] + 0.2 * math.cos((hour - 20) * math.pi / 12)
    # Selection sampling (Knuth's algorithm S): the ads whose targeting rules this visitor meets.
    wanted, slot = _FEWEST + integer(rng, SLOTS - _FEWEST + 1), 0
    state[_BEST] = 0
    for place in range(market.counts[day]):
        if uniform(rng) * (market.counts[day] - place) < wanted - slot:
            ad = market.live[day, place]
            for column in range(_EACH):
                observation[_SEEN + slot * _EACH + column] = market.ads[ad, column]
            bargain = market.ads[ad, 1] * 3 / (1 + visits)  # New visitors care most for a discount.
            state[_OFFER + slot] = 1 / (
                1 + math.exp(-market.log_odds[interest, device, ad] - mood - bargain)
            )
            state[_BEST], slot = max(state[_BEST], state[_OFFER + slot]), slot + 1
    for column in range(_SEEN + slot * _EACH, len(observation)):
        observation[column] = 0


@kernel
def _show(
    market: Market, state: Floats, rng: Rng, action: Floats, observation: Floats, mask: Booleans
) -> tuple[float, bool]:
    state[_SERVED], state[_CHANCE] = state[_SERVED] + 1, state[_OFFER + int(action[0])]
    return 1.0 if uniform(rng) < state[_CHANCE] else 0.0, True


@kernel
def _measure(market: Market, state: Floats, measures: Floats) -> None:
    measures[0], measures[1] = state[_CHANCE], state[_BEST] - state[_CHANCE]


def make_env(problem: Problem, n_envs: int, steps: int) -> Any:
    """Training takes four weeks, however many visitors it has. Scores are from the week after."""
    market = _market(TRAINING_DAYS * n_envs / steps if steps else 0.0)
    return Dynamics(_arrive, _show, market, _OFFER + SLOTS, _measure)(problem, n_envs, steps)
