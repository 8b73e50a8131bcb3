"""Playing a policy through one episode for each seed."""

from contextlib import closing
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.policy.runtime import Policy
from rlapps.problems.problem import Problem
from rlapps.problems.spaces import Floats


class Episodes(NamedTuple):
    returns: Floats
    lengths: Floats
    timed_out: Floats
    measures: dict[str, Floats]


def play(problem: Problem, policy: Policy, seeds: NDArray[np.uint64]) -> Episodes:
    """Each seed gives the same start to every policy. Every episode counts, however long."""
    copies = min(len(seeds), problem.batch_limit)
    rng = np.random.default_rng(seeds[:1]) if policy.manifest.explores else None
    played = np.zeros((3 + len(problem.measures), len(seeds)))
    with closing(problem.env(copies)) as env:
        for first in range(0, len(seeds), copies):
            wave = seeds[first : first + copies]
            returns, lengths, timed_out = played[:3, first : first + copies]
            frame = env.reset(np.resize(wave, copies))
            active, actions = np.arange(copies) < len(wave), np.zeros(frame.actions.shape)
            states, weight = policy.initial_states(len(wave)), 1.0
            while len(live := np.flatnonzero(active)):
                rows = frame.observations[live]
                masks = policy.legal(rows, frame.masks[live] if problem.masked else None)
                actions[live], _, states = policy.decide(rows, masks, states, rng)
                env.step(actions, active)
                returns[live] += weight * frame.rewards[live]
                lengths[live] += 1
                played[3:, first + live] += frame.measures[live].T
                timed_out[live] = frame.truncated[live]
                active &= ~(frame.terminated | frame.truncated)
                weight *= problem.discount
                if states is not None:
                    states = states[active[live]]
    return Episodes(
        played[0], played[1], played[2], dict(zip(problem.measures, played[3:], strict=True))
    )
