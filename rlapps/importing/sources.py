"""What the readers of every kind of model share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from rlapps.errors import UserError
from rlapps.policy.manifest import Head
from rlapps.policy.spec import Stage
from rlapps.spaces import Booleans, Floats

MAX_BYTES = 2**30  # Of a file, and of whatever is unpacked from one.


class Episode(NamedTuple):
    """The first steps of one, in flat form."""

    rows: Floats
    masks: Booleans | None


class Converted(NamedTuple):
    about: str  # What it was.
    stages: list[Stage]
    head: Head
    # The actions of the model itself, where it can be run.
    original: Callable[[Episode], Floats] | None = None
    obeys_masks: bool = False
    notes: tuple[str, ...] = ()
    extractor: str = ""  # The class of its graph, if an agent would feed that as it was fed.


def require_size(size: int, what: object, limit: int = MAX_BYTES) -> None:
    if size > limit:
        raise UserError(f"{what} is larger than the limit of {limit >> 20:,} MB.")


def existing(path: Path) -> Path:
    if not path.is_file():
        raise UserError(f"{path} is not a file." if path.exists() else f"There is no file {path}.")
    require_size(path.stat().st_size, path)
    return path


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """A file may be malformed in any way, and each library that reads one has its own errors."""
    try:
        yield
    except (UserError, PermissionError):
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:100].rstrip(".")
        raise UserError(
            f"{path} is damaged, or is not {kind} ({type(error).__name__}: {cause})."
        ) from error
