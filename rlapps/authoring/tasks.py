"""Every check of one task."""

from collections.abc import Mapping
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from rlapps.authoring.declarations import check_recipes, check_stresses, load_task
from rlapps.authoring.environments import check_environment
from rlapps.authoring.findings import FaultError, SkipError, Subject
from rlapps.authoring.horizons import check_time_limit
from rlapps.authoring.policies import check_serving, require_policy
from rlapps.authoring.traces import Trace, aimless, new_seeds, record
from rlapps.data import Data, as_paths
from rlapps.envs.bellman import UnboundedError
from rlapps.errors import unknown
from rlapps.evaluation.scores import measure
from rlapps.plugin.descriptors import Baseline, Task, load
from rlapps.policy.runtime import Policy
from rlapps.tasks.problem import Problem
from rlapps.tasks.scoring import HYPERVOLUME, TEST, VALIDATION, Sample
from rlapps.training.setup import Setup, set_up

_JUDGED_EPISODES = 4


def built(task: Task, options: Mapping[str, Any], data: Data, folder: Path) -> Setup:
    """With no `data`, from the task's example, which may be written in `folder`."""
    if not as_paths(data) and task.data.example:
        data = load(task.data.example)(folder)
    if len(as_paths(data)) < task.data.at_least:
        raise SkipError(
            f"It needs {task.data.summary}. Run `rlapps plugin check {task.id} --data FILE`, or "
            "declare DataFiles(example=...)."
        )
    for name, field in load(task.options).model_fields.items():
        if field.is_required() and name not in options:
            raise SkipError(f"It needs --option {name}=VALUE.")
    setup = set_up(task, options, data)
    if not isinstance(setup.problem, Problem):
        raise FaultError(
            f"Its problem is a {type(setup.problem).__name__}, not a Problem.",
            "Return a Problem. For Gymnasium, that is gym_problem(a function that makes the env).",
        )
    return setup


def _baseline_policy(baseline: Baseline, setup: Setup) -> Policy | None:
    problem, ids = setup.problem, [other.id for other in setup.task.baselines]
    if ids.count(baseline.id) > 1:
        raise FaultError("Another baseline has this id, and would hide it.", "Rename one of them.")
    if baseline.policy is None:
        if problem.hindsight is None:
            raise FaultError(
                "It has no policy, so it would never be shown.",
                "Give it one, or score it in Problem.hindsight.",
            )
        return None
    try:
        policy = load(baseline.policy)(problem)
    except UnboundedError as error:
        raise SkipError(str(error)) from error
    return None if policy is None else require_policy(policy, problem)


def _followed(problem: Problem, policy: Policy, steps: int) -> Trace:
    with closing(problem.env(len(starts := new_seeds(problem, steps)))) as env:
        return record(env, policy, starts, steps)


def _check_score(setup: Setup, policy: Policy | None) -> None:
    task, problem = setup.task, setup.problem
    wanted = {*(limit.metric for limit in task.limits), task.score.chosen_by} - {""}
    known = {task.score.name, task.length_metric, "timed_out", *problem.findings}
    mend = "Name one of the problem's measures, or a metric that its judge gives."
    policy, sample = policy or aimless(problem), Sample(VALIDATION, 0, _JUDGED_EPISODES)
    if problem.judge is None:
        measures = [*problem.measures, *[HYPERVOLUME] * bool(problem.objectives)]
        if task.score.measure and task.score.measure not in measures:
            raise FaultError(str(unknown("measure", task.score.measure, measures)), mend)
        known |= set(problem.measures) - {task.score.measure}
    else:
        first, again = (measure(task, problem, policy, sample) for _ in range(2))
        if not np.array_equal(first.score.mean, again.score.mean, equal_nan=True):
            raise FaultError(
                "Its judge scored the same policy on the same sample in two ways.",
                "Seed all that the judge draws from the sample's stream and seed.",
                "seeds",
            )
        known |= set(first.metrics)
    if wanted - known:  # Costly metrics may be left to the test.
        known |= set(measure(task, problem, policy, sample._replace(stream=TEST)).metrics)
    for name in sorted(wanted - known):
        raise FaultError(str(unknown("metric", name, known)), mend)


def check_task(
    subject: Subject, task: Task, options: Mapping[str, Any], data: Data, folder: Path, steps: int
) -> Setup | None:
    """It gives the task as it was built, if it could be."""
    if not subject.run("code", load_task, task):
        return None
    if task.stresses:
        subject.run("stresses", check_stresses, task)
    if not (setup := subject.run("problem", built, task, options, data, folder)):
        return None
    subject.run("recipes", check_recipes, setup)
    problem = setup.problem
    anew = cache(lambda: set_up(task, options, setup.paths).problem)
    trace = None
    if problem.make_env:
        trace = check_environment(subject, problem, anew, steps, bounded=True)
    playable, traces = trace or not problem.make_env, [trace]

    policies = []
    for baseline in task.baselines:
        about = f"The baseline {baseline.id}"
        if policy := subject.run("baselines", _baseline_policy, baseline, setup, about=about):
            policies.append(policy)
            subject.run("serving", check_serving, policy, trace, about=about)
    # A good policy reaches states, and lengths, that random actions never do.
    if trace and policies and policies[0].to_bytes() != trace.policy.to_bytes():
        about = "Under the first baseline"
        traces.append(subject.run("episodes", _followed, problem, policies[0], steps, about=about))
    if not playable:
        return setup

    if problem.views and problem.viewed.make_env:
        # Bounds on features only tell learners their scale. No request is held to them.
        inner = problem.viewed
        traces = [check_environment(subject, inner, lambda: anew().viewed, steps, bounded=False)]
    if problem.views:
        subject.run("serving", lambda: check_serving(aimless(problem), trace), about="Its view")
    if task.ends_at_horizon:
        subject.passed("time limit", "The task says that its horizon really ends it.")
    elif played := [each for each in traces if each]:
        subject.run("time limit", check_time_limit, played)
    subject.run("score", _check_score, setup, next(iter(policies), None))
    return setup
