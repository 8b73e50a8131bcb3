"""Training runs, as MLflow runs in an experiment for each task."""

import itertools
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException

from rlapps_registry.errors import NotFoundError, RegistryError
from rlapps_registry.store import Store, pages, who

_TAG = "rlapps."
_TO_MLFLOW = {
    "running": "RUNNING",
    "finished": "FINISHED",
    "interrupted": "KILLED",
    "failed": "FAILED",
}
_FROM_MLFLOW = {theirs: ours for ours, theirs in _TO_MLFLOW.items()}


@dataclass(frozen=True)
class RunRecord:
    id: str
    status: str  # As last recorded: a run that was killed outright still says "running".
    started: datetime
    tags: Mapping[str, str]
    metrics: Mapping[str, float]


def _record(run: Run) -> RunRecord:
    return RunRecord(
        run.info.run_id,
        _FROM_MLFLOW.get(run.info.status, "running"),
        datetime.fromtimestamp(run.info.start_time / 1000, UTC),
        {k.removeprefix(_TAG): v for k, v in run.data.tags.items() if k.startswith(_TAG)},
        run.data.metrics,
    )


def _key(name: str) -> str:
    return re.sub(r"[^\w\-./ ]", "_", name)[:250]


def _experiment(store: Store, task: str) -> str:
    with store.locked():
        # A deleted experiment keeps its name, and takes no new runs.
        for number in itertools.count(1):
            name = f"rlapps {task}"[:240] + (f" ({number})" if number > 1 else "")
            found = store.mlflow.get_experiment_by_name(name)
            if found is None:
                break
            if found.lifecycle_stage == "active":
                return str(found.experiment_id)
        locations = store.locations
        folder = re.sub(r"[^a-z0-9]+", "-", task.lower())[:100]
        # A server chooses where its own artifacts go.
        place = None if isinstance(locations.tracking, str) else f"{locations.artifacts}/{folder}"
        tags = {f"{_TAG}task": task, "mlflow.experimentKind": "custom_model_development"}
        try:
            return str(store.mlflow.create_experiment(name, place, tags))
        except MlflowException:
            # Machines that share only MLflow do not share the lock.
            if found := store.mlflow.get_experiment_by_name(name):
                return str(found.experiment_id)
            raise


def start(store: Store, task: str, title: str, tags: Mapping[str, str]) -> str:
    ours = {_TAG + key: value for key, value in {**tags, "task": task}.items()}
    ours |= {"mlflow.user": who(), "mlflow.source.name": "rlapps", "mlflow.source.type": "LOCAL"}
    run = store.mlflow.create_run(_experiment(store, task), tags=ours, run_name=title[:250])
    return str(run.info.run_id)


def log(
    store: Store,
    run: str,
    *,
    parameters: Mapping[str, Any] | None = None,
    tags: Mapping[str, str] | None = None,
    points: Iterable[tuple[int, float, Mapping[str, float]]] = (),
) -> None:
    """A point is a step, a time and some metrics. Logging one twice stores it once."""
    store.mlflow.log_batch(
        run,
        [
            Metric(_key(name), value, int(moment * 1000), step)
            for step, moment, metrics in points
            for name, value in metrics.items()
        ],
        [Param(_key(name), str(value)[:6000]) for name, value in (parameters or {}).items()],
        [RunTag(_TAG + name, value[:5000]) for name, value in (tags or {}).items()],
    )


def set_status(store: Store, run: str, status: str) -> None:
    if status == "running":
        store.mlflow.update_run(run, "RUNNING")
    else:
        store.mlflow.set_terminated(run, _TO_MLFLOW[status], int(time.time() * 1000))


def newest_first(store: Store, page_size: int = 5000) -> Iterator[RunRecord]:
    experiments = pages(store.mlflow.search_experiments, 1000, filter_string="name LIKE 'rlapps %'")
    if ids := [experiment.experiment_id for experiment in experiments]:
        found = pages(store.mlflow.search_runs, page_size, experiment_ids=ids)
        yield from (record for record in map(_record, found) if "task" in record.tags)


def get(store: Store, reference: str) -> RunRecord:
    """The run with this id, or the only one whose id starts so."""
    matches: list[RunRecord] = []
    if re.fullmatch(r"[0-9a-f]{32}", reference):
        try:
            run = store.mlflow.get_run(reference)
            if run.info.lifecycle_stage == "active" and f"{_TAG}task" in run.data.tags:
                matches = [_record(run)]
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
    elif re.fullmatch(r"[0-9a-f]{4,31}", reference):
        matches = [run for run in newest_first(store) if run.id.startswith(reference)]
    if len(matches) > 1:
        raise RegistryError(f"{len(matches)} runs start with {reference}. Give more of the id.")
    if not matches:
        raise NotFoundError(f"There is no run {reference[:80]!r}. See `rlapps runs`.")
    return matches[0]
