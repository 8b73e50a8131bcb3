"""libsumo, which holds one simulation for the whole process.

SUMO 1.28 orders some conflicts inside junctions by their addresses in memory, and drivers then
behave differently from one load of a network to the next, whatever the seed. A new thread allocates
from a heap of its own, where the order is nearly always that of a new process. So networks load in
new threads, and again if the order is not the usual one.
"""

import io
import os
import tempfile
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, redirect_stdout
from functools import cache
from typing import Any

from rlapps.api import UserError
from rlapps.api.errors import require_extra

_QUIET = ("--no-step-log", "--no-warnings", "--duration-log.disable")
# Validation would fetch schemas from the web.
_UNVALIDATED = tuple(f"--xml-validation{kind}=never" for kind in ("", ".net", ".routes"))
_MOST_LOADS = 10

Conflicts = tuple[tuple[str, ...], ...]


class Engine:
    """Whoever starts a simulation ends the last one, whose `owner` must then replay it."""

    def __init__(self, api: Any) -> None:
        self.api, self._faults = api, (api.TraCIException, api.FatalTraCIError)
        self.owner: object = None
        self._lock = threading.RLock()

    @contextmanager
    def in_use(self) -> Iterator[Any]:
        with self._lock:
            try:
                yield self.api
            except self._faults as error:
                self.release(self.owner)
                raise _failure(str(error)) from None
            except UserError:
                self.release(self.owner)
                raise

    def _load(self, arguments: Sequence[str]) -> None:
        # What is wrong with a file is printed, and the exception says only that something was.
        with tempfile.TemporaryFile() as log:
            kept = os.dup(2)
            os.dup2(log.fileno(), 2)
            try:
                self.api.simulation.load([*_QUIET, *_UNVALIDATED, *arguments])
            except self._faults as error:
                log.seek(0)
                printed = log.read(4000).decode(errors="replace").split("Error: ")
                raise _failure(printed[1] if len(printed) > 1 else str(error)) from None
            finally:
                os.dup2(kept, 2)
                os.close(kept)

    def _loads(self, owner: object, arguments: Sequence[str]) -> Generator[Conflicts, None, None]:
        if self.owner is None and self.api.isLoaded():
            raise UserError("This program has a libsumo simulation open. Close it first.")
        with ExitStack() as threads:  # While one lives, the next cannot be given its heap.
            for _ in range(_MOST_LOADS):
                self.release(self.owner)
                self.owner = owner
                threads.enter_context(ThreadPoolExecutor(1)).submit(self._load, arguments).result()
                inside = (lane for lane in self.api.lane.getIDList() if lane.startswith(":"))
                yield tuple(map(self.api.lane.getInternalFoes, inside))

    def start(
        self, owner: object, arguments: Sequence[str], usual: Conflicts | None = None
    ) -> Conflicts:
        """Load until the conflicts are in the `usual` order, or else in one that came before."""
        seen = set() if usual is None else {usual}
        with closing(self._loads(owner, arguments)) as loads:
            for conflicts in loads:
                if conflicts in seen:
                    break
                if usual is None:
                    seen.add(conflicts)
        return conflicts

    def release(self, owner: object) -> None:
        with self._lock:
            if owner is not None and owner is self.owner:
                self.owner = None
                self.api.close()


def _failure(words: str) -> UserError:
    reason = " ".join(words.partition(" In file ")[0].split())  # That file is only our copy.
    return UserError(f"SUMO cannot run these files: {reason}")


@cache
def engine() -> Engine:
    require_extra("traffic", "libsumo")
    with redirect_stdout(io.StringIO()):  # It warns about Parquet outputs, and we write none.
        import libsumo
    return Engine(libsumo)
