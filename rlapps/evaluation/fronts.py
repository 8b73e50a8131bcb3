"""Scoring on several objectives: playing a policy at each of its trade-offs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rlapps.envs.spec import EnvSpec
from rlapps.evaluation.probing import reference_of
from rlapps.evaluation.scorers import measure_once
from rlapps.plugin.descriptors import Task
from rlapps.policy.runtime import Policy
from rlapps.policy.trade_offs import FrontPoint, TradeOff
from rlapps.spaces import Floats
from rlapps.stats.hypervolume import hypervolume_samples, undominated
from rlapps.tasks.problem import Problem
from rlapps.tasks.scoring import HYPERVOLUME, VALIDATION, Front, Measurement, Sample

_LEAST_PRUNING_EPISODES = 8


def front_of(problem: Problem, outcomes: Floats, steerable: bool = True) -> Front:
    """`outcomes` holds totals by episode, point and objective."""
    reference = reference_of(problem)
    samples = hypervolume_samples(outcomes, reference)
    return Front(problem.objectives, reference, outcomes.mean(axis=0), samples, steerable)


Once = Callable[[Policy, Sample], Measurement]


def _outcomes(once: Once, policy: Policy, trade_off: TradeOff, sample: Sample) -> Floats:
    aimed = (policy.with_options({"point": place}) for place in range(len(trade_off.front)))
    played: Any = [once(each, sample).outcomes for each in aimed]
    return np.stack(played, axis=1)


def _pruned(
    once: Once, policy: Policy, trade_off: TradeOff, sample: Sample
) -> tuple[Policy, Floats]:
    """The policy with only its undominated points listed, each with what it really earned."""
    fewer = min(sample.episodes, max(sample.episodes // 4, _LEAST_PRUNING_EPISODES))
    outcomes = _outcomes(once, policy, trade_off, sample._replace(episodes=fewer))
    means = outcomes.mean(axis=0)
    best = undominated(means)
    front = tuple(FrontPoint(values=means[i].tolist(), aim=trade_off.front[i].aim) for i in best)
    listed = trade_off.model_copy(update={"front": front})
    return policy.amended(trade_off=listed), outcomes[:, best]


def as_scored(problem: EnvSpec, policy: Policy) -> Policy:
    """At the task's weights, which need not be those it was trained with, unless it was aimed."""
    trade_off = policy.manifest.trade_off
    if trade_off and trade_off.objectives == problem.objectives and trade_off.chosen is None:
        return policy.with_options({"weights": problem.own_weights})
    return policy


def across_front(task: Task, problem: Problem, policy: Policy, sample: Sample) -> Measurement:
    """The score at the task's weights, with the front beside it if there are several objectives."""
    once = partial(measure_once, task, problem)
    trade_off, revised, outcomes = policy.manifest.trade_off, None, None
    if trade_off and trade_off.objectives == problem.objectives:
        if sample.stream == VALIDATION:  # A test must not choose the points that it then scores.
            policy, outcomes = _pruned(once, policy, trade_off, sample)
            revised = policy
        else:
            outcomes = _outcomes(once, policy, trade_off, sample)
    measured = once(as_scored(problem, policy), sample)
    if measured.outcomes is None or not problem.objectives:
        return measured
    steerable = outcomes is not None
    outcomes = measured.outcomes[:, None] if outcomes is None else outcomes
    front = front_of(problem, outcomes, steerable)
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
