"""A log as the steps that a learner on a simulator can replay."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from rlapps.agents.learner import require_memory
from rlapps.agents.transfer import Experience
from rlapps.errors import UserError
from rlapps.evaluation.scores import mismatch
from rlapps.logs.logged import Log, TableLog, open_log
from rlapps.logs.options import JudgingOptions
from rlapps.logs.ordering import pays_out
from rlapps.logs.study import spaces_of
from rlapps.spaces import Booleans, Floats
from rlapps.tasks.dataset import Dataset
from rlapps.tasks.problem import Problem

log = logging.getLogger(__name__)


def _misfit(source: Log, problem: Problem) -> str:
    """Another task's values may well lie in this one's ranges, so reading them proves nothing."""
    if not isinstance(source, TableLog) or source.sheets.spaces:
        return mismatch(problem, source.spaces(False))
    logged, wanted = len(source.sheets.features), len(problem.observations.columns.sizes)
    if source.sheets.nested and logged > wanted:
        return f"its observations have {logged} values, not {wanted}"
    return ""


def _never_ends(source: Log) -> bool:
    """Whether it is a table of transitions, each of which says that it was no ending."""
    return (
        isinstance(source, TableLog)
        and not source.tells_episodes
        and bool(source.sheets.finals)
        and source.sheets.filled("terminated") is not None
    )


def _unclear(source: Log, dataset: Dataset, problem: Problem) -> Booleans:
    """Steps that would teach a wrong value, though the log alone counts them as complete."""
    unclear = np.zeros(len(dataset), bool)
    if dataset.ends is None or dataset.terminated is None:
        return unclear
    if isinstance(source, TableLog) and "truncated" not in source.sheets.plain:
        # It cannot tell the task's time limit from an ending.
        unclear[dataset.ends] = dataset.lengths == problem.max_steps
        unclear &= dataset.terminated & (not pays_out(abs(dataset.rewards), unclear))
    if problem.masked and problem.stored_mask is None:
        unclear |= dataset.ends & dataset.bootstraps  # A log has no mask for a last observation.
    return unclear


def experience_of(path: Path, columns: Mapping[str, str], problem: Problem) -> Experience:
    """`columns` names headings by role. A step whose sequel is unknown is left out."""
    refusal, alone = f"Cannot start from {path.name}", "learn from it with the task logs/episodes"
    if problem.views or problem.demands:
        raise UserError(
            f"{refusal}: on this task, agents replay more, or other, than the observations and "
            f"actions of a log. Leave --from out, or {alone}."
        )
    source = open_log([path], JudgingOptions(columns=dict(columns)), [problem])
    if reason := _misfit(source, problem):
        raise UserError(f"{refusal}: {reason}. Give a log of this task, or {alone}.")
    if endless := _never_ends(source):
        source.tells_episodes = True
    if problem.max_steps > 1 and not source.tells_episodes:
        raise UserError(
            f"{refusal}: it does not say which rows make up an episode. Name that column with "
            "--column episode=NAME."
        )
    dataset = source.dataset(spaces_of(problem), problem.default_reward)
    if endless:
        dataset = replace(dataset, terminated=np.zeros(len(dataset), bool))
    rows = dataset.complete[~_unclear(source, dataset, problem)[dataset.complete]]
    choices = int(problem.actions.columns.sizes.sum())
    if not len(rows):
        raise UserError(f"{refusal}: none of its steps says where it led.")
    size = len(rows) * (24 * len(problem.observations.columns.sizes) + 18 * choices)
    require_memory(size, f"The {len(rows):,} steps of {path.name}", "Give a part of the log.")
    for why, count in source.left_out.items():
        log.info("Left out of %s: %s decision(s) %s.", path.name, f"{count:,}", why)

    def legal(observations: Floats, logged: Booleans | None) -> Booleans:
        if problem.stored_mask is not None:
            return problem.stored_mask[observations[:, 0].astype(np.int64)]
        if problem.masked and logged is None:
            raise UserError(f"{refusal}: this task has masks, so the log needs a column mask.")
        return np.ones((len(rows), choices), bool) if logged is None else logged

    observed, (reached, next_masks, going_on) = dataset.observed(rows), dataset.arrivals(rows)
    reached = np.where(np.isnan(reached), observed, reached)  # The log says only what changed.
    if not np.isfinite(observed).all():
        raise UserError(f"{refusal}: some of its observations are empty. Fill or remove those.")
    ends = np.ones(len(rows), bool) if dataset.ends is None else dataset.ends[rows]
    steps = Experience(
        observed,
        legal(observed, dataset.masks(rows)),
        dataset.taken(rows),
        dataset.rewards[rows],
        ~going_on,
        reached,
        legal(reached, next_masks),
        ends | (np.diff(rows, append=-1) != 1),
    )
    return Experience._make(map(np.ascontiguousarray, steps))
