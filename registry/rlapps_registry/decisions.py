"""The decision log: opening it, counting it, reading it in time order, and pruning it."""

import difflib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from rlapps_registry import schemas
from rlapps_registry.databases import connected
from rlapps_registry.errors import NotFoundError
from rlapps_registry.locations import Locations
from rlapps_registry.privacy import make_private
from rlapps_registry.tables import decisions, spaces

_READ_ROWS, _READ_BYTES = 2000, 2**24
_DELETE_ROWS = 2000
STATUSES = ("received", "default", "missing", "pending")

_c = decisions.c


@dataclass(frozen=True)
class Summary:
    id: str  # The name that its decisions were served under.
    decisions: int
    first: datetime
    last: datetime
    rewards: dict[str, int]  # How many decisions have each of STATUSES.


def prepare(locations: Locations) -> None:
    """MLflow takes seconds to import, and is needed only to create or upgrade the stores."""
    make_private(locations)
    if schemas.our_schema().status(locations.database) != "current":
        from rlapps_registry.store import Store, plain_errors

        with plain_errors():
            Store(locations)


def _status(now: datetime) -> sa.ColumnElement[str]:
    """Early rewards wait out the window too, or learning would see clicks and no non-clicks."""
    age_us = _microseconds(now) - _c.time_us
    return sa.case(
        (age_us < _c.reward_window_seconds * 1e6, "pending"),
        (_c.reward.is_not(None), "received"),
        (_c.default_reward.is_not(None), "default"),
        else_="missing",
    )


def _microseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1e6)


def require_name(locations: Locations, name: str) -> None:
    with connected(locations.database) as connection:
        if connection.scalar(sa.select(_c.id).where(_c.name == name).limit(1)):
            return
        names = list(connection.scalars(sa.select(_c.name).distinct()))
    near = difflib.get_close_matches(name[:300], names, 1)
    hint = f"Did you mean {near[0]}?" if near else "A server logs them with --log-decisions."
    raise NotFoundError(
        f"No decisions are logged under {name[:300]!r}. {hint} See `rlapps decisions list`."
    )


def summaries(
    locations: Locations, name: str | None = None, before: datetime | None = None
) -> list[Summary]:
    status = _status(datetime.now(UTC))
    query = sa.select(
        _c.name,
        sa.func.min(_c.time_us),
        sa.func.max(_c.time_us),
        *(sa.func.count().filter(status == kind) for kind in STATUSES),
    )
    if name is not None:
        query = query.where(_c.name == name)
    if before is not None:
        query = query.where(_c.time_us < _microseconds(before))
    with connected(locations.database) as connection:
        rows = connection.execute(query.group_by(_c.name).order_by(_c.name)).all()
    return [
        Summary(
            found,
            sum(counts),
            datetime.fromtimestamp(first / 1e6, UTC),
            datetime.fromtimestamp(last / 1e6, UTC),
            dict(zip(STATUSES, counts, strict=True)),
        )
        for found, first, last, *counts in rows
    ]


def in_order(locations: Locations, name: str) -> Iterator[dict[str, tuple[Any, ...]]]:
    """The export's columns, a few thousand rows at a time, as the log stood at the start.

    The first row alone has `spaces`: those of the policy that made the last decision. Each row's
    own have an id, and are in `own_spaces` where that id first comes.
    """
    status = _status(datetime.now(UTC))
    query = sa.select(
        _c.id.label("decision_id"),
        _c.time_us.label("time"),
        *_c["policy", "episode", "step", "observation", "mask", "state", "candidates", "action"],
        _c.final_observation,
        _c.propensity,
        sa.case((status == "default", _c.default_reward), else_=_c.reward).label("reward"),
        status.label("reward_status"),
        *_c["terminated", "truncated", "options", "unit", "spaces_id"],
    )
    query = query.where(_c.name == name).order_by(_c.time_us, _c.id)
    newest = sa.select(spaces.c.spaces).join(decisions, _c.spaces_id == spaces.c.id)
    newest = newest.where(_c.name == name).order_by(_c.time_us.desc()).limit(1)
    its_own = spaces.c.id.in_(sa.select(_c.spaces_id).where(_c.name == name))
    with connected(locations.database) as connection:
        note = connection.scalar(newest)
        untold = {
            row.id: row.spaces for row in connection.execute(sa.select(spaces).where(its_own))
        }
        result = connection.execution_options(stream_results=True).execute(query)
        names, count = list(result.keys()), 1
        while rows := result.fetchmany(count):
            columns = dict(zip(names, zip(*rows, strict=True), strict=True))
            own = tuple(untold.pop(id, None) for id in columns["spaces_id"])
            yield columns | {"spaces": (note, *[None] * (len(rows) - 1)), "own_spaces": own}
            note = None
            # One decision may hold an image, or thousands of candidates.
            width = sum(
                max(len(v or "") for v in columns[k]) for k in ("observation", "candidates")
            )
            count = max(1, min(_READ_ROWS, _READ_BYTES // width))


def prune(locations: Locations, name: str, before: datetime) -> None:
    """In short transactions with pauses between them, so that a server can go on logging."""
    old = sa.select(_c.id).where(_c.name == name, _c.time_us < _microseconds(before))
    some = decisions.delete().where(_c.id.in_(old.order_by(_c.time_us).limit(_DELETE_ROWS)))
    with connected(locations.database) as connection:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("PRAGMA secure_delete=ON")
        while True:
            began = time.monotonic()
            if not connection.execute(some).rowcount:
                return
            connection.commit()
            time.sleep(time.monotonic() - began)
