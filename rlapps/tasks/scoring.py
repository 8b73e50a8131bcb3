"""What a score consists of, and how a problem may score policies in its own way."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from rlapps.policy.runtime import Policy
from rlapps.spaces import Floats
from rlapps.stats import off_policy
from rlapps.stats.intervals import Estimate, exactly, mean_of, student, without_interval

# Streams of seeds. Training has 0 and 1.
VALIDATION, TEST, RECORDED = 2, 3, 4
HYPERVOLUME = "hypervolume"


class Sample(NamedTuple):
    """Which episodes to play."""

    stream: int
    seed: int
    episodes: int


@dataclass(frozen=True, eq=False)
class Front:
    """What a policy earned at each of its trade-offs. A plain policy has one."""

    objectives: tuple[str, ...]
    reference: Floats
    points: Floats  # In the order that the policy lists them.
    samples: Floats  # Their mean is the hypervolume.
    steerable: bool
    one_scenario: bool = False

    @property
    def hypervolume(self) -> Estimate:
        if self.one_scenario:
            return without_interval(float(self.samples.mean()))
        certain = len(self.samples) > 1 and not np.ptp(self.samples)
        return exactly(float(self.samples[0])) if certain else student(self.samples)

    def in_words(self) -> str:
        pairs = zip(self.objectives, self.reference, strict=True)
        corner = ", ".join(f"{name} {value:g}" for name, value in pairs)
        outside = np.count_nonzero((self.points <= self.reference).any(axis=1))
        return f"The hypervolume is measured from {corner}." + bool(outside) * (
            f" {outside} of the {len(self.points)} point(s) are not above that, and add nothing."
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "objectives": list(self.objectives),
            "reference": self.reference.tolist(),
            "points": self.points.tolist(),
            HYPERVOLUME: self.hypervolume._asdict(),
        }


@dataclass(frozen=True)
class Measurement:
    """A policy's score and metrics. `measurement` makes one from samples."""

    score: Estimate
    metrics: dict[str, float]
    samples: Floats | None  # None for an exact score.
    details: Mapping[str, Any] = field(default_factory=dict)  # More JSON for the result.
    doubts: tuple[str, ...] = ()  # Why it is inconclusive, whatever its interval says.
    variance: float = 0.0  # Of the score, beyond what the samples show: a fitted model's.
    outcomes: Floats | None = None  # Each sample's totals of the problem's objectives.
    front: Front | None = None
    # What a run keeps a checkpoint by, if not the score. More is better.
    merit: float | None = None
    revised: Policy | None = None  # The policy with what validation found out, such as its front.
    one_scenario: bool = False  # Then its samples differ only by the policy's own random choices.
    certain: bool = False  # On one scenario, a policy that makes none: one episode tells all.
    weighted: off_policy.Weighted | None = None  # For an estimate from a log.
    intervals: Mapping[str, Estimate] = field(default_factory=dict)  # Of metrics, likewise.
    errors: Mapping[str, float] = field(default_factory=dict)  # Standard errors, of constraints.

    @property
    def steerable(self) -> bool:
        """Whether the policy was scored at several trade-offs."""
        return bool(self.front and self.front.steerable)

    @property
    def notes(self) -> tuple[str, ...]:
        return (self.front.in_words(),) if self.front else ()

    def details_beside(self, rivals: Mapping[str, "Measurement"]) -> dict[str, Any]:
        """Its own part of a result's JSON."""
        if not self.front:
            return dict(self.details)
        theirs = {name: rival.front.as_json() for name, rival in rivals.items() if rival.front}
        return {**self.details, "front": self.front.as_json(), "baseline_fronts": theirs}

    def without_intervals(self, certain: bool) -> Self:
        """For a simulator with one scenario, where they would speak of others."""
        score = without_interval(self.score.mean)
        front = self.front and replace(self.front, one_scenario=True)
        return replace(self, score=score, front=front, one_scenario=True, certain=certain)


def measurement(samples: Floats, metrics: Mapping[str, float], **details: Any) -> Measurement:
    """The mean of independent samples, which must come in the same order for every policy."""
    return Measurement(
        mean_of(samples), {k: float(v) for k, v in metrics.items()}, samples, details
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class Scoring:
    """With none of these, a score is the mean return in the training simulator."""

    # Scores a policy on held-out data or patients, in place of playing the training simulator.
    judge: Callable[[Policy, Sample], Measurement] | None = None
    # Rivals that see the future, so that no policy can stand for them.
    hindsight: Callable[[Sample], Mapping[str, Measurement]] | None = None
    reference: tuple[float, ...] = ()  # For the hypervolume; by default below random play.
    findings: Mapping[str, float] = field(default_factory=dict)  # From fitting it to data.
    # Where validation reuses the training data: the problem with some of that held out instead.
    # A sweep chooses among agents and settings on it.
    to_tune: Callable[[Self], Self] | None = None
    held_out: Self | None = None  # Another simulator for validation and test, such as a later year.
    threshold: float | None = None  # The score at which its authors call it solved.

    @property
    def tested(self) -> Self:
        return self.held_out or self
