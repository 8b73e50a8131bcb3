"""Who may call a server from a browser.

Loopback keeps other machines out, but not the pages that the user's own browser has open. Any of
them can post to it, and by pointing its own name at 127.0.0.1 (DNS rebinding) read the replies.
"""

import ipaddress
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from rlapps.errors import UserError, shown

ANY = "*"
_AUTHORITY = r"([\w.-]+|\[[0-9a-f:.]+\])(?::\d{1,5})?"


def _host_name(authority: str) -> str | None:
    """Without its port, which a tunnel or a container may have changed."""
    match = re.fullmatch(_AUTHORITY, authority, re.ASCII)
    return match[1] if match else None


def _is_loopback(name: str) -> bool:
    try:
        return name == "localhost" or ipaddress.ip_address(name.strip("[]")).is_loopback
    except ValueError:
        return False


def _as_browsers_send(origin: str) -> str:
    return re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", origin.removesuffix("/"))


def _listed(values: Iterable[str]) -> list[str]:
    return [item for value in values for item in value.lower().replace(",", " ").split()]


@dataclass(frozen=True)
class Allowed:
    """Beside loopback's own names, and the server's own pages."""

    hosts: tuple[str, ...] = ()
    origins: tuple[str, ...] = ()

    @classmethod
    def checked(cls, hosts: Iterable[str], origins: Iterable[str]) -> Self:
        names, pages = [], [*map(_as_browsers_send, _listed(origins))]
        for host in _listed(hosts):
            if not (name := host if host == ANY else _host_name(host)):
                raise UserError(
                    f"{shown(host)} is not a host. Write it as in policies.example.com."
                )
            names.append(name)
        for page in pages:
            if page not in (ANY, "null") and not re.fullmatch(rf"[a-z-]+://{_AUTHORITY}", page):
                raise UserError(
                    f"{shown(page)} is not an origin. Write it as in https://app.example.com or "
                    "http://localhost:3000, with no path."
                )
        return cls(tuple(names), tuple(pages))

    def refusal(self, host: str | None, origin: str | None, port: int) -> str:
        """Empty for a request that may pass. A browser always sends a host."""
        if host is not None and ANY not in self.hosts:
            name = _host_name(host)
            if not name or not (name in self.hosts or _is_loopback(name)):
                return f"This server does not answer to {shown(host)}. See --allow-host."
        own = f"http://{host}", f"https://{host}", f"http://localhost:{port}"
        if origin in (None, *own, f"http://127.0.0.1:{port}", *self.origins) or ANY in self.origins:
            return ""
        return f"Pages from {shown(origin)} may not call this server. See --allow-origin."


class OriginCheck:
    """Answers 403 to a foreign Host or Origin, on every route but the health check."""

    def __init__(self, app: ASGIApp, allowed: Allowed, port: int) -> None:
        @lru_cache(maxsize=256)
        def refusal(*headers: bytes | None) -> str:
            host, origin = (None if h is None else h.decode("latin-1").lower() for h in headers)
            return allowed.refusal(host, origin, port)

        self.app, self.refusal = app, refusal

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self.app
        if scope["type"] == "http" and scope["path"] != "/health":
            headers = dict(scope["headers"])
            if detail := self.refusal(headers.get(b"host"), headers.get(b"origin")):
                answer = JSONResponse({"detail": detail}, 403)
        await answer(scope, receive, send)


def with_access_checks(
    app: ASGIApp, allowed: Allowed, port: int, has_token: bool = False
) -> ASGIApp:
    """A page that lacks the token can do nothing, so a server with one needs no other check."""
    if allowed.origins:
        app = CORSMiddleware(
            app,
            allowed.origins,
            ("GET", "POST"),
            ("Authorization",),
            expose_headers=["Retry-After"],
        )
    return app if has_token else OriginCheck(app, allowed, port)
