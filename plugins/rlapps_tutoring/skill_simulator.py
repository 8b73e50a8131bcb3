"""A learner who practises a course's skills, one problem a step."""

import math
from typing import NamedTuple

import numpy as np

from rlapps.api import Booleans, Floats, Integers, kernel, uniform
from rlapps.api.kernels import Rng
from rlapps_tutoring.learners import (
    FAILURE,
    FORGET,
    GUESS,
    LEARN,
    OTHER_FAMILY,
    PRIOR,
    SLIP,
    SUCCESS,
    draw_rates,
    pfa_mastery,
    pfa_prob,
)

# A state has these numbers for each skill, after the learner's five rates, and then the step.
KNOWN_UNTIL, PRACTICE, PRACTISED_AT, LUCK, WIDTH = range(5, 10)


class World(NamedTuple):
    table: Floats
    edges: Integers
    first_edges: Integers  # Where each skill's edges begin, and where the last one's end.
    unready: float
    budget: int
    kind: int


@kernel
def _lifetime(forget: float, rng: Rng) -> float:
    """The number of problems during the last of which a known skill is lost."""
    draw = math.log1p(-uniform(rng))
    return math.floor(draw / math.log1p(-forget)) + 1.0 if forget > 0 else 1e18


@kernel
def _practice_left(own: Floats, now: float) -> float:
    """A PFA learner forgets by degrees."""
    left: float = own[PRACTICE] * (1 - own[FORGET]) ** (now - own[PRACTISED_AT])
    return left


@kernel
def _mastery(world: World, state: Floats, skill: int) -> float:
    own, now = state[skill * WIDTH :], state[-1]
    if world.kind == OTHER_FAMILY:
        return pfa_mastery(world.table[skill], _practice_left(own, now))
    return 1.0 if now < own[KNOWN_UNTIL] else 0.0


@kernel
def reset(world: World, state: Floats, rng: Rng, observation: Floats, mask: Booleans) -> None:
    for skill in range(len(world.table)):
        own = state[skill * WIDTH :]
        draw_rates(world.kind, world.table[skill], rng, own)
        own[KNOWN_UNTIL] = _lifetime(own[FORGET], rng) * (uniform(rng) < own[PRIOR])
        own[PRACTICE], own[PRACTISED_AT], own[LUCK] = 0.0, 0.0, uniform(rng)
    state[-1], observation[0], observation[1] = 0.0, len(world.table), 0.0


@kernel
def step(
    world: World, state: Floats, rng: Rng, action: Floats, observation: Floats, mask: Booleans
) -> tuple[float, bool]:
    skill, now = int(action[0]), state[-1]
    own, row = state[skill * WIDTH :], world.table[skill]
    # Each skill has its own stream of luck, so that two policies that practise in different
    # orders still meet the same learner, and their difference has little noise.
    rng[0] = np.uint64(own[LUCK] * 2.0**53)
    answer, insight, lifetime = uniform(rng), uniform(rng), _lifetime(own[FORGET], rng)
    own[LUCK], met = uniform(rng), 1.0
    for edge in range(world.first_edges[skill], world.first_edges[skill + 1]):
        met *= _mastery(world, state, world.edges[edge, 1])
    ready = world.unready + (1 - world.unready) * met
    if world.kind == OTHER_FAMILY:
        practice = _practice_left(own, now)
        correct = answer < pfa_prob(row, practice)
        gain = row[SUCCESS] if correct else row[FAILURE]
        own[PRACTICE], own[PRACTISED_AT] = practice + min(gain, ready * gain), now + 1
    else:
        known = now < own[KNOWN_UNTIL]
        correct = answer < (1 - own[SLIP] if known else own[GUESS])
        if not known and insight < ready * own[LEARN]:
            own[KNOWN_UNTIL] = now + 1 + lifetime
    state[-1], observation[0], observation[1] = now + 1, skill, correct
    if now + 1 < world.budget:
        return 0.0, False
    mastered = 0.0
    for each in range(len(world.table)):
        mastered += _mastery(world, state, each)
    return mastered / len(world.table), True
