"""tutoring/mastery: the problem and its baselines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from pydantic import Field

from rlapps.api import Box, Composite, Discrete, Dynamics, Floats, Policy, Problem, stage, with_view
from rlapps.api.policies import DiscreteHead, Stage, assemble
from rlapps.api.scoring import Measurement, Sample, measurement
from rlapps_tutoring import mastery_simulator as simulator
from rlapps_tutoring.course import CourseOptions, course_of, taught
from rlapps_tutoring.learners import OWN, outcomes, table_of, unlike_means
from rlapps_tutoring.mastery_operations import ACTIVITIES, BELIEF, STOP, STREAK
from rlapps_tutoring.tracing import MASTERED

TRAIT = "a lesson to master"
HEAD = DiscreteHead(scores="values")
_CHOICES = Discrete(n=4, values=(*ACTIVITIES, "stop"))
_UNLIKE_EPISODES = 5000


class Options(CourseOptions):
    problem_seconds: float = Field(30, gt=0, le=3600)
    hint_seconds: float = Field(40, gt=0, le=3600, description="For a problem with a hint")
    example_seconds: float = Field(20, gt=0, le=3600, description="For a worked example")
    hint_teaching: float = Field(
        1.6, ge=0, le=10, description="It teaches as much as so many problems; 0 if you have none"
    )
    example_teaching: float = Field(0.8, ge=0, le=10, description="Likewise")
    hint_giveaway: float = Field(
        0.4, ge=0, le=1, description="How far a hint brings a novice's answers to a master's"
    )
    most_activities: int = Field(
        50, ge=1, le=200, description="On a skill; then every policy gives up"
    )
    miss_minutes: float = Field(
        30, gt=0, description="For general agents: what stopping short of mastery costs"
    )


@dataclass(frozen=True)
class Batch:
    beliefs: Stage
    minutes: Floats  # By activity; infinite for one that is not on offer.
    most_activities: int


def _rule(problem: Problem, feature: int, level: float) -> Policy:
    rule = stage("tutoring-stopping-rule", feature=feature, level=level)
    return assemble(problem, [rule], HEAD, before=[problem.offers[TRAIT].beliefs], choices=_CHOICES)


def threshold(problem: Problem) -> Policy:
    return _rule(problem, BELIEF, MASTERED)


def three_in_a_row(problem: Problem) -> Policy:
    return _rule(problem, STREAK, 3)


def _judged(problem: Problem, doubts: tuple[str, ...]) -> Problem:
    @lru_cache(maxsize=2)
    def to_match(sample: Sample) -> float:
        return float(outcomes(problem, threshold(problem), sample)["mastered"].mean())

    def judge(policy: Policy, sample: Sample) -> Measurement:
        own = outcomes(problem, policy, sample)
        metrics = {"mastered": own["mastered"].mean()}
        metrics["mastered_shortfall"] = max(to_match(sample) - metrics["mastered"], 0.0)
        metrics |= unlike_means(problem, policy, sample, "pfa", _UNLIKE_EPISODES)
        return replace(measurement(own["minutes"], metrics), doubts=doubts)

    return replace(problem, judge=judge)


def problem(options: Options, data: Sequence[Path], scored: Policy | None = None) -> Problem:
    course = taught(course_of(options, data), options, scored)
    rates, count, most = course.rates, len(course.skills), options.most_activities
    minutes = (
        np.array([options.problem_seconds, options.hint_seconds, options.example_seconds]) / 60
    )
    teaching = np.array([1.0, options.hint_teaching, options.example_teaching])
    giveaway = np.array([0.0, options.hint_giveaway, 1.0])
    learn, guess = simulator.activity_rates(
        rates.learn, rates.guess, rates.slip, teaching[:, None], giveaway[:, None]
    )
    beliefs = stage(
        "tutoring-mastery-beliefs", prior=rates.prior, learn=learn, guess=guess, slip=rates.slip
    )
    world = simulator.World(
        table_of(course), minutes, teaching, giveaway, most, float(options.miss_minutes), OWN
    )
    notes = [
        "The shifted and pfa columns are for learners unlike the model: with other rates, and by "
        "performance factors analysis."
    ]
    if teaching[1:].any():
        notes.append(
            f"It is assumed, not fitted, that a hint teaches as much as {teaching[1]:g} problems "
            f"and an example {teaching[2]:g}. The time saved rests on that; set your own figures "
            "with --option."
        )
    activity = Discrete(n=4, values=(*ACTIVITIES, "none"))
    real = Problem(
        observations=Composite(
            keys=("skill", "activity", "correct"), parts=(course.space(), activity, Discrete(n=2))
        ),
        actions=Discrete(n=5, values=(*ACTIVITIES, "stop", "give-up")),
        make_env=Dynamics(
            simulator.reset, simulator.step, world, simulator.STATE_SIZE, simulator.measure
        ),
        max_steps=most + 1,
        batch_limit=max(256, 48_000 // max(count, 6)),
        opening=(0, STOP, 0) if count == 1 else None,
        example=(0, STOP, 0),
        measures=simulator.MEASURES,
        guards=(stage("tutoring-activity-limit", most=most),),
        offers={TRAIT: Batch(beliefs, np.where(teaching > 0, minutes, np.inf), most)},
        findings=course.findings,
        facts={"skills": course.skills},
        notes=(*course.notes, *notes),
    )
    features = Composite(
        parts=(Discrete(n=count), Box(shape=(3,), low=(0, -1, 0), high=(1, most, most)))
    )
    return with_view(
        _judged(real, course.doubts), before=[beliefs], features=features, choices=_CHOICES
    )
