"""The errors that reach a user as one message, and helpers that word them."""

import difflib
import importlib.util
import logging
import re
import reprlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

# C0 and C1 but for tabs and line ends, the marks that reorder text, and a file name's raw bytes.
_CONTROL = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)"
    r"|[\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def printable(text: str) -> str:
    """With control codes spelled out as Python does, so that no terminal obeys them."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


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


class UserError(ValueError):
    """Something that the user can mend. The message names the cause and the way out."""

    def __str__(self) -> str:
        return printable(super().__str__())


class MissingExtraError(UserError):
    """An optional package is not installed."""


class DivergedError(UserError):
    """A learner's numbers stopped being finite."""


def shown(value: object) -> str:
    """A user's value, quoted and cut to a length that suits a message."""
    printer = reprlib.Repr()
    printer.maxstring = printer.maxother = 80
    return printer.repr(value)


def unknown(kind: str, name: str, known: Iterable[str], see: str = "") -> UserError:
    """The error for a name that does not exist, with the nearest one that does."""
    choices = sorted(known)
    wanted = name[:200].lower()
    nearest = [choice for choice in choices if choice.lower().rpartition("/")[2] == wanted]
    nearest += difflib.get_close_matches(wanted, choices, n=1)
    parts = [f"Unknown {kind} {shown(name)}."]
    if nearest:
        parts.append(f"Did you mean {nearest[0][:200]}?")
    elif 0 < len(choices) <= 30:
        parts.append(f"Known: {', '.join(choice[:60] for choice in choices)}.")
    return UserError(" ".join([*parts, see]).strip())


def require_extra(extra: str, *modules: str) -> None:
    """Stop with the install command unless every one of `modules` is installed."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise MissingExtraError(
                f"This needs {module}, which comes with the {extra} extra. "
                f'In your clone of rlapps, run: pip install ".[{extra}]"'
            )


@contextmanager
def quiet(logger: str) -> Iterator[None]:
    """Only its errors are logged meanwhile, as where a result says the rest."""
    log = logging.getLogger(logger)
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
