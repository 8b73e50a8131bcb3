"""The HTTP app of one worker."""

import hmac
import json
import os
import re
import signal
import threading
import time
from importlib.resources import files
from pathlib import Path
from typing import Any

import orjson
from fastapi import FastAPI, Response
from fastapi.responses import HTMLResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from rlapps.errors import UserError, shown
from rlapps.serving import metrics, openapi
from rlapps.serving.replies import reply_to
from rlapps.serving.shelf import Shelf

_REFRESH_SECONDS = 0.1
_ACT = re.compile("/v1/policies/([^/]+)/act")
_OPEN_PATHS = ("/health", "/docs")  # Neither says anything about the policies.


class _TooLargeError(Exception):
    pass


def _json(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    body = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(body, status, headers, "application/json")


async def _parsed_body(scope: Scope, receive: Receive, limit: int) -> Any:
    declared = dict(scope["headers"]).get(b"content-length", b"")
    if declared.isdigit() and int(declared) > limit:
        raise _TooLargeError
    body, more = bytearray(), True
    while more:
        message = await receive()  # A client that has gone leaves a body that does not parse.
        body += message.get("body", b"")
        more = message.get("more_body", False)
        if len(body) > limit:
            raise _TooLargeError
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError as error:
        near = error.doc[max(error.pos - 1, 0) : error.pos + 20]
        hint = " JSON has no NaN or Infinity: numbers must be finite." * (
            "NaN" in near or "Inf" in near
        )
        raise UserError(
            f"The body is not valid JSON: {error.msg}, near {shown(near)}.{hint}"
        ) from None


def _not_served(shelf: Shelf, name: str) -> Response:
    served = ", ".join(shelf.policies)
    return _json({"detail": f"{shown(name)} is not served here. Served: {served}."}, 404)


class Front:
    """Checks the token, and answers decisions itself: FastAPI's layers cost more than a policy."""

    def __init__(self, shelf: Shelf, token: str, max_body_bytes: int) -> None:
        self.shelf, self.token, self.max_body_bytes = shelf, token.encode(), max_body_bytes
        self.rest = _other_routes(shelf, secured=bool(token))

    def _admits(self, scope: Scope) -> bool:
        if not self.token or scope["path"] in _OPEN_PATHS:
            return True
        scheme, _, given = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        return scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), self.token)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer: ASGIApp = self.rest
        if scope["type"] != "http":
            pass
        elif not self._admits(scope):
            detail = "Send the server's RLAPPS_TOKEN as the header Authorization: Bearer TOKEN."
            answer = _json({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        elif route := _ACT.fullmatch(scope["path"]):
            if scope["method"] == "POST":
                answer = await self._act(route[1], scope, receive)
            else:
                answer = _json(
                    {"detail": "Use POST to ask for a decision."}, 405, {"Allow": "POST"}
                )
        await answer(scope, receive, send)

    async def _act(self, name: str, scope: Scope, receive: Receive) -> Response:
        policy, began, decisions = self.shelf.policies.get(name), time.perf_counter(), 0
        if policy is None:
            metrics.count("", "", 404, 0, 0.0)
            return _not_served(self.shelf, name)
        try:
            reply = reply_to(policy, await _parsed_body(scope, receive, self.max_body_bytes))
            response, decisions = _json(reply), len(reply["actions"]) if "actions" in reply else 1
        except UserError as error:
            response = _json({"detail": str(error)}, 422)
        except _TooLargeError:
            detail = f"The body is over the limit of {self.max_body_bytes:,} bytes."
            response = _json({"detail": detail}, 413)
        metrics.count(
            name, policy.name, response.status_code, decisions, time.perf_counter() - began
        )
        return response


def _other_routes(shelf: Shelf, secured: bool) -> FastAPI:
    # FastAPI's own docs page loads scripts from another host, so ours takes its place.
    app = FastAPI(openapi_url=None, redirect_slashes=False)

    @app.get("/v1/policies")
    async def served() -> Response:
        return _json(
            [
                {"id": name, "policy": entry.policy, "alias": entry.alias, "problem": entry.problem}
                for name, entry in shelf.entries.items()
            ]
        )

    @app.get("/v1/policies/{name}")
    async def describe(name: str) -> Response:
        policy = shelf.policies.get(name)
        if policy is None:
            return _not_served(shelf, name)
        told = {"observations", "actions", "mask", "explores", "notice", "provenance"}
        number = policy.name.removeprefix(f"{name}:")
        return _json(
            {"id": name, "policy": policy.name, "version": int(number) if number != name else None}
            | json.loads(policy.manifest.model_dump_json(include=told))
            | {"initial_state": policy.initial_state(), "example": openapi.example_request(policy)}
        )

    @app.get("/health")
    async def health() -> Response:
        stale = sum(entry.problem is not None for entry in shelf.entries.values())
        return _json({"status": "ok", "policies": len(shelf.entries), "stale": stale})

    @app.get("/metrics")
    async def exposition() -> Response:
        return Response(metrics.exposition(shelf), media_type="text/plain; version=0.0.4")

    @app.get("/openapi.json")
    async def schema() -> Response:
        return _json(openapi.document(shelf.policies, secured))

    @app.get("/docs")
    async def docs() -> Response:
        return HTMLResponse(files("rlapps.serving").joinpath("docs.html").read_text())

    return app


def worker() -> Front:
    """uvicorn calls this in each worker. `server.serve` leaves the settings in the environment."""
    settings = json.loads(os.environ["RLAPPS_SERVER"])
    shelf = Shelf(Path(settings["folder"]))

    def keep_fresh() -> None:
        while settings["supplier"] in (os.getpid(), os.getppid()):
            shelf.refresh()
            time.sleep(_REFRESH_SECONDS)
        # With the supplier killed, no alias would be followed, and the port would stay taken.
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=keep_fresh, daemon=True).start()
    return Front(shelf, os.environ.get("RLAPPS_TOKEN", "").strip(), settings["max_body_bytes"])
