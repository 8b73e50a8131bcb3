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
class _Workspace:
    folder: TemporaryDirectory[str]
    processes: WorkerPool
    busy: int = 0
    timer: threading.Timer | None = None


_workspaces: dict[str, _Workspace] = {}
_lock = threading.Lock()


def _unpacked(config: WorkerConfig, files: bytes, place: str) -> _Workspace:
    folder = TemporaryDirectory(prefix="rlapps-", dir=place)
    with tarfile.open(fileobj=io.BytesIO(files)) as archive:
        archive.extractall(folder.name, filter="data")
    paths = tuple(str(Path(folder.name, path)) for path in config.paths)
    origin = config.origin and str(Path(folder.name, config.origin))
    return _Workspace(folder, WorkerPool(config._replace(paths=paths, origin=origin)))


def dismiss(sweep: str) -> None:
    """End the sweep's processes here, and delete its data, unless a trial is under way."""
    with _lock:
        workspace = _workspaces.get(sweep)
        if workspace and not workspace.busy:
            del _workspaces[sweep]
            if workspace.timer:
                workspace.timer.cancel()
            workspace.processes.close()
            workspace.folder.cleanup()


def run(sweep: str, config: WorkerConfig, files: bytes, request: str) -> Reply:
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    with _lock:
        if sweep not in _workspaces:
            _workspaces[sweep] = _unpacked(config, files, worker.local_directory)
        workspace = _workspaces[sweep]
        workspace.busy += 1
    wait = 0
    try:
        # Dask cannot stop a task's thread. It only marks the task, as when its client has gone.
        reply = workspace.processes.run(request, None, lambda: task.state == "cancelled")
        wait = _IDLE_SECONDS
        return reply
    finally:
        with _lock:
            workspace.busy -= 1
            if workspace.timer:
                workspace.timer.cancel()
            workspace.timer = threading.Timer(wait, dismiss, [sweep])
            workspace.timer.daemon = True
            workspace.timer.start()
