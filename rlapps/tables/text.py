"""Opening a user's text file, and pointing at a line of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from rlapps.errors import UserError

MAX_BYTES = 4 * 2**30


def fault_at(path: Path, line: int, cause: str) -> UserError:
    return UserError(f"{path}, line {line}: {cause}")


@contextmanager
def open_text(path: Path, max_bytes: int = MAX_BYTES) -> Iterator[TextIO]:
    if path.stat().st_size > max_bytes:
        raise UserError(f"{path} is over the limit of {max_bytes // 2**20:,} MB for such a file.")
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise UserError(
            f'{path} is not UTF-8 text. Save it as UTF-8 (in Excel, "CSV UTF-8").'
        ) from None
