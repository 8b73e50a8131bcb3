"""Learning curves without the registry, finer than a run's own twenty validations."""

import math
import time
from collections.abc import Iterable, Mapping
from statistics import median
from typing import Any, NamedTuple

from rlapps.evaluation.scores import measure
from rlapps.policy.runtime import Policy
from rlapps.tasks.scoring import TEST, VALIDATION, Sample
from rlapps.training.origins import set_up_from
from rlapps.training.own_tasks import task_of
from rlapps.training.plan import make_plan
from rlapps.training.runner import Runner

TUNING_SEEDS = range(100, 103)


class Curve(NamedTuple):
    reached: float  # The steps at which the validation score first met the threshold.
    score: float  # Of the best policy on validation, on the test episodes.
    policy: Policy
    cpu_seconds: float  # Of learning alone.


def curve(
    task: str,
    agent: str,
    seed: int,
    threshold: float,
    every: int,
    *,
    steps: int | None = None,
    settings: Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
    start_from: Any = None,
    freeze: bool = False,
    stop: bool = False,
) -> Curve:
    """With `stop`, it ends at the threshold, and never sees the test episodes."""
    setup, origin = set_up_from(task_of(task), options or {}, (), start_from, freeze)
    plan = make_plan(setup, agent, steps, seed, None, settings or {}, "cpu", origin)
    reached, best, done, finished, seconds = math.inf, -math.inf, 0, False, 0.0

    def score(policy: Policy, sample: Sample) -> float:
        return measure(setup.task, setup.problem, policy, sample).score.mean

    with Runner(setup, plan, origin) as runner:
        while True:
            policy = runner.learner.policy()
            if (now := score(policy, Sample(VALIDATION, seed, 16))) >= best:
                best, kept = now, policy
            reached = min(reached, done if now >= threshold else math.inf)
            if finished or done >= plan.recipe.steps or (stop and now >= threshold):
                break
            began = time.process_time()
            done, _, finished = runner.learner.advance(every - done % every)
            seconds += time.process_time() - began
    final = best if stop else score(kept, Sample(TEST, 0, setup.task.episodes))
    return Curve(reached, final, kept.amended(provenance=plan.recipe), seconds)


def optimum(task: str, **options: Any) -> float:
    return curve(task, "optimum", 0, -math.inf, 1, options=options).score


def spelled(counts: Iterable[float]) -> str:
    """The median and the range of some steps."""
    ordered = sorted(counts)
    middle, low, high = (
        f"{count:,.0f}" if count < math.inf else "never"
        for count in (median(ordered), ordered[0], ordered[-1])
    )
    return middle if low == high else f"{middle} ({low} to {high})"
