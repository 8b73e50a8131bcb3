"""Starting and resuming sweeps, and seeing each to a recorded end."""

import logging
import os
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle

from rlapps.data import Data, Frame, PathLike, as_paths, frozen, is_frame, is_query, prune_snapshots
from rlapps.errors import UserError, require_extra
from rlapps.evaluation.across_seeds import Scored
from rlapps.loading import LOG_PREFIX, parse, registry
from rlapps.plugin import user_code
from rlapps.plugin.descriptors import TaskFamily
from rlapps.plugin.host import host
from rlapps.policy.runtime import Policy
from rlapps.sweeps import winner_file
from rlapps.sweeps.driver import Driver
from rlapps.sweeps.planning import check_counts, checked_output, entries_of
from rlapps.sweeps.pools import LocalPool, Pool
from rlapps.sweeps.processes import WorkerConfig
from rlapps.sweeps.recording import SweepRecorder, read_folder
from rlapps.sweeps.records import Outcome, SweepPlan, Trial
from rlapps.sweeps.results import Standings, SweepResult
from rlapps.sweeps.stages import at, best_of, most_trials
from rlapps.tables.choosing import with_table_options
from rlapps.tables.source import DateOrder
from rlapps.training import runs as training
from rlapps.training.folders import RunFolder, folder_named, folder_of
from rlapps.training.origins import Origin, policy_of, save_origin, set_up_from
from rlapps.training.plan import package_versions
from rlapps.training.results import TrainResult
from rlapps.training.setup import Setup, TaskLike, task_of
from rlapps.training.signals import Stop, catching_signals
from rlapps_registry import runs

log = logging.getLogger(__name__)

LOCAL = "local"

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


def _sources(data: Data) -> tuple[str, ...]:
    return tuple(
        each if isinstance(each, str) and each.startswith(LOG_PREFIX) else str(as_paths(each)[0])
        for each in frozen(data)
    )


def _reference(start_from: PathLike | Policy | None, origin: Origin | None) -> str | None:
    """One that will lead to the same policy from any folder, and after an alias has moved."""
    policy = policy_of(origin)
    if isinstance(start_from, str | os.PathLike) and (not policy or parse(start_from).path):
        return _sources(start_from)[0]
    return policy.name if policy else None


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
) -> SweepResult:
    """Compare agents over `seeds`, after `trials` of tuning for each, and register the winner."""
    check_counts(trials, seeds, workers)
    cluster, written = None if cluster == LOCAL else cluster, checked_output(output)
    options, data = with_table_options(options, columns, where, date_order), frozen(data)
    source: Any = start_from
    if is_frame(source) or is_query(source):  # The plan must hold no address with a password.
        (source,) = frozen(source)
    setup, origin = set_up_from(task_of(task), options, data, source, freeze)
    sent = _pickled(task)
    entries = entries_of(
        setup,
        origin,
        [agents] if isinstance(agents, str) else agents,
        tuning=trials > 0,
        settings=settings or {},
        ranges=ranges or {},
        steps=steps,
        seed=seed,
        name=name,
        device=device,
    )
    plan = SweepPlan(
        entries=entries,
        trials=trials,
        seeds=seeds,
        prune=prune,
        steps=steps,
        paths=entries[0].plan.paths,
        sources=_sources(data),
        start_from=_reference(source, origin),
        columns=options.get("columns", {}),
        output=written,
        workers=workers,
        cluster=cluster,
    )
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
            return _run(setup, SweepRecorder(store, run, folder), pool, stop)


def resume(
    run: str,
    task: TaskLike | None = None,
    *,
    data: Data = (),
    watch: training.Watcher | None = None,
    workers: int | None = None,
    cluster: str | None = None,
) -> TrainResult:
    """Continue a run or a sweep. Pass `task` if it was a function, and `data` if its files moved.

    A sweep goes on where it was running, unless `workers` or `cluster` says otherwise.
    """
    check_counts(workers=workers)
    with registry() as store:
        record = runs.get(store, run)
        if runs.kind_of(record) == "run":
            if workers or cluster:
                raise UserError("--workers and --cluster are for sweeps, and that is a single run.")
            return training.resume(record.id, task, data=data, watch=watch)
        training.require_resumable(store, record)
        with (folder := folder_of(store, record)).held():
            plan = read_folder(folder).plan
            setup, _ = training.set_up_again(
                plan.base.recipe, folder, task, frozen(data) or plan.paths
            )
            if cluster is not None:
                plan.cluster, plan.workers = None if cluster == LOCAL else cluster, None
            plan.workers, plan.paths = workers or plan.workers, tuple(map(str, setup.paths))
            plan.sources = _sources(data) or plan.sources
            for entry in plan.entries:
                entry.plan = entry.plan.model_copy(update={"paths": plan.paths})
            config = _worker_config(_pickled(task or setup.task.id), setup, plan, folder)
            with _pools(plan.cluster, plan.workers) as make_pool, catching_signals() as stop:
                pool, stop.deferred = make_pool(config), True
                folder.write_plan(plan)
                return _run(setup, SweepRecorder(store, record.id, folder), pool, stop)


def _run(setup: Setup, recorder: SweepRecorder, pool: Pool, stop: Stop) -> SweepResult:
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
            Driver(setup, recorder, pool).run(stop)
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
    result = winner.publish(setup, outcome.standing, winner.folder.best.read_bytes())
    path = Path(plan.output or f"{plan.base.name}-{recorder.run[:8]}.toml").absolute()
    config = winner_file.write(setup, plan, trial, result.policy, path)
    recorder.store.mlflow.log_text(recorder.run, config.read_text("utf-8"), "winner.toml")
    tags = {"policy": result.policy, "winner": trial.run, "score": repr(result.score.mean)}
    recorder.finish(tags | {"score_name": score.name}, result.score.mean)
    prune_snapshots(recorder.store.locations)
    baselines = [(name, Scored.of(rival)) for name, rival in result.evaluation.rivals.items()]
    return SweepResult(
        **vars(result),
        sweep=recorder.run,
        config=config,
        seed=trial.seed,
        settings=winner.plan.recipe.settings,
        standings=Standings.of(score, history, baselines),
    )
