"""Playing an environment with every value checked, and playing the same actions again."""

import tempfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import NDArray

from rlapps.authoring.findings import FaultError
from rlapps.compiled.rng import seeds
from rlapps.envs.env import Env
from rlapps.envs.frame import Frame
from rlapps.envs.spec import EnvSpec
from rlapps.envs.state import State
from rlapps.errors import UserError
from rlapps.policy import sealed
from rlapps.policy.assembly import random_policy
from rlapps.policy.runtime import Policy
from rlapps.spaces import Booleans, Floats
from rlapps.tasks.problem import Problem

N_ENVS = 8

Digest = dict[str, int]


def _digest(frame: Frame, stepped: bool = True) -> Digest:
    parts: dict[str, NDArray[np.generic]] = {
        "observation": frame.observations,
        "mask": frame.masks,
    }
    if stepped:
        ended = frame.terminated | frame.truncated
        parts |= {"reward": frame.rewards, "measure": frame.measures, "ending": ended}
        parts["final observation"] = frame.final_observations[ended]
    return {name: zlib.crc32(array.tobytes()) for name, array in parts.items()}


@dataclass
class Trace:
    """What a policy did. Step n has `actions[n - 1]` and `digests[n]`; the reset is step 0."""

    problem: Problem
    policy: Policy
    seeds: NDArray[np.uint64]
    actions: list[Floats] = field(default_factory=list)
    digests: list[Digest] = field(default_factory=list)
    endings: list[tuple[int, bool]] = field(default_factory=list)  # Length, and if it terminated.
    longest_open: int = 0
    samples: list[tuple[Floats, Booleans]] = field(default_factory=list)  # Steps 0, 1, 4, 16...
    checkpoint: State = field(default_factory=dict)
    checkpoint_step: int = 0


class Actor:
    """A policy that acts in every copy, through one episode after another."""

    def __init__(self, env: Env, policy: Policy) -> None:
        self.env, self.policy, self.rng = env, policy, np.random.default_rng(0)
        self.states = policy.initial_states(len(env.frame.rewards))

    def actions(self) -> Floats:
        policy, frame = self.policy, self.env.frame
        if self.states is not None:
            self.states[self.env.stats.lengths == 0] = policy.first_state
        rows = frame.observations.copy()
        masks = policy.legal(rows, frame.masks if self.env.problem.masked else None)
        rng = self.rng if policy.manifest.explores else None
        decisions = policy.decide(rows, masks, self.states, rng)
        self.states = decisions.states
        return np.array(decisions.actions, float)


def aimless(problem: Problem) -> Policy:
    """Random choices, made into actions as a learner's would be."""
    return problem.enclose(random_policy(problem.viewed))


def new_seeds(problem: Problem, steps: int) -> NDArray[np.uint64]:
    """One for each copy. For a few steps, making the copies would be most of the work."""
    return seeds(min(N_ENVS, problem.batch_limit, max(2, steps // 10)), 0)


def _check_rows(problem: EnvSpec, rows: Floats, bounded: bool) -> None:
    columns = problem.inputs
    discrete = columns.sizes > 0
    low, high = columns.accepted
    fits = (rows >= low) & (rows <= high)
    if not bounded:
        fits |= np.isfinite(rows) & ~discrete
    if discrete.any():
        fits &= ~discrete | (rows == rows.round())
    if fits.all():
        return
    env_id, column = np.argwhere(~fits)[0]
    name = f"The observation {columns.names[column].lstrip('.')}".rstrip()
    wanted = f"{columns.low[column]:g} to {columns.high[column]:g}"
    if discrete[column]:
        wanted = f"the whole numbers {wanted}, counted from its start"
    raise FaultError(
        f"{name} was {rows[env_id, column]:g}, and its space has {wanted}.",
        "Widen the space, or keep the value inside it. A served policy refuses any other.",
        "spaces",
    )


@contextmanager
def _explaining(env: Env, bounded: bool) -> Iterator[None]:
    """An Env stops at a step that no learner could take. Its frame shows why."""
    try:
        yield
    except UserError as error:
        if not str(error).startswith("The environment returned"):
            raise
        frame, sizes = env.frame, env.problem.actions.columns.sizes
        ended = frame.terminated | frame.truncated
        _check_rows(env.problem, frame.observations, bounded)
        _check_rows(env.problem, frame.final_observations[ended], bounded)
        parts = np.split(frame.masks, np.cumsum(sizes)[:-1], axis=1)
        if not all(part.any(axis=1).all() for part in parts if part.size):
            raise FaultError(
                "An action mask allowed nothing, in an episode that had not ended.",
                "Always allow an action, such as waiting, or end the episode when none is left.",
                "masks",
            ) from error
        raise FaultError(str(error), "Keep rewards and measures finite.", "spaces") from error


def stored(state: State) -> State:
    """The state as it comes back from a checkpoint's file."""
    with tempfile.TemporaryDirectory() as folder:
        sealed.write(path := Path(folder, "checkpoint"), {"format": 1}, state)
        return sealed.read(path, "checkpoint", 1).tensors


def record(
    env: Env,
    policy: Policy,
    starts: NDArray[np.uint64],
    steps: int,
    *,
    bounded: bool = True,
    checkpoint_step: int = 0,
    repeating: bool = False,
) -> Trace:
    """`bounded` holds it to a Box's bounds. If `repeating`, each episode draws the same actions."""
    problem, frame, actor = cast(Problem, env.problem), env.frame, Actor(env, policy)
    trace = Trace(problem, policy, starts, checkpoint_step=checkpoint_step)
    with _explaining(env, bounded):
        env.reset(starts)
        for step in range(steps + 1):
            _check_rows(problem, frame.observations, bounded)
            trace.digests.append(_digest(frame, step > 0))
            if step == 4 ** len(trace.samples) // 4:
                trace.samples.append((frame.observations.copy(), frame.masks.copy()))
            if step == checkpoint_step > 0:
                trace.checkpoint = {name: np.copy(array) for name, array in env.state().items()}
            if step == steps:
                break
            trace.actions.append(actor.actions())
            lengths = env.stats.lengths + 1
            env.step(trace.actions[-1])
            if (ended := frame.terminated | frame.truncated).any():
                _check_rows(problem, frame.final_observations[ended], bounded)
                how = lengths[ended].tolist(), frame.terminated[ended].tolist()
                trace.endings += zip(*how, strict=True)
                if repeating:
                    actor.rng = np.random.default_rng(0)
    trace.longest_open = int(env.stats.lengths.max())
    return trace


def difference(env: Env, trace: Trace, first: int, last: int) -> str:
    """Take the trace's actions from step `first`, where `env` is. It says what first differs."""
    for step in range(first, min(last, len(trace.actions)) + 1):
        if step > first:
            env.step(trace.actions[step - 1])
        for name, digest in _digest(env.frame, step > first).items():
            if digest != trace.digests[step][name]:
                return f"another {name} " + (f"at step {step}" if step else "at the reset")
    return ""


def difference_anew(problem: Problem, trace: Trace, starts: NDArray[np.uint64], last: int) -> str:
    """Likewise from the start, in a new environment."""
    with closing(problem.env(len(starts))) as env:
        env.reset(starts)
        return difference(env, trace, 0, last)
