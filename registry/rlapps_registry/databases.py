"""Connections to SQLite and PostgreSQL, and a lock that every process on a database shares."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa
from filelock import FileLock
from sqlalchemy.exc import DBAPIError

from rlapps_registry.errors import UnreachableError
from rlapps_registry.locations import sqlite_path
from rlapps_registry.privacy import is_private


def engine_for(url: sa.URL) -> sa.Engine:
    # Commands are short and servers poll, so a pool would only hold on to dead connections.
    waiting = {"timeout": 60} if sqlite_path(url) else {}
    return sa.create_engine(url, poolclass=sa.NullPool, connect_args=waiting, hide_parameters=True)


def unreachable(url: sa.URL, error: DBAPIError) -> UnreachableError:
    cause = str(error.orig).strip().partition("\n")[0]
    return UnreachableError(f"Cannot use the database {sqlite_path(url) or url}: {cause}")


@contextmanager
def connected(url: sa.URL) -> Iterator[sa.Connection]:
    """A transaction. MLflow would retry a database that is down for 100 s; this says so at once."""
    try:
        with engine_for(url).connect() as connection:
            yield connection
            connection.commit()
    except DBAPIError as error:
        raise unreachable(url, error) from None


@contextmanager
def exclusive(url: sa.URL, purpose: str) -> Iterator[None]:
    """Both kinds of lock are let go when their process dies, however it dies."""
    if path := sqlite_path(url):
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = path.with_name(f".{path.name}.{purpose}.lock")
        with FileLock(lock, mode=0o600) if is_private(path) else FileLock(lock):
            yield
    else:
        with connected(url) as connection:
            key = zlib.crc32(f"rlapps {purpose}".encode())
            connection.execute(sa.select(sa.func.pg_advisory_lock(key)))
            connection.commit()  # The lock belongs to the session; no transaction need stay open.
            yield
