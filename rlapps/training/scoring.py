"""Scoring a stored policy again, on its own task or on another."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlapps.compiled.rng import seeds
from rlapps.data import Data, PathLike, frozen
from rlapps.envs.spec import EnvSpec
from rlapps.errors import UserError
from rlapps.evaluation.across_seeds import Scored, Scores
from rlapps.evaluation.fronts import as_scored
from rlapps.evaluation.gate import limit_faults
from rlapps.evaluation.scorers import checked_count
from rlapps.evaluation.scores import Evaluation, baseline_policies, evaluation_of, measure, mismatch
from rlapps.loading import fetch, load_policy, parse, registry, version_of
from rlapps.plugin.user_code import FUNCTION_PREFIX
from rlapps.policy.manifest import DataFile
from rlapps.policy.runtime import Policy
from rlapps.tables.choosing import on_top
from rlapps.tables.source import DateOrder, file_of
from rlapps.tasks.problem import Problem
from rlapps.tasks.scoring import HYPERVOLUME, RECORDED, TEST, Sample
from rlapps.training.own_tasks import CodeLike, TaskLike, task_named, task_of, with_recorded
from rlapps.training.plan import promised_limits
from rlapps.training.results import Result
from rlapps.training.setup import Setup, conditions, describe_file, files_of, same_data, set_up
from rlapps.training.spelling import Words, with_shorthands
from rlapps.training.withholding import WITHHELD, shareable_options

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from rlapps_registry.store import Store
    from rlapps_registry.versions import Version

log = logging.getLogger(__name__)

_STRESS_EPISODES = 16


def setup_for(
    policy: Policy,
    version: "Version | None",
    task: TaskLike | None,
    options: Mapping[str, Any] | None,
    data: Data,
    baseline: CodeLike = (),
    wrappers: CodeLike = (),
) -> Setup:
    """The policy's own task, options and data, except where the user names others."""
    trained, data = policy.manifest.provenance, frozen(data)
    if task is None and trained is None:
        raise UserError(f"{policy.name} does not say what it was trained on. Give --task.")
    if trained and task is None:
        task = trained.task
        if not task.startswith(FUNCTION_PREFIX) and task_named(task).runs_user_code:
            raise UserError(
                f"Scoring {policy.name} would import code, which rlapps never does on a policy "
                f"file's word. If you trust it, add: --task {task}"
            )
    assert task is not None
    chosen, missing = task_of(task, baseline, wrappers), list[str]()
    if trained and trained.task == chosen.id:
        chosen, missing = with_recorded(chosen, trained, wrappers_said=bool(wrappers))
        # What the user assumed was about the data that they then gave.
        same = not data or same_data([*map(describe_file, files_of(chosen, data))], trained.data)
        kept = {name: v for name, v in trained.options.items() if same or name != "assume"}
        options = on_top(kept, options or {})
        for name in (k for k, v in options.get("where", {}).items() if v == [WITHHELD]):
            raise UserError(
                f"{policy.name} learned from the rows of one {name}, and does not say which. "
                f'Add --where "{name}=VALUE", or --where "{name}=" for all rows.'
            )
        if trained.data and not data:
            data = [Path(path) for path in json.loads(version.tags["paths"])] if version else []
            found = [describe_file(path) for path in data if file_of(path)[0].exists()]
            if not same_data(found, trained.data):
                names = ", ".join(file.name for file in trained.data)
                why = "which has moved or changed" if version else "which the file does not hold"
                raise UserError(f"{policy.name} was trained on {names}, {why}. Give --data.")
    setup = set_up(chosen, options or {}, data, policy)
    if reason := mismatch(setup.problem, policy):
        raise UserError(f"{policy.name} does not fit {chosen.id}: {reason}.")
    return replace(setup, missing=tuple(missing))


def with_inputs(
    evaluation: Evaluation, options: Mapping[str, Any], data: Sequence[DataFile]
) -> dict[str, Any]:
    files = [file.model_dump() for file in data]
    return evaluation.as_json() | {"options": shareable_options(options), "data": files}


def record_evaluation(
    store: "Store",
    version: "Version",
    purpose: str,
    evaluation: Evaluation,
    options: dict[str, Any],
    data: Sequence[DataFile],
) -> int:
    """Returns how often the same held-out data, or else the same episodes, were used before."""
    from rlapps_registry import evaluations

    sample = evaluation.sample
    source: list[Any] = [file.sha256 for file in data] or [
        conditions(evaluation.task, options),
        sample.seed,
    ]
    source += [options["where"]] if data and options.get("where") else []
    key = hashlib.sha256(
        json.dumps([evaluation.task.id, source], sort_keys=True).encode()
    ).hexdigest()
    result = with_inputs(evaluation, options, data) | {"seed": sample.seed}
    # An exact score holds nothing out.
    return evaluations.record(store, version, purpose, None if evaluation.exact else key, result)


def warn_of_missing(setup: Setup) -> None:
    for name in setup.missing:
        log.warning("Its run was compared with %s. To score that too, give it as --baseline.", name)


def warn_of_limits(evaluation: Evaluation, policy: Policy) -> None:
    promised = promised_limits(policy.manifest.provenance)
    for fault in limit_faults(evaluation.task, evaluation.measured, promised):
        log.warning("This policy is not fit to promote: %s.", fault)


def scores_of(problem: EnvSpec, evaluation: Evaluation) -> Scores:
    policy, score = Scored.of(evaluation.measured), evaluation.task.score
    separable = score.separable and score.measure != HYPERVOLUME and problem.make_env is not None
    return Scores(
        policy=policy,
        baselines={name: Scored.of(rival) for name, rival in evaluation.rivals.items()},
        played=separable and not (policy.pooled or evaluation.exact),
    )


def pictures_of(
    problem: Problem, policy: Policy, evaluation: Evaluation, agent: str
) -> dict[str, "Figure"]:
    """The domain's own, by file stem."""
    from rlapps.evaluation.front_plot import front_picture
    from rlapps.evaluation.plots import grid_picture

    pictures, title = {}, f"{agent} on {evaluation.task.id}"
    if problem.grid and (picture := grid_picture(problem, problem.grid, policy, title)):
        pictures["values_and_policy"] = picture
    if any(each.steerable for each in (evaluation.measured, *evaluation.rivals.values())):
        pictures["front"] = front_picture(evaluation, agent)
    return pictures | dict(problem.pictures(policy, evaluation.sample) if problem.pictures else {})


def _stressed(setup: Setup, policy: Policy, sample: Sample) -> list[dict[str, Any]]:
    """The score as each of the task's stresses grows, beside its main baseline's."""
    task, rows = setup.task, []
    fewer = sample._replace(
        episodes=min(sample.episodes, max(_STRESS_EPISODES, sample.episodes // 10))
    )
    # The baseline is the one for the undisturbed problem too: neither knows what is coming.
    rivals = list(baseline_policies(task, setup.problem).items())[:1] if task.stresses else []
    for option, values in task.stresses.items():
        for value in values:
            harder = set_up(task, setup.options | {option: value}, setup.paths, policy).problem
            score = measure(task, harder, policy, fewer).score._asdict()
            baselines = {k: measure(task, harder, p, fewer).score._asdict() for k, p in rivals}
            rows.append({"option": option, "value": value, "score": score, "baselines": baselines})
    return rows


def evaluate(
    policy: PathLike | Policy,
    task: TaskLike | None = None,
    *,
    episodes: int | None = None,
    seed: int = 0,
    options: Mapping[str, Any] | None = None,
    data: Data = (),
    columns: Mapping[str, str] | None = None,
    where: Mapping[str, Any] | None = None,
    date_order: DateOrder | None = None,
    baseline: CodeLike = (),
    metrics: Words = (),
    limits: Words = (),
    eval_options: Mapping[str, Any] | None = None,
    wrappers: CodeLike = (),
    video: PathLike | None = None,
    record: PathLike | None = None,
    explore: bool | None = None,
    stress: bool = True,
) -> Result:
    """Score a policy beside its task's baselines. A registered version's score is recorded."""
    version = None
    if isinstance(policy, Policy):
        loaded, label = policy, policy.name
    elif parse(policy).path:
        loaded, label = load_policy(policy), str(policy)
    else:
        with registry() as store:
            version = version_of(store, parse(policy))
            loaded, label = fetch(store, version), version.id
    asked: dict[str, Any] = {"metrics": metrics, "limits": limits, "eval_options": eval_options}
    options = with_shorthands(options, columns, where, date_order, **asked)
    setup = setup_for(loaded, version, task, options, data, baseline, wrappers)
    warn_of_missing(setup)
    sample = Sample(TEST, seed, setup.task.episodes if episodes is None else episodes)
    acting = as_scored(setup.problem, loaded)
    if video is not None:
        from rlapps.evaluation.video import record_video, require_renderable

        require_renderable(setup.task.id, setup.problem, Path(video))
        record_video(setup.problem.tested, acting, seed, Path(video))
    if record is not None:
        from rlapps.logs.recording import write_log

        if (path := Path(record).expanduser().absolute()) in [file_of(p)[0] for p in setup.paths]:
            raise UserError(f"{record} is the task's own data. Choose another name for the log.")
        # Not the test episodes, or a policy that learns from this log would have met them.
        write_log(
            setup.problem, acting, seeds(checked_count(sample), RECORDED, seed), path, explore
        )
    evaluation, earlier_uses = evaluation_of(setup.task, setup.problem, loaded, sample), 0
    warn_of_limits(evaluation, loaded)
    if version:
        with registry() as store:
            earlier_uses = record_evaluation(
                store, version, "evaluate", evaluation, setup.options, setup.data
            )
    trained = loaded.manifest.provenance
    return Result(
        label,
        trained.agent if trained else "",
        evaluation,
        earlier_uses,
        _stressed(setup, loaded, sample) if stress else [],
    )
