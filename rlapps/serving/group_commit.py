"""A worker's decision log. Requests that arrive together share a commit.

The database is used from a thread of its own, so the event loop never waits for it. Once a write
fails or is late, the log counts as down, and nobody waits for it until a trial write succeeds.
"""

import asyncio
import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from queue import SimpleQueue

from rlapps_registry.decision_writer import Check, Outcome, Reward, Served, Writer
from rlapps_registry.errors import RegistryError, redacted

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 1.0
_SECONDS_PER_ROW = 1e-4  # More patience for large batches.
_RETRY_SECONDS = 0.5


@dataclass
class _Group:
    decisions: list[Served] = field(default_factory=list)
    rewards: list[Reward] = field(default_factory=list)
    waiters: list[asyncio.Future[bool]] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)

    def answer(self, stored: bool) -> None:
        for waiter in self.waiters:
            if not waiter.done():
                waiter.set_result(stored)


class GroupCommit:
    def __init__(self, writer: Writer, check: Check) -> None:
        self.writer, self.check = writer, check
        self.down = False
        self._warned = False
        self._open = _Group()  # Requests join it while the group before it is written.
        self._busy = False
        self._alarm: asyncio.TimerHandle | None = None
        # Decisions that may have been stored, but whose ids no client got. They can never be
        # rewarded, so left in the log they would all count as failures.
        self._orphans: list[str] = []
        self._jobs: SimpleQueue[tuple[asyncio.AbstractEventLoop, _Group]] = SimpleQueue()
        # Not an executor, whose thread would keep a stopped server alive while the database hangs.
        threading.Thread(target=self._work, daemon=True).start()

    async def store(self, decisions: Sequence[Served]) -> bool:
        """True once they are committed."""
        if self.down:
            return False
        self._open.decisions += decisions
        return await self._joined()

    async def attach(self, rewards: Sequence[Reward]) -> list[Outcome] | None:
        """None if the log is down: then they may or may not have been stored."""
        if self.down:
            return None
        group, first = self._open, len(self._open.rewards)
        group.rewards += rewards
        return group.outcomes[first : first + len(rewards)] if await self._joined() else None

    def _joined(self) -> asyncio.Future[bool]:
        loop = asyncio.get_running_loop()
        self._open.waiters.append(waiter := loop.create_future())
        if not self._busy:
            self._busy = True
            loop.call_soon(self._send)  # After the other requests that are ready now.
        return waiter

    def _send(self) -> None:
        loop, group, self._open = asyncio.get_running_loop(), self._open, _Group()
        if not self.down:
            seconds = PATIENCE_SECONDS + _SECONDS_PER_ROW * len(group.decisions + group.rewards)
            self._alarm = loop.call_later(seconds, self._fail, group, "The database is too slow.")
        self._jobs.put((loop, group))

    def _fail(self, group: _Group, problem: str) -> None:
        if not self._warned:
            log.warning("Decisions are answered, but not logged. %s", problem)
        self.down = self._warned = True
        group.answer(False)
        self._open.answer(False)
        self._open = _Group()

    def _written(self, group: _Group, problem: str | None) -> None:
        assert self._alarm is not None
        self._alarm.cancel()
        if problem is not None or (self.down and group.waiters):
            self._fail(group, problem or "")
            self._orphans += [decision.id for decision in group.decisions]
            asyncio.get_running_loop().call_later(_RETRY_SECONDS if problem else 0, self._send)
            return
        if self._warned and group.waiters:
            log.warning("Decisions are logged again.")
            self._warned = False
        self.down, self._orphans = False, []
        group.answer(True)
        self._busy = bool(self._open.waiters)
        if self._busy:
            self._send()

    # What follows runs in the database's thread.

    def _work(self) -> None:
        while True:
            (loop, group), problem = self._jobs.get(), None
            try:
                self._write(group)
            except RegistryError as error:
                problem = redacted(str(error))
            except Exception as error:  # Only our own messages are known to hold no password.
                problem = type(error).__name__
            if not loop.is_closed():
                loop.call_soon_threadsafe(self._written, group, problem)

    def _write(self, group: _Group) -> None:
        if not group.waiters:  # The trial. Even with nothing to delete, it needs the write lock.
            self.writer.delete(self._orphans or [""])
            return
        try:
            self._commit(group)
        except RegistryError:  # A connection may have died while idle, so a new one gets a turn.
            self.writer.delete([decision.id for decision in group.decisions])
            self._commit(group)

    def _commit(self, group: _Group) -> None:
        self.writer.insert(group.decisions)
        group.outcomes = self.writer.attach(group.rewards, self.check)
