"""A policy's score on a task, and its comparison with others on the same episodes."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rlapps.envs.bellman import UnboundedError
from rlapps.envs.spec import EnvSpec
from rlapps.evaluation.fronts import across_front
from rlapps.evaluation.scenarios import ONE_SCENARIO, is_one_scenario
from rlapps.plugin.descriptors import Baseline, Task, load
from rlapps.policy.runtime import Policy
from rlapps.spaces import same_meaning
from rlapps.stats import off_policy
from rlapps.stats.anytime import with_tail
from rlapps.stats.intervals import Estimate, exactly, student, without_interval
from rlapps.tasks.problem import Problem
from rlapps.tasks.scoring import VALIDATION, Measurement, Sample

log = logging.getLogger(__name__)


def mismatch(
    problem: EnvSpec, policy: object, kinds: Iterable[str] = ("observations", "actions")
) -> str:
    """Why the policy, or a log, does not have the problem's spaces; empty if it does."""
    for kind in kinds:
        ours, theirs = getattr(policy, kind), getattr(problem, kind)
        if not same_meaning(ours, theirs):
            if ours.describe() == theirs.describe():
                return f"its {kind} have other names, units or ranges"
            return f"its {kind} are {ours.describe()}, not {theirs.describe()}"
    return ""


def measure(task: Task, problem: Problem, policy: Policy, sample: Sample) -> Measurement:
    problem = problem.tested
    measured = across_front(task, problem, policy, sample)
    if problem.judge or measured.samples is None or sample.stream == VALIDATION:
        return measured
    if not is_one_scenario(problem, policy, measured.samples):
        return measured
    return measured.without_intervals(certain=not policy.manifest.explores)


def on_one_scenario(*measured: Measurement) -> bool:
    """Whether none of them met chance in the simulator. A rival in hindsight cannot say."""
    unmarked = [m.samples for m in measured if not m.one_scenario]
    steady = all(samples is None or not np.ptp(samples) for samples in unmarked)
    return steady and len(unmarked) < len(measured)


def difference(first: Measurement, second: Measurement) -> Estimate:
    """The first score minus the second, as it is reported."""
    gap = paired_difference(first, second)
    return without_interval(gap.mean) if on_one_scenario(first, second) else gap


def paired_difference(first: Measurement, second: Measurement) -> Estimate:
    """Episode by episode where both were sampled. On one scenario, its bounds allow only for the
    policies' own random choices: they say which is ahead there, and are never shown.
    """
    if (first.samples is None and second.samples is None) or (first.certain and second.certain):
        return exactly(first.score.mean - second.score.mean)
    if first.weighted and second.weighted:
        return off_policy.difference(first.weighted, second.weighted)
    ours, theirs = (m.score.mean if m.samples is None else m.samples for m in (first, second))
    gaps: Any = ours - theirs
    return with_tail(student(gaps, first.variance + second.variance), gaps)


def _policy_of(baseline: Baseline, problem: Problem) -> Policy | None:
    try:
        return None if baseline.policy is None else load(baseline.policy)(problem)
    except UnboundedError:
        log.warning("There is no %s baseline: undiscounted, its values never settle.", baseline.id)
        return None


def baseline_policies(task: Task, problem: Problem) -> dict[str, Policy]:
    return {b.id: policy for b in task.baselines if (policy := _policy_of(b, problem))}


def rivals_of(
    task: Task, problem: Problem, sample: Sample, steerable: bool = False
) -> Iterator[tuple[str, Measurement]]:
    """The baselines that apply, the main one first, and then any other rivals in hindsight."""
    hindsight = dict(problem.hindsight(sample)) if problem.hindsight else {}
    for baseline in task.baselines:
        if baseline.id in hindsight:
            yield baseline.id, hindsight.pop(baseline.id)
        elif (steerable or not baseline.steerable) and (policy := _policy_of(baseline, problem)):
            yield baseline.id, measure(task, problem, policy, sample)
    yield from hindsight.items()


@dataclass(frozen=True)
class Evaluation:
    """A policy beside its task's baselines."""

    task: Task
    sample: Sample
    measured: Measurement
    rivals: dict[str, Measurement]
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.one_scenario and ONE_SCENARIO not in self.notes:
            object.__setattr__(self, "notes", (ONE_SCENARIO, *self.notes))

    @property
    def one_scenario(self) -> bool:
        measured = self.measured
        return measured.one_scenario and on_one_scenario(measured, *self.rivals.values())

    @property
    def count(self) -> int | None:
        return None if self.measured.samples is None else len(self.measured.samples)

    @property
    def exact(self) -> bool:
        return self.measured.samples is None

    @cached_property
    def lead(self) -> tuple[str, Estimate] | None:
        """The main baseline, and the policy's score minus that one's."""
        for name, rival in self.rivals.items():
            return name, difference(self.measured, rival)
        return None

    def as_json(self) -> dict[str, Any]:
        lead = self.lead
        return {
            **self.measured.details_beside(self.rivals),
            "task": self.task.id,
            "score": {"name": self.task.score.name, **self.measured.score._asdict()},
            "metrics": self.measured.metrics,
            "metric_intervals": {k: v._asdict() for k, v in self.measured.intervals.items()},
            "baselines": {name: rival.score._asdict() for name, rival in self.rivals.items()},
            "baseline_metrics": {name: rival.metrics for name, rival in self.rivals.items()},
            "difference": lead and {"baseline": lead[0], **lead[1]._asdict()},
            "exact": self.exact,
            "one_scenario": self.one_scenario,
            "episodes": self.count,
            "sample": self.task.score.sample,
            "notes": list(self.notes),
            "doubts": list(self.measured.doubts),
        } | ({"notice": self.task.notice} if self.task.notice else {})


def evaluation_of(
    task: Task,
    problem: Problem,
    policy: Policy,
    sample: Sample,
    rivals: dict[str, Measurement] | None = None,
) -> Evaluation:
    """`rivals` may have been scored on the same sample already."""
    measured = measure(task, problem, policy, sample)
    if rivals is None or measured.steerable:
        rivals = dict(rivals_of(task, problem, sample, measured.steerable))
    words = problem.explain(policy) if problem.explain else ""
    notes = tuple(filter(None, (words, *measured.notes, *problem.notes)))
    if problem.held_out and measured.one_scenario:
        notes += ("Validation chose the checkpoint on that same scenario, which flatters it.",)
    return concluded(Evaluation(task, sample, measured, rivals, notes))


def concluded(evaluation: Evaluation) -> Evaluation:
    """With what only the comparison with the main rival shows, where that is on a log."""
    measured = evaluation.measured
    name, rival = next(iter(evaluation.rivals.items()), ("", measured))
    if not (measured.weighted and rival.weighted and evaluation.lead):
        return evaluation
    gap, sample = evaluation.lead[1], evaluation.task.score.sample
    found = off_policy.conclusion(gap, measured.weighted, rival.weighted, name, sample)
    doubts, rounding = (*measured.doubts, *found.doubts), 1e-9 * abs(rival.score.mean)
    verdict = "better" if gap.low > rounding else "worse" if gap.high < -rounding else ""
    details = {"verdict": "inconclusive" if doubts or rival.doubts or not verdict else verdict}
    details |= {"advice": " ".join(found.notes)}
    measured = replace(
        measured, doubts=doubts, details={**measured.details, **found.details, **details}
    )
    result = replace(evaluation, measured=measured, notes=(*found.notes, *evaluation.notes))
    vars(result)["lead"] = evaluation.lead  # On a long log it takes seconds.
    return result
