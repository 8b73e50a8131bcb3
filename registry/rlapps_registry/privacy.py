"""Keeping the home and its databases from other users, unless their owner has shared them."""

import fnmatch
import glob
import logging
import os
import stat
from contextlib import suppress
from pathlib import Path

from rlapps_registry.locations import Locations, sqlite_path

log = logging.getLogger("rlapps.registry")

_FOLDERS = ("artifacts", "runs", "snapshots")
_OURS = (*_FOLDERS, "backups", "mlflow.db*", "rlapps.db*", ".mlflow.db.*", ".rlapps.db.*")
_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def _umask() -> int:
    mask = os.umask(_OTHERS)  # It can be read only by setting it. This errs on the private side.
    os.umask(mask)
    return mask


def is_shared(path: Path) -> bool:
    """Whether someone has opened it to others on purpose. What the umask gave is no choice."""
    found = path.stat()
    mode = found.st_mode
    if mode & stat.S_ISVTX and mode & stat.S_IWOTH:
        return False  # Such as /tmp, where everyone keeps files of their own.
    if found.st_uid != os.geteuid():
        return True
    if mode & stat.S_IRWXG and (mode & stat.S_ISGID or found.st_gid != os.getegid()):
        return True
    with suppress(OSError, AttributeError):  # Only Linux has them, and not on every disk.
        if mode & stat.S_IRWXG and "system.posix_acl_access" in os.listxattr(path):
            return True
    writers = mode & (stat.S_IWGRP | stat.S_IWOTH)
    usual = (0o777 if stat.S_ISDIR(mode) else 0o666) & ~_umask() if writers else 0
    return bool(writers) and mode & 0o777 != usual


def _close(path: Path) -> None:
    """A link leads to a place that the user chose."""
    try:
        mode = path.lstat().st_mode
        if mode & _OTHERS and not stat.S_ISLNK(mode) and not is_shared(path):
            path.chmod(stat.S_IMODE(mode) & ~_OTHERS)
    except FileNotFoundError:
        pass  # Journals and drafts come and go.
    except OSError as error:
        log.warning("Other users may read %s, whose mode cannot be set: %s.", path, error.strerror)


def _holds_only_ours(folder: Path) -> bool:
    names = (entry.name for entry in folder.iterdir())
    is_general = folder == Path(os.path.expanduser("~")).resolve()  # noqa: PTH111 (It cannot raise.)
    is_general |= bool(folder.stat().st_mode & stat.S_ISVTX)
    return not is_general and all(any(fnmatch.fnmatch(n, p) for p in _OURS) for n in names)


def is_private(database: Path) -> bool:
    return not (is_shared(database.parent) or (database.exists() and is_shared(database)))


def _close_database(database: Path) -> None:
    """With its journals, locks and backups. SQLite gives a new journal its database's mode."""
    database.parent.mkdir(0o700, parents=True, exist_ok=True)
    if not is_private(database):
        return
    journals = [database.name + ending for ending in ("", "-wal", "-shm", "-journal")]
    backups = database.parent / "backups"
    for path in (
        *(database.with_name(name) for name in journals),
        *database.parent.glob(f".{glob.escape(database.name)}.*"),
        *backups.glob(glob.escape(database.stem) + "-*Z" + glob.escape(database.suffix)),
    ):
        _close(path)


def make_private(locations: Locations) -> None:
    """Create the home, and close it. Of a folder that holds other things, only our part."""
    home = locations.home
    home.mkdir(0o700, parents=True, exist_ok=True)
    if not is_shared(home):
        if _holds_only_ours(home):
            _close(home)
        for name in _FOLDERS:
            with suppress(OSError):  # A home that is only read need not have them.
                (home / name).mkdir(0o700)
            _close(home / name)
    for url in (locations.tracking, locations.database):
        if not isinstance(url, str) and (path := sqlite_path(url)):
            _close_database(path)
