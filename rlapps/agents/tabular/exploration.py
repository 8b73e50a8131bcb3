"""Choosing actions while learning.

Every method is one distribution: a softmax at some temperature, mixed with a uniform choice.
Counts, errors and curiosity add a second value function, learned from an intrinsic reward, so
that they steer to far places and leave the task's values alone (Wiering and Schmidhuber, 1998).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rlapps.agents.reward_unit import SIZE
from rlapps.agents.tabular.train_state import TrainState, add, read
from rlapps.compiled.jit import kernel
from rlapps.compiled.rng import scramble, uniform
from rlapps.spaces import Floats

_DISCOUNT, _RATE = 0.95, 0.5  # Of the intrinsic values, whose reward keeps changing.
_SIGNATURE = 8  # The random projections of the next observation that the world model predicts.
_LEAST_RATE = 0.01


class Intrinsic(NamedTuple):
    """By feature and action. Its values start at their ceiling, so the untried attracts."""

    values: Floats
    counts: Floats
    expected_errors: Floats
    predictions: Floats  # For each action: the reward, then the signature.


def new_intrinsic(features: int, actions: int, method: str) -> Intrinsic:
    rows = features if method in INTRINSIC_REWARDS else 0
    modelled = rows if method != "count-based" else 0
    return Intrinsic(
        np.ones((rows, actions)),
        np.zeros((rows, actions)),
        np.ones((modelled, actions)),
        np.zeros((modelled, actions * (1 + _SIGNATURE))),
    )


@kernel
def _exp(power: float) -> float:
    """For a power of at most 0. The library's would take a third of a step's time.

    A Taylor series at a 64th of the power, squared six times: within 1e-9 of the true value.
    """
    x = max(power, -40.0) / 64
    square = x * x
    value = (1 + x) + square * (1 / 2 + x * (1 / 6)) + square * square * (1 / 24 + x * (1 / 120))
    for _ in range(6):
        value *= value
    return value if power > -40 else 0.0


@kernel
def _is_greedy(ts: TrainState) -> bool:
    return bool(ts.now.temperature < 1e-300)


@kernel
def _softmax(ts: TrainState, slot: int, top: float) -> None:
    """Turn the ranks that `choose` left in the slot's `probs` into probabilities."""
    encoded, now, count = ts.encoded, ts.now, ts.encoded.legal_count[slot]
    unit = 1.0 if ts.constants.actor else ts.unit[SIZE]
    total = 0.0
    greedy = _is_greedy(ts)
    inverse_temperature = min(1 / (now.temperature * unit), 1e300)
    for i in range(count):
        # Measured from the best, no exponent overflows, however cold; at 0, ties share.
        gap = encoded.probs[slot, i] - top
        weight = 1.0 * (gap == 0) if greedy else _exp(gap * inverse_temperature)
        encoded.probs[slot, i], total = weight, total + weight
    scale, floor = (1 - now.epsilon) / total, now.epsilon / count
    for i in range(count):
        encoded.probs[slot, i] = encoded.probs[slot, i] * scale + floor


@kernel
def choose(ts: TrainState, slot: int) -> int:
    """Fill in the slot's values, and draw a position in its list of legal actions."""
    encoded, now, twin = ts.encoded, ts.now, ts.constants.twin
    count, best, top = encoded.legal_count[slot], -math.inf, -math.inf
    for i in range(count):
        action = encoded.legal[slot, i]
        value = read(ts.weights, encoded, slot, action)
        if twin:
            value = 0.5 * (value + read(ts.weights, encoded, slot, twin + action))
        encoded.values[slot, i], best = value, max(best, value)
        if len(ts.intrinsic.values):
            largest = 1.0 if ts.constants.actor else now.reward_scale
            value += now.bonus * largest * read(ts.intrinsic.values, encoded, slot, action)
        encoded.probs[slot, i], top = value, max(top, value)
    encoded.best[slot], left = best, uniform(ts.rng)
    if _is_greedy(ts) and not ts.constants.needs_probs:
        if left < now.epsilon:
            return int(min(int(left / now.epsilon * count), count - 1))
        favourites = positions = 0
        for i in range(count):
            favourites += encoded.probs[slot, i] == top
            positions += i * (encoded.probs[slot, i] == top)
        if favourites == 1:
            return positions
        skip = int(uniform(ts.rng) * favourites)
        for i in range(count):
            skip -= encoded.probs[slot, i] == top
            if skip < 0:
                return i
    _softmax(ts, slot, top)
    chosen = 0
    for i in range(count):
        left -= encoded.probs[slot, i]
        chosen += left >= 0
    return int(min(chosen, count - 1))


@kernel
def _prediction_error(ts: TrainState, here: int, action: int, reward: float, there: int) -> float:
    """Train the world model on a step, and say how wrong it was, from 0 to 1."""
    encoded, predictions = ts.encoded, ts.intrinsic.predictions
    rate = max(1 / (1 + read(ts.intrinsic.counts, encoded, here, action)), _LEAST_RATE)
    first = action * (1 + _SIGNATURE)
    miss = reward / (ts.unit[SIZE] + abs(reward)) - read(predictions, encoded, here, first)
    add(predictions, encoded, here, first, rate * miss)
    error = abs(miss)
    for bit in range(_SIGNATURE):
        target = 0.0
        for i in range(encoded.features.shape[1]):
            code = scramble(np.uint64(encoded.features[there, i] + 1)) >> np.uint64(bit)
            target += encoded.activity[there, i] * (0.5 if code & np.uint64(1) else -0.5)
        miss = target - read(predictions, encoded, here, first + 1 + bit)
        add(predictions, encoded, here, first + 1 + bit, rate * miss)
        error += abs(miss) / _SIGNATURE
    return min(error, 1.0)


@kernel
def count_bonus(ts: TrainState, here: int, action: int, reward: float, there: int) -> float:
    """The bonus of Strehl and Littman (2008): one over the root of the count."""
    return (1 - _DISCOUNT) / math.sqrt(1 + read(ts.intrinsic.counts, ts.encoded, here, action))


@kernel
def error_bonus(ts: TrainState, here: int, action: int, reward: float, there: int) -> float:
    """The model's error. Noise cannot be learned, so it stays attractive for ever."""
    return (1 - _DISCOUNT) * _prediction_error(ts, here, action, reward, there)


@kernel
def learning_progress(ts: TrainState, here: int, action: int, reward: float, there: int) -> float:
    """The fall in the model's expected error (Schmidhuber, 1991). On noise it averages to 0."""
    intrinsic, encoded = ts.intrinsic, ts.encoded
    error = _prediction_error(ts, here, action, reward, there)
    rate = max(1 / (2 + read(intrinsic.counts, encoded, here, action)), _LEAST_RATE)
    fall = rate * (read(intrinsic.expected_errors, encoded, here, action) - error)
    add(intrinsic.expected_errors, encoded, here, action, -fall)
    return fall


@kernel
def learn_intrinsic(
    intrinsic_reward: Callable[..., float],
    ts: TrainState,
    here: int,
    action: int,
    reward: float,
    there: int,
    terminated: bool,
) -> None:
    """Q-learning on the intrinsic reward."""
    intrinsic, encoded = ts.intrinsic, ts.encoded
    target = intrinsic_reward(ts, here, action, reward, there)
    add(intrinsic.counts, encoded, here, action, 1.0)
    if not terminated:
        best = -math.inf
        for i in range(encoded.legal_count[there]):
            best = max(best, read(intrinsic.values, encoded, there, encoded.legal[there, i]))
        target += _DISCOUNT * best
    error = target - read(intrinsic.values, encoded, here, action)
    add(intrinsic.values, encoded, here, action, _RATE * error)


@kernel
def no_intrinsic(
    ts: TrainState, here: int, action: int, reward: float, there: int, terminated: bool
) -> None:
    """Undirected exploration learns nothing of its own."""


INTRINSIC_REWARDS = {
    "count-based": count_bonus,
    "error-based": error_bonus,
    "curiosity": learning_progress,
}
