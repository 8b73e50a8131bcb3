"""Starting and resuming sweeps, and seeing each to a recorded end."""

import logging
import math
import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import joblib

from rlapps.data import Data, Frame, PathLike, frozen, is_frame, is_query, prune_snapshots
from rlapps.errors import UserError, require_extra
from rlapps.evaluation.across_seeds import Scored
from rlapps.loading import registry
from rlapps.plugin import user_code
from rlapps.plugin.descriptors import TaskFamily
from rlapps.plugin.host import host
from rlapps.policy.runtime import Policy
from rlapps.sweeps.driver import Driver
from rlapps.sweeps.planning import check_counts, entries_of
from rlapps.sweeps.pools import LocalPool, Pool
from rlapps.sweeps.processes import WorkerConfig
from rlapps.sweeps.recording import SweepRecorder, read_folder
from rlapps.sweeps.records import Outcome, SweepPlan, Trial
from rlapps.sweeps.results import Standings, SweepResult
from rlapps.sweeps.stages import at, best_of, most_by_stage, most_trials
from rlapps.tables.source import DateOrder
from rlapps.training import config_file
from rlapps.training import runs as training
from rlapps.training.budget import Request
from rlapps.training.folders import RunFolder, folder_named, folder_of
from rlapps.training.origins import reference_to, save_origin, set_up_from, sources_of
from rlapps.training.own_tasks import CodeLike, TaskLike, task_of
from rlapps.training.plan import package_versions
from rlapps.training.progress import Callback
from rlapps.training.results import TrainResult
from rlapps.training.setup import Setup
from rlapps.training.signals import Stop, catching_signals
from rlapps.training.spelling import Words, with_shorthands
from rlapps_registry import runs

log = logging.getLogger(__name__)

LOCAL = "local"
_FIXED_SECONDS = 10.0  # To start the workers, and to score and register the winner.

MakePool = Callable[[WorkerConfig], Pool]


@contextmanager
def _pools(cluster: str | None, workers: int | None) -> Iterator[MakePool]:
    if cluster is None:
        yield partial(LocalPool, workers=workers)
        return
    require_extra("cluster", "distributed")
    from rlapps.sweeps.cluster import ClusterPool, connect

    with closing(connect(cluster)) as client:
        yield partial(ClusterPool, client, workers=workers)


def _pickled(code: object) -> bytes:
    try:
        return bytes(cloudpickle.dumps(code))
    except Exception as error:
        raise UserError(f"Your code cannot be sent to worker processes: {error}") from error


def _worker_config(task: bytes, setup: Setup, plan: SweepPlan, folder: RunFolder) -> WorkerConfig:
    offers = [
        ("task", id)
        for id, offer in host().tasks.items()
        if id == setup.task.id or (isinstance(offer, TaskFamily) and setup.task.id.startswith(id))
    ]
    agents = [entry.plan.recipe.agent for entry in plan.entries]
    offers += [("agent", id) for id in agents if id in host().agents]
    needed, versions = [host().owner(*offer).distribution for offer in offers], package_versions()
    named = [value for entry in plan.entries for value in entry.plan.recipe.settings.values()]
    return WorkerConfig(
        task,
        plan.base.recipe.model_dump_json(),
        plan.paths,
        str(folder.origin) if plan.base.recipe.origin else "",
        {name: versions[name] for name in ("rlapps", *needed) if name},
        _pickled({name: kind for name, kind in user_code.given.items() if name in named}),
    )


def _share_of_time(plan: SweepPlan, seconds: float) -> float:
    """Each trial's. A stage waits for the one before it."""
    workers = plan.workers or joblib.cpu_count()
    turns = sum(math.ceil(count / workers) for count in most_by_stage(plan))
    if (share := (seconds - _FIXED_SECONDS) / turns) < 1:
        raise UserError(
            f"--time is for the whole sweep, and this one needs {turns + 2 * _FIXED_SECONDS:.0f} "
            "seconds at least. Give it more, or fewer --seeds or --trials."
        )
    return share


def sweep(
    task: TaskLike,
    agents: str | Sequence[str] = (),
    *,
    trials: int = 0,
    seeds: int = 5,
    ranges: Mapping[str, Any] | None = None,
    prune: bool = True,
    steps: int | None = None,
    seed: int = 0,
    name: str | None = None,
    settings: Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
    data: Data = (),
    columns: Mapping[str, str] | None = None,
    where: Mapping[str, Any] | None = None,
    date_order: DateOrder | None = None,
    start_from: PathLike | Frame | Policy | None = None,
    freeze: bool = False,
    device: str = "cpu",
    output: PathLike | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    baseline: CodeLike = (),
    imitate: bool | int = False,
    metrics: Words = (),
    limits: Words = (),
    eval_options: Mapping[str, Any] | None = None,
    wrappers: CodeLike = (),
    seconds: float | None = None,
    stop_at: float | None = None,
    callback: Callback | None = None,
    began: float | None = None,
) -> SweepResult:
    """Compare agents over `seeds`, after `trials` of tuning for each, and register the winner."""
    check_counts(trials, seeds, workers)
    began = time.monotonic() if began is None else began
    request = Request(None, steps, seed, name, settings or {}, device, seconds, stop_at, imitate)
    cluster, written = None if cluster == LOCAL else cluster, config_file.checked_output(output)
    asked: dict[str, Any] = {"metrics": metrics, "limits": limits, "eval_options": eval_options}
    options, data = with_shorthands(options, columns, where, date_order, **asked), frozen(data)
    source: Any = start_from
    if is_frame(source) or is_query(source):  # The plan must hold no address with a password.
        (source,) = frozen(source)
    setup, origin = set_up_from(task_of(task, baseline, wrappers), options, data, source, freeze)
    sent, ids = (
        _pickled((setup.task.id, setup.task.code)),
        [agents] if isinstance(agents, str) else agents,
    )
    entries_for = partial(entries_of, setup, origin, ids, tuning=trials > 0, ranges=ranges or {})
    entries = entries_for(request=request)
    plan = SweepPlan(
        entries=entries,
        trials=trials,
        seeds=seeds,
        prune=prune,
        steps=steps,
        paths=entries[0].plan.paths,
        sources=sources_of(data),
        start_from=reference_to(source, origin),
        columns=options.get("columns", {}),
        output=written,
        workers=workers,
        cluster=cluster,
    )
    if seconds:
        share = _share_of_time(plan, seconds - (time.monotonic() - began))
        plan.entries = entries_for(request=replace(request, seconds=share))
    with _pools(cluster, workers) as make_pool, registry() as store:
        folder = folder_named(store, secrets.token_hex(16))
        # The pool comes first, so that a cluster that is unfit leaves no sweep behind.
        with folder.held(), catching_signals() as stop:
            if origin:
                save_origin(origin, folder.origin)
            try:
                pool = make_pool(_worker_config(sent, setup, plan, folder))
            except UserError:
                folder.remove()
                raise
            ids, stop.deferred = [entry.plan.recipe.agent for entry in entries], True
            folder.write_plan(plan)
            tags = {"agents": ",".join(ids), "name": plan.base.name} | folder.tags()
            run = runs.start(store, setup.task.id, f"sweep of {', '.join(ids)}", tags)
            return _run(setup, SweepRecorder(store, run, folder), pool, stop, callback)


def resume(
    run: str,
    task: TaskLike | None = None,
    *,
    data: Data = (),
    baseline: CodeLike = (),
    wrappers: CodeLike = (),
    callback: Callback | None = None,
    watch: training.Watcher | None = None,
    workers: int | None = None,
    cluster: str | None = None,
) -> TrainResult:
    """Continue a run or a sweep. Pass again what was a Python object, and `data` if it has moved.

    A sweep goes on where it was running, unless `workers` or `cluster` says otherwise.
    """
    check_counts(workers=workers)
    with registry() as store:
        record = runs.get(store, run)
        if runs.kind_of(record) == "run":
            if workers or cluster:
                raise UserError("--workers and --cluster are for sweeps, and that is a single run.")
            code = {"baseline": baseline, "wrappers": wrappers}
            return training.resume(
                record.id, task, data=data, callback=callback, watch=watch, **code
            )
        training.require_resumable(store, record)
        with (folder := folder_of(store, record)).held():
            plan = read_folder(folder).plan
            setup, _ = training.set_up_again(
                plan.base, folder, task, frozen(data) or plan.paths, baseline, wrappers
            )
            if cluster is not None:
                plan.cluster, plan.workers = None if cluster == LOCAL else cluster, None
            plan.workers, plan.paths = workers or plan.workers, tuple(map(str, setup.paths))
            plan.sources = sources_of(data) or plan.sources
            for entry in plan.entries:
                entry.plan = entry.plan.model_copy(update={"paths": plan.paths})
            config = _worker_config(_pickled((setup.task.id, setup.task.code)), setup, plan, folder)
            with _pools(plan.cluster, plan.workers) as make_pool, catching_signals() as stop:
                pool, stop.deferred = make_pool(config), True
                folder.write_plan(plan)
                return _run(setup, SweepRecorder(store, record.id, folder), pool, stop, callback)


def _run(
    setup: Setup, recorder: SweepRecorder, pool: Pool, stop: Stop, callback: Callback | None
) -> SweepResult:
    history = recorder.history
    with training.recording_failure(recorder.run, recorder.end), recorder.parent.beating():
        with closing(pool):
            recorder.begin()
            done = sum(bool(trial.outcome) for trial in history.trials)
            log.info(
                "Sweep %s: up to %d trial(s) on %s%s, %d at a time.",
                recorder.run, most_trials(history), setup.task.id,
                f", of which {done} are done" * bool(done), pool.slots(),
            )  # fmt: skip
            Driver(setup, recorder, pool, callback).run(stop)
        stop.deferred = False
        if best := best_of(setup.task.score, at(history, "final")):
            return _register_winner(setup, recorder, *best)
    last = next(t.outcome.cause for t in history.trials[::-1] if t.outcome and t.outcome.cause)
    cause = f"The sweep has no winner, as its trials failed. The last: {last}"
    recorder.end("failed", cause)
    recorder.folder.remove()
    raise UserError(f"{cause}\nSee: rlapps runs --sweep {recorder.run}")


def _register_winner(
    setup: Setup, recorder: SweepRecorder, trial: Trial, outcome: Outcome
) -> SweepResult:
    """The fresh seed that did best on validation. A resumed sweep may repeat this."""
    history, score, plan = recorder.history, setup.task.score, recorder.plan
    winner = recorder.recorder_of(trial)
    winner.plan = winner.plan.with_recipe(versions=outcome.versions)
    if winner.plan.seconds:
        winner.follow(winner.plan.as_it_went(outcome.standing.schedule))
    result = winner.publish(setup, outcome.standing, winner.folder.best.read_bytes())
    path = Path(plan.output or f"{plan.base.name}-{recorder.run[:8]}.toml").absolute()
    named = config_file.AsNamed(plan.sources, plan.start_from, plan.columns)
    config = config_file.write(setup, winner.plan, named, result.policy, path)
    recorder.store.mlflow.log_text(recorder.run, config.read_text("utf-8"), "winner.toml")
    tags = {"policy": result.policy, "winner": trial.run, "score": repr(result.score.mean)}
    recorder.finish(tags | {"score_name": score.name}, result.score.mean)
    prune_snapshots(recorder.store.locations)
    baselines = [(name, Scored.of(rival)) for name, rival in result.evaluation.rivals.items()]
    return SweepResult(
        **vars(replace(result, config=config)),
        sweep=recorder.run,
        seed=trial.seed,
        settings=winner.plan.recipe.settings,
        standings=Standings.of(score, history, baselines),
    )
