"""The rules of backgammon, without the cube, as kernels.

A position holds each side's checkers by its own point numbers, from 0 for off to 25 for the bar.
A move is a whole turn: the points that up to four checkers leave, and which die goes first.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from rlapps.api import Integers, kernel
from rlapps.api.games import CHANCE, MOVE, OVER, States

OFF, BAR, POINTS = 0, 25, 26
SIDE, HIGH, LOW, OPENING = 52, 53, 54, 55  # The dice are 0 until they are rolled.
SLOTS = 2 * POINTS * POINTS  # The first two checkers, and the order of the dice.
ROOM = 3200  # Four steps by fifteen checkers can be chosen in at most 3,060 ways.
UNIT = 16  # A feature of 1.

_HOME = 0b1111110
_KEYS = np.random.SeedSequence(0).generate_state(2 * POINTS, np.uint64).view(np.int64) >> 4
_SIGNATURES = ROOM // 2  # Where `legal` notes the results of two different dice.
# Tesauro's (1995) four features for a point, by the number of checkers on it.
_FEATURES = np.array(
    [
        [UNIT * (n >= 1), UNIT * (n >= 2), UNIT * (n >= 3), UNIT // 2 * max(n - 3, 0)]
        for n in range(16)
    ],
    np.int8,
)


@kernel
def status(state: States) -> tuple[int, int, float]:
    side = int(np.int64(state[SIDE]))
    loser = POINTS * side  # If the game is over.
    if state[POINTS - loser + OFF] < 15:
        return MOVE if state[HIGH] else CHANCE, side, 0.0
    points = 1.0
    if state[loser + OFF] == 0:
        points = 2.0
        for point in range(19, POINTS):
            points = 3.0 if state[loser + point] else points
    return OVER, side, points * (2 * side - 1)


@kernel
def _highest(points: int) -> int:
    return 63 - leading_zeros(points)  # type: ignore[no-any-return]


@kernel
def _sources(held: int, blocked: int, die: int) -> int:
    """The points from which a checker may move by a die. Sets of points are bits."""
    free = held & ~(blocked << die)
    if held >> BAR:
        return free & 1 << BAR
    sources = free & -2 << die
    if held and not held & ~_HOME:
        sources |= held & 1 << min(die, _highest(held))
    return sources


@kernel
def _moved(held: int, source: int, die: int, checkers: int) -> int:
    """The points held after one of so many `checkers` has left the source."""
    return (held & ~((checkers == 1) << source) | 1 << max(source - die, 0)) & ~1


@kernel
def _doubles(own: States, held: int, blocked: int, die: int, codes: Integers) -> int:
    """Checkers move from the highest point down, so each result comes once."""
    count, most = 0, 1
    firsts = _sources(held, blocked, die)
    while firsts:
        a = _highest(firsts)
        firsts ^= 1 << a
        held_a = _moved(held, a, die, own[a])
        seconds = _sources(held_a, blocked, die) & (2 << a) - 1
        count, most = _note(codes, count, most, 1, a)
        while seconds:
            b = _highest(seconds)
            seconds ^= 1 << b
            held_b = _moved(held_a, b, die, own[b] + _gain(b, a, die))
            thirds = _sources(held_b, blocked, die) & (2 << b) - 1
            count, most = _note(codes, count, most, 2, a + POINTS * b)
            while thirds:
                c = _highest(thirds)
                thirds ^= 1 << c
                held_c = _moved(held_b, c, die, own[c] + _gain(c, a, die) + _gain(c, b, die))
                fourths, code = _sources(held_c, blocked, die) & (2 << c) - 1, a + POINTS * b
                count, most = _note(codes, count, most, 3, code + SLOTS * c)
                while fourths:
                    d = _highest(fourths)
                    fourths ^= 1 << d
                    count, most = _note(codes, count, most, 4, code + SLOTS * (c + POINTS * d))
    return count


@kernel
def _gain(point: int, source: int, die: int) -> int:
    """How a step changes the number of checkers on a point."""
    return int(point == source - die) - int(point == source)


@kernel
def _note(codes: Integers, count: int, most: int, worth: int, code: int) -> tuple[int, int]:
    """Keep only the moves that use the most of the roll."""
    if worth < most:
        return count, most
    count = 0 if worth > most else count
    codes[count] = code
    return count + 1, worth


@kernel
def _two_dice(state: States, own: States, held: int, blocked: int, blots: int, codes: Any) -> int:
    """Both dice must be played if they can be, or else the higher."""
    count, most = 0, 1
    for order in range(2):
        one, two = state[HIGH + order], state[LOW - order]
        firsts = _sources(held, blocked, one)
        while firsts:
            a = _highest(firsts)
            firsts ^= 1 << a
            to, code = max(a - one, 0), a + POINTS * POINTS * order
            held_a = _moved(held, a, one, own[a])
            seconds = _sources(held_a, blocked, two)
            count, most = _note(codes, count, most, 2 - order, code)
            while seconds:
                b = _highest(seconds)
                seconds ^= 1 << b
                then = max(b - two, 0)
                result = _KEYS[to] - _KEYS[a] + _KEYS[then] - _KEYS[b]
                result += (blots >> to & 1) * _KEYS[POINTS + to]
                result += (blots >> then & 1) * (then != to) * _KEYS[POINTS + then]
                known = False
                for i in range(count if most == 3 else 0):
                    known |= codes[np.uint64(_SIGNATURES + i)] == result
                if not known:
                    count, most = _note(codes, count, most, 3, code + POINTS * b)
                    codes[_SIGNATURES + count - 1] = result
    return count


@kernel
def legal(state: States, codes: Integers) -> int:
    if not state[HIGH]:
        count = 0
        for high in range(1, 7):
            for low in range(1, high + 1 - state[OPENING]):
                codes[count] = 10 * high + low
                count += 1
        return count
    own, other = state[POINTS * state[SIDE] :], state[POINTS * (1 - state[SIDE]) :]
    held, blocked, blots, codes[0] = int(own[BAR] > 0) << BAR, 0, 0, 0
    for point in range(1, BAR):
        held |= int(own[point] > 0) << point
        blocked |= int(other[BAR - point] > 1) << point
        blots |= int(other[BAR - point] == 1) << point
    if state[HIGH] == state[LOW]:
        return max(_doubles(own, held, blocked, state[HIGH], codes), 1)
    return max(_two_dice(state, own, held, blocked, blots, codes), 1)


@kernel
def odds(state: States, code: int) -> float:
    """The opening roll is never a double."""
    return 1 / 15 if state[OPENING] else 1 / 36 if code % 11 == 0 else 1 / 18


@kernel
def steps(state: States, code: int) -> tuple[tuple[int, int], ...]:
    """Four pairs of a source and a die. A source of 0 is no step."""
    order, later = code // (POINTS * POINTS) % 2, code // SLOTS
    one, two = state[HIGH + order], state[LOW - order]
    first, second = (code % POINTS, one), (code // POINTS % POINTS, two)
    return first, second, (later % POINTS, one), (later // POINTS, one)


@kernel
def play(state: States, code: int) -> None:
    if not state[HIGH]:
        state[HIGH], state[LOW], state[OPENING] = code // 10, code % 10, 0
        return
    own, other = state[POINTS * state[SIDE] :], state[POINTS * (1 - state[SIDE]) :]
    for source, die in steps(state, code):
        if source:
            to = max(source - die, 0)
            own[source] -= 1
            own[to] += 1
            if to and other[BAR - to]:
                other[BAR - to] = 0
                other[BAR] += 1
    state[SIDE], state[HIGH], state[LOW] = 1 - state[SIDE], 0, 0


@kernel
def encode(state: States, features: Any) -> None:
    """Both sides' checkers on each point; then those on the bar and off; then the dice."""
    own, other = state[POINTS * state[SIDE] :], state[POINTS * (1 - state[SIDE]) :]
    words, table = features.view(np.int32), _FEATURES.view(np.int32)
    for point in range(1, BAR):
        words[2 * point - 2] = table[np.uint8(own[point]), 0]
        words[2 * point - 1] = table[np.uint8(other[BAR - point]), 0]
    features[192], features[193] = UNIT // 2 * own[BAR], UNIT // 2 * other[BAR]
    features[194], features[195] = own[OFF], other[OFF]
    if state[HIGH]:
        features[195 + state[HIGH]] = features[201 + state[LOW]] = UNIT
