"""A course: its skills, and two models of how they are learned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from rlapps.api import Discrete, Integers, Policy, Settings, UserError
from rlapps.api.errors import shown, unknown
from rlapps_tutoring import built_in
from rlapps_tutoring.accuracy import accuracy
from rlapps_tutoring.answer_log import AnswerLog, every_fifth_learner, read_answers
from rlapps_tutoring.bkt import fit_bkt
from rlapps_tutoring.headings import folded
from rlapps_tutoring.pfa import Factors, fit_pfa
from rlapps_tutoring.quiz_rows import SkillPer
from rlapps_tutoring.reports import held_out_probs, shortages
from rlapps_tutoring.tracing import MAX_GUESS, MAX_SLIP, Rates

MAX_SKILLS = 500


def _names(value: Any) -> Any:
    """From the command line come "a,b" as one text, and numbered skills as numbers."""
    items = value.split(",") if isinstance(value, str) else value
    names = (str(item).strip() for item in (items if isinstance(items, list | tuple) else [items]))
    return [name for name in names if name]


def _listed(skills: Sequence[str]) -> str:
    return ", ".join(map(shown, skills[:5])) + (" and more" if len(skills) > 5 else "")


class CourseOptions(Settings):
    skills: Annotated[tuple[str, ...], BeforeValidator(_names)] = Field(
        (), description="Teach only these, in this order"
    )
    skill_per: SkillPer = Field("question", description="For quiz marks that name no skills")
    max_guess: float = Field(MAX_GUESS, ge=0.01, le=0.5, description="For the fit to a log")
    max_slip: float = Field(MAX_SLIP, ge=0.01, le=0.5, description="For the fit to a log")


@dataclass(frozen=True)
class Course:
    skills: tuple[str, ...]
    rates: Rates
    factors: Factors
    order: Integers  # In which the skills are taught today.
    thin: frozenset[str] = frozenset()  # The skills with too little data.
    findings: Mapping[str, float] = field(default_factory=dict)
    sources: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()  # Why no score on its learners can give a verdict.

    @property
    def notes(self) -> tuple[str, ...]:
        if not (thin := [skill for skill in self.skills if skill in self.thin]):
            return self.sources
        return (
            *self.sources,
            f"{len(thin)} skill(s) have too little data to trust their rates: {_listed(thin)}.",
        )

    def space(self) -> Discrete:
        return Discrete(n=len(self.skills), values=self.skills)

    def space_or_none(self) -> Discrete:
        """The skills, then a name for no new answer."""
        none = "none"
        while none in self.skills:
            none = f"({none})"
        return Discrete(n=len(self.skills) + 1, values=(*self.skills, none))

    def places(self, names: Sequence[str]) -> list[int]:
        known = {folded(skill): place for place, skill in enumerate(self.skills)}
        for name in names:
            if folded(name) not in known:
                raise unknown("skill", name, self.skills)
        return [known[folded(name)] for name in names]

    def only(self, places: list[int]) -> "Course":
        return replace(
            self,
            skills=tuple(self.skills[place] for place in places),
            rates=Rates(*np.array(self.rates)[:, places].copy()),
            factors=Factors(*np.array(self.factors)[:, places].copy()),
            order=self.order.argsort()[places].argsort(),
        )


def _order_met(log: AnswerLog) -> Integers:
    """By how many other skills a learner has usually met before."""
    firsts = log.firsts
    by_time = np.argsort(log.tagged[firsts], kind="stable")
    learners, skills = log.learners[log.tagged[firsts][by_time]], log.tag_skills[firsts][by_time]
    met = np.arange(len(learners)) - learners.searchsorted(learners)
    sums, counts = (np.bincount(skills, weights, len(log.skills)) for weights in (met, None))
    return np.argsort(sums / np.maximum(counts, 1), kind="stable")


def _fitted(options: CourseOptions, paths: Sequence[Path], forgetting: bool) -> Course:
    log = read_answers(paths, options.skill_per)[0]
    settings: dict[str, Any] = {"max_guess": options.max_guess, "max_slip": options.max_slip}
    settings["forgetting"], held = forgetting, every_fifth_learner(log)
    scores = accuracy(held_out_probs(log, held, "bkt", **settings), log.correct[held])
    source = (
        f"The learners are simulated by knowledge tracing, fitted to {len(log.correct):,} answers "
        f"by {log.learner_count:,} learners. auc and rmse are its accuracy on held-out learners."
    )
    return Course(
        log.skills,
        fit_bkt(log, **settings),
        fit_pfa(log),
        _order_met(log),
        frozenset(skill for skill, why in zip(log.skills, shortages(log), strict=True) if why),
        {name: scores[name] for name in ("auc", "rmse") if np.isfinite(scores[name])},
        (source, *log.notes),
        () if log.shows_learning else ("the log does not show how fast its skills are learned",),
    )


def read_logs(options: CourseOptions, paths: Sequence[Path]) -> list[str]:
    """For `rlapps inspect`."""
    log = read_answers(paths, options.skill_per)[0]
    return [f"There are {log.summary}.", *log.notes]


def course_of(options: CourseOptions, paths: Sequence[Path], forgetting: bool = False) -> Course:
    """Every skill of the logs, or else of the built-in course."""
    if paths:
        return _fitted(options, paths, forgetting)
    rates = built_in.FORGETFUL_RATES if forgetting else built_in.RATES
    source = "The learners are simulated with built-in rates. Give --data to fit your own."
    order = np.arange(len(built_in.SKILLS))
    return Course(built_in.SKILLS, rates, built_in.FACTORS, order, sources=(source,))


def taught(course: Course, options: CourseOptions, scored: Policy | None) -> Course:
    """The part of the course that the options name, or that the policy to be scored teaches."""
    if scored and "skills" in scored.manifest.facts:
        names = scored.manifest.facts["skills"]
        known = set(map(folded, course.skills))
        if lacking := [name for name in names if folded(name) not in known]:
            raise UserError(
                f"The data has no answers on {_listed(lacking)}, which the policy teaches. "
                "Give a log that has some as another --data."
            )
        course = replace(course.only(course.places(names)), skills=tuple(names))
    if options.skills:
        places = list(dict.fromkeys(course.places(options.skills)))
        course = course.only(sorted(places))
        course = replace(course, order=np.argsort(places).argsort())
    if len(course.skills) > MAX_SKILLS:
        raise UserError(
            f"The log has {len(course.skills):,} skills, and a policy teaches at most "
            f"{MAX_SKILLS}. Name those of one course with --option skills=A,B,C."
        )
    return course
