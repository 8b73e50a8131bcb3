"""A run's folder. Its lock, which dies with the process, shows that the run is alive."""

import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel

from rlapps.errors import UserError
from rlapps.files import write_atomically
from rlapps_registry import runs
from rlapps_registry.store import Store

HEARTBEAT_SECONDS = 15


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def plan(self) -> Path:
        return self.path / "plan.json"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.safetensors"

    @property
    def origin(self) -> Path:
        return self.path / "origin.safetensors"

    @property
    def best(self) -> Path:
        return self.path / "best.safetensors"

    def write_plan(self, plan: BaseModel) -> None:
        write_atomically(self.plan, plan.model_dump_json(indent=2).encode())

    def tags(self) -> dict[str, str]:
        """By which its run is found again, and is seen to be alive."""
        host = socket.gethostname()
        return {"folder": self.path.name, "host": host, "heartbeat": str(time.time())}

    @contextmanager
    def held(self, wait_seconds: float = 2.0) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            holding = FileLock(self.path / "lock").acquire(wait_seconds, poll_interval=0.02)
        except Timeout:
            raise StillRunningError("That run is still running. Stop it first.") from None
        with holding:
            for leftover in self.path.glob(".*"):  # Drafts, from a kill in the middle of a write.
                leftover.unlink()
            yield

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)


class StillRunningError(UserError):
    pass


def folder_named(store: Store, token: str) -> RunFolder:
    # The token comes from a tag, which anyone can edit in MLflow: it must not lead elsewhere.
    return RunFolder(store.locations.home / "runs" / (token if token.isalnum() else "unknown"))


def folder_of(store: Store, run: runs.RunRecord) -> RunFolder:
    return folder_named(store, run.tags.get("folder", ""))


def status_of(store: Store, run: runs.RunRecord) -> str:
    """running, interrupted, failed or finished, even if the run was killed before it could say."""
    folder = folder_of(store, run)
    if run.status != "running":
        return run.status
    if runs.kind_of(run) == "trial":
        alive = status_of(store, runs.get(store, run.tags["sweep"])) == "running"
        return "running" if alive else "interrupted"
    if not folder.path.exists():  # It runs on another machine, or has only just finished.
        silence = time.time() - float(run.tags.get("heartbeat", 0))
        return "running" if silence < 4 * HEARTBEAT_SECONDS else "interrupted"
    with suppress(StillRunningError), folder.held(wait_seconds=0.1):
        status = runs.get(store, run.id).status
        if status == "running":
            status = "interrupted"
            trials = runs.trials_of(store, run.id) if runs.kind_of(run) == "sweep" else []
            for each in (*trials, run):
                if each.status == "running":
                    runs.set_status(store, each.id, status)
        return status
    return "running"
