"""A learner who works on one skill, until told to stop.

For a traced learner it carries the exact chance that the skill is known, in place of the hidden
state. Answers have the same distribution either way, and the share mastered has far less noise.
"""

from typing import Any, NamedTuple

from rlapps.api import Booleans, Floats, integer, kernel, uniform
from rlapps.api.kernels import Rng
from rlapps_tutoring.learners import (
    FAILURE,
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
from rlapps_tutoring.mastery_operations import EXAMPLE, PROBLEM, STOP
from rlapps_tutoring.tracing import informed, practised, prob_correct

MEASURES = ("minutes", "mastered")
# A state has these numbers after the learner's five rates.
_SKILL, _MASTERY, _PRACTICE, _ACTION, _COUNT, STATE_SIZE = range(5, 11)


class World(NamedTuple):
    table: Floats
    # By activity: its length, its worth in problems, and how much of the answer it gives away.
    minutes: Floats
    teaching: Floats
    giveaway: Floats
    most_activities: int
    miss_minutes: float
    kind: int


def activity_rates(learn: Any, guess: Any, slip: Any, teaching: Any, giveaway: Any) -> Any:
    """An activity's learn and guess rates, from a plain problem's."""
    return 1 - (1 - learn) ** teaching, prob_correct(giveaway, guess, slip)


for _formula in (prob_correct, informed, practised, activity_rates):
    kernel(_formula)


@kernel
def reset(world: World, state: Floats, rng: Rng, observation: Floats, mask: Booleans) -> None:
    skill = integer(rng, len(world.table))
    draw_rates(world.kind, world.table[skill], rng, state)
    state[_SKILL], state[_MASTERY], state[_PRACTICE] = skill, state[PRIOR], 0.0
    state[_COUNT] = 0.0
    if world.kind == OTHER_FAMILY:
        state[_MASTERY] = pfa_mastery(world.table[skill], 0.0)
    observation[0], observation[1], observation[2] = skill, STOP, 0.0


@kernel
def step(
    world: World, state: Floats, rng: Rng, action: Floats, observation: Floats, mask: Booleans
) -> tuple[float, bool]:
    activity = min(int(action[0]), STOP) if state[_COUNT] < world.most_activities else STOP
    row, state[_COUNT] = world.table[int(state[_SKILL])], state[_COUNT] + 1
    state[_ACTION], observation[1], observation[2] = activity, activity, 0.0
    if activity == STOP:
        return -world.miss_minutes * (1 - state[_MASTERY]), True
    teaching, giveaway, slip = world.teaching[activity], world.giveaway[activity], state[SLIP]
    if world.kind == OTHER_FAMILY:
        prob = pfa_prob(row, state[_PRACTICE])
        correct = uniform(rng) < prob + giveaway * max(1 - slip - prob, 0.0)
        if activity == PROBLEM:
            state[_PRACTICE] += row[SUCCESS] if correct else row[FAILURE]
        else:  # It is worth so many average problems.
            state[_PRACTICE] += teaching * (prob * row[SUCCESS] + (1 - prob) * row[FAILURE])
        state[_MASTERY] = pfa_mastery(row, state[_PRACTICE])
    else:
        learn, guess = activity_rates(state[LEARN], state[GUESS], slip, teaching, giveaway)
        correct = uniform(rng) < prob_correct(state[_MASTERY], guess, slip)
        known = informed(state[_MASTERY], 1.0 * correct, guess, slip)
        state[_MASTERY] = practised(known, learn, 0.0)
    observation[2] = correct and activity != EXAMPLE
    return -world.minutes[activity], False


@kernel
def measure(world: World, state: Floats, measures: Floats) -> None:
    stopped = state[_ACTION] == STOP
    measures[0] = 0.0 if stopped else world.minutes[int(state[_ACTION])]
    measures[1] = state[_MASTERY] if stopped else 0.0
