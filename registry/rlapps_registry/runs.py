"""Training runs, as MLflow runs in an experiment for each task."""

import itertools
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException

from rlapps_registry.databases import connected
from rlapps_registry.errors import NotFoundError, RegistryError
from rlapps_registry.store import TAG, Store, if_it_exists, our_tags, pages, who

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


def _record(id: str, status: str, start_ms: int, tags: Mapping[str, str]) -> RunRecord:
    started = datetime.fromtimestamp(start_ms / 1000, UTC)
    return RunRecord(id, _FROM_MLFLOW.get(status, "running"), started, our_tags(tags))


def _from_entity(run: Run) -> RunRecord:
    return _record(run.info.run_id, run.info.status, run.info.start_time, run.data.tags)


def kind_of(run: RunRecord) -> str:
    """run, sweep, or trial: one that is nested in a sweep."""
    return "trial" if "sweep" in run.tags else "sweep" if "agents" in run.tags else "run"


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
        tags = {f"{TAG}task": task, "mlflow.experimentKind": "custom_model_development"}
        try:
            return str(store.mlflow.create_experiment(name, place, tags))
        except MlflowException:
            # Machines that share only MLflow do not share the lock.
            if found := store.mlflow.get_experiment_by_name(name):
                return str(found.experiment_id)
            raise


def start(store: Store, task: str, title: str, tags: Mapping[str, str]) -> str:
    ours = {TAG + key: value for key, value in {**tags, "task": task}.items()}
    ours |= {"mlflow.user": who(), "mlflow.source.name": "rlapps", "mlflow.source.type": "LOCAL"}
    if "sweep" in tags:
        ours["mlflow.parentRunId"] = tags["sweep"]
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
        [RunTag(TAG + name, value[:5000]) for name, value in (tags or {}).items()],
    )


def set_status(store: Store, run: str, status: str) -> None:
    if status == "running":
        store.mlflow.update_run(run, "RUNNING")
    else:
        store.mlflow.set_terminated(run, _TO_MLFLOW[status])


def _from_database(url: sa.URL) -> Iterator[RunRecord]:
    """MLflow's own search also loads every parameter and metric, which is twenty times slower."""
    query = sa.text(
        "SELECT run_uuid, status, start_time, key, value FROM runs JOIN tags USING (run_uuid) "
        "WHERE lifecycle_stage = 'active' AND key LIKE :ours ORDER BY start_time DESC, run_uuid"
    )
    with connected(url) as connection:
        rows = connection.execute(query, {"ours": f"{TAG}%"}).all()
    for (id, status, start_ms), tags in itertools.groupby(rows, lambda row: row[:3]):
        yield _record(id, status, start_ms, {row[3]: row[4] for row in tags})


def _from_server(store: Store, page_size: int) -> Iterator[RunRecord]:
    experiments = pages(store.mlflow.search_experiments, 1000)
    if ids := [found.experiment_id for found in experiments if f"{TAG}task" in found.tags]:
        yield from map(_from_entity, pages(store.mlflow.search_runs, page_size, experiment_ids=ids))


def newest_first(store: Store, page_size: int = 1000) -> Iterator[RunRecord]:
    place = store.locations.tracking
    found = _from_server(store, page_size) if isinstance(place, str) else _from_database(place)
    return (run for run in found if "task" in run.tags)


def trials_of(store: Store, sweep: str) -> list[RunRecord]:
    """In the order in which they were started."""
    experiment = store.mlflow.get_run(sweep).info.experiment_id
    where = {"experiment_ids": [experiment], "filter_string": f"tags.`{TAG}sweep` = '{sweep}'"}
    found = map(_from_entity, pages(store.mlflow.search_runs, 1000, **where))
    return sorted(found, key=lambda run: int(run.tags["trial"]))


def history(store: Store, run: str, metric: str) -> list[tuple[int, float]]:
    """Steps with their values. A step that was logged again after a kill counts once."""
    points = sorted(store.mlflow.get_metric_history(run, metric), key=lambda p: p.timestamp)
    return sorted({point.step: point.value for point in points}.items())


def files(store: Store, run: str, *patterns: str) -> dict[str, bytes]:
    """The run's artifacts whose names match, as far as they can still be read."""
    repository = store.artifacts(store.mlflow.get_run(run).info.artifact_uri)
    with tempfile.TemporaryDirectory() as folder:
        return {
            found.path: Path(repository.download_artifacts(found.path, folder)).read_bytes()
            for found in repository.list_artifacts(None)
            if not found.is_dir and any(fnmatchcase(found.path, pattern) for pattern in patterns)
        }


def get(store: Store, reference: str) -> RunRecord:
    """The run with this id, or the only one whose id starts so."""
    matches: list[RunRecord] = []
    if re.fullmatch(r"[0-9a-f]{32}", reference):
        run = if_it_exists(store.mlflow.get_run, reference)
        if run and run.info.lifecycle_stage == "active" and f"{TAG}task" in run.data.tags:
            matches = [_from_entity(run)]
    elif re.fullmatch(r"[0-9a-f]{4,31}", reference):
        matches = [run for run in newest_first(store) if run.id.startswith(reference)]
    if len(matches) > 1:
        raise RegistryError(f"{len(matches)} runs start with {reference}. Give more of the id.")
    if not matches:
        raise NotFoundError(f"There is no run {reference[:80]!r}. See `rlapps runs`.")
    return matches[0]
