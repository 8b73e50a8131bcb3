"""The HTTP app of one worker."""

import hmac
import json
import logging
import os
import re
import signal
import threading
import time
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson
from fastapi import FastAPI, Response
from fastapi.responses import HTMLResponse
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Receive, Scope, Send

from rlapps.errors import UserError, shown
from rlapps.output import escape_streams
from rlapps.policy.decisions import FaultyPolicyError
from rlapps.policy.runtime import Policy
from rlapps.serving import metrics, openapi
from rlapps.serving.access import Allowed, with_access_checks
from rlapps.serving.disclosure import anonymous, disclosure_of
from rlapps.serving.policy_cache import PolicyCache
from rlapps.serving.replies import reply_to

if TYPE_CHECKING:
    from rlapps.serving.decision_log import DecisionLog

_REFRESH_SECONDS = 0.1
_ACT = re.compile("/v1/policies/([^/]+)/act")
_REWARDS = "/v1/rewards"
_OPEN_PATHS = ("/health", "/docs")  # Neither says anything about the policies.


class _TooLargeError(UserError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"The body is over the limit of {limit:,} bytes.")


def _json(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    body = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(body, status, headers, "application/json")


def _refusal(error: UserError) -> Response:
    if isinstance(error, FaultyPolicyError):  # Its cause may quote what the policy holds.
        logging.getLogger(__name__).error("%s", error)
        return _json({"detail": "The policy has a fault, which the server's log names."}, 500)
    return _json({"detail": str(error)}, 413 if isinstance(error, _TooLargeError) else 422)


async def _parsed_body(scope: Scope, receive: Receive, limit: int) -> Any:
    declared = dict(scope["headers"]).get(b"content-length", b"")
    if declared.isdigit() and int(declared) > limit:
        raise _TooLargeError(limit)
    body, more = bytearray(), True
    while more:
        message = await receive()  # A client that has gone leaves a body that does not parse.
        body += message.get("body", b"")
        more = message.get("more_body", False)
        if len(body) > limit:
            raise _TooLargeError(limit)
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


def _not_served(cache: PolicyCache, name: str) -> Response:
    served = ", ".join(cache.policies)
    return _json({"detail": f"{shown(name)} is not served here. Served: {served}."}, 404)


class DecisionApp:
    """Checks the token, and answers decisions itself: FastAPI's layers cost more than a policy."""

    def __init__(
        self, cache: PolicyCache, token: str, max_body_bytes: int, log: "DecisionLog | None"
    ) -> None:
        self.cache, self.token, self.max_body_bytes = cache, token.encode(), max_body_bytes
        self.log = log
        self.rest = _other_routes(cache, bool(token), log)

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
        elif (route := _ACT.fullmatch(scope["path"])) or scope["path"] == _REWARDS:
            if scope["method"] != "POST":
                answer = _json({"detail": "Use POST here."}, 405, {"Allow": "POST"})
            elif route:
                answer = await self._act(route[1], scope, receive)
            else:
                answer = await self._reward(scope, receive)
        await answer(scope, receive, send)

    async def _act(self, name: str, scope: Scope, receive: Receive) -> Response:
        policy, began, decisions = self.cache.policies.get(name), time.perf_counter(), 0
        if policy is None:
            metrics.count("", "", 404, 0, 0.0)
            return _not_served(self.cache, name)
        try:
            request = await _parsed_body(scope, receive, self.max_body_bytes)
            if policy.slow:
                reply = await run_in_threadpool(reply_to, policy, request)
            else:
                reply = reply_to(policy, request)
            if self.log:
                await self.log.record(name, policy, request, reply)
            response, decisions = _json(reply), len(reply["actions"]) if "actions" in reply else 1
        except UserError as error:
            response = _refusal(error)
        metrics.count(
            name, policy.name, response.status_code, decisions, time.perf_counter() - began
        )
        return response

    async def _reward(self, scope: Scope, receive: Receive) -> Response:
        if self.log is None:
            detail = "This server takes no rewards. Start it with --log-decisions."
            return _json({"detail": detail}, 404)
        try:
            request = await _parsed_body(scope, receive, self.max_body_bytes)
            reply, status = await self.log.reward(request)
        except UserError as error:
            return _refusal(error)
        return _json(reply, status, {"Retry-After": "1"} if status == 503 else None)


def _described(policy: Policy) -> dict[str, Any]:
    public = disclosure_of(policy)
    spaces = {"observations": public.observations, "actions": public.actions}
    manifest = policy.manifest.model_copy(update=spaces)
    fields = {*spaces, "mask", "explores", "notice", "provenance", "facts", "options", "trade_off"}
    fields |= {"reward_window_seconds", "default_reward"}
    told: dict[str, Any] = json.loads(manifest.model_dump_json(include=fields))
    facts, provenance = anonymous([public.facts(told["facts"]), told["provenance"]])
    return told | {"facts": facts, "provenance": provenance, "withheld": public.withheld}


def _other_routes(cache: PolicyCache, secured: bool, log: "DecisionLog | None") -> FastAPI:
    # FastAPI's own docs page loads scripts from another host, so ours takes its place.
    app = FastAPI(openapi_url=None, redirect_slashes=False)

    @app.get("/v1/policies")
    async def served() -> Response:
        return _json(
            [
                {"id": name, "policy": entry.policy, "alias": entry.alias, "problem": entry.problem}
                for name, entry in cache.entries.items()
            ]
        )

    @app.get("/v1/policies/{name}")
    async def describe(name: str) -> Response:
        policy = cache.policies.get(name)
        if policy is None:
            return _not_served(cache, name)
        number = policy.name.removeprefix(f"{name}:")
        return _json(
            {"id": name, "policy": policy.name, "version": int(number) if number != name else None}
            | _described(policy)
            | {"initial_state": policy.initial_state(), "example": openapi.example_request(policy)}
        )

    @app.get("/health")
    async def health() -> Response:
        stale = sum(entry.problem is not None for entry in cache.entries.values())
        logging = {"log": "down" if log.commits.down else "up"} if log else {}
        return _json({"status": "ok", "policies": len(cache.entries), "stale": stale} | logging)

    @app.get("/metrics")
    async def exposition() -> Response:
        return Response(metrics.exposition(cache), media_type="text/plain; version=0.0.4")

    @app.get("/openapi.json")
    async def schema() -> Response:
        return _json(openapi.document(cache.policies, secured, logging=log is not None))

    @app.get("/docs")
    async def docs() -> Response:
        page = files("rlapps.serving").joinpath("docs.html").read_text()
        # Framed by another site, its buttons could be clicked unawares.
        return HTMLResponse(page, headers={"Content-Security-Policy": "frame-ancestors 'none'"})

    return app


def worker() -> ASGIApp:
    """uvicorn calls this in each worker. `server.serve` leaves the settings in the environment."""
    escape_streams()
    settings = json.loads(os.environ["RLAPPS_SERVER"])
    cache = PolicyCache(Path(settings["folder"]))

    def keep_fresh() -> None:
        while settings["publisher"] in (os.getpid(), os.getppid()):
            cache.refresh()
            time.sleep(_REFRESH_SECONDS)
        # With the publisher killed, no alias would be followed, and the port would stay taken.
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=keep_fresh, daemon=True).start()
    log = None
    if settings["log_decisions"]:
        from rlapps.serving.decision_log import DecisionLog

        log = DecisionLog(cache)
    token = os.environ.get("RLAPPS_TOKEN", "").strip()
    app = DecisionApp(cache, token, settings["max_body_bytes"], log)
    allowed = Allowed(tuple(settings["hosts"]), tuple(settings["origins"]))
    return with_access_checks(app, allowed, settings["port"], bool(token))
