"""The process that trains a sweep's trials. It never reaches the registry."""

import importlib.metadata
import os
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

from rlapps.output import escape_streams
from rlapps.sweeps.processes import WorkerConfig


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.killpg(os.getpid(), signal.SIGKILL)  # This process, and those that it has started.


def version_fault(required: dict[str, str]) -> str:
    for name, wanted in required.items():
        try:
            found = importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            return f"lacks {name}. Install {name} {wanted} on every worker."
        if found != wanted:
            return f"has {name} {found}, and the sweep has {wanted}. Install that on every worker."
    return ""


def _serve(connection: Connection) -> None:
    config: WorkerConfig = connection.recv()
    if fault := version_fault(config.required):
        connection.send(fault)
        return
    try:
        from rlapps.sweeps.trainer import Trainer, compile_in_turn

        compile_in_turn()
        trainer = Trainer(config)
    except Exception as error:
        connection.send(f"cannot build the task: {str(error) or type(error).__name__}")
        return
    connection.send("")
    while True:
        connection.send(trainer.run(*connection.recv()))


if __name__ == "__main__":
    escape_streams()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(OSError, EOFError), Connection(int(sys.argv[1])) as parent:
        _serve(parent)
        parent.recv()  # Stay until the parent has read why, and closes.
