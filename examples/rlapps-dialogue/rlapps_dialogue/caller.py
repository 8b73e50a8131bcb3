"""A simulated caller with an agenda (after Schatzmann et al., 2007), behind a noisy recogniser."""

import math
from typing import NamedTuple

import numpy as np

from rlapps.api import Booleans, Dynamics, Floats, Integers, integer, kernel, uniform
from rlapps.api.kernels import Rng
from rlapps_dialogue.acts import (
    ACT,
    ASK,
    CONFIRM,
    NO,
    OFFER,
    SLOT,
    VENUE,
    WORD,
    YES,
    YES_NO_MISHEARING,
)
from rlapps_dialogue.options import Options
from rlapps_dialogue.venues import Venues

MEASURES = ("success", "wrong_offers")
BOOKING_REWARD = 20.0
_CORRECTING = 0.5  # The chance that a "no" comes with the right value.
_REPEAT_COST, _WRONG_OFFER_COST = 1.0, 4.0  # Patience, beyond the 1 of any turn.

# The state has these, and then four numbers for each slot.
PATIENCE, _BOOKED, _REFUSED, _SLOTS = range(4)
GOAL, _PRIORITY, _TOLD, _ASKED = range(4)


class Callers(NamedTuple):
    table: Integers
    sizes: Integers
    codes: Floats
    words: Integers
    starts: Integers
    mishearing: float
    dont_care: float
    volunteering: float
    patience: float
    wrong_offer_penalty: float


@kernel
def at(slot: int, field: int) -> int:
    return _SLOTS + 4 * slot + field


@kernel
def _confidence(rng: Rng, right: bool) -> float:
    """Beta(2, 1) if the word is right, and else Beta(1, 2): an area under the ROC curve of 5/6."""
    drawn = math.sqrt(uniform(rng))
    return drawn if right else 1 - drawn


@kernel
def _inform(callers: Callers, state: Floats, rng: Rng, slot: int, heard: Floats) -> None:
    value, first, size = int(state[at(slot, GOAL)]), callers.starts[slot], callers.sizes[slot]
    right = uniform(rng) >= callers.mishearing
    if not right:
        value = first + (value - first + 1 + integer(rng, size - 1)) % size
    heard[2 * slot], heard[2 * slot + 1] = callers.codes[value], _confidence(rng, right)
    state[at(slot, _TOLD)] = 1


@kernel
def _next_wish(callers: Callers, state: Floats, venue: int) -> int:
    """The weightiest that the venue fails, or with no venue (-1), that is still unsaid; or -1."""
    found, weightiest = -1, -1.0
    for slot in range(len(callers.sizes)):
        goal, weight = state[at(slot, GOAL)], state[at(slot, _PRIORITY)]
        is_open = state[at(slot, _TOLD)] == 0 if venue < 0 else callers.table[venue, slot] != goal
        if is_open and goal != callers.starts[slot] and weight > weightiest:
            found, weightiest = slot, weight
    return found


@kernel
def _reset(callers: Callers, state: Floats, rng: Rng, heard: Floats, mask: Booleans) -> None:
    venue = integer(rng, len(callers.table))
    state[PATIENCE] = callers.patience * (0.5 + uniform(rng))
    for slot in range(len(callers.sizes)):
        cares = uniform(rng) >= callers.dont_care
        state[at(slot, GOAL)] = callers.table[venue, slot] if cares else callers.starts[slot]
        state[at(slot, _PRIORITY)] = uniform(rng)
        state[at(slot, _TOLD)] = state[at(slot, _ASKED)] = 0
    for column in range(len(heard)):
        heard[column] = 0
    for opening in range(2):
        wish = _next_wish(callers, state, -1)
        if wish >= 0 and (opening == 0 or uniform(rng) < callers.volunteering):
            _inform(callers, state, rng, wish, heard)


@kernel
def _step(
    callers: Callers, state: Floats, rng: Rng, action: Floats, heard: Floats, mask: Booleans
) -> tuple[float, bool]:
    act, slot, venue, told = action[ACT], int(action[SLOT]) - 1, int(action[VENUE]) - 1, -1
    for column in range(len(heard)):
        heard[column] = 0
    state[PATIENCE] -= 1
    state[_BOOKED] = state[_REFUSED] = 0
    if act == OFFER and venue >= 0:
        told = _next_wish(callers, state, venue)
        heard[-2], heard[-1] = YES if told < 0 else NO, _confidence(rng, True)
        if told < 0:
            state[_BOOKED] = 1
            return BOOKING_REWARD - 1, True
        state[_REFUSED] = 1
        state[PATIENCE] -= _WRONG_OFFER_COST
    elif act == ASK and slot >= 0:
        state[PATIENCE] -= _REPEAT_COST * state[at(slot, _ASKED)]
        state[at(slot, _ASKED)], told = 1, slot
    elif act == CONFIRM and slot >= 0:
        agrees = callers.words[int(state[at(slot, GOAL)])] == action[WORD]
        right = uniform(rng) >= callers.mishearing * YES_NO_MISHEARING
        heard[-2], heard[-1] = YES if agrees == right else NO, _confidence(rng, right)
        if agrees:
            state[at(slot, _TOLD)] = 1
        elif uniform(rng) < _CORRECTING:
            told = slot
    for turn in range(2):  # The reply, and then perhaps the next wish on the agenda.
        if turn:
            adds = act != OFFER and uniform(rng) < callers.volunteering
            told = _next_wish(callers, state, -1) if adds else -1
        if told >= 0:
            _inform(callers, state, rng, told, heard)
    return -1 - callers.wrong_offer_penalty * state[_REFUSED], state[PATIENCE] <= 0


@kernel
def _measure(callers: Callers, state: Floats, measures: Floats) -> None:
    measures[0], measures[1] = state[_BOOKED], state[_REFUSED]


def patience_of(venues: Venues, options: Options) -> float:
    return float(options.patience or max(3 * len(venues.slots), 8))


def calls(venues: Venues, options: Options) -> Dynamics:
    callers = Callers(
        **venues.arrays,
        starts=np.cumsum(venues.sizes) - venues.sizes,
        mishearing=options.mishearing,
        dont_care=options.dont_care,
        volunteering=options.volunteering,
        patience=patience_of(venues, options),
        wrong_offer_penalty=options.wrong_offer_penalty,
    )
    return Dynamics(_reset, _step, callers, at(len(venues.slots), 0), _measure)
