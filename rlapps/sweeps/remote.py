"""What runs on a Dask worker. Trials train in child processes, as they do without a cluster.

So a trial that crashes spares the worker, and the worker's threads do not wait for each other.
"""

import io
import tarfile
import threading
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from distributed import get_worker

from rlapps.sweeps.processes import Reply, WorkerConfig, WorkerPool

_IDLE_SECONDS = 600  # After that long, the sweep's own process has probably been killed.


@dataclass
class _Site:
    folder: TemporaryDirectory[str]
    crew: WorkerPool
    busy: int = 0
    timer: threading.Timer | None = None


_sites: dict[str, _Site] = {}
_lock = threading.Lock()


def _unpacked(briefing: WorkerConfig, files: bytes, place: str) -> _Site:
    folder = TemporaryDirectory(prefix="rlapps-", dir=place)
    with tarfile.open(fileobj=io.BytesIO(files)) as archive:
        archive.extractall(folder.name, filter="data")
    paths = tuple(str(Path(folder.name, path)) for path in briefing.paths)
    origin = briefing.origin and str(Path(folder.name, briefing.origin))
    return _Site(folder, WorkerPool(briefing._replace(paths=paths, origin=origin)))


def dismiss(sweep: str) -> None:
    """End the sweep's processes here, and delete its data, unless a trial is under way."""
    with _lock:
        site = _sites.get(sweep)
        if site and not site.busy:
            del _sites[sweep]
            if site.timer:
                site.timer.cancel()
            site.crew.close()
            site.folder.cleanup()


def run(sweep: str, briefing: WorkerConfig, files: bytes, order: str) -> Reply:
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    with _lock:
        if sweep not in _sites:
            _sites[sweep] = _unpacked(briefing, files, worker.local_directory)
        site = _sites[sweep]
        site.busy += 1
    wait = 0
    try:
        # Dask cannot stop a task's thread. It only marks the task, as when its client has gone.
        reply = site.crew.run(order, None, lambda: task.state == "cancelled")
        wait = _IDLE_SECONDS
        return reply
    finally:
        with _lock:
            site.busy -= 1
            if site.timer:
                site.timer.cancel()
            site.timer = threading.Timer(wait, dismiss, [sweep])
            site.timer.daemon = True
            site.timer.start()
