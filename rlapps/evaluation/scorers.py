"""One score of one policy: by its problem's own judge, exactly on a model, or from episodes."""

from dataclasses import replace

from rlapps.compiled.rng import seeds
from rlapps.errors import UserError
from rlapps.evaluation import exact
from rlapps.evaluation.episodes import play
from rlapps.evaluation.probing import totals_of
from rlapps.plugin.descriptors import Task
from rlapps.policy.runtime import Policy
from rlapps.spaces import Floats
from rlapps.stats.intervals import exactly, mean_of
from rlapps.tasks.problem import Problem
from rlapps.tasks.scoring import Measurement, Sample

MAX_EPISODES = 10_000_000


def checked_count(sample: Sample) -> int:
    if not 1 <= sample.episodes <= MAX_EPISODES:
        raise UserError(f"The number of episodes must be from 1 to {MAX_EPISODES:,}.")
    if sample.seed < 0:
        raise UserError("The seed must not be negative.")
    return sample.episodes


def _by_episode(problem: Problem, totals: dict[str, Floats]) -> dict[str, Floats]:
    """A mean is of the episodes that had it, and is not measured if none did."""
    hidden = {*problem.parts, *problem.means.values()}
    values = {name: each for name, each in totals.items() if name not in hidden}
    for name, counter in problem.means.items():
        had = totals[counter] > 0
        values[name] = totals[name][had] / totals[counter][had]
    return {name: each for name, each in values.items() if len(each)}


def measure_once(task: Task, problem: Problem, policy: Policy, sample: Sample) -> Measurement:
    count, outcomes, errors = checked_count(sample), None, {}
    if problem.judge:
        judged = problem.judge(policy, sample)
        return replace(judged, metrics=judged.metrics | dict(problem.findings))
    sign = 1 if task.score.higher_is_better else -1
    if chain := exact.chain_of(problem, policy):
        earned, length, timed_out = exact.expectations(problem, chain)
        score, samples, others = exactly(sign * earned), None, {}
    else:
        played = play(problem, policy, seeds(count, sample.stream, sample.seed))
        outcomes = totals_of(problem, played.measures) if problem.objectives else None
        samples = played.measures.pop(task.score.measure, sign * played.returns)
        values = _by_episode(problem, played.measures)
        others = {name: float(each.mean()) for name, each in values.items()}
        limited = (limit.metric for limit in problem.constraints if limit.metric in values)
        errors = {name: float(values[name].std() / len(values[name]) ** 0.5) for name in limited}
        length, timed_out = float(played.lengths.mean()), float(played.timed_out.mean())
        score = mean_of(samples)
    metrics = {task.length_metric: length, "timed_out": timed_out, **others, **problem.findings}
    return Measurement(score, metrics, samples, outcomes=outcomes, errors=errors)
