"""Worker processes, which last for a whole sweep. This module is light: Dask's workers import it.

Each is a new interpreter with one thread. The pickles here go only between it and its parent, over
their own socket pair.
"""

import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from rlapps.errors import UserError

_ONE_THREAD = dict.fromkeys(
    (
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
        "NUMBA_NUM_THREADS",
        "RLAPPS_WORKERS",
    ),
    "1",
)


class WorkerConfig(NamedTuple):
    """What a worker needs to build the problem."""

    task: bytes  # Its id and the user's code, by cloudpickle.
    recipe: str  # As JSON, for the options and for what the files should be.
    paths: tuple[str, ...]
    origin: str  # The sweep's copy of what training starts from, if anything.
    required: dict[str, str]  # The versions of rlapps and of the plugins in use.
    classes: bytes = pickle.dumps({})  # Those that its settings name, from Python.


class Reply(NamedTuple):
    outcome: str = ""  # As JSON.
    policy: bytes = b""
    crash: str = ""  # Why there is no outcome.


class _DiedError(Exception):
    pass


class _Process:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        path = {"PYTHONPATH": os.pathsep.join(entry or "." for entry in sys.path)}
        with theirs:
            # It ends when its stdin closes, so it cannot outlive us. Ctrl-C is ours to handle.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "rlapps.sweeps.worker", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=2,
                pass_fds=[theirs.fileno()],
                env=os.environ | _ONE_THREAD | path,
                start_new_session=True,
            )
        self.connection, self.configured = Connection(ours.detach()), False

    def ask(self, message: object, cancelled: Callable[[], bool]) -> Any:
        with suppress(OSError, EOFError):
            self.connection.send(message)
            while self.process.poll() is None:
                if self.connection.poll(0.1):
                    return self.connection.recv()
                if cancelled():
                    raise UserError("The trial was cancelled.")
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        code = self.process.returncode or 0
        raise _DiedError(signal.strsignal(-code) if code < 0 else f"exit status {code}")

    def close(self) -> None:
        with suppress(ProcessLookupError, PermissionError):  # With whatever it has started.
            os.killpg(self.process.pid, signal.SIGKILL)
        self.connection.close()
        assert self.process.stdin
        self.process.stdin.close()
        self.process.wait()


class WorkerPool:
    """As many processes as there are threads that call `run` at once."""

    def __init__(self, config: WorkerConfig) -> None:
        self.config, self._idle = config, list[_Process]()

    def _take(self) -> _Process:
        with suppress(IndexError):
            while (worker := self._idle.pop()).process.poll() is not None:
                worker.close()
            return worker
        return _Process()

    def run(self, request: str, checkpoint: str | None, cancelled: Callable[[], bool]) -> Reply:
        """A process may be killed for reasons of the machine's, so a trial gets a second one."""
        for source in (self._take, _Process):
            worker, reply = source(), None
            try:
                if not worker.configured and (fault := worker.ask(self.config, cancelled)):
                    raise UserError(f"A worker on {socket.gethostname()} {fault}")
                worker.configured = True
                reply = Reply(*worker.ask((request, checkpoint), cancelled))
                return reply
            except _DiedError as death:
                cause = str(death)
            finally:
                if reply:
                    self._idle.append(worker)
                else:
                    worker.close()
        if not worker.configured:
            raise UserError(f"A worker on {socket.gethostname()} died as it started ({cause}).")
        return Reply(crash=f"Its process died twice ({cause}).")

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()
