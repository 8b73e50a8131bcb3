"""A log as a problem: learn from most of it, and be scored on the rest."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from rlapps.errors import UserError
from rlapps.logs.estimates import dominance
from rlapps.logs.holding_out import held_out, records_of, seen_by, spoiled, unseen_rows
from rlapps.logs.inspecting import inspect_log
from rlapps.logs.judging import LOGGED, Judge
from rlapps.logs.logged import headings_of
from rlapps.logs.options import EpisodeOptions, LogOptions
from rlapps.logs.sheets import Spaces
from rlapps.logs.study import Study, spaces_of, unused_by
from rlapps.plugin.descriptors import Recipe, Tuning, load
from rlapps.plugin.host import host
from rlapps.plugin.settings import checked
from rlapps.policy.runtime import Policy
from rlapps.records import LEARNED, learned
from rlapps.tasks.dataset import LOG, REVISION, Dataset, Revision
from rlapps.tasks.problem import Problem
from rlapps.tasks.scoring import TEST, Measurement, Sample

_CURVE_ROWS = 5000


def _can_be_split(log: Dataset, test: Any) -> bool:
    return bool(min(test[log.starts].sum(), (~test[log.starts]).sum()) >= 2)


def log_problem(
    options: LogOptions,
    paths: Sequence[Path],
    *,
    scored: Policy | None = None,
    origin: Policy | None = None,
    spaces: Spaces | None = None,
    candidates: bool = False,
    default_reward: float | None = None,
    discount: float = 1.0,
) -> Problem:
    """With a policy to be `scored`, all that it has not seen is held out. With one to start from,
    only that is new to learn. With `candidates`, single choices become Candidates.
    """
    known = scored or origin
    study = Study(paths, options, [known] if known else [], spaces, candidates, default_reward)
    whole, notes = study.dataset, study.notes
    found = [(known, seen_by(study, whole, known))] if known else []
    study.doubts += [seen.doubt for _, seen in found if seen.doubt]
    test = unseen = unseen_rows(study, found, notes)
    if not scored:
        fresh, test = whole.part(unseen), unseen.copy()
        test[unseen] = held_out(study, fresh, options.held_out)
        if not _can_be_split(fresh, test[unseen]):
            kind = "decision" if whole.ends is None else "episode"
            what = f"{len(fresh.starts)} {'new ' * bool(origin)}{kind}(s)"
            raise UserError(f"The log has only {what}, too few to learn from and score on.")
    # A baseline that is fitted to the log needs something to learn from, even beside `scored`.
    before = found[0][1] if origin and not scored else None
    training = whole.part(~test & ~before.rows if before else ~test)
    offers: dict[str, Any] = {LOG: training} | (
        {"episodes": None} if study.log.tells_episodes else {}
    )
    if not scored:
        sizes = abs(training.rewards - np.median(training.rewards))
        notes += [f"Of those that it learns from, {fault}." for fault in dominance(sizes)]
    facts: dict[str, Any] = {
        "log_columns": headings_of(origin) | options.columns,
        "log_keep": list(study.options.keep),
        "log_ignore": list(study.options.ignore),
        "log_unused": [name for name in study.unused if not origin or name in unused_by(origin)],
        "log_horizon": int(whole.lengths.max()),
    }
    if not scored:
        offers[LEARNED] = learned(records_of(whole), test, origin)
        facts |= offers[LEARNED].facts
    if before and before.rows.any():
        rows = before.rows
        offers[REVISION] = Revision(whole.part(rows), before.outcomes[rows], before.ages[rows])

    @cache
    def judge_of(stream: int) -> Judge:
        """No agent for logs chooses among its checkpoints, so the curve may use training rows."""
        if stream == TEST:
            return Judge(study, whole.part(test), discount)
        first = min(training.boundary(len(training) - _CURVE_ROWS), training.starts[-2:][0])
        return Judge(study, training.part(slice(first, None)), discount, thorough=False)

    def judge(policy: Policy, sample: Sample) -> Measurement:
        measured = judge_of(sample.stream).measure(policy)
        ours = scored or facts.items() <= policy.manifest.facts.items()
        if sample.stream != TEST or ours:
            return measured
        if (spoiled(study, policy, seen_by(study, whole, policy).rows) & test).any():
            return replace(measured, doubts=("it learned from the very rows that score it",))
        return measured

    def to_tune(problem: Problem) -> Problem:
        spared = held_out(study, training, options.held_out)
        if not _can_be_split(training, spared):
            raise UserError("The log is too short to hold out a second part, for a sweep's choice.")
        later = Judge(study, training.part(spared), discount)
        return replace(
            problem,
            offers={**problem.offers, LOG: training.part(~spared)},
            judge=lambda p, sample: judge(p, sample) if sample.stream == TEST else later.measure(p),
        )

    return Problem(
        whole.observations,
        whole.actions,
        None,
        int(whole.lengths.max()),
        discount,
        masked=whole.stored_masks is not None,
        offers=offers,
        facts=facts,
        reward_window_seconds=options.reward_window,
        default_reward=default_reward,
        notes=tuple(notes),
        judge=judge,
        hindsight=lambda sample: {LOGGED: judge_of(sample.stream).logged()},
        to_tune=to_tune,
    )


def _like(id: str) -> Spaces:
    task = host().task(id)
    if task.runs_user_code or task.data.at_least:
        raise UserError(
            f"like cannot be {id}, which needs your own code or data. Use `evaluate --record`."
        )
    return spaces_of(load(task.problem)(checked(load(task.options), {}, "option", id), ()))


def episodes(
    options: EpisodeOptions,
    paths: Sequence[Path],
    scored: Policy | None = None,
    origin: Policy | None = None,
) -> Problem:
    spaces = _like(options.like) if options.like else None
    problem = log_problem(
        options, paths, scored=scored, origin=origin, spaces=spaces, discount=options.discount
    )
    _require_fitting(options, "episodes" in problem.offers, problem.max_steps)
    return problem


def _require_fitting(options: EpisodeOptions, tells_episodes: bool, longest: int) -> None:
    if not tells_episodes and not options.one_step:
        raise UserError(
            "The log does not say which rows make up an episode. Name that column with --column "
            "episode=NAME, or if each row stands alone, add --option one_step=true."
        )
    if options.one_step and longest > 1:
        raise UserError(
            "one_step is true, but the log's columns mark longer episodes. Leave it out, or if "
            "those columns are features, say so as in --column episode= with no name."
        )


def read_episodes(options: EpisodeOptions, paths: Sequence[Path]) -> list[str]:
    found = inspect_log(options, paths)
    _require_fitting(options, found.tells_episodes, int(found.dataset.lengths.max()))
    return found.notes


def episodes_from(options: EpisodeOptions, paths: Sequence[Path], origin: Policy) -> Problem:
    return episodes(options, paths, origin=origin)


def tuning(problem: Problem) -> Tuning:
    rounds = {"bandit": Recipe(len(problem.offers[LOG]) or 1)}
    if not problem.lacks("one discrete action"):
        fixed = "changing candidates" not in problem.demands
        if fixed and not problem.lacks("a discrete observation"):
            return Tuning("count-model", rounds)
        if problem.max_steps == 1:
            return Tuning("squarecb", rounds)
    return Tuning("iql", rounds)
