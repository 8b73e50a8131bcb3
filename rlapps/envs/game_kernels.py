"""A Game whose rules are kernels."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.compiled.jit import array_kernel, compiled, kernel
from rlapps.compiled.rng import Rng, integer, uniform
from rlapps.compiled.rows import copy_row
from rlapps.envs.game import CHANCE, OVER, Game, Moves, States, Status
from rlapps.spaces.columns import Floats, Integers

Kernel = Callable[..., Any]


@kernel
def _certain(state: States, code: int) -> float:
    return 1.0


class Rules(NamedTuple):
    """Kernels on one position, which is a row of integers.

    status(state) -> (phase, side, outcome)
    legal(state, codes) -> how many codes it wrote; the game is not over
    play(state, code) -> None, in place
    encode(state, features) -> None; the features start as zeros
    odds(state, code) -> the probability of an outcome of chance
    """

    status: Kernel
    legal: Kernel
    play: Kernel
    encode: Kernel
    odds: Kernel = _certain


@array_kernel
def _status_all(status: Kernel, states: States) -> tuple[Integers, Integers, Floats]:
    count = len(states)
    phases, sides, outcomes = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count)
    for i in range(count):
        phases[i], sides[i], outcomes[i] = status(states[i])
    return phases, sides, outcomes


@kernel
def options_in(
    status: Kernel, legal: Kernel, odds: Kernel, state: States, codes: Integers, probs: Floats
) -> int:
    phase = status(state)[0]
    count: int = 0 if phase == OVER else legal(state, codes)
    for i in range(count):
        probs[i] = odds(state, codes[i]) if phase == CHANCE else 1.0
    return count


@kernel
def _legal_from(
    status: Kernel,
    legal: Kernel,
    odds: Kernel,
    states: States,
    first: int,
    room: int,
    codes: Integers,
    probs: Floats,
    starts: Integers,
) -> int:
    """It returns how far it came before the arrays were full."""
    for i in range(first, len(states)):
        at = starts[i]
        if at + room > len(codes):
            return i
        starts[i + 1] = at + options_in(status, legal, odds, states[i], codes[at:], probs[at:])
    return len(states)


@kernel
def _play_all(play: Kernel, states: States, codes: Integers, results: States) -> None:
    for i in range(len(states)):
        copy_row(states[i], results[i])
        play(results[i], codes[i])


@kernel
def _encode_all(encode: Kernel, states: States, features: NDArray[Any]) -> None:
    for i in range(len(states)):
        encode(states[i], features[i])


@kernel
def _thrown(odds: Kernel, state: States, codes: Integers, count: int, rng: Rng) -> int:
    left = uniform(rng)
    for i in range(count - 1):
        left -= odds(state, codes[i])
        if left < 0:
            return i
    return count - 1


@kernel
def play_on(
    status: Kernel,
    legal: Kernel,
    play: Kernel,
    odds: Kernel,
    state: States,
    codes: Integers,
    rng: Rng,
    to_the_end: bool,
) -> float:
    """Play at random, in place: to the end, or else only while it is the turn of chance."""
    while True:
        phase, _, outcome = status(state)
        if phase == OVER or not (to_the_end or phase == CHANCE):
            return float(outcome)
        count = legal(state, codes)
        place = _thrown(odds, state, codes, count, rng) if phase == CHANCE else integer(rng, count)
        play(state, codes[place])


@kernel
def _play_all_on(
    status: Kernel,
    legal: Kernel,
    play: Kernel,
    odds: Kernel,
    states: States,
    codes: Integers,
    rngs: Rng,
    to_the_end: bool,
    outcomes: Floats,
) -> None:
    for i in range(len(states)):
        outcomes[i] = play_on(status, legal, play, odds, states[i], codes, rngs[i:], to_the_end)


class CompiledGame(Game):
    """A game whose rules are kernels, so that searches and self-play compile too."""

    rules: Rules
    first: States  # The starting position.
    room: int  # How many entries `rules.legal` may write.

    def start(self, count: int) -> States:
        return self.first[None].repeat(count, axis=0)

    def status(self, states: States) -> Status:
        return Status(*compiled(_status_all, self.rules.status)(states))

    def legal(self, states: States) -> Moves:
        rules, size, done = self.rules, self.room + 32 * len(states), 0
        fill = compiled(_legal_from, rules.status, rules.legal, rules.odds)
        codes, odds = np.empty(size, np.int64), np.empty(size)
        starts = np.zeros(len(states) + 1, np.int64)
        while (done := fill(states, done, self.room, codes, odds, starts)) < len(states):
            codes, odds = np.tile(codes, 2), np.tile(odds, 2)
        return Moves(codes[: starts[-1]], odds[: starts[-1]], starts)

    def play(self, states: States, codes: Integers) -> States:
        results = np.empty_like(states)
        compiled(_play_all, self.rules.play)(states, codes, results)
        return results

    def encode(self, states: States) -> NDArray[Any]:
        features: NDArray[Any] = np.zeros((len(states), self.board.size), self.board.dtype)
        compiled(_encode_all, self.rules.encode)(states, features)
        return features

    def _played_on(
        self, states: States, rng: np.random.Generator, to_the_end: bool
    ) -> tuple[States, Floats]:
        rules, states, outcomes = self.rules, states.copy(), np.empty(len(states))
        seeds, codes = rng.bit_generator.random_raw(len(states)), np.empty(self.room, np.int64)
        loop = compiled(_play_all_on, rules.status, rules.legal, rules.play, rules.odds)
        loop(states, codes, seeds, to_the_end, outcomes)
        return states, outcomes

    def settle(self, states: States, rng: np.random.Generator) -> States:
        return self._played_on(states, rng, False)[0] if self.has_chance else states

    def roll_out(self, states: States, rng: np.random.Generator) -> Floats:
        return self._played_on(states, rng, True)[1]
