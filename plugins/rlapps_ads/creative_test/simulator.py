"""One test, a batch of impressions at a time.

Its rewards add up to the clicks that it can expect beyond an even split's, as a share of the clicks
of the average test.
"""

import math
from typing import NamedTuple

import numpy as np

from rlapps.api import Booleans, Dynamics, Floats, kernel, uniform
from rlapps.api.kernels import Rng
from rlapps_ads.creative_test.operations import ABSENT, MAX_CREATIVES
from rlapps_ads.creative_test.options import Options
from rlapps_ads.creative_test.past_tests import Tests

MEASURES = ("ended_on_best",)

# The state: these, and then for each creative the hazard left until its next click.
_TEST, _CREATIVES, _KEY, _BATCH, _ON_BEST, _HAZARDS = range(6)


class Parameters(NamedTuple):
    rates: Floats  # By test and creative; ABSENT after the last.
    sizes: Floats  # Impressions, by batch.
    freshness: Floats  # What fatigue leaves of every rate, by batch.
    weights: Floats  # Each batch's share of an even split's clicks, over the mean click rate.


@kernel
def _hazard_to_click(key: float, creative: int, clicks: float, rng: Rng) -> float:
    """It depends on its arguments alone, so every policy meets the same visitors."""
    saved = rng[0]
    rng[0] = np.uint64(key) + np.uint64(creative * 2.0**32 + clicks)
    hazard = -math.log(1.0 - uniform(rng))
    rng[0] = saved
    return hazard


@kernel
def reset(p: Parameters, state: Floats, rng: Rng, observation: Floats, mask: Booleans) -> None:
    test = int(rng[0] % np.uint64(len(p.rates)))
    state[_TEST], state[_KEY], state[_BATCH], state[_CREATIVES] = test, uniform(rng) * 2**52, 0, 0
    for i in range(MAX_CREATIVES):
        observation[i] = observation[MAX_CREATIVES + i] = ABSENT
        if i < p.rates.shape[1] and p.rates[test, i] != ABSENT:
            observation[i] = observation[MAX_CREATIVES + i] = 0.0
            state[_HAZARDS + i] = _hazard_to_click(state[_KEY], i, 0.0, rng)
            state[_CREATIVES] += 1


@kernel
def _show(state: Floats, rng: Rng, observation: Floats, i: int, count: float, rate: float) -> None:
    each = -math.log1p(-min(rate, 1 - 1e-12))
    observation[i] += count
    while count * each > state[_HAZARDS + i]:
        count -= state[_HAZARDS + i] // each + 1
        observation[MAX_CREATIVES + i] += 1
        state[_HAZARDS + i] = _hazard_to_click(state[_KEY], i, observation[MAX_CREATIVES + i], rng)
    state[_HAZARDS + i] -= count * each


@kernel
def step(
    p: Parameters, state: Floats, rng: Rng, shares: Floats, observation: Floats, mask: Booleans
) -> tuple[float, bool]:
    rates, batch, creatives = p.rates[int(state[_TEST])], int(state[_BATCH]), int(state[_CREATIVES])
    # Systematic sampling: whole numbers of impressions, each right on average.
    reach, shown = uniform(rng), 0.0
    earned, even, favourite, best = 0.0, 0.0, 0, 0.0
    for i in range(creatives):
        reach += shares[i] * p.sizes[batch]
        count = min(math.floor(reach), p.sizes[batch]) - shown
        _show(state, rng, observation, i, count, rates[i] * p.freshness[batch])
        shown += count
        earned, even = earned + shares[i] * rates[i], even + rates[i] / creatives
        favourite, best = i if shares[i] > shares[favourite] else favourite, max(best, rates[i])
    state[_BATCH] += 1
    ended = batch + 1 == len(p.sizes)
    state[_ON_BEST] = ended and rates[favourite] == best
    return (earned - even) * p.weights[batch], ended


@kernel
def measure(p: Parameters, state: Floats, measures: Floats) -> None:
    measures[0] = state[_ON_BEST]


def dynamics(tests: Tests, options: Options) -> Dynamics:
    """An episode's seed, modulo the number of tests, picks its test."""
    starts = options.batch * np.arange(options.batches, dtype=np.float64)
    sizes = np.minimum(options.batch, options.impressions - starts)
    freshness = (1 - options.fatigue) ** ((starts + sizes / 2) / options.impressions)
    rates = np.nan_to_num(tests.rates, nan=ABSENT)
    weights = sizes * freshness / (sizes @ freshness) / tests.means.mean()
    parameters = Parameters(rates, sizes, freshness, weights)
    return Dynamics(reset, step, parameters, _HAZARDS + MAX_CREATIVES, measure)
