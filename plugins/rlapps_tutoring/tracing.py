"""Bayesian knowledge tracing (Corbett and Anderson, 1995), for numbers and for arrays alike.

Policies run these formulas on numpy alone; fitting and the simulators compile them.
"""

from typing import Any, NamedTuple

from rlapps.api import Floats

# A fit's default bounds. Without any, knowing a skill can come out as a reason to get it wrong.
MAX_GUESS, MAX_SLIP = 0.5, 0.3
MASTERED = 0.95  # The belief at which Cognitive Tutor moves on.
SUREST = 1 - 1e-6  # A belief of exactly 1 would never move again, whatever the answers.


class Rates(NamedTuple):
    """By skill."""

    prior: Floats  # Of knowing it before any practice.
    learn: Floats  # Of coming to know it on one problem.
    guess: Floats
    slip: Floats
    # Of losing it during one problem on any skill (Khajah, Lindsey and Mozer, 2016).
    forget: Floats


def prob_correct(belief: Any, guess: Any, slip: Any) -> Any:
    return guess + belief * (1 - slip - guess)


def informed(belief: Any, correct: Any, guess: Any, slip: Any) -> Any:
    """Bayes' rule: the chance that the skill was known when the answer was given."""
    known = belief * (correct * (1 - slip) + (1 - correct) * slip)
    return known / (known + (1 - belief) * (correct * guess + (1 - correct) * (1 - guess)))


def practised(belief: Any, learn: Any, forget: Any) -> Any:
    return belief * (1 - forget) + (1 - belief) * learn
