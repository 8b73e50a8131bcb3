"""Where trials run. By default that is processes on this machine."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Protocol

import joblib

from rlapps.sweeps.processes import Reply, WorkerConfig, WorkerPool

# Called from any thread when a trial ends, with a function that gives its reply or raises.
Ended = Callable[[Callable[[], Reply]], None]


class Pool(Protocol):
    def slots(self) -> int:
        """How many trials should be under way now."""

    def submit(self, request: str, checkpoint: Path, ended: Ended) -> None: ...

    def close(self) -> None:
        """Stop whatever is under way."""


class LocalPool:
    def __init__(self, config: WorkerConfig, workers: int | None) -> None:
        self.workers: int = workers or joblib.cpu_count()  # It heeds a container's quota.
        self.processes, self.closing = WorkerPool(config), threading.Event()
        self.threads = ThreadPoolExecutor(self.workers)

    def slots(self) -> int:
        return self.workers

    def submit(self, request: str, checkpoint: Path, ended: Ended) -> None:
        future = self.threads.submit(
            self.processes.run, request, str(checkpoint), self.closing.is_set
        )
        future.add_done_callback(lambda done: ended(done.result))

    def close(self) -> None:
        self.closing.set()
        self.threads.shutdown(cancel_futures=True)
        self.processes.close()
