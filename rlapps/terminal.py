"""Keeping control codes in a user's files from the terminal, at the places where text leaves."""

import logging
import sys
from collections.abc import Iterable
from io import TextIOWrapper
from typing import Any, TextIO

from rlapps.errors import printable


class EscapingStream:
    """A text stream that escapes control codes, whoever writes them. Its `buffer` does not.

    It denies being a terminal, so that click and the like leave their own codes out.
    """

    def __init__(self, raw: TextIO) -> None:
        self.raw = raw
        # Where these are unknown, or the encoding is ASCII, click would write to the buffer.
        if getattr(raw, "encoding", None) == "ascii" and isinstance(raw, TextIOWrapper):
            raw.reconfigure(encoding="utf-8")
        self.encoding = getattr(raw, "encoding", None) or "utf-8"
        self.errors = getattr(raw, "errors", None) or "strict"

    def write(self, text: str) -> int:
        self.raw.write(printable(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def isatty(self) -> bool:
        return False

    def __getattr__(self, name: str) -> Any:
        return getattr(self.raw, name)


def escape_streams() -> None:
    """For the rest of the process, so that warnings and tracebacks are covered too."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is not None and not isinstance(stream, EscapingStream):
            setattr(sys, name, EscapingStream(stream))


def unescaped(stream: TextIO) -> TextIO:
    """For our own styles, around text that is already `printable`."""
    return stream.raw if isinstance(stream, EscapingStream) else stream


class EscapingHandler(logging.Handler):
    """Escapes our records on their way to the handlers of a program that imports rlapps."""

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if message != printable(message):
            record.msg, record.args = printable(message), ()
        # Python's own last resort is only for a record that finds no handler, and this is one.
        logger, resort = logging.getLogger(record.name), logging.lastResort
        if resort and record.levelno >= resort.level and _handlers_of(logger) == [self]:
            resort.handle(record)


def _handlers_of(logger: logging.Logger) -> list[logging.Handler]:
    above = _handlers_of(logger.parent) if logger.propagate and logger.parent else []
    return logger.handlers + above
