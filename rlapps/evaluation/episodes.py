"""Playing a policy through one episode for each seed."""

from collections import defaultdict
from collections.abc import Generator
from contextlib import closing
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.envs.env import Env, env_of
from rlapps.envs.spec import EnvSpec
from rlapps.policy.decisions import Decisions
from rlapps.policy.runtime import Policy
from rlapps.spaces import Booleans, Floats, Integers


class Episodes(NamedTuple):
    returns: Floats
    lengths: Floats
    timed_out: Floats
    measures: dict[str, Floats]


class Step(NamedTuple):
    """One step of the episodes that are open. How it went is in the rows `env_ids` of env.frame."""

    number: int
    episodes: Integers  # Their places among the seeds.
    observations: Floats
    masks: Booleans | None
    decisions: Decisions
    env: Env
    env_ids: Integers


def steps_of(
    problem: EnvSpec, policy: Policy, seeds: NDArray[np.uint64]
) -> Generator[Step, None, None]:
    """Play an episode for each seed, several at a time, and yield after each step."""
    n_envs = min(len(seeds), problem.batch_limit, policy.batch_limit)
    rng = np.random.default_rng(seeds[:1]) if policy.manifest.explores else None
    with closing(env_of(problem, n_envs)) as env:
        for first in range(0, len(seeds), n_envs):
            wave = seeds[first : first + n_envs]
            frame = env.reset(np.resize(wave, n_envs))
            active, actions = np.arange(n_envs) < len(wave), np.zeros(frame.actions.shape)
            states, number = policy.initial_states(len(wave)), 0
            while len(live := np.flatnonzero(active)):
                rows = frame.observations[live]
                masks = policy.legal(rows, frame.masks[live] if problem.masked else None)
                decisions = policy.decide(rows, masks, states, rng)
                actions[live] = decisions.actions
                env.step(actions, active)
                yield Step(number, first + live, rows, masks, decisions, env, live)
                active &= ~(frame.terminated | frame.truncated)
                states = None if decisions.states is None else decisions.states[active[live]]
                number += 1


def play(problem: EnvSpec, policy: Policy, seeds: NDArray[np.uint64]) -> Episodes:
    """Each seed gives the same start to every policy. Every episode counts, however long."""
    played = np.zeros((3 + len(problem.measures), len(seeds)))
    clocks, late = np.zeros(len(seeds)), defaultdict[str, Floats](lambda: np.zeros(len(seeds)))
    for step in steps_of(problem, policy, seeds):
        frame, live, episodes = step.env.frame, step.env_ids, step.episodes
        measures = frame.measures[live]
        played[0, episodes] += problem.discount ** clocks[episodes] * frame.rewards[live]
        clocks[episodes] += problem.durations(measures)
        played[1, episodes] += 1
        played[2, episodes] = frame.truncated[live]
        played[3:, episodes] += measures.T
        for name, values in step.env.late_measures().items():
            late[name][episodes] += values[live]
    totals = dict(zip(problem.measures, played[3:], strict=True))
    return Episodes(played[0], played[1], played[2], totals | late)
