"""Scoring on several objectives: playing a policy at each of its trade-offs."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from rlapps.evaluation.probing import reference_of
from rlapps.evaluation.probing import totals_of as totals_of
from rlapps.plugin.descriptors import Task
from rlapps.policy.runtime import Policy
from rlapps.policy.trade_offs import FrontPoint
from rlapps.spaces import Floats
from rlapps.stats.hypervolume import hypervolume_samples, undominated
from rlapps.tasks.problem import Problem
from rlapps.tasks.scoring import HYPERVOLUME, Front, Measurement, Sample

_LEAST_CHARTING_EPISODES = 8


def front_of(problem: Problem, outcomes: Floats, steerable: bool = True) -> Front:
    """`outcomes` holds totals by episode, point and objective."""
    reference = reference_of(problem)
    samples = hypervolume_samples(outcomes, reference)
    return Front(problem.objectives, reference, outcomes.mean(axis=0), samples, steerable)


Once = Callable[[Policy, Sample], Measurement]


def _outcomes(once: Once, policy: Policy, sample: Sample) -> Floats:
    assert policy.manifest.trade_off is not None
    played: Any = [
        once(policy.aimed(p.aim), sample).outcomes for p in policy.manifest.trade_off.front
    ]
    return np.stack(played, axis=1)


def _charted(once: Once, policy: Policy, sample: Sample) -> tuple[Policy, Floats]:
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
    once: Once, task: Task, problem: Problem, policy: Policy, sample: Sample, chart: bool
) -> Measurement:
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
    front = front_of(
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
