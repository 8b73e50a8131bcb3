"""Fitting knowledge tracing by expectation maximisation, one skill at a time."""

import math
from typing import NamedTuple

import numpy as np

from rlapps.api import Booleans, Floats, Integers, kernel
from rlapps.api.kernels import compiled
from rlapps_tutoring.answer_log import AnswerLog
from rlapps_tutoring.rows import Codes
from rlapps_tutoring.tracing import MAX_GUESS, MAX_SLIP, Rates, informed, practised, prob_correct

for _formula in (prob_correct, informed, practised):
    kernel(_formula)

PRIOR, LEARN, GUESS, SLIP, FORGET = range(5)
LEAST = 1e-3

_STARTS = np.array(
    [
        [0.4, 0.15, 0.25, 0.1, 0.002],
        [0.1, 0.3, 0.4, 0.2, 0.002],
        [0.7, 0.05, 0.1, 0.2, 0.002],
    ]
)
_TRIAL_ROUNDS, _MOST_ROUNDS = 10, 300
_TOLERANCE = 1e-6  # Of the log likelihood, for each answer.
# Each rate counts this many made-up cases at a usual value. That steadies a skill with few answers.
_USUAL, _WEIGHT = _STARTS[0], 2.0


class Sequences(NamedTuple):
    """The tags of a log."""

    correct: Booleans
    gaps: Codes  # Problems on other skills since the learner's last on this one; -1 at the first.
    offsets: Integers


def _sequences(log: AnswerLog) -> Sequences:
    gaps = np.where(log.firsts, -1, np.diff(log.tagged, prepend=0) - 1).astype(np.int32)
    return Sequences(log.correct[log.tagged], gaps, log.offsets)


@kernel
def _trace(tags: Sequences, skill: int, rates: Floats, beliefs: Floats) -> float:
    """Writes the belief before each of a skill's answers. Returns the log likelihood."""
    prior, learn, guess, slip, forget = rates[0], rates[1], rates[2], rates[3], rates[4]
    decay, belief, product, total = math.log1p(-forget), prior, 1.0, 0.0
    for i in range(tags.offsets[skill], tags.offsets[skill + 1]):
        if tags.gaps[i] < 0:
            belief = prior
        elif forget > 0 and tags.gaps[i]:
            belief *= math.exp(decay * tags.gaps[i])
        beliefs[i], correct = belief, 1.0 * tags.correct[i]
        prob = prob_correct(belief, guess, slip)
        product *= correct * prob + (1 - correct) * (1 - prob)
        if product < 1e-200:  # A logarithm for each answer would double the time.
            product, total = 1.0, total + math.log(product)
        belief = practised(informed(belief, correct, guess, slip), learn, forget)
    return total + math.log(product)


@kernel
def _count(tags: Sequences, skill: int, rates: Floats, beliefs: Floats, counts: Floats) -> None:
    """Smooths backwards, and adds up each rate's expected events (row 0) and occasions (row 1)."""
    learn, guess, slip, forget = rates[LEARN], rates[GUESS], rates[SLIP], rates[FORGET]
    decay, last, later = math.log1p(-forget), tags.offsets[skill + 1] - 1, 0.0
    for i in range(last, tags.offsets[skill] - 1, -1):
        correct = 1.0 * tags.correct[i]
        known = informed(beliefs[i], correct, guess, slip)
        if i < last and tags.gaps[i + 1] >= 0:
            # What the later answers say for each state of the next answer.
            yes = later / max(beliefs[i + 1], 1e-300)
            no = (1 - later) / max(1 - beliefs[i + 1], 1e-300)
            gap = tags.gaps[i + 1]
            lasts = math.exp(decay * gap) if forget > 0 and gap else 1.0
            after = lasts * yes + (1 - lasts) * no
            learned = (1 - known) * learn * after
            if forget > 0:
                resting = practised(known, learn, forget)
                # Of a skill lost within the gap, the chance of that times the problems it lasted.
                lived = (1 - lasts) / forget - gap * lasts
                counts[0, FORGET] += (known * forget + resting * (1 - lasts)) * no
            known *= (1 - forget) * after + forget * no
            if forget > 0:
                counts[1, FORGET] += known + resting * (gap * lasts * yes + lived * no)
            counts[0, LEARN] += learned
            counts[1, LEARN] += 1 - known
        later = known = min(known, 1.0)
        counts[0, GUESS] += (1 - known) * correct
        counts[1, GUESS] += 1 - known
        counts[0, SLIP] += known * (1 - correct)
        counts[1, SLIP] += known
        if tags.gaps[i] < 0:
            counts[0, PRIOR] += known
            counts[1, PRIOR] += 1


@kernel
def _climb(
    tags: Sequences,
    rates: Floats,
    bounds: Floats,
    rounds: int,
    beliefs: Floats,
    counts: Floats,
    likelihoods: Floats,
) -> None:
    for skill in range(len(rates)):
        enough = _TOLERANCE * (tags.offsets[skill + 1] - tags.offsets[skill])
        before = -math.inf
        for _ in range(rounds):
            likelihoods[skill] = _trace(tags, skill, rates[skill], beliefs)
            if abs(likelihoods[skill] - before) <= enough:
                break
            before = likelihoods[skill]
            for rate in range(5):
                counts[0, rate], counts[1, rate] = _WEIGHT * _USUAL[rate], _WEIGHT
            _count(tags, skill, rates[skill], beliefs, counts)
            # Each rate's part of the objective has one peak, so clipping finds the bounded one.
            for rate in range(5):
                best = counts[0, rate] / counts[1, rate]
                rates[skill, rate] = min(max(best, bounds[0, rate]), bounds[1, rate])


@kernel
def _trace_all(tags: Sequences, rates: Floats, beliefs: Floats) -> None:
    for skill in range(len(rates)):
        _trace(tags, skill, rates[skill], beliefs)


def fit_bkt(
    log: AnswerLog,
    forgetting: bool = False,
    max_guess: float = MAX_GUESS,
    max_slip: float = MAX_SLIP,
) -> Rates:
    tags, skills = _sequences(log), len(log.skills)
    highest = [1 - LEAST, 1 - LEAST, max_guess, max_slip, 0.5 * forgetting]
    bounds = np.array([[LEAST, LEAST, LEAST, LEAST, 1e-7 * forgetting], highest])
    scratch = np.zeros(len(tags.gaps)), np.zeros((2, 5))
    trials = np.repeat(np.clip(_STARTS, *bounds)[:, None], skills, axis=1)
    likelihoods = np.zeros((len(trials), skills))
    for trial, reached in zip(trials, likelihoods, strict=True):
        compiled(_climb)(tags, trial, bounds, _TRIAL_ROUNDS, *scratch, reached)
    rates = trials[likelihoods.argmax(axis=0), np.arange(skills)]
    compiled(_climb)(tags, rates, bounds, _MOST_ROUNDS, *scratch, likelihoods[0])
    return Rates(*rates.T.copy())


def predict_bkt(rates: Rates, log: AnswerLog) -> Floats:
    """Each answer's chance, from the learner's earlier answers; the mean over its skills."""
    beliefs, skills = np.zeros(len(log.tagged)), log.tag_skills
    compiled(_trace_all)(_sequences(log), np.column_stack(rates), beliefs)
    probs = prob_correct(beliefs, rates.guess[skills], rates.slip[skills])
    result: Floats = np.bincount(log.tagged, probs) / np.bincount(log.tagged)
    return result
