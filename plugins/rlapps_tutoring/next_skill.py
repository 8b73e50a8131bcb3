"""tutoring/next-skill: the problem and its baselines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import Field

from rlapps.api import (
    Box,
    Composite,
    Discrete,
    Dynamics,
    Floats,
    Integers,
    Policy,
    Problem,
    Recipe,
    Tuning,
    play,
    seeds,
    stage,
    with_view,
)
from rlapps.api.policies import DiscreteHead, Stage, assemble
from rlapps.api.scoring import TEST, Measurement, Sample, measurement
from rlapps_tutoring import built_in, skill_simulator
from rlapps_tutoring.answer_log import read_answers
from rlapps_tutoring.course import Course, CourseOptions, course_of, taught
from rlapps_tutoring.headings import kind_of
from rlapps_tutoring.learners import OTHER_FAMILY, OWN, SHIFTED, table_of, with_learners
from rlapps_tutoring.prerequisites import edges_of, read_prerequisites, teaching_order
from rlapps_tutoring.skill_operations import GREEDY
from rlapps_tutoring.tracing import MASTERED

TRAIT = "a course of skills"
HEAD = DiscreteHead(scores="values")
_UNLIKE = {"shifted_learners": SHIFTED, "pfa_learners": OTHER_FAMILY}
_UNLIKE_EPISODES = 2000


class Options(CourseOptions):
    budget: int = Field(60, ge=1, le=2000, description="Problems for each learner")
    forgetting: bool = Field(False, description="Any problem is a chance to lose a known skill")
    unready: float = Field(
        0.1,
        ge=0,
        le=1,
        description="The share of a skill's learning rate left without a prerequisite",
    )


@dataclass(frozen=True)
class Syllabus:
    course: Course
    edges: Integers
    order: Integers
    budget: int
    beliefs: Stage


def _judge(problem: Problem, policy: Policy, sample: Sample) -> Measurement:
    learners, metrics = seeds(sample.episodes, sample.stream, sample.seed), {}
    for name, kind in _UNLIKE.items() if sample.stream == TEST else ():
        unlike = with_learners(problem, kind=kind)
        metrics[name] = play(unlike, policy, learners[:_UNLIKE_EPISODES]).returns.mean()
    measured = measurement(play(problem, policy, learners).returns, metrics)
    return replace(measured, doubts=problem.offers[TRAIT].course.doubts)


def _logs_and_tables(data: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    tables = [path for path in data if kind_of(path) == "prerequisites"]
    return [path for path in data if path not in tables], tables


def read(options: Options, data: Sequence[Path]) -> list[str]:
    """For `rlapps inspect`."""
    logs, tables = _logs_and_tables(data)
    log = read_answers(logs, options.skill_per)[0] if logs else None
    skills = log.skills if log else built_in.SKILLS
    pairs = {pair for path in tables for pair in read_prerequisites(path, skills)}
    found = log.summary if log else "no answers, so the course is the built-in one"
    return [f"There are {found}, with {len(pairs):,} prerequisite(s).", *(log.notes if log else ())]


def problem(options: Options, data: Sequence[Path], scored: Policy | None = None) -> Problem:
    logs, tables = _logs_and_tables(data)
    whole = course_of(options, logs, options.forgetting)
    pairs = [pair for path in tables for pair in read_prerequisites(path, whole.skills)]
    if scored and not tables:
        pairs = scored.manifest.facts.get("prerequisites", [])
    course = taught(whole, options, scored)
    edges, count = edges_of(course, pairs), len(course.skills)
    rates = np.array(course.rates)
    beliefs = stage("tutoring-skill-beliefs", rates=rates, edges=edges, unready=options.unready)
    firsts = edges[:, 0].searchsorted(np.arange(count + 1))
    world = skill_simulator.World(
        table_of(course), edges, firsts, float(options.unready), options.budget, OWN
    )
    size = count * skill_simulator.WIDTH + 1
    syllabus = Syllabus(course, edges, teaching_order(course, edges), options.budget, beliefs)
    notes = [
        "shifted_learners and pfa_learners are the same score on learners unlike the model: with "
        "other rates, and by performance factors analysis."
    ]
    if len(edges):
        notes.append(
            f"{len(edges):,} prerequisite(s). It is assumed, not fitted, that a skill is learned "
            f"at {options.unready:g} times its rate until they are known."
        )
    real = Problem(
        observations=Composite(
            keys=("skill", "correct"), parts=(course.space_or_none(), Discrete(n=2))
        ),
        actions=course.space(),
        make_env=Dynamics(skill_simulator.reset, skill_simulator.step, world, size),
        max_steps=options.budget,
        batch_limit=max(64, 24_000 // count),
        opening=(count, 0),
        offers={TRAIT: syllabus},
        findings=course.findings,
        facts={
            "skills": course.skills,
            "prerequisites": [[course.skills[s] for s in edge] for edge in edges],
            "budget": options.budget,
        },
        notes=(*course.notes, *notes),
    )
    features = Box(shape=(2 * count + 1,), low=(0,), high=(*[1] * 2 * count, options.budget))
    return with_view(
        replace(real, judge=partial(_judge, real)), before=[beliefs], features=features
    )


def tuning(problem: Problem) -> Tuning:
    """A step costs more with more skills, so a large course gets fewer."""
    count = len(problem.offers[TRAIT].course.skills)
    return Tuning("skill-index", {"skill-index": Recipe(20_000_000 * 24 // max(count, 24))})


def _baseline(problem: Problem, scoring: Stage) -> Policy:
    return assemble(problem, [scoring], HEAD, before=[problem.offers[TRAIT].beliefs])


def _in_order(problem: Problem, mastered: float | None) -> Policy:
    ranks = problem.offers[TRAIT].order.argsort().astype(float)
    return _baseline(problem, stage("tutoring-skill-order", ranks=ranks, mastered=mastered))


def _by_index(problem: Problem, biases: Floats, weights: Sequence[float], reach: Floats) -> Policy:
    arrays = {"biases": biases[None], "weights": np.array([weights]), "reach": reach}
    return _baseline(problem, stage("tutoring-skill-index", **arrays))


def fixed_order(problem: Problem) -> Policy:
    return _in_order(problem, MASTERED)


def round_robin(problem: Problem) -> Policy:
    return _in_order(problem, None)


def lowest_belief(problem: Problem) -> Policy:
    zeros = np.zeros(len(problem.offers[TRAIT].order))
    return _by_index(problem, zeros, [1.0, 0.0], np.zeros((0, 0)))


def greedy(problem: Problem) -> Policy:
    """The gain is (1 - belief) x readiness x the learning rate, so its log is an index."""
    syllabus = problem.offers[TRAIT]
    reach = np.zeros((len(syllabus.order) * bool(len(syllabus.edges)),) * 2)
    return _by_index(problem, np.log(syllabus.course.rates.learn), GREEDY, reach)
