"""Starting the server: its address, its policies and its workers."""

import ipaddress
import json
import logging
import os
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import uvicorn
from uvicorn.supervisors import Multiprocess

from rlapps.errors import UserError
from rlapps.loading import load_policy, parse, registry_locations
from rlapps.policy.runtime import Policy
from rlapps.serving.access import Allowed
from rlapps.serving.aliases import follow_aliases
from rlapps.serving.policy_cache import PolicyPublisher

log = logging.getLogger(__name__)


def listen(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, kind, protocol, _, address = found[0]
        token = os.environ.get("RLAPPS_TOKEN", "").strip()
        if not (token or ipaddress.ip_address(address[0]).is_loopback):
            raise UserError(
                f"Other machines could reach a server on {host}, so it needs a bearer token. "
                "Set RLAPPS_TOKEN to a long random text, or leave --host out."
            )
        bound = socket.socket(family, kind, protocol)
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind(address)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", error)
        raise UserError(
            f"Cannot listen on {host}:{port}: {cause}. Try another --port or --host."
        ) from error
    return bound


def _prepare_log(stop: threading.Event) -> None:
    """Create the log's table. A database that is away does not keep the server from starting."""
    from rlapps_registry.decisions import prepare
    from rlapps_registry.errors import RegistryError, UnreachableError, redacted

    def keep_trying() -> None:
        while not stop.wait(1):
            with suppress(RegistryError, OSError):
                prepare(locations)
                return

    with registry_locations() as locations:
        try:
            prepare(locations)
        except UnreachableError as error:
            log.warning("Decisions will be logged once this is mended. %s", redacted(str(error)))
            threading.Thread(target=keep_trying, daemon=True).start()


def serve(
    references: Sequence[str],
    host: str,
    port: int,
    workers: int,
    max_body_bytes: int,
    log_decisions: bool,
    allowed: Allowed,
    announce: Callable[[str, Mapping[str, Policy]], None],
) -> None:
    parsed = [parse(reference) for reference in references]
    names = [reference.name for reference in parsed]
    for name in names:
        if names.count(name) > 1:
            raise UserError(f"Two policies would be served as {name}. Give each its own server.")
    with listen(host, port) as bound, tempfile.TemporaryDirectory(prefix="rlapps-") as folder:
        publisher, stop = PolicyPublisher(Path(folder)), threading.Event()
        policies = dict(zip(names, map(load_policy, references), strict=True))
        for reference in parsed:
            publisher.put(reference.name, policies[reference.name], reference.alias)
        if followed := [reference for reference in parsed if reference.alias]:
            threading.Thread(
                target=follow_aliases, args=(publisher, followed, stop), daemon=True
            ).start()
        if log_decisions:
            _prepare_log(stop)

        settings = {"folder": folder, "publisher": os.getpid(), "max_body_bytes": max_body_bytes}
        address, port = bound.getsockname()[:2]
        settings |= {"log_decisions": log_decisions, "port": port, "origins": allowed.origins}
        settings["hosts"] = (host.lower(), *allowed.hosts)
        os.environ.update(RLAPPS_SERVER=json.dumps(settings), PROMETHEUS_MULTIPROC_DIR=folder)
        config = uvicorn.Config(
            "rlapps.serving.app:worker",
            factory=True,
            workers=workers,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=5,
        )
        # From here on a connection waits for a worker, and is not refused.
        bound.listen(config.backlog)
        announce(f"http://{f'[{address}]' if ':' in address else address}:{port}", policies)
        del policies
        # uvicorn passes a signal on after it has stopped, and the folder must still be removed.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: sys.exit(0))
        try:
            if workers > 1:
                Multiprocess(config, sockets=[bound]).run()
            else:
                uvicorn.Server(config).run([bound])
        finally:
            stop.set()
