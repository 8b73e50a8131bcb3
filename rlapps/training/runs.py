"""Starting and resuming runs, and seeing each to a recorded end."""

import logging
import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlapps.data import Data, Frame, PathLike, frozen, prune_snapshots
from rlapps.errors import DivergedError, UserError
from rlapps.evaluation.scores import rivals_of
from rlapps.loading import registry, registry_errors
from rlapps.policy.runtime import Policy
from rlapps.tables.source import DateOrder
from rlapps.tasks.scoring import Measurement
from rlapps.training import config_file
from rlapps.training.advice import advice_on
from rlapps.training.budget import Planner, Request
from rlapps.training.folders import RunFolder, folder_named, folder_of, status_of
from rlapps.training.origins import (
    Origin,
    policy_of,
    read_origin,
    reference_to,
    save_origin,
    set_up_from,
)
from rlapps.training.own_tasks import CodeLike, TaskLike, code_of, task_again, task_of
from rlapps.training.plan import Plan, package_versions, tuning_of
from rlapps.training.progress import Callback, Listeners, require_tensorboard
from rlapps.training.race import Course, Race, course_of
from rlapps.training.recording import Recorder, sample_for_test
from rlapps.training.results import TrainResult
from rlapps.training.runner import CheckpointTimer
from rlapps.training.setup import Setup, describe_file, files_of, set_up
from rlapps.training.signals import Interrupted, Stop, catching_signals
from rlapps.training.spelling import Words, with_shorthands
from rlapps_registry import runs
from rlapps_registry.store import Store

log = logging.getLogger(__name__)

# Called when a run starts and several times a second after that, with its id and what trains it.
Watcher = Callable[[str, Course], None]

CHECKPOINT_SECONDS = 2.0
_CLOSING_SECONDS = 2.5  # To draw a run's pictures and register its policy, on an idle core.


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
    baseline: CodeLike = (),
    imitate: bool | int = False,
    eval_options: Mapping[str, Any] | None = None,
    wrappers: CodeLike = (),
    seconds: float | None = None,
    stop_at: float | None = None,
    callback: Callback | None = None,
    tensorboard: PathLike | None = None,
    output: PathLike | None = None,
    schedule: Sequence[Sequence[int]] = (),
    validation_episodes: int | None = None,
    watch: Watcher | None = None,
    began: float | None = None,
) -> TrainResult:
    """Train on a task or on a Gymnasium environment; score and register.

    `seconds` count from this call, or else from `began`, a reading of `time.monotonic`.
    """
    began = time.monotonic() if began is None else began
    pace = seconds, stop_at, imitate, schedule, validation_episodes
    request = Request(agent, steps, seed, name, settings or {}, device, *pace)
    outputs = {"output": config_file.checked_output(output), "tensorboard": None}
    if tensorboard is not None:
        require_tensorboard(logs := Path(tensorboard).expanduser().absolute())
        outputs["tensorboard"] = str(logs)
    asked = assume, cap, metrics, limits, eval_options
    options = with_shorthands(options, columns, where, date_order, *asked)
    setup, origin = set_up_from(
        task_of(task, baseline, wrappers), options, data, start_from, freeze
    )
    plan = Planner(setup, request, origin).plan().model_copy(update=outputs)
    plan = plan.model_copy(update={"start_from": reference_to(start_from, origin)})
    # The learner is built first, so that a mistake in the request leaves no run behind.
    with course_of(setup, plan, origin, began) as course, registry() as store:
        rivals = _scored_first(course)
        folder = folder_named(store, secrets.token_hex(16))
        with folder.held(), catching_signals() as stop:
            if origin:
                save_origin(origin, folder.origin)
            folder.write_plan(plan)
            tags = {"agent": plan.recipe.agent, "name": plan.name} | folder.tags()
            stop.deferred = True
            run = runs.start(store, setup.task.id, f"{plan.recipe.agent}, seed {seed}", tags)
            return _run(course, Recorder(store, run, folder, plan, rivals), stop, watch, callback)


def _scored_first(course: Course) -> dict[str, Measurement] | None:
    """A fault in the user's baseline shows at once, and a time limit knows what is left."""
    setup, rivals = course.setup, None
    if course.plan.seconds or any(each.role == "baseline" for each in setup.task.code):
        rivals = dict(rivals_of(setup.task, setup.problem, sample_for_test(setup, course.plan)))
    if isinstance(course, Race):
        course.closing_seconds = _CLOSING_SECONDS
    return rivals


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
    plan: Plan,
    folder: RunFolder,
    task: TaskLike | None,
    data: Data,
    baseline: CodeLike = (),
    wrappers: CodeLike = (),
) -> tuple[Setup, Origin | None]:
    """The problem that a run was started on, and what it started from."""
    recipe = plan.recipe
    chosen = task_again(recipe.task, plan.code, task, code_of(baseline, wrappers))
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
    run: str,
    task: TaskLike | None = None,
    *,
    data: Data = (),
    baseline: CodeLike = (),
    wrappers: CodeLike = (),
    callback: Callback | None = None,
    watch: Watcher | None = None,
) -> TrainResult:
    """Continue a run. Pass again what was a Python object, and `data` if its files have moved."""
    with registry() as store:
        record = runs.get(store, run)
        folder = folder_of(store, record)
        require_resumable(store, record)
        with folder.held():
            plan = Plan.model_validate_json(folder.plan.read_bytes())
            setup, origin = set_up_again(
                plan, folder, task, frozen(data) or plan.paths, baseline, wrappers
            )
            plan = plan.model_copy(update={"paths": tuple(map(str, setup.paths))})
            folder.write_plan(plan)
            with course_of(setup, plan, origin) as course:
                recorder = Recorder(store, record.id, folder, plan, _scored_first(course))
                if folder.checkpoint.exists():
                    course.restore(folder.checkpoint)
                with catching_signals() as stop:
                    stop.deferred = True
                    return _run(course, recorder, stop, watch, callback)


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


def _publish(course: Course, recorder: Recorder) -> TrainResult:
    setup, asked, extra = course.setup, course.plan, dict[str, Any]()
    if isinstance(course, Race):
        recorder.follow(course.as_it_went())
        extra = {"race": course.outcome(), "steps": course.steps}
        extra["train_seconds"] = sum(each.standing.train_seconds for _, each in course.curves())
    result, plan = recorder.publish(setup, course.standing, course.best_file), recorder.plan
    if extra or asked.output:
        usual = recorder.store.locations.home / "configs" / f"{plan.name}-{recorder.run[:8]}.toml"
        named = config_file.AsNamed(plan.paths, plan.start_from)
        config = config_file.write(setup, plan, named, result.policy, Path(asked.output or usual))
        recorder.store.mlflow.log_text(recorder.run, config.read_text("utf-8"), "config.toml")
        extra["config"] = config
    if tuning_of(setup).untuned:
        threshold = setup.problem.tested.threshold
        extra["advice"] = advice_on(result.evaluation, course.standing.curve, asked, threshold)
    return replace(result, **extra)


def _run(
    course: Course, recorder: Recorder, stop: Stop, watch: Watcher | None, callback: Callback | None
) -> TrainResult:
    with recording_failure(recorder.run, recorder.end), recorder.beating():
        recorder.begin()
        with closing(Listeners(course, recorder.run, callback)) as listeners:
            fault = _train(course, recorder, stop, watch, listeners)
        stop.deferred = False
        if fault is None:
            try:
                result = _publish(course, recorder)
            except UserError as error:  # The environment's, on a test episode.
                fault = error
            else:
                runs.set_status(recorder.store, recorder.run, "finished")
                recorder.folder.remove()
                prune_snapshots(recorder.store.locations)
                return result
        message = _wind_up(course, recorder, fault)
    raise UserError(message) from fault


def _wind_up(course: Course, recorder: Recorder, fault: UserError) -> str:
    """Keep the best policy of a run that has failed, and say what happened."""
    diverged, cause, kept = isinstance(fault, DivergedError), str(fault), ""
    if diverged:
        cause = (
            f"Training diverged after {course.standing.steps:,} {course.agent.step_unit}: {fault}."
        )
        if course.best_file:
            kept = _publish(course, recorder).policy
        recorder.folder.remove()  # From its checkpoint, it would only diverge again.
    elif course.best_file:  # A faulty environment cannot give the score that a version needs.
        recorder.keep_best(course.best_file)
        kept = str(recorder.folder.best)
    recorder.end("failed", cause)
    return f"{cause}\nThe best policy before that is kept as {kept}" if kept else cause


def _train(
    course: Course, recorder: Recorder, stop: Stop, watch: Watcher | None, listeners: Listeners
) -> UserError | None:
    """Train to the end, or return what went wrong in the learner or its environment."""
    slices, timer = course.slices(), CheckpointTimer(CHECKPOINT_SECONDS)
    while True:
        listeners.tell()
        if watch:
            watch(recorder.run, course)
        finished = course.finished
        if finished or stop.received or timer.due:
            with timer.saving():
                course.save(recorder.folder.checkpoint)
                if course.settled:
                    recorder.curves(course.standing)
        if stop.received:
            raise Interrupted(stop.received)
        if finished:
            return None
        try:
            next(slices)
        except UserError as error:
            recorder.curves(course.standing)
            return error
