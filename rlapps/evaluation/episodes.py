"""Playing a policy through one episode for each seed."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.policy.runtime import Decisions, Policy
from rlapps.problems.env import Env
from rlapps.problems.problem import Problem
from rlapps.problems.spaces import Booleans, Floats, Integers


class Episodes(NamedTuple):
    returns: Floats
    lengths: Floats
    timed_out: Floats
    measures: dict[str, Floats]


class Step(NamedTuple):
    """One step of the episodes that are open. How it went is in the rows `copies` of env.frame."""

    number: int
    episodes: Integers  # Their places among the seeds.
    observations: Floats
    masks: Booleans | None
    decisions: Decisions
    env: Env
    copies: Integers


def steps_of(problem: Problem, policy: Policy, seeds: NDArray[np.uint64]) -> Iterator[Step]:
    copies = min(len(seeds), problem.batch_limit)
    rng = np.random.default_rng(seeds[:1]) if policy.manifest.explores else None
    with closing(problem.env(copies)) as env:
        for first in range(0, len(seeds), copies):
            wave = seeds[first : first + copies]
            frame = env.reset(np.resize(wave, copies))
            active, actions = np.arange(copies) < len(wave), np.zeros(frame.actions.shape)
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


def play(problem: Problem, policy: Policy, seeds: NDArray[np.uint64]) -> Episodes:
    """Each seed gives the same start to every policy. Every episode counts, however long."""
    played = np.zeros((3 + len(problem.measures), len(seeds)))
    clocks, late = np.zeros(len(seeds)), defaultdict[str, Floats](lambda: np.zeros(len(seeds)))
    for step in steps_of(problem, policy, seeds):
        frame, live, episodes = step.env.frame, step.copies, step.episodes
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
