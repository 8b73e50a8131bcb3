"""Digests of the records that versions learned from. Reading them needs no MLflow."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from rlapps_registry.databases import connected
from rlapps_registry.locations import sqlite_path
from rlapps_registry.tables import digest_users, digests, evaluations


def _selected(url: sa.URL, table: sa.Table, query: sa.Select[Any]) -> list[Any]:
    """Nothing is created or upgraded for a look."""
    if (path := sqlite_path(url)) and not path.exists():
        return []
    with connected(url) as connection:
        exists = sa.inspect(connection).has_table(table.name)
        return list(connection.scalars(query)) if exists else []


def read(url: sa.URL, id: str) -> list[bytes]:
    """A set's chunks, or none if it is not here."""
    query = sa.select(digests.c.data).where(digests.c.set_id == id).order_by(digests.c.chunk)
    return _selected(url, digests, query)


def trained_at(url: sa.URL, name: str, number: int) -> datetime | None:
    table = evaluations.c
    its = (table.name == name, table.version == number, table.purpose == "train")
    times = _selected(url, evaluations, sa.select(table.time).where(*its))
    return max((time if time.tzinfo else time.replace(tzinfo=UTC) for time in times), default=None)


def keep(connection: sa.Connection, id: str, run: str, chunks: Iterable[bytes]) -> None:
    """Under the registry's lock. The chunks are read only if no other run has stored the set."""
    users = set(
        connection.scalars(sa.select(digest_users.c.run).where(digest_users.c.set_id == id))
    )
    if not users:
        for number, data in enumerate(chunks):
            connection.execute(digests.insert().values(set_id=id, chunk=number, data=data))
    if run not in users:
        connection.execute(digest_users.insert().values(set_id=id, run=run))


def release(connection: sa.Connection, run: str) -> None:
    """Under the registry's lock. Sets that no other run uses are deleted."""
    if connection.dialect.name == "sqlite":  # Or the file would keep them in its free pages.
        connection.exec_driver_sql("PRAGMA secure_delete=ON")
    gone = digest_users.delete().where(digest_users.c.run == run).returning(digest_users.c.set_id)
    its = digests.c.set_id.in_(list(connection.scalars(gone)))
    unused = digests.c.set_id.not_in(sa.select(digest_users.c.set_id))
    connection.execute(digests.delete().where(its, unused))
