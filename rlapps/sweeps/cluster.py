"""Trials on a Dask cluster. The data goes out through the scheduler, and results come back."""

import importlib.metadata
import io
import logging
import secrets
import tarfile
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from distributed import Client, Future, KilledWorker

from rlapps.errors import UserError, shown
from rlapps.sweeps import remote
from rlapps.sweeps.pools import Ended
from rlapps.sweeps.processes import Reply, WorkerConfig
from rlapps.tables.source import file_of

log = logging.getLogger(__name__)

CONNECT_SECONDS = 5
MAX_BYTES = 2 * 10**9


def _packed(config: WorkerConfig) -> tuple[WorkerConfig, bytes]:
    """Files keep their names, and share a folder unless two have the same name."""
    files, seen, names = [file_of(Path(path)) for path in config.paths], Counter[str](), []
    sizes = (file.stat().st_size for path, _ in files for file in (path, *path.glob("**/*")))
    if sum(sizes) > MAX_BYTES:
        raise UserError(f"At most {MAX_BYTES / 1e9:g} GB of data can be sent to a cluster.")
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", dereference=True) as archive:
        for path, part in files:
            seen[path.name] += 1
            names.append(f"{seen[path.name]}/{path.name}")
            archive.add(path, names[-1])
            names[-1] += f"#{part}" if part else ""
        if config.origin:
            archive.add(config.origin, "origin")
    origin = config.origin and "origin"
    return config._replace(paths=tuple(names), origin=origin), packed.getvalue()


def connect(address: str) -> Client:
    try:
        # With no address, Dask would start a cluster of its own, open to the network.
        if address.partition("://")[0] == "inproc" or ":" not in address.rpartition("/")[2]:
            raise ValueError("write it as tcp://HOST:PORT")
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        cause = f"no answer within {CONNECT_SECONDS} s" if isinstance(error, OSError) else error
        raise UserError(f"Cannot reach a Dask scheduler at {shown(address)}: {cause}.") from None


class ClusterPool:
    def __init__(self, client: Client, config: WorkerConfig, workers: int | None) -> None:
        self.client, self.workers, self.token = client, workers, secrets.token_hex(8)
        self.config, files = _packed(config)
        self.under_way: dict[Future[Reply], str] = {}
        self.threads: dict[str, int] = {}
        with self._errors(), warnings.catch_warnings():
            # As a task, and not scattered, the data can be made again when a worker dies with it.
            warnings.filterwarnings("ignore", "Sending large graph")
            self.files = client.submit(bytes, files, key=f"rlapps-data-{self.token}")
        self.slots()
        if not self.threads:
            log.warning("The cluster has no workers yet. The sweep waits for one.")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except Exception as error:
            cause = " ".join(str(error).split())[:300] or type(error).__name__
            if self.client.status != "running":
                cause = "its scheduler has gone"
            raise UserError(f"The cluster failed: {cause}.") from error

    def _require_rlapps(self, workers: list[str]) -> None:
        """Through the standard library, since a worker without rlapps cannot load our code."""
        wanted = importlib.metadata.version("rlapps")
        ask = partial(importlib.metadata.version, "rlapps")
        for worker, found in self.client.run(ask, workers=workers, on_error="return").items():
            if found != wanted and not isinstance(found, OSError):  # That one has just left.
                has = f"rlapps {found}" if isinstance(found, str) else "no rlapps"
                raise UserError(
                    f"The worker {worker} has {has}. Install rlapps {wanted} on every worker."
                )

    def slots(self) -> int:
        with self._errors():
            threads = self.client.nthreads()
            if joined := [worker for worker in threads if worker not in self.threads]:
                self._require_rlapps(joined)
        self.threads = threads
        return self.workers or max(sum(threads.values()), 1)

    def submit(self, request: str, checkpoint: Path, ended: Ended) -> None:
        # Left to itself, Dask would queue every trial on the worker that has the data.
        load = Counter(self.under_way.values())
        free = {worker: threads - load[worker] for worker, threads in self.threads.items()}
        chosen = max(free, key=free.__getitem__, default="")
        with self._errors():
            future = self.client.submit(
                partial(remote.run, self.token, self.config, request=request),
                self.files,
                key=f"rlapps-trial-{secrets.token_hex(8)}",
                workers=[chosen] if chosen else None,
                allow_other_workers=bool(chosen),
            )
        self.under_way[future] = chosen
        future.add_done_callback(lambda done: ended(partial(self._reply, done)))

    def _reply(self, future: Future[Reply]) -> Reply:
        del self.under_way[future]
        with self._errors():
            try:
                reply: Reply = future.result()
            except KilledWorker as error:
                return Reply(crash=f"{error.allowed_failures + 1} workers died while they ran it.")
            finally:
                future.release()
        return reply

    def close(self) -> None:
        if self.client.status != "running":
            return
        with suppress(UserError), self._errors():
            self.client.cancel(list(self.under_way))
            self.client.run(remote.dismiss, self.token, on_error="ignore")
