"""Parquet copies of the decision log, for commands that need a file which does not change.

A process holds a shared lock on the last snapshot that it took of each name. Every other snapshot
goes at the next sweep, unless the caller names it as needed.
"""

import fcntl
import filecmp
import hashlib
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import IO

from filelock import FileLock

from rlapps_registry.locations import Locations

_held: dict[tuple[Path, str], IO[bytes]] = {}


def _folder(locations: Locations) -> Path:
    return locations.home / "snapshots"


def stem_of(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[:200]


def delete_unless_held(path: Path) -> None:
    with suppress(BlockingIOError, FileNotFoundError), path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        path.unlink()


def take(locations: Locations, name: str) -> Path:
    from rlapps_registry.decision_files import write_parquet

    folder = _folder(locations)
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / "draft"
    with FileLock(folder / ".lock"):
        try:
            write_parquet(locations, name, draft)
            with draft.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            path = folder / f"{stem_of(name)}-{digest[:16]}.parquet"
            if not (path.exists() and filecmp.cmp(path, draft, shallow=False)):
                draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        if earlier := _held.get((folder, name)):
            earlier.close()
        _held[folder, name] = path.open("rb")
        fcntl.flock(_held[folder, name], fcntl.LOCK_SH)
    return path


def sweep(
    locations: Locations, needed: Callable[[], Collection[str]], pruned: Collection[str] = ()
) -> list[Path]:
    """`needed` gives the names of the files that must stay.

    Snapshots of the `pruned` names go even if a process holds them. Returns any of those that stay.
    """
    folder, stems, kept = _folder(locations), set(map(stem_of, pruned)), []
    if not folder.exists():
        return []
    with FileLock(folder / ".lock"):
        (folder / "draft").unlink(missing_ok=True)  # From a kill in the middle of a write.
        names = needed()
        for path in sorted(folder.glob("*.parquet")):
            is_pruned = path.name.rpartition("-")[0] in stems
            if path.name in names:
                kept += [path] * is_pruned
            elif is_pruned:
                path.unlink()
            else:
                delete_unless_held(path)
    return kept
