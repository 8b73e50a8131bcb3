"""Parquet copies of the data frames and database queries that commands were given.

A copy stays while a process holds it, a run that is unfinished names it, or a registered version
was trained on it. Equal tables share one copy.
"""

import fcntl
import hashlib
import os
import tempfile
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from rlapps_registry.locations import Locations
from rlapps_registry.privacy import make_private
from rlapps_registry.snapshots import delete_unless_held, stem_of


def _folder(locations: Locations) -> Path:
    return locations.home / "snapshots" / "tables"


def take(locations: Locations, name: str, write: Callable[[Path], None]) -> tuple[Path, IO[bytes]]:
    """The copy, and an open file that holds it until that is closed."""
    make_private(locations)
    (folder := _folder(locations)).mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        descriptor, draft = tempfile.mkstemp(".draft", dir=folder)
        fcntl.flock(held := os.fdopen(descriptor, "rb"), fcntl.LOCK_SH)
    try:
        write(Path(draft))
        digest = hashlib.file_digest(held, "sha256").hexdigest()
        stem = stem_of(name)[:100].lstrip(".")
        path = folder / f"{stem}-{digest[:16]}.parquet"
        with FileLock(folder / ".lock"):
            if not path.exists():
                Path(draft).replace(path)
            fcntl.flock(holding := path.open("rb"), fcntl.LOCK_SH)
        return path, holding
    finally:
        Path(draft).unlink(missing_ok=True)
        held.close()


def keep(locations: Locations, run: str, paths: Iterable[str]) -> None:
    """For as long as the version that the run made."""
    for path in map(Path, paths):
        if path.parent == _folder(locations):
            path.with_name(f"{path.name}.{run}.kept").touch()


def release(locations: Locations, run: str) -> None:
    for mark in _folder(locations).glob(f"*.{run}.kept"):
        mark.unlink(missing_ok=True)


def sweep(locations: Locations, needed: Callable[[], Collection[str]]) -> None:
    """`needed` gives the names of the files that unfinished runs read."""
    if not (folder := _folder(locations)).exists():
        return
    # Garbage collection may start a sweep while this very thread has the lock.
    with suppress(Timeout), FileLock(folder / ".lock", timeout=1):
        names = {*needed(), *(mark.name.rsplit(".", 2)[0] for mark in folder.glob("*.kept"))}
        for path in (*folder.glob("*.parquet"), *folder.glob("*.draft")):
            if path.name not in names:
                delete_unless_held(path)
