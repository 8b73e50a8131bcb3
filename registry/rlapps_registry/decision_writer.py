"""Writing decisions and rewards, on a connection that a server's worker keeps open.

Each statement carries many rows and commits by itself. So a group of requests shares one commit,
and SQLite's only write lock is never held while Python waits its turn in a busy worker.
"""

import hashlib
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from rlapps_registry.databases import engine_for, unreachable
from rlapps_registry.errors import UnreachableError
from rlapps_registry.locations import sqlite_path

_ROWS_AT_ONCE = 1000  # SQLite takes 32,766 parameters in a statement.
# Without these, a connection to a machine that has vanished blocks for a quarter of an hour.
_KEEP_ALIVE = {"keepalives_idle": "5", "keepalives_interval": "2", "tcp_user_timeout": "10000"}


class Served(NamedTuple):
    """A decision as it is first stored. The fields are columns of `tables.decisions`."""

    id: str
    time_us: int
    name: str
    policy: str
    spaces_id: str
    episode: str | None
    step: int | None
    observation: str
    mask: str | None
    state: str | None
    candidates: str | None
    action: str
    propensity: float | None
    reward_window_seconds: float
    default_reward: float | None
    terminated: bool
    truncated: bool
    options: str | None = None
    unit: str | None = None


class Reward(NamedTuple):
    id: str
    reward: float
    terminated: bool = False
    truncated: bool = False
    final_observation: str | None = None


class Outcome(NamedTuple):
    status: Literal["stored", "repeated", "conflict", "unknown", "invalid"]
    detail: str = ""


UNKNOWN = Outcome("unknown", "No logged decision has this decision_id.")

# Given the name that a decision was served under, it says what is wrong with its reward, if so.
Check = Callable[[str, Reward], str | None]

_INSERT = f"INSERT INTO rlapps_decisions ({', '.join(Served._fields)}) VALUES {{}}"
_INSERT_SPACES = "INSERT INTO rlapps_spaces (id, spaces) VALUES {} ON CONFLICT DO NOTHING"
_DELETE = "DELETE FROM rlapps_decisions WHERE id IN ({})"
_LOOK_UP = "SELECT id, name, reward FROM rlapps_decisions WHERE id IN ({})"
# It passes over a decision that another worker has rewarded since we looked it up.
_UPDATE = """
WITH given (key, value, ended, cut, last, now, is_first) AS (VALUES {})
UPDATE rlapps_decisions SET
    reward = value,
    reward_time_us = coalesce(reward_time_us, now),
    terminated = terminated OR ended,
    truncated = truncated OR cut,
    final_observation = coalesce(final_observation, last)
FROM given WHERE id = key AND (reward IS NULL) = is_first
RETURNING id
"""


class Writer:
    """For one thread. It connects when it must, and never creates a database or a table."""

    def __init__(self, url: sa.URL) -> None:
        self.url, self.path = url, sqlite_path(url)
        self.engine = engine_for(url if self.path else url.set(query=_KEEP_ALIVE | dict(url.query)))
        self.connection: sa.Connection | None = None
        self.inode = 0
        self._spaces: dict[str, str] = {}
        self._spaces_stored: set[str] = set()

    def id_of_spaces(self, spaces: str) -> str:
        """Any thread may ask. They are stored with the first decision that has this id."""
        id = hashlib.sha256(spaces.encode()).hexdigest()[:16]
        self._spaces[id] = spaces
        return id

    def close(self) -> None:
        if self.connection is not None:
            with suppress(DBAPIError):
                self.connection.close()
        self.connection = None

    def _connected(self) -> sa.Connection:
        # SQLite would go on writing to a file that has been deleted or replaced.
        inode = self.path.stat().st_ino if self.path else 0
        if self.connection is None or inode != self.inode:
            self.close()
            self.connection = self.engine.connect().execution_options(isolation_level="AUTOCOMMIT")
            self.inode, self._spaces_stored = inode, set()
        return self.connection

    def _run(self, statement: str, rows: Sequence[Sequence[Any]]) -> list[Any]:
        found: list[Any] = []
        try:
            for first in range(0, len(rows), _ROWS_AT_ONCE):
                part = rows[first : first + _ROWS_AT_ONCE]
                marks = f"({','.join(['?' if self.path else '%s'] * len(part[0]))})"
                result = self._connected().exec_driver_sql(
                    statement.format(",".join([marks] * len(part))), tuple(chain(*part))
                )
                found += result.all() if result.returns_rows else ()
        except DBAPIError as error:
            self.close()
            raise unreachable(self.url, error) from None
        except OSError as error:
            self.close()
            raise UnreachableError(f"Cannot use {self.path}: {error.strerror}") from None
        return found

    def insert(self, served: Sequence[Served]) -> None:
        self._run(_INSERT, served)
        new = {decision.spaces_id for decision in served} - self._spaces_stored
        self._run(_INSERT_SPACES, [(id, self._spaces[id]) for id in sorted(new)])
        self._spaces_stored |= new

    def delete(self, ids: Sequence[str]) -> None:
        self._run(_DELETE, [(id,) for id in ids])

    def attach(self, rewards: Sequence[Reward], check: Check) -> list[Outcome]:
        """A decision keeps its first reward. A repeat of that reward may still add the ending."""
        outcomes, waiting = [UNKNOWN] * len(rewards), list(range(len(rewards)))
        while waiting:
            rows = self._run(_LOOK_UP, [(rewards[i].id,) for i in waiting])
            stored = {id: (name, value) for id, name, value in rows}
            changes: dict[str, Reward] = {}
            for i in waiting:
                new = rewards[i]
                if new.id not in stored:
                    outcomes[i] = UNKNOWN
                    continue
                name, value = stored[new.id]
                earlier = changes.get(new.id)
                outcomes[i] = _outcome(new, earlier.reward if earlier else value, check(name, new))
                if outcomes[i].status in ("stored", "repeated"):
                    changes[new.id] = _merged(earlier, new) if earlier else new
            now = time.time_ns() // 1000
            values = [(*new, now, stored[id][1] is None) for id, new in sorted(changes.items())]
            missed = changes.keys() - {id for (id,) in self._run(_UPDATE, values)}
            waiting = [i for i in waiting if rewards[i].id in missed]
        return outcomes


def _outcome(new: Reward, held: float | None, fault: str | None) -> Outcome:
    if fault:
        return Outcome("invalid", fault)
    if held is None:
        return Outcome("stored")
    if held == new.reward:
        return Outcome("repeated")
    return Outcome("conflict", f"This decision already has the reward {held!r}, which stays.")


def _merged(first: Reward, repeat: Reward) -> Reward:
    return first._replace(
        terminated=first.terminated or repeat.terminated,
        truncated=first.truncated or repeat.truncated,
        final_observation=first.final_observation or repeat.final_observation,
    )
