"""Printing results: JSON for programs, aligned text for people."""

import json
import math
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from io import TextIOWrapper
from pathlib import Path
from typing import Any, TextIO

import click

from rlapps.errors import printable as printable

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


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


def print_json(value: Any) -> None:
    """For `--json`. Times become ISO 8601, and numbers that are not finite become null."""
    # JSON has no Infinity, which is the bound of an interval from one episode.
    finite = json.loads(
        json.dumps(value, default=datetime.isoformat), parse_constant=lambda _: None
    )
    click.echo(json.dumps(finite, indent=2))


def print_bold(text: str) -> None:
    click.secho(printable(text), unescaped(sys.stdout), bold=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "") -> None:
    """Nothing is cut or wrapped, so that ids can be copied."""
    lines = [[_one_line(_cell(cell)) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for index, line in enumerate(lines):
        text = (indent + "  ".join(map(str.ljust, line, widths))).rstrip()
        if text:
            (click.echo if index else print_bold)(text)


def _one_line(text: str) -> str:
    return re.sub(r"\r?\n|\t", " ", printable(text))


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return value.astimezone().strftime("%Y-%m-%d %H:%M:%S")
    return number(value) if isinstance(value, float) else "" if value is None else str(value)


def number(value: float) -> str:
    """As results print it: four digits, or a whole number with commas."""
    if 1000 <= abs(value) < math.inf:
        return f"{value:,.0f}"
    return f"{value + 0.0:.4g}"


def interval(low: float | None, high: float | None) -> str:
    """As results print it, such as `0.12 to 0.3`."""
    known = low is not None and high is not None and math.isfinite(high - low)
    return f"{number(low or 0.0)} to {number(high or 0.0)}" if known else "unknown"


def program() -> str:
    """How to run rlapps from this shell: after `make demo`, it is not on the PATH."""
    script = Path(sys.argv[0])
    return sys.argv[0] if script.name == "rlapps" and not shutil.which("rlapps") else "rlapps"
