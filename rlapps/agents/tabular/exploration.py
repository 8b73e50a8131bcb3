"""Choosing actions while learning.

Every method is one distribution: a softmax at some temperature, mixed with a uniform choice.
Counts, errors and curiosity add a second value function, learned from an inner reward, so that
they steer towards far places and leave the task's values alone (Wiering and Schmidhuber, 1998).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rlapps.agents.reward_unit import SIZE
from rlapps.agents.tabular.memory import Memory, add, read
from rlapps.compiled.jit import kernel
from rlapps.compiled.rng import scramble, uniform
from rlapps.spaces import Floats

_DISCOUNT, _RATE = 0.95, 0.5  # Of the inner values, which must follow a reward that keeps changing.
_SIGNATURE = 8  # The random projections of the next observation that the world model predicts.
_LEAST_RATE = 0.01


class Drive(NamedTuple):
    """By feature and action. The inner values start at their ceiling, so the untried attracts."""

    values: Floats
    counts: Floats
    expected_errors: Floats
    predictions: Floats  # For each action: the reward, then the signature.


def new_drive(features: int, actions: int, method: str) -> Drive:
    rows = features if method in INNER_REWARDS else 0
    modelled = rows if method != "count-based" else 0
    return Drive(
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
def _is_greedy(memory: Memory) -> bool:
    return bool(memory.now.temperature < 1e-300)


@kernel
def _spread(memory: Memory, view: int, top: float) -> None:
    """Turn the ranks that `choose` left in the view's chances into real chances."""
    views, now, count = memory.views, memory.now, memory.views.legal_count[view]
    unit = 1.0 if memory.constants.actor else memory.unit[SIZE]
    total, greedy, coldness = 0.0, _is_greedy(memory), min(1 / (now.temperature * unit), 1e300)
    for i in range(count):
        # Measured from the best, no exponent overflows, however cold; at 0, ties share.
        gap = views.probs[view, i] - top
        weight = 1.0 * (gap == 0) if greedy else _exp(gap * coldness)
        views.probs[view, i], total = weight, total + weight
    scale, floor = (1 - now.epsilon) / total, now.epsilon / count
    for i in range(count):
        views.probs[view, i] = views.probs[view, i] * scale + floor


@kernel
def choose(memory: Memory, view: int) -> int:
    """Fill in the view's values, and draw a position in its list of legal actions."""
    views, now, twin = memory.views, memory.now, memory.constants.twin
    count, best, top = views.legal_count[view], -math.inf, -math.inf
    for i in range(count):
        action = views.legal[view, i]
        value = read(memory.weights, views, view, action)
        if twin:
            value = 0.5 * (value + read(memory.weights, views, view, twin + action))
        views.values[view, i], best = value, max(best, value)
        if len(memory.drive.values):
            largest = 1.0 if memory.constants.actor else now.reward_scale
            value += now.bonus * largest * read(memory.drive.values, views, view, action)
        views.probs[view, i], top = value, max(top, value)
    views.best[view], left = best, uniform(memory.rng)
    if _is_greedy(memory) and not memory.constants.needs_probs:
        if left < now.epsilon:
            return int(min(int(left / now.epsilon * count), count - 1))
        favourites = positions = 0
        for i in range(count):
            favourites += views.probs[view, i] == top
            positions += i * (views.probs[view, i] == top)
        if favourites == 1:
            return positions
        skip = int(uniform(memory.rng) * favourites)
        for i in range(count):
            skip -= views.probs[view, i] == top
            if skip < 0:
                return i
    _spread(memory, view, top)
    chosen = 0
    for i in range(count):
        left -= views.probs[view, i]
        chosen += left >= 0
    return int(min(chosen, count - 1))


@kernel
def _prediction_error(memory: Memory, here: int, action: int, reward: float, there: int) -> float:
    """Train the world model on a step, and say how wrong it was, from 0 to 1."""
    views, predictions = memory.views, memory.drive.predictions
    rate = max(1 / (1 + read(memory.drive.counts, views, here, action)), _LEAST_RATE)
    first = action * (1 + _SIGNATURE)
    miss = reward / (memory.unit[SIZE] + abs(reward)) - read(predictions, views, here, first)
    add(predictions, views, here, first, rate * miss)
    error = abs(miss)
    for bit in range(_SIGNATURE):
        target = 0.0
        for i in range(views.features.shape[1]):
            code = scramble(np.uint64(views.features[there, i] + 1)) >> np.uint64(bit)
            target += views.activity[there, i] * (0.5 if code & np.uint64(1) else -0.5)
        miss = target - read(predictions, views, here, first + 1 + bit)
        add(predictions, views, here, first + 1 + bit, rate * miss)
        error += abs(miss) / _SIGNATURE
    return min(error, 1.0)


@kernel
def rarity(memory: Memory, here: int, action: int, reward: float, there: int) -> float:
    """The bonus of Strehl and Littman (2008): one over the root of the count."""
    return (1 - _DISCOUNT) / math.sqrt(1 + read(memory.drive.counts, memory.views, here, action))


@kernel
def surprise(memory: Memory, here: int, action: int, reward: float, there: int) -> float:
    """The model's error. Noise cannot be learned, so it stays attractive for ever."""
    return (1 - _DISCOUNT) * _prediction_error(memory, here, action, reward, there)


@kernel
def progress(memory: Memory, here: int, action: int, reward: float, there: int) -> float:
    """The fall in the model's expected error (Schmidhuber, 1991). On noise it averages to 0."""
    drive, views = memory.drive, memory.views
    error = _prediction_error(memory, here, action, reward, there)
    rate = max(1 / (2 + read(drive.counts, views, here, action)), _LEAST_RATE)
    fall = rate * (read(drive.expected_errors, views, here, action) - error)
    add(drive.expected_errors, views, here, action, -fall)
    return fall


@kernel
def learn_drive(
    inner_reward: Callable[..., float],
    memory: Memory,
    here: int,
    action: int,
    reward: float,
    there: int,
    terminated: bool,
) -> None:
    """Q-learning on the inner reward."""
    drive, views = memory.drive, memory.views
    target = inner_reward(memory, here, action, reward, there)
    add(drive.counts, views, here, action, 1.0)
    if not terminated:
        best = -math.inf
        for i in range(views.legal_count[there]):
            best = max(best, read(drive.values, views, there, views.legal[there, i]))
        target += _DISCOUNT * best
    add(
        drive.values,
        views,
        here,
        action,
        _RATE * (target - read(drive.values, views, here, action)),
    )


@kernel
def no_drive(
    memory: Memory, here: int, action: int, reward: float, there: int, terminated: bool
) -> None:
    """Undirected exploration learns nothing of its own."""


INNER_REWARDS = {"count-based": rarity, "error-based": surprise, "curiosity": progress}
