"""Starting and resuming runs, and seeing each to a recorded end."""

import logging
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rlapps.data import Data, Frame, PathLike, frozen, prune_snapshots
from rlapps.errors import DivergedError, UserError
from rlapps.loading import registry, registry_errors
from rlapps.policy.manifest import Provenance
from rlapps.policy.runtime import Policy
from rlapps.tables.source import DateOrder
from rlapps.training.folders import RunFolder, folder_named, folder_of, status_of
from rlapps.training.origins import Origin, policy_of, read_origin, save_origin, set_up_from
from rlapps.training.plan import Plan, make_plan, package_versions
from rlapps.training.recording import Recorder
from rlapps.training.results import TrainResult
from rlapps.training.runner import CheckpointTimer, Runner
from rlapps.training.setup import Setup, TaskLike, describe_file, files_of, set_up, task_of
from rlapps.training.signals import Interrupted, Stop, catching_signals
from rlapps.training.spelling import Words, with_shorthands
from rlapps_registry import runs
from rlapps_registry.store import Store

log = logging.getLogger(__name__)

# Called when a run starts and several times a second after that, with its id and its runner.
Watcher = Callable[[str, Runner], None]

CHECKPOINT_SECONDS = 2.0


def train(
    task: TaskLike,
    agent: str | None = None,
    *,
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
    assume: Words = (),
    cap: float | None = None,
    metrics: Words = (),
    limits: Words = (),
    watch: Watcher | None = None,
) -> TrainResult:
    """Train on a task, or on a function that makes a Gymnasium environment; score and register."""
    options = with_shorthands(options, columns, where, date_order, assume, cap, metrics, limits)
    setup, origin = set_up_from(task_of(task), options, data, start_from, freeze)
    plan = make_plan(setup, agent, steps, seed, name, settings or {}, device, origin)
    # The learner is built first, so that a mistake in the request leaves no run behind.
    with Runner(setup, plan, origin) as runner, registry() as store:
        folder = folder_named(store, secrets.token_hex(16))
        with folder.held(), catching_signals() as stop:
            if origin:
                save_origin(origin, folder.origin)
            folder.write_plan(plan)
            tags = {"agent": runner.agent.id, "name": plan.name} | folder.tags()
            stop.deferred = True
            run = runs.start(store, setup.task.id, f"{runner.agent.id}, seed {seed}", tags)
            return _run(runner, Recorder(store, run, folder, plan), stop, watch)


def require_resumable(store: Store, record: runs.RunRecord) -> None:
    kind = runs.kind_of(record)
    if kind == "trial":
        raise UserError(f"That is a trial of a sweep. Try: rlapps resume {record.tags['sweep']}")
    if record.status == "finished":
        raise UserError(f"That {kind} has finished. Its policy is {record.tags.get('policy')}.")
    if not folder_of(store, record).plan.exists():
        if record.status == "failed":
            raise UserError(f"That {kind} cannot go on: {record.tags.get('cause')}")
        state = "is running" if status_of(store, record) == "running" else "ran"
        raise UserError(
            f"That {kind} has no checkpoint in {store.locations.home}. It {state} on "
            f"{record.tags.get('host')}; resume it there, unless its checkpoint was deleted."
        )


def set_up_again(
    recipe: Provenance, folder: RunFolder, task: TaskLike | None, data: Data
) -> tuple[Setup, Origin | None]:
    """The problem that a run was started on, and what it started from."""
    chosen = task_of(task or recipe.task)
    paths = files_of(chosen, data)
    for path, then in zip(paths, recipe.data, strict=False):
        if describe_file(path).sha256 != then.sha256:
            raise UserError(
                f"The data file {path} has changed since the run started. Put the original "
                "back, or name it with --data, or train anew."
            )
    origin = read_origin(recipe, folder.origin)
    setup = set_up(chosen, recipe.options, paths, origin=policy_of(origin))
    if setup.task.id != recipe.task or len(paths) != len(recipe.data):
        raise UserError(f"That run is on {recipe.task}, with {len(recipe.data)} data file(s).")
    now = package_versions()
    if changed := [name for name, was in recipe.versions.items() if now.get(name) != was]:
        log.warning("Versions have changed since the run started: %s.", ", ".join(changed))
    return setup, origin


def resume(
    run: str, task: TaskLike | None = None, *, data: Data = (), watch: Watcher | None = None
) -> TrainResult:
    """Continue a run. Pass `task` if it was a function, and `data` if its files have moved."""
    with registry() as store:
        record = runs.get(store, run)
        folder = folder_of(store, record)
        require_resumable(store, record)
        with folder.held():
            plan = Plan.model_validate_json(folder.plan.read_bytes())
            setup, origin = set_up_again(plan.recipe, folder, task, frozen(data) or plan.paths)
            plan = plan.model_copy(update={"paths": tuple(map(str, setup.paths))})
            folder.write_plan(plan)
            with Runner(setup, plan, origin) as runner:
                if folder.checkpoint.exists():
                    runner.restore(folder.checkpoint)
                with catching_signals() as stop:
                    stop.deferred = True
                    return _run(runner, Recorder(store, record.id, folder, plan), stop, watch)


@contextmanager
def recording_failure(run: str, end: Callable[[str, str], None]) -> Iterator[None]:
    """Whatever stops a run or a sweep, `end` gets its status and cause, and the user a way on."""
    go_on = f"Continue with: rlapps resume {run}"
    try:
        with registry_errors():
            yield
    except KeyboardInterrupt as error:
        end("interrupted", "")
        raise Interrupted(getattr(error, "signal_number", 2), f"Interrupted. {go_on}") from None
    except (OSError, UserError) as error:
        cause = str(error)
        if isinstance(error, OSError):
            cause = f"Cannot write {error.filename or 'a file'}: {error.strerror or error}."
        end("interrupted", cause)
        raise UserError(f"{cause}\nNothing that was recorded is lost. {go_on}") from error
    except Exception as error:
        end("failed", f"{type(error).__name__}: {error}")
        raise


def _run(runner: Runner, recorder: Recorder, stop: Stop, watch: Watcher | None) -> TrainResult:
    with recording_failure(recorder.run, recorder.end), recorder.beating():
        recorder.begin()
        fault = _train(runner, recorder, stop, watch)
        stop.deferred = False
        if fault is None:
            try:
                result = recorder.publish(runner.setup, runner.standing, runner.best_file)
            except UserError as error:  # The environment's, on a test episode.
                fault = error
            else:
                runs.set_status(recorder.store, recorder.run, "finished")
                recorder.folder.remove()
                prune_snapshots(recorder.store.locations)
                return result
        message = _wind_up(runner, recorder, fault)
    raise UserError(message) from fault


def _wind_up(runner: Runner, recorder: Recorder, fault: UserError) -> str:
    """Keep the best policy of a run that has failed, and say what happened."""
    diverged, cause, kept = isinstance(fault, DivergedError), str(fault), ""
    if diverged:
        cause = (
            f"Training diverged after {runner.standing.steps:,} {runner.agent.step_unit}: {fault}."
        )
        if runner.best_file:
            kept = recorder.publish(runner.setup, runner.standing, runner.best_file).policy
        recorder.folder.remove()  # From its checkpoint, it would only diverge again.
    elif runner.best_file:  # A faulty environment cannot give the score that a version needs.
        recorder.keep_best(runner.best_file)
        kept = str(recorder.folder.best)
    recorder.end("failed", cause)
    return f"{cause}\nThe best policy before that is kept as {kept}" if kept else cause


def _train(
    runner: Runner, recorder: Recorder, stop: Stop, watch: Watcher | None
) -> UserError | None:
    """Train to the end, or return what went wrong in the learner or its environment."""
    slices, timer = runner.slices(), CheckpointTimer(CHECKPOINT_SECONDS)
    while True:
        if watch:
            watch(recorder.run, runner)
        finished = runner.standing.finished
        if finished or stop.received or timer.due:
            with timer.saving():
                runner.save(recorder.folder.checkpoint)
                recorder.curves(runner.standing)
        if stop.received:
            raise Interrupted(stop.received)
        if finished:
            return None
        try:
            next(slices)
        except UserError as error:
            recorder.curves(runner.standing)
            return error
