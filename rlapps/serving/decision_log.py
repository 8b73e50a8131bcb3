"""What `--log-decisions` adds to a worker: decisions become rows, and rewards find them."""

import os
import re
import time
from collections.abc import Mapping
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import orjson

from rlapps.errors import UserError, shown
from rlapps.policy.runtime import Policy
from rlapps.serving import metrics
from rlapps.serving.disclosure import disclosure_of
from rlapps.serving.fields import ACT, REWARD, items_of
from rlapps.serving.group_commit import GroupCommit
from rlapps.serving.policy_cache import PolicyCache
from rlapps.spaces.features import Candidates
from rlapps_registry.decision_writer import UNKNOWN, Outcome, Reward, Served, Writer
from rlapps_registry.locations import Locations

_ID = re.compile("[0-9a-f]{16}-[0-9a-f]{20}")
_NUMPY = orjson.OPT_SERIALIZE_NUMPY
_HTTP_STATUS = {"stored": 200, "repeated": 200, "unknown": 404, "conflict": 409, "invalid": 422}
_DOWN = "The decision log cannot be reached. Send this again later: a repeat never counts twice."


def _text(value: Any) -> str | None:
    try:
        return None if value is None else orjson.dumps(value, option=_NUMPY).decode()
    except orjson.JSONEncodeError:
        raise UserError(f"{shown(value)} is nested too deeply to be logged.") from None


class _Implied(NamedTuple):
    """What a policy adds to its requests, so that the log can be read without the policy."""

    spaces_id: str
    observation: str
    candidates: str | None


class DecisionLog:
    def __init__(self, cache: PolicyCache) -> None:
        self.cache, self._last_ns = cache, 0
        self.commits = GroupCommit(Writer(Locations.from_environment().database), self._fault_in)
        self._implied: WeakKeyDictionary[Policy, _Implied] = WeakKeyDictionary()
        for name in cache.policies:
            metrics.unlogged.labels(name)

    def _new_id(self) -> str:
        """The time keeps ids in order and the index compact. The rest cannot be guessed."""
        self._last_ns = max(time.time_ns(), self._last_ns + 1)
        return f"{self._last_ns:016x}-{os.urandom(10).hex()}"

    def _implied_by(self, policy: Policy) -> _Implied:
        if policy not in self._implied:
            manifest, opening = policy.manifest, policy.manifest.opening
            spaces = manifest.model_dump_json(include={"observations", "actions"})
            self._implied[policy] = _Implied(
                self.commits.writer.id_of_spaces(spaces),
                _text(opening and policy.observations.decode(np.array(opening))) or "null",
                _text(policy.actions.usual) if isinstance(policy.actions, Candidates) else None,
            )
        return self._implied[policy]

    def _row(
        self, name: str, policy: Policy, item: Mapping[str, Any], action: Any, prob: float | None
    ) -> Served:
        unit, episode, implied = item.get("unit"), item.get("episode"), self._implied_by(policy)
        return Served(
            self._new_id(),
            self._last_ns // 1000,
            name,
            policy.name,
            implied.spaces_id,
            None if episode is None else str(episode),
            item.get("step"),
            _text(item["observation"]) or implied.observation,
            _text(item.get("mask")),
            _text(item.get("state")),
            _text(item.get("candidates")) or implied.candidates,
            _text(action) or "null",
            prob,
            policy.manifest.reward_window_seconds,
            policy.manifest.default_reward,
            bool(item.get("terminated")),
            bool(item.get("truncated")),
            _text(item.get("options")),
            None if unit is None else str(unit),
        )

    async def record(
        self, name: str, policy: Policy, request: dict[str, Any], reply: dict[str, Any]
    ) -> None:
        """Store the reply's decisions, and only then put their ids in it."""
        if "action" in reply:
            rows = [self._row(name, policy, request, reply["action"], reply["probability"])]
        else:
            items = [item | {"options": request.get("options")} for item in items_of(request, ACT)]
            made = items, reply["actions"], reply["probabilities"]
            rows = [self._row(name, policy, *decision) for decision in zip(*made, strict=True)]
        if rows and not await self.commits.store(rows):
            metrics.unlogged.labels(name).inc(len(rows))
        elif "action" in reply:
            reply["decision_id"] = rows[0].id
        else:
            reply["decision_ids"] = [row.id for row in rows]

    def _fault_in(self, name: str, reward: Reward) -> str | None:
        policy = self.cache.policies.get(name)
        if reward.final_observation is None:
            return None
        if policy is None:
            return f"final_observation cannot be checked here. Send it to a server of {name}."
        try:
            policy.observations.encode(orjson.loads(reward.final_observation))
        except UserError as error:
            return f"In final_observation: {disclosure_of(policy).error(error)}"
        return None

    async def reward(self, request: Any) -> tuple[dict[str, Any], int]:
        """The reply, and its HTTP status."""
        batch = REWARD.check(request)
        rewards = [
            Reward(
                item["decision_id"],
                float(item["reward"]),
                bool(item.get("terminated")),
                bool(item.get("truncated")),
                _text(item.get("final_observation")),
            )
            for item in (items_of(request, REWARD) if batch else [request])
        ]
        ours = [reward for reward in rewards if _ID.fullmatch(reward.id)]
        found: list[Outcome] | None = await self.commits.attach(ours) if ours else []
        if found is None:
            metrics.rewards.labels("unavailable").inc(len(rewards))
            return {"detail": _DOWN}, 503
        answers = iter(found)
        outcomes = [next(answers) if _ID.fullmatch(reward.id) else UNKNOWN for reward in rewards]
        statuses = [outcome.status for outcome in outcomes]
        for status in set(statuses):
            metrics.rewards.labels(status).inc(statuses.count(status))
        reply: dict[str, Any] = {"statuses": statuses} if batch else {"status": statuses[0]}
        for i, (status, detail) in enumerate(outcomes):
            if detail:
                place = f"In item {i} of the batch: " * batch
                return reply | {"detail": place + detail}, _HTTP_STATUS[status]
        return reply, 200
