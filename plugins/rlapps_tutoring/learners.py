"""Simulated learners: those of the fitted model, and two kinds unlike it."""

import math
from dataclasses import replace

import numpy as np

from rlapps.api import Dynamics, Floats, Policy, Problem, kernel, normal, play, seeds
from rlapps.api.kernels import Rng
from rlapps.api.scoring import TEST, Sample
from rlapps_tutoring.course import Course

# The columns of a course's table.
PRIOR, LEARN, GUESS, SLIP, FORGET, EASINESS, SUCCESS, FAILURE = range(8)
OWN, SHIFTED, OTHER_FAMILY = range(3)

# Shifted learners know less, learn more slowly, guess and slip more, and forget sooner. These are
# the mean changes of the log odds; each learner's skill also has its own, with this deviation.
_SHIFTS, _SPREAD = (-0.4, -0.4, 0.2, 0.2, 0.4), 0.5


def table_of(course: Course) -> Floats:
    return np.column_stack([*course.rates, *course.factors])


@kernel
def draw_rates(kind: int, skill: Floats, rng: Rng, rates: Floats) -> None:
    """One learner's five rates for a skill, from its row of the table."""
    for i in range(5):
        rates[i] = skill[i]
        if kind == SHIFTED:
            odds = skill[i] / (1 - skill[i]) * math.exp(_SHIFTS[i] + _SPREAD * normal(rng))
            rates[i] = odds / (1 + odds)


@kernel
def pfa_prob(skill: Floats, practice: float) -> float:
    """`practice` is the log odds that earlier successes and failures have added."""
    return 1 / (1 + math.exp(-skill[EASINESS] - practice))


@kernel
def pfa_mastery(skill: Floats, practice: float) -> float:
    """PFA has no mastery. This is the share of traced learners who know a skill at its chance."""
    span = max(1 - skill[SLIP] - skill[GUESS], 1e-9)
    share: float = (pfa_prob(skill, practice) - skill[GUESS]) / span
    return min(max(share, 0.0), 1.0)


def with_learners(problem: Problem, kind: int) -> Problem:
    """The same problem, with another kind of learner in its simulator."""
    dynamics = problem.make_env
    assert isinstance(dynamics, Dynamics)
    parameters = dynamics.parameters._replace(kind=kind)
    return replace(problem, make_env=replace(dynamics, parameters=parameters))


def outcomes(problem: Problem, policy: Policy, sample: Sample) -> dict[str, Floats]:
    return play(problem, policy, seeds(sample.episodes, sample.stream, sample.seed)).measures


def unlike_means(
    problem: Problem, policy: Policy, sample: Sample, other_family: str, most: int
) -> dict[str, float]:
    """In a test, each measure's mean over at `most` so many learners of both unlike kinds."""
    fewer = sample._replace(episodes=min(sample.episodes, most))
    kinds = {"shifted": SHIFTED, other_family: OTHER_FAMILY} if sample.stream == TEST else {}
    return {
        f"{name}_{what}": values.mean()
        for name, kind in kinds.items()
        for what, values in outcomes(with_learners(problem, kind), policy, fewer).items()
    }
