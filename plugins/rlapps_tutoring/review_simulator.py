"""One card, from its first review until the end of the period. A step is a review."""

import math
from typing import NamedTuple

from rlapps.api import Booleans, Floats, kernel, normal, uniform
from rlapps.api.kernels import Rng
from rlapps_tutoring import memory
from rlapps_tutoring.deck import NEW, SEEN, Deck
from rlapps_tutoring.learners import OTHER_FAMILY, SHIFTED
from rlapps_tutoring.memory import AGAIN, EASY, GOOD
from rlapps_tutoring.review_operations import MOST_STABILITY

for _formula in memory.FORMULAS:
    kernel(_formula)

MEASURES = ("recall", "seconds")
_DAY, _STABILITY, _DIFFICULTY, _STRENGTH, _MISSES, _PASSES, _RECALL, _SECONDS, _OWED = range(9)
STATE_SIZE = 9

# A shifted learner's memory of a card lasts a log-normal multiple of what FSRS says.
_SHIFT, _SPREAD = math.log(0.7), 0.5
# The other family forgets exponentially. Its half-life is multiplied by each pass or lapse,
# whenever that comes, as in half-life regression (Settles and Meeder, 2016).
_GROWTH, _SETBACK, _LEAST_DAYS = 2.5, 0.4, 1.0


class World(NamedTuple):
    deck: Deck
    days: int
    second_price: float  # In mean recall.
    kind: int


@kernel
def _rated(deck: Deck, seen: int, draw: float) -> int:
    rating = 1
    while rating < EASY and draw >= deck.shares[seen, rating - 1]:
        draw -= deck.shares[seen, rating - 1]
        rating += 1
    return rating


@kernel
def _sit(deck: Deck, state: Floats, seen: int, rating: int) -> None:
    state[_MISSES], state[_PASSES] = deck.misses[seen, rating - 1], deck.passes[seen, rating - 1]
    state[_OWED] += deck.seconds[seen, rating - 1]


@kernel
def reset(world: World, state: Floats, rng: Rng, observation: Floats, mask: Booleans) -> None:
    rating = _rated(world.deck, NEW, uniform(rng))
    state[_STABILITY], state[_DIFFICULTY] = memory.first_memory(world.deck.weights, rating)
    state[_DAY], state[_OWED], state[_STRENGTH] = 0.0, 0.0, 1.0
    if world.kind == SHIFTED:
        state[_STRENGTH] = math.exp(_SHIFT + _SPREAD * normal(rng))
    elif world.kind == OTHER_FAMILY:
        state[_STABILITY] = max(state[_STABILITY], _LEAST_DAYS)
    _sit(world.deck, state, NEW, rating)
    observation[0], observation[1] = rating - 1, 0.0


@kernel
def _wait(world: World, state: Floats, days: float) -> float:
    """Books the recall until the next review or the end. Gives the chance of recall by then."""
    stability, w = state[_STABILITY] * state[_STRENGTH], world.deck.weights
    lived, prob = min(days, world.days - state[_DAY]), memory.recall(w, stability, days)
    recalled = memory.recall_days(w, stability, lived)
    if world.kind == OTHER_FAMILY:
        rate = math.log(0.9) / stability
        prob, recalled = math.exp(rate * days), math.expm1(rate * lived) / rate
    state[_DAY], state[_RECALL] = state[_DAY] + days, recalled / world.days
    return float(prob)


@kernel
def step(
    world: World, state: Floats, rng: Rng, action: Floats, observation: Floats, mask: Booleans
) -> tuple[float, bool]:
    state[_RECALL], days = 0.0, 0.0
    if state[_MISSES] + state[_PASSES]:  # The app's own steps within the day go first.
        rating = AGAIN if state[_MISSES] else GOOD
        state[_MISSES if state[_MISSES] else _PASSES] -= 1
    else:
        days = action[0]
        prob, luck, draw = _wait(world, state, days), uniform(rng), uniform(rng)
        rating = _rated(world.deck, SEEN, draw) if luck < prob else AGAIN
        if state[_DAY] < world.days:
            _sit(world.deck, state, SEEN, rating)
    if world.kind != OTHER_FAMILY:
        state[_STABILITY], state[_DIFFICULTY] = memory.next_memory(
            world.deck.weights, state[_STABILITY], state[_DIFFICULTY], rating, days
        )
    elif days:
        factor = _SETBACK if rating == AGAIN else _GROWTH
        state[_STABILITY] = max(state[_STABILITY] * factor, _LEAST_DAYS)
    state[_STABILITY] = min(state[_STABILITY], MOST_STABILITY)
    state[_SECONDS], state[_OWED] = state[_OWED], 0.0
    observation[0], observation[1] = rating - 1, days
    return state[_RECALL] - world.second_price * state[_SECONDS], state[_DAY] >= world.days


@kernel
def measure(world: World, state: Floats, measures: Floats) -> None:
    measures[0], measures[1] = state[_RECALL], state[_SECONDS]
