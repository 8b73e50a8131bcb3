"""Slow environments in another process. Run as a module, this is that process.

It is a new interpreter, not a fork, so it shares no threads, locks or sockets with the trainer. The
pickles here go only between the two, over their own socket pair.
"""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import numpy as np

from rlapps.envs.frame import Frame
from rlapps.envs.gym_sync import GymConfig, SyncEnvs, raised_by_environment
from rlapps.errors import UserError


class Worker:
    def __init__(self, config: GymConfig, frame: Frame) -> None:
        self.frame, order = frame, cloudpickle.dumps((config, frame))
        ours, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
            threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=2,
                pass_fds=[theirs.fileno()],
                env=os.environ | threads,
            )
        self.connection = Connection(ours.detach())
        self.connection.send((sys.path, order))

    def send(self, method: str, items: list[Any]) -> None:
        self.connection.send((method, items, self.frame.actions.tobytes()))

    def receive(self) -> Any:
        fault, result, arrays = self.connection.recv()
        if fault:
            raise UserError(fault)
        for array, contents in zip(self.frame, arrays, strict=True):
            array.reshape(-1)[:] = np.frombuffer(contents, array.dtype)
        return result

    def close(self) -> None:
        self.connection.close()
        try:
            self.process.wait(5)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


def _serve(connection: Connection) -> None:
    sys.path[:], order = connection.recv()
    envs = None
    try:
        envs, result = SyncEnvs(*cloudpickle.loads(order)), None
        while True:
            connection.send(("", result, [array.tobytes() for array in envs.frame]))
            method, items, actions = connection.recv()
            envs.frame.actions.reshape(-1)[:] = np.frombuffer(actions)
            result = getattr(envs, method)(items)
    except Exception as error:
        # If it was the trainer that went away, this fails too, and nobody is left to tell.
        connection.send((str(raised_by_environment(error)), None, []))
    finally:
        if envs:
            envs.close()


if __name__ == "__main__":
    # A signal to the whole group is the trainer's to handle: it still needs us for its checkpoint.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    with suppress(OSError, EOFError):
        _serve(Connection(int(sys.argv[1])))
