"""Scoring on several objectives: playing a policy at each of its trade-offs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from rlapps.evaluation.hypervolume import hypervolume_samples, undominated
from rlapps.evaluation.intervals import Estimate, exactly, student, without_interval
from rlapps.evaluation.probing import reference_of
from rlapps.evaluation.probing import totals_of as totals_of
from rlapps.plugin.descriptors import Task
from rlapps.policy.runtime import Policy
from rlapps.policy.trade_offs import FrontPoint
from rlapps.problems.problem import Problem
from rlapps.problems.spaces import Floats

if TYPE_CHECKING:
    from rlapps.evaluation.scores import Measurement, Sample

HYPERVOLUME = "hypervolume"
_LEAST_CHARTING_EPISODES = 8


@dataclass(frozen=True, eq=False)
class Front:
    """What a policy earned at each of its trade-offs. A plain policy has one."""

    objectives: tuple[str, ...]
    reference: Floats
    points: Floats  # In the order that the policy lists them.
    samples: Floats  # Their mean is the hypervolume.
    steerable: bool
    one_scenario: bool = False

    @classmethod
    def of(cls, problem: Problem, outcomes: Floats, steerable: bool = True) -> "Front":
        """`outcomes` holds totals by episode, point and objective."""
        reference = reference_of(problem)
        samples = hypervolume_samples(outcomes, reference)
        return cls(problem.objectives, reference, outcomes.mean(axis=0), samples, steerable)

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


Once = Callable[[Policy, "Sample"], "Measurement"]


def _outcomes(once: Once, policy: Policy, sample: "Sample") -> Floats:
    assert policy.manifest.trade_off is not None
    played: Any = [
        once(policy.aimed(p.aim), sample).outcomes for p in policy.manifest.trade_off.front
    ]
    return np.stack(played, axis=1)


def _charted(once: Once, policy: Policy, sample: "Sample") -> tuple[Policy, Floats]:
    """The policy with only its best points listed, each with what it really earned."""
    trade_off = policy.manifest.trade_off
    assert trade_off is not None
    fewer = min(sample.episodes, max(sample.episodes // 4, _LEAST_CHARTING_EPISODES))
    outcomes = _outcomes(once, policy, sample._replace(episodes=fewer))
    means = outcomes.mean(axis=0)
    best = undominated(means)
    front = tuple(FrontPoint(values=means[i].tolist(), aim=trade_off.front[i].aim) for i in best)
    listed = trade_off.model_copy(update={"front": front})
    return policy.amended(trade_off=listed), outcomes[:, best]


def as_scored(problem: Problem, policy: Policy) -> Policy:
    """At the task's weights, which need not be those it was trained with, unless it was aimed."""
    trade_off = policy.manifest.trade_off
    if trade_off and trade_off.objectives == problem.objectives and trade_off.chosen is None:
        return policy.with_options({"weights": problem.own_weights})
    return policy


def across_front(
    once: Once, task: Task, problem: Problem, policy: Policy, sample: "Sample", chart: bool
) -> "Measurement":
    """`once` at the task's weights, with the front beside it. Only validation may `chart`."""
    trade_off, revised, outcomes = policy.manifest.trade_off, None, None
    if trade_off and trade_off.objectives == problem.objectives:
        if chart:
            policy, outcomes = _charted(once, policy, sample)
            revised = policy
        else:
            outcomes = _outcomes(once, policy, sample)
    measured = once(as_scored(problem, policy), sample)
    if measured.outcomes is None:
        return measured
    steerable = outcomes is not None
    front = Front.of(
        problem, measured.outcomes[:, None] if outcomes is None else outcomes, steerable
    )
    volume = front.hypervolume
    measured = replace(
        measured,
        metrics=measured.metrics | {HYPERVOLUME: volume.mean},
        front=front,
        revised=revised,
        merit=volume.mean if steerable else None,
    )
    if task.score.measure != HYPERVOLUME:
        return measured
    # An agent that was given weights is asked for the best return by those, not for a volume.
    merit = volume.mean if steerable else float(front.points[0] @ problem.own_weights)
    return replace(measured, score=volume, samples=front.samples, merit=merit)
