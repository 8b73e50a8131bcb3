"""Whether a policy decides alike after a save and a load, alone and in a batch."""

import json
import math
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from rlapps.authoring.findings import FaultError
from rlapps.authoring.traces import Trace, record
from rlapps.evaluation.scores import mismatch
from rlapps.policy.decisions import Decision
from rlapps.policy.reading import read_policy
from rlapps.policy.runtime import Policy
from rlapps.serving.openapi import example_request
from rlapps.spaces import Booleans, Floats, plain
from rlapps.spaces.features import Candidates, leaves
from rlapps.spaces.nested import Team
from rlapps.tasks.problem import Problem

_AT_ONCE = 3

Request = dict[str, Any]


def require_policy(policy: object, problem: Problem) -> Policy:
    mend = "Build it for the problem that is given, with a Rule or with `assemble`."
    if not isinstance(policy, Policy):
        raise FaultError(f"It gave a {type(policy).__name__}, not a Policy.", mend)
    if reason := mismatch(problem, policy):
        raise FaultError(f"It does not fit the task: {reason}.", mend)
    return policy


def _own_opening(policy: Policy, trace: Trace) -> list[tuple[Floats, Booleans]]:
    """A memory may refuse an observation that cannot follow its own last action."""
    greedy = policy.amended(explores=policy.manifest.explores == "always" and "always")
    with closing(trace.problem.env(len(starts := trace.seeds[:_AT_ONCE]))) as env:
        own = record(env, greedy, starts, 1, bounded=False)
    return own.samples[: 1 if own.endings else 2]


def _rounds(policy: Policy, trace: Trace | None) -> list[list[Request]]:
    """Batches of requests, as JSON. With memory, the second follows on from the first."""
    if trace is None or isinstance(policy.actions, Candidates | Team):
        least = {name: option.low for name, option in policy.manifest.options.items()}
        return [[{"options": least or None} | example_request(policy)]]
    samples = _own_opening(policy, trace) if policy.slots else trace.samples
    return [
        [
            {"observation": plain(policy.observations.decode(row))}
            | ({"mask": mask.tolist()} if trace.problem.masked else {})
            for row, mask in zip(rows[:_AT_ONCE], masks, strict=False)
        ]
        for rows, masks in samples
    ]


def _decisions(policy: Policy, rounds: list[list[Request]], batched: bool) -> list[Decision]:
    made: list[Decision] = []
    for requests in rounds:
        count, start = len(requests), bool(policy.slots) and not made
        states = [json.loads(json.dumps(d.state)) for d in made[-count:]] or [None] * count
        shared: Request = {"start": start, "explore": False, "rng": np.random.default_rng(0)}
        if batched and count > 1:
            masks = [request.get("mask") for request in requests]
            made += policy.act_batch([r["observation"] for r in requests], masks, states, **shared)
        else:
            pairs = zip(requests, states, strict=True)
            made += [policy.act(**request | shared, state=state) for request, state in pairs]
    return made


def _alike(ours: list[Decision], theirs: list[Decision]) -> bool:
    """But for rounding, which differs between a row and a batch."""
    first, second = (dict(leaves(plain([d.action for d in side]))) for side in (ours, theirs))
    return first.keys() == second.keys() and all(
        math.isclose(value, second[key], rel_tol=1e-4, abs_tol=1e-6)
        if isinstance(value, float)
        else value == second[key]
        for key, value in first.items()
    )


def check_serving(policy: Policy, trace: Trace | None) -> None:
    """`trace` supplies real observations."""
    with tempfile.TemporaryDirectory() as folder:
        policy.save(path := Path(folder, "policy"))
        loaded = read_policy(path)
    rounds = _rounds(policy, trace)
    expected = _decisions(loaded, rounds, batched=True)
    if not policy.slow and not _alike(expected, _decisions(loaded, rounds, batched=False)):
        raise FaultError(
            "Asked again, one observation at a time, it decides otherwise.",
            "Let each operation treat rows independently, and keep nothing between calls. One "
            "that needs memory has initial_state, check, step and remember.",
        )
    if not _alike(expected, _decisions(policy, rounds, batched=True)):
        raise FaultError(
            "After a save and a load, it decides otherwise.",
            "Let each operation depend only on what `stage` was given, as arrays and JSON. There, "
            "a tuple comes back as a list, and a key as text.",
        )
