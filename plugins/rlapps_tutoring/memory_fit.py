"""Fitting FSRS's weights to a review log, by the log loss of recall a day or more later."""

import math

import numpy as np
from scipy.optimize import minimize

from rlapps.api import Booleans, Floats, Integers, kernel
from rlapps.api.kernels import compiled
from rlapps_tutoring import memory
from rlapps_tutoring.memory import AGAIN, DEFAULT_WEIGHTS, EASY, HARD, HIGHEST, LOWEST
from rlapps_tutoring.review_log import ReviewLog, Reviews

for _formula in memory.FORMULAS:
    kernel(_formula)

_MOST_REVIEWS = 300_000  # Of a longer log, it takes a sample of whole cards.
_SURE = 1 - 1e-9
# A normal prior about the defaults holds the weights that a log says little of.
_DEVIATIONS = np.append(DEFAULT_WEIGHTS[:4], (HIGHEST - LOWEST)[4:] / 8)


@kernel
def _predict(w: Floats, reviews: Reviews, probs: Floats) -> None:
    stability, difficulty = 1.0, 1.0
    for i in range(len(probs)):
        rating, days = reviews.ratings[i], reviews.days[i]
        if days < 0:
            stability, difficulty = memory.first_memory(w, rating)
        else:
            probs[i] = memory.recall(w, stability, days)
            stability, difficulty = memory.next_memory(w, stability, difficulty, rating, days)


@kernel
def _scale(values: Floats, factor: float, other: Floats, weight: float) -> None:
    for k in range(len(values)):
        values[k] = factor * values[k] + weight * other[k]


@kernel
def _repeat(w: Floats, s: float, rating: int, ds: Floats) -> float:
    after: float = memory.after_repeat(w, s, rating)
    if after != s:
        _scale(ds, 1 - w[19], ds, 0.0)
        ds[17] += rating - 3 + w[18]
        ds[18] += w[17]
        ds[19] -= math.log(s)
    return after


@kernel
def _lapse(w: Floats, s: float, d: float, r: float, slopes: Floats) -> float:
    ds, dd, dr = slopes[0], slopes[1], slopes[2]
    after: float = memory.after_lapse(w, s, d, r)
    if after >= s * math.exp(-w[17] * w[18]):
        ds[17] -= w[18]
        ds[18] -= w[17]
        return after
    steep = 1 / (1 - (s + 1) ** -w[13])
    _scale(ds, steep * w[13] * s / (s + 1), dd, -w[12] / d)
    _scale(ds, 1.0, dr, -w[14])
    ds[11] += 1 / w[11]
    ds[12] -= math.log(d)
    ds[13] += steep * math.log1p(s)
    ds[14] += 1 - r
    return after


@kernel
def _recalled(w: Floats, s: float, d: float, r: float, rating: int, slopes: Floats) -> float:
    ds, dd, dr = slopes[0], slopes[1], slopes[2]
    after: float = memory.after_recall(w, s, d, r, rating)
    gained, steep = 1 - s / after, -1 / math.expm1((r - 1) * w[10])
    _scale(ds, 1 - gained * w[9], dd, -gained / (11 - d))
    _scale(ds, 1.0, dr, -gained * steep * w[10])
    ds[8] += gained
    ds[9] -= gained * math.log(s)
    ds[10] += gained * steep * (1 - r)
    if rating in (HARD, EASY):
        plain = memory.after_recall(w, s, d, r, memory.GOOD)
        ds[15 if rating == HARD else 16] += (plain - s) / after
    return after


@kernel
def _difficulty(w: Floats, d: float, rating: int, dd: Floats) -> float:
    after: float = memory.next_difficulty(w, d, rating)
    push = (rating - 3) / 9
    _scale(dd, (1 < after < 10) * (1 - w[7]) * (1 + w[6] * push), dd, 0.0)
    if 1 < after < 10:
        dd[4] += w[7]
        dd[5] -= w[7] * 3 * math.exp(3 * w[5])
        dd[6] -= (1 - w[7]) * push * (10 - d)
        dd[7] += memory.unclipped_difficulty(w, EASY) - d + w[6] * push * (10 - d)
    return after


@kernel
def _loss(w: Floats, reviews: Reviews, worth: Floats, slopes: Floats) -> float:
    """A weighted sum of log losses. The rows of `slopes` carry derivatives by each weight forwards.

    They are those of the log of the stability `s`, of the difficulty `d`, of the chance of recall
    `r`, and of the loss.
    """
    ds, dd, dr, gradient = slopes[0], slopes[1], slopes[2], slopes[3]
    factor, total, s, d = memory.curve_factor(w), 0.0, 1.0, 1.0
    by_decay = (factor + 1) * math.log(0.9) / (w[20] ** 2 * factor)  # Of the log of the factor.
    for i in range(len(reviews.days)):
        rating, days = reviews.ratings[i], reviews.days[i]
        if days < 0:
            s, d = memory.first_memory(w, rating)
            for k in range(len(w)):
                ds[k] = dd[k] = 0.0
            ds[rating - 1] = 1 / s
            if 1 < d < 10:
                dd[4], dd[5] = 1.0, -(rating - 1) * math.exp(w[5] * (rating - 1))
            continue
        if days < 1:
            after = _repeat(w, s, rating, ds)
        else:
            aged = factor * days / s
            r, fall = min(memory.recall(w, s, days), _SURE), w[20] * aged / (1 + aged)
            _scale(dr, 0.0, ds, r * fall)
            dr[20] -= r * (math.log1p(aged) + fall * by_decay)
            if rating == AGAIN:
                total -= worth[i] * math.log1p(-r)
                _scale(gradient, 1.0, dr, worth[i] / (1 - r))
                after = _lapse(w, s, d, r, slopes)
            else:
                total -= worth[i] * math.log(r)
                _scale(gradient, 1.0, dr, -worth[i] / r)
                after = _recalled(w, s, d, r, rating, slopes)
        if after <= memory.LEAST_STABILITY:
            _scale(ds, 0.0, ds, 0.0)
        s, d = max(after, memory.LEAST_STABILITY), _difficulty(w, d, rating, dd)
    return total


def loss_and_gradient(w: Floats, reviews: Reviews, worth: Floats) -> tuple[float, Floats]:
    slopes = np.zeros((4, len(w)))
    return compiled(_loss)(w, reviews, worth, slopes), slopes[3]


def _recency(times: Integers) -> Floats:
    """Learners and decks change, so recent reviews count for more, as in Anki's own optimiser."""
    result: Floats = 0.25 + 0.75 * (np.sort(times).searchsorted(times, "right") / len(times)) ** 3
    return result


def fit_fsrs(log: ReviewLog, used: Booleans | None = None) -> Floats:
    """With `used`, which must mark each card's earliest reviews, only those count."""
    used = np.ones(len(log.times), bool) if used is None else used
    if (stride := -(-np.count_nonzero(used) // _MOST_REVIEWS)) > 1:
        used = used & ((log.reviews.days < 0).cumsum() % stride == 1)
    reviews = Reviews(log.reviews.ratings[used], log.reviews.days[used])
    worth = _recency(log.times[used])
    count = max(int(np.count_nonzero(reviews.days >= 1)), 1)

    def weights(shifts: Floats) -> Floats:
        result: Floats = np.clip(DEFAULT_WEIGHTS + shifts * _DEVIATIONS, LOWEST, HIGHEST)
        return result

    def objective(shifts: Floats) -> tuple[float, Floats]:
        loss, gradient = loss_and_gradient(weights(shifts), reviews, worth)
        return (loss + float(shifts @ shifts) / 2) / count, (
            gradient * _DEVIATIONS + shifts
        ) / count

    bounds = ((np.array([LOWEST, HIGHEST]) - DEFAULT_WEIGHTS) / _DEVIATIONS).T.tolist()
    found = minimize(
        objective,
        np.zeros(len(bounds)),
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options={"maxfun": 100, "ftol": 1e-7},
    )
    return weights(found.x)


def predict_fsrs(w: Floats, log: ReviewLog) -> Floats:
    """Each review's chance of recall, from the card's earlier reviews; NaN for its first."""
    probs = np.full(len(log.times), np.nan)
    compiled(_predict)(w, log.reviews, probs)
    return probs
