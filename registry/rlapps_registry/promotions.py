"""Moving aliases, with a history that stays in agreement with them.

The alias lives in MLflow and the history in our tables, so no transaction covers both. Under the
registry's lock, a move is written as pending, then made, then marked as applied. Whoever next
takes the lock settles a pending move by looking at the alias.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from rlapps_registry import versions
from rlapps_registry.errors import NotFoundError, RegistryError
from rlapps_registry.evaluations import strict_json
from rlapps_registry.store import Store, who
from rlapps_registry.tables import promotions


class HolderChangedError(RegistryError):
    """The alias moved while the evidence was being gathered."""


@dataclass(frozen=True)
class Event:
    id: int
    time: datetime
    who: str
    name: str
    alias: str
    action: str  # promote, rollback, or outside: a move made in MLflow itself.
    version: int | None
    previous: int | None
    outcome: str  # applied, refused or abandoned.
    forced: bool
    evidence: Mapping[str, Any] | None


def _events(store: Store, name: str) -> list[Event]:
    query = promotions.select().where(promotions.c.name == name).order_by(promotions.c.id)
    with store.sql() as connection:
        rows = [dict(row) for row in connection.execute(query).mappings()]
    for row in rows:  # SQLite keeps no time zone.
        row["time"] = row["time"].replace(tzinfo=row["time"].tzinfo or UTC).astimezone(UTC)
    return [Event(**row) for row in rows]


def _add(store: Store, **fields: Any) -> Event:
    row: dict[str, Any] = {
        "time": datetime.now(UTC),
        "who": who(),
        "forced": False,
        "evidence": None,
    } | fields
    with store.sql() as connection:
        id = connection.execute(
            promotions.insert().values(row).returning(promotions.c.id)
        ).scalar_one()
    return Event(id=id, **row)


def _conclude(store: Store, event: Event, outcome: str) -> None:
    with store.sql() as connection:
        connection.execute(
            sa.update(promotions).where(promotions.c.id == event.id).values(outcome=outcome)
        )


def _settle(store: Store, name: str) -> dict[str, int]:
    """Make the history agree with the aliases, and return them. The lock must be held."""
    aliases = versions.aliases_of(store, name)
    recorded: dict[str, int | None] = {}
    for event in _events(store, name):
        outcome = event.outcome
        if outcome == "pending":
            outcome = "applied" if aliases.get(event.alias) == event.version else "abandoned"
            _conclude(store, event, outcome)
        if outcome == "applied":
            recorded[event.alias] = event.version
    for alias in sorted(recorded.keys() | aliases.keys()):
        if recorded.get(alias) != aliases.get(alias):
            move = {"version": aliases.get(alias), "previous": recorded.get(alias)}
            _add(
                store,
                name=name,
                alias=alias,
                action="outside",
                outcome="applied",
                who="unknown",
                **move,
            )
    return aliases


def _move(store: Store, **fields: Any) -> Event:
    event = _add(store, outcome="pending", **fields)
    store.mlflow.set_registered_model_alias(event.name, event.alias, str(event.version))
    _conclude(store, event, "applied")
    return replace(event, outcome="applied")


def history(store: Store, name: str) -> list[Event]:
    with store.locked():
        _settle(store, name)
        return _events(store, name)


def promote(
    store: Store,
    candidate: versions.Version,
    alias: str,
    holder: int | None,
    evidence: Mapping[str, Any],
    *,
    passed: bool,
    force: bool,
) -> Event:
    """Act on evidence that was gathered against `holder`. A refusal is recorded too."""
    with store.locked():
        if _settle(store, candidate.name).get(alias) != holder:
            raise HolderChangedError(f"{candidate.name}@{alias} keeps moving. Try again.")
        versions.find(store, candidate.name, candidate.number)
        move = {"name": candidate.name, "alias": alias, "version": candidate.number}
        move |= {"action": "promote", "previous": holder, "evidence": strict_json(evidence)}
        if passed or force:
            return _move(store, forced=not passed, **move)
        return _add(store, outcome="refused", **move)


def _holders(store: Store, name: str, alias: str) -> list[int]:
    """Who has held the alias, oldest first, leaving out those that were rolled back from."""
    stack: list[int | None] = []
    for event in _events(store, name):
        if event.alias == alias and event.outcome == "applied":
            if event.action == "rollback":
                while stack and stack.pop() != event.version:
                    pass
            stack.append(event.version)
    return [number for number in stack if number is not None]


def _previous(store: Store, name: str, alias: str, holder: int | None) -> versions.Version | None:
    for number in reversed(_holders(store, name, alias)):
        if number != holder:
            with suppress(NotFoundError):  # It has been deleted.
                return versions.find(store, name, number)
    return None


def previous_holder(store: Store, name: str, alias: str) -> versions.Version | None:
    """Where a rollback would lead."""
    with store.locked():
        return _previous(store, name, alias, _settle(store, name).get(alias))


def rollback(
    store: Store, name: str, alias: str, verify: Callable[[versions.Version], object]
) -> Event:
    """Give the alias back to its previous holder. Again, and it goes further back."""
    with store.locked():
        holder = _settle(store, name).get(alias)
        target = _previous(store, name, alias, holder)
        if target is None:
            raise RegistryError(
                f"{name}@{alias} has no earlier holder. See `rlapps history {name}`."
            )
        verify(target)
        return _move(
            store, name=name, alias=alias, action="rollback", version=target.number, previous=holder
        )
