"""FSRS-6, the Free Spaced Repetition Scheduler's model of memory, for numbers and arrays alike.

A card has a stability, the days until recall falls to 0.9, and a difficulty from 1 to 10. Ratings
are 1 to 4. `w` holds the 21 weights, numbered as the Open Spaced Repetition project numbers them,
so that they can be pasted into Anki. Policies run these formulas on numpy alone; fitting and the
simulator compile them, which is why they multiply by conditions in place of branching.
"""

from typing import Any

import numpy as np

from rlapps.api import Floats

RATINGS = ("again", "hard", "good", "easy")
AGAIN, HARD, GOOD, EASY = 1, 2, 3, 4
LEAST_STABILITY, MAX_DAYS = 0.001, 36_500

# Each weight's default and bounds, as in the `fsrs` package.
DEFAULT_WEIGHTS, LOWEST, HIGHEST = np.array(
    [
        (0.212, 0.001, 100),  # First stability, by rating.
        (1.2931, 0.001, 100),
        (2.3065, 0.001, 100),
        (8.2956, 0.001, 100),
        (6.4133, 1, 10),  # First difficulty.
        (0.8334, 0.001, 4),
        (3.0194, 0.001, 4),  # Later difficulty.
        (0.001, 0.001, 0.75),
        (1.8722, 0, 4.5),  # Stability after recall.
        (0.1666, 0, 0.8),
        (0.796, 0.001, 3.5),
        (1.4835, 0.001, 5),  # Stability after a lapse.
        (0.0614, 0.001, 0.25),
        (0.2629, 0.001, 0.9),
        (1.6483, 0, 4),
        (0.6014, 0, 1),  # Factors for hard and easy.
        (1.8729, 1, 6),
        (0.5425, 0, 2),  # Stability after a review on the same day.
        (0.0912, 0, 2),
        (0.0658, 0, 0.8),
        (0.1542, 0.1, 0.8),  # The forgetting curve's decay.
    ]
).T.copy()


def curve_factor(w: Floats) -> Any:
    return 0.9 ** (-1 / w[20]) - 1


def recall(w: Floats, stability: Any, days: Any) -> Any:
    return (1 + curve_factor(w) * days / stability) ** -w[20]


def recall_days(w: Floats, stability: Any, days: Any) -> Any:
    """The integral of `recall` from a review until `days` later."""
    rate = curve_factor(w) / stability
    return ((1 + rate * days) ** (1 - w[20]) - 1) / (rate * (1 - w[20]))


def stabilities_until(w: Floats, retention: Any) -> Any:
    """How many times the stability it takes for recall to fall to `retention`."""
    return (retention ** (-1 / w[20]) - 1) / curve_factor(w)


def unclipped_difficulty(w: Floats, rating: Any) -> Any:
    return w[4] - np.exp(w[5] * (rating - 1)) + 1


def first_memory(w: Floats, rating: Any) -> tuple[Any, Any]:
    return w[rating - 1], np.minimum(np.maximum(unclipped_difficulty(w, rating), 1.0), 10.0)


def next_difficulty(w: Floats, difficulty: Any, rating: Any) -> Any:
    moved = difficulty - w[6] * (rating - 3) * (10 - difficulty) / 9
    reverted = w[7] * unclipped_difficulty(w, EASY) + (1 - w[7]) * moved
    return np.minimum(np.maximum(reverted, 1.0), 10.0)


def after_recall(w: Floats, stability: Any, difficulty: Any, prob: Any, rating: Any) -> Any:
    factor = 1 + (rating == HARD) * (w[15] - 1) + (rating == EASY) * (w[16] - 1)
    growth = np.exp(w[8]) * (11 - difficulty) * stability ** -w[9] * np.expm1((1 - prob) * w[10])
    return stability * (1 + factor * growth)


def after_lapse(w: Floats, stability: Any, difficulty: Any, prob: Any) -> Any:
    left = w[11] * difficulty ** -w[12] * ((stability + 1) ** w[13] - 1)
    return np.minimum(left * np.exp((1 - prob) * w[14]), stability * np.exp(-w[17] * w[18]))


def after_repeat(w: Floats, stability: Any, rating: Any) -> Any:
    growth = np.exp(w[17] * (rating - 3 + w[18])) * stability ** -w[19]
    return stability * np.maximum(growth, 1.0 * (rating > AGAIN))


def next_memory(
    w: Floats, stability: Any, difficulty: Any, rating: Any, days: Any
) -> tuple[Any, Any]:
    """Stability and difficulty after a review, a whole number of `days` after the last."""
    prob = recall(w, stability, days)
    recalled = (rating > AGAIN) * after_recall(w, stability, difficulty, prob, rating)
    lapsed = (rating == AGAIN) * after_lapse(w, stability, difficulty, prob)
    after = (days >= 1) * (recalled + lapsed) + (days < 1) * after_repeat(w, stability, rating)
    return np.maximum(after, LEAST_STABILITY), next_difficulty(w, difficulty, rating)


FORMULAS = (
    curve_factor,
    recall,
    recall_days,
    unclipped_difficulty,
    first_memory,
    next_difficulty,
    after_recall,
    after_lapse,
    after_repeat,
    next_memory,
)
