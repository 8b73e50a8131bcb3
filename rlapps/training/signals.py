"""Ctrl-C and SIGTERM, held back until training can stop at a clean point."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_STOPS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(KeyboardInterrupt):
    """A run was stopped by a signal. The message says how to go on."""

    def __init__(self, signal_number: int, message: str = "") -> None:
        super().__init__(message)
        self.signal_number = signal_number


@dataclass
class Stop:
    deferred: bool = False
    received: int = 0

    def handle(self, number: int, frame: object) -> None:
        first, self.received = not self.received, number
        if not (self.deferred and first):  # A second signal does not wait.
            raise Interrupted(number)


@contextmanager
def catching_signals() -> Iterator[Stop]:
    stop = Stop()
    main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, stop.handle) for number in _STOPS if main}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
