"""What a policy would have earned on a log, beside what was earned."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rlapps.data import Data, PathLike, as_paths, with_choices
from rlapps.errors import UserError
from rlapps.evaluation.scores import Evaluation, concluded
from rlapps.loading import load_policy
from rlapps.logs import EPISODES
from rlapps.logs.holding_out import seen_by, unseen_rows
from rlapps.logs.judging import LOGGED, Judge
from rlapps.logs.options import JudgingOptions
from rlapps.logs.study import Study, spaces_of
from rlapps.plugin.descriptors import Score
from rlapps.policy.runtime import Policy
from rlapps.tables.choosing import choices_from
from rlapps.tables.source import DateOrder
from rlapps.tasks.scoring import TEST, Sample
from rlapps.training.results import EstimateResult
from rlapps.training.setup import checked_options
from rlapps.training.spelling import Words, with_shorthands

UNIFORM = "uniform"


def judging_options(given: Mapping[str, Any]) -> tuple[JudgingOptions, dict[str, Any]]:
    return checked_options(JudgingOptions, given, EPISODES.id)


def on_log(
    policy: Policy | None,
    rival: Policy | None,
    data: Data,
    given: Mapping[str, Any],
    discount: float,
) -> Evaluation:
    """On the rows that neither has learned from. With no `rival`, the rival is the log itself."""
    if not 0 < discount <= 1:
        raise UserError("The discount must be above 0, and at most 1.")
    policies = [p for p in (policy, rival) if p]
    default = policy.manifest.default_reward if policy else None
    paths, (options, about) = as_paths(data), judging_options(given)
    trained = policy.manifest.provenance if policy else None
    order = trained.options.get("date_order") if trained else None
    choices = choices_from({"date_order": order} | about, paths)
    paths = with_choices(paths, choices)
    study = Study(paths, options, policies, candidates=True, default_reward=default)
    choices.require_obeyed()
    ours, notes = study.dataset, study.notes
    theirs = study.in_spaces(spaces_of(rival)) if rival else ours
    found = [(p, seen_by(study, log, p)) for p, log in zip(policies, (ours, theirs))]  # noqa: B905
    # Rows that only the rival may have learned from can flatter nothing but the rival.
    study.doubts += [seen.doubt for _, seen in found[:1] if seen.doubt]
    unseen = unseen_rows(study, found, notes)
    del found  # On a long log it is large.
    judge = Judge(study, ours if unseen.all() else ours.part(unseen), discount)
    if rival:
        rivals = {rival.name: Judge(study, theirs.part(unseen), discount).measure(rival)}
    else:
        rivals = {LOGGED: judge.logged()}
    score = Score("reward", sample="decision") if ours.ends is None else Score("return")
    notice = policy.manifest.notice if policy else ""
    task = replace(EPISODES, score=score, notice=notice, limits=options.limits())
    sample = Sample(TEST, 0, judge.log.episode_count)
    return concluded(Evaluation(task, sample, judge.measure(policy), rivals, tuple(notes)))


def estimate(
    policy: PathLike | Policy,
    log: Data,
    *,
    columns: Mapping[str, str] | None = None,
    where: Mapping[str, Any] | None = None,
    date_order: DateOrder | None = None,
    discount: float = 1.0,
    assume: Words = (),
    cap: float | None = None,
    metrics: Words = (),
    limits: Words = (),
    options: Mapping[str, Any] | None = None,
) -> EstimateResult:
    """Off-policy estimates for a policy, or for "uniform". `log` is files, or "log:NAME"."""
    given = with_shorthands(options, columns, where, date_order, assume, cap, metrics, limits)
    judging_options(given)  # A mistake in them is told before a policy or a log is loaded.
    loaded = (
        None if policy == UNIFORM else policy if isinstance(policy, Policy) else load_policy(policy)
    )
    evaluation = on_log(loaded, None, log, given, discount)
    return EstimateResult(loaded.name if loaded else UNIFORM, evaluation)
