"""tutoring/review: the problem and its baselines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from pydantic import Field

from rlapps.api import (
    Box,
    Composite,
    Discrete,
    Dynamics,
    Policy,
    Problem,
    Settings,
    stage,
    with_view,
)
from rlapps.api.policies import ContinuousHead, Stage, assemble
from rlapps.api.scoring import Measurement, Sample, measurement
from rlapps_tutoring import review_simulator as simulator
from rlapps_tutoring.deck import BUILT_IN, Deck, deck_of
from rlapps_tutoring.learners import OWN, outcomes, unlike_means
from rlapps_tutoring.memory import GOOD, MAX_DAYS, RATINGS, stabilities_until
from rlapps_tutoring.reports import reviews_report
from rlapps_tutoring.review_log import read_reviews
from rlapps_tutoring.review_operations import LEITNER, SM_2, STABILITY, WIDEST

TRAIT = "a deck of cards"
HEAD = ContinuousHead(noise=(0.05,))
_CHOICES = Box(shape=(1,), low=(-WIDEST,), high=(WIDEST,))
_UNLIKE_EPISODES = 10_000


class Options(Settings):
    days: int = Field(365, ge=7, le=3650, description="How long a card is followed")
    retention: float = Field(0.9, ge=0.7, le=0.99, description="That of the fsrs baseline")
    budget_seconds: float | None = Field(
        None, gt=0, description="For a card over all the days; by default what fsrs needs"
    )
    minute_price: float = Field(
        0.04, ge=0, description="For general agents: the recall that a minute of study is worth"
    )


@dataclass(frozen=True)
class Study:
    deck: Deck
    options: Options
    memory: Stage
    real: Problem  # With no view, judge or offers.

    def policy(self, scoring: Stage, feature: int = STABILITY) -> Policy:
        after = [stage("tutoring-interval", feature=feature)]
        return assemble(
            self.real, [scoring], HEAD, choices=_CHOICES, before=[self.memory], after=after
        )

    def fixed(self, feature: int, multiple: float = 1.0) -> Policy:
        return self.policy(stage("constant", values=np.log([multiple]) / WIDEST), feature)

    def fsrs(self) -> Policy:
        return self.fixed(STABILITY, stabilities_until(self.deck.weights, self.options.retention))

    def budget(self, sample: Sample) -> float:
        """In seconds for a card."""
        given = self.options.budget_seconds
        return given or float(outcomes(self.real, self.fsrs(), sample)["seconds"].mean())


def fsrs(problem: Problem) -> Policy:
    study: Study = problem.offers[TRAIT]
    return study.fsrs()


def sm_2(problem: Problem) -> Policy:
    study: Study = problem.offers[TRAIT]
    return study.fixed(SM_2)


def leitner(problem: Problem) -> Policy:
    study: Study = problem.offers[TRAIT]
    return study.fixed(LEITNER)


def _fitted(data: Sequence[Path]) -> tuple[Deck, dict[str, float], list[str]]:
    log = read_reviews(data)
    report = reviews_report(log)
    notes = [
        f"The cards are simulated by FSRS, fitted to {report['reviews']:,} reviews. auc and rmse "
        "are its accuracy on later reviews, held out.",
        *log.notes,
    ]
    if np.isnan(log.seconds).all():
        notes.append("The log has no durations, so reviews take the built-in times.")
    findings = {name: report[name] for name in ("auc", "rmse") if np.isfinite(report[name])}
    return deck_of(log, np.array(report["weights"])), findings, notes


def problem(options: Options, data: Sequence[Path]) -> Problem:
    source = "The cards are simulated with FSRS's default weights. Give --data to fit your own."
    deck, findings, notes = _fitted(data) if data else (BUILT_IN, {}, [source])
    world = simulator.World(deck, options.days, options.minute_price / 60, OWN)
    elapsed = Box(shape=(), low=(0,), high=(MAX_DAYS,), units=("days",))
    real = Problem(
        observations=Composite(
            keys=("rating", "elapsed_days"), parts=(Discrete(n=4, start=1, values=RATINGS), elapsed)
        ),
        actions=Box(
            shape=(),
            low=(1,),
            high=(MAX_DAYS,),
            names=("interval",),
            units=("days",),
            dtype="int64",
        ),
        make_env=Dynamics(
            simulator.reset, simulator.step, world, simulator.STATE_SIZE, simulator.measure
        ),
        max_steps=options.days * (1 + int((deck.misses + deck.passes).max())),
        batch_limit=25_000,
        example=(GOOD - 1, 0),
        measures=simulator.MEASURES,
        findings=findings,
        notes=(
            *notes,
            f"seconds is a card's study time over {options.days:,} days. The shifted and half_life "
            "columns are for learners unlike the model: with weaker memories that vary by card, "
            "and with exponential forgetting.",
        ),
    )
    study = Study(deck, options, stage("tutoring-card-memory", weights=deck.weights), real)
    budget = lru_cache(maxsize=2)(study.budget)

    def judge(policy: Policy, sample: Sample) -> Measurement:
        own = outcomes(real, policy, sample)
        metrics = {"seconds": own["seconds"].mean()}
        metrics["budget_used"] = metrics["seconds"] / budget(sample)
        metrics |= unlike_means(real, policy, sample, "half_life", _UNLIKE_EPISODES)
        return measurement(own["recall"], metrics)

    return with_view(
        replace(real, judge=judge, offers={TRAIT: study}),
        before=[study.memory],
        features=Box(shape=(4,), low=(-7, 0, 0, 1), high=(21, 11, 12, 10)),
        choices=_CHOICES,
        after=[stage("tutoring-interval", feature=STABILITY)],
    )
