"""Counting transitions, and planning on the counts: Dyna-Q and prioritized sweeping."""

from typing import NamedTuple

import numpy as np

from rlapps.agents.reward_unit import SIZE
from rlapps.agents.tabular.rules import Step
from rlapps.agents.tabular.train_state import REPLAYED, TrainState, masked_max, td_update
from rlapps.compiled.jit import kernel
from rlapps.compiled.rng import integer, uniform
from rlapps.envs.frame import Frame
from rlapps.spaces import Booleans, Floats, Integers

# An outcome is in two linked lists: its state and action's, and its next state's. 0 ends a list.
_LINKS = ["state", "action", "successor", "count", "next_of_pair", "next_into"]
OUTCOME = np.dtype([(name, "i8") for name in _LINKS] + [("reward", "f8")])
_ENDED = -1


class Counts(NamedTuple):
    outcomes: np.ndarray
    first_of_pair: Integers
    first_into: Integers
    tries: Integers
    pairs: Integers  # The first `now.pairs` are those tried, as state * actions + action.
    legal: Booleans  # As last seen in each state.
    passed_on: Floats  # The value of each state that its predecessors' values were built from.
    priorities: Floats
    heap: Integers  # States, from position 1.
    positions: Integers  # Of each state in the heap; 0 for none.


def new_counts(states: int, actions: int, initial_value: float) -> Counts:
    def zeros(*shape: int) -> Integers:
        return np.zeros(shape, np.int64)

    return Counts(
        outcomes=np.zeros(4096, OUTCOME),
        first_of_pair=zeros(states, actions),
        first_into=zeros(states),
        tries=zeros(states, actions),
        pairs=zeros(states * actions),
        legal=np.ones((states, actions), bool),
        passed_on=np.full(states, initial_value),
        priorities=np.zeros(states),
        heap=zeros(states + 1),
        positions=zeros(states),
    )


def with_room(counts: Counts, outcomes: int) -> Counts:
    """The same counts, with room for at least so many outcomes."""
    if outcomes < len(counts.outcomes):
        return counts
    return counts._replace(outcomes=np.append(counts.outcomes, np.zeros(outcomes, OUTCOME)))


@kernel
def _note_mask(ts: TrainState, slot: int) -> int:
    encoded, legal = ts.encoded, ts.store.legal
    state = encoded.features[slot, 0]
    for action in range(legal.shape[1]):
        legal[state, action] = False
    for i in range(encoded.legal_count[slot]):
        legal[state, encoded.legal[slot, i]] = True
    return int(state)


@kernel
def _count(ts: TrainState, step: Step) -> None:
    counts, now = ts.store, ts.now
    state = _note_mask(ts, step.here)
    successor = _note_mask(ts, step.there) if step.discount > 0 else _ENDED
    if counts.tries[state, step.action] == 0:
        counts.pairs[now.pairs] = state * ts.constants.actions + step.action
        now.pairs += 1
    counts.tries[state, step.action] += 1
    index = counts.first_of_pair[state, step.action]
    while index and counts.outcomes[index].successor != successor:
        index = counts.outcomes[index].next_of_pair
    if not index:
        now.outcomes += 1
        index = now.outcomes
        new = counts.outcomes[index]
        new.state, new.action, new.successor = state, step.action, successor
        new.next_of_pair = counts.first_of_pair[state, step.action]
        counts.first_of_pair[state, step.action] = index
        if successor != _ENDED:
            new.next_into, counts.first_into[successor] = counts.first_into[successor], index
    outcome = counts.outcomes[index]
    outcome.count += 1
    outcome.reward += (step.reward - outcome.reward) / outcome.count


@kernel
def _state_value(ts: TrainState, state: int) -> float:
    return masked_max(ts.weights[state], ts.store.legal[state])


@kernel
def dyna(ts: TrainState, step: Step, frame: Frame) -> None:
    """Sutton (1990): Q-learning on steps drawn from the counts, so randomness is modelled too."""
    counts = ts.store
    _count(ts, step)
    for _ in range(ts.constants.planning_steps):
        pair = counts.pairs[integer(ts.rng, ts.now.pairs)]
        state, action = divmod(pair, ts.constants.actions)
        outcome = counts.outcomes[counts.first_of_pair[state, action]]
        left = uniform(ts.rng) * counts.tries[state, action] - outcome.count
        while left >= 0:
            outcome = counts.outcomes[outcome.next_of_pair]
            left -= outcome.count
        target = outcome.reward
        if outcome.successor != _ENDED:
            target += ts.constants.gamma * _state_value(ts, outcome.successor)
        ts.encoded.features[REPLAYED, 0] = state
        td_update(ts, REPLAYED, action, target - ts.weights[state, action])


@kernel
def _place(counts: Counts, size: int, state: int, position: int) -> None:
    """Put a state in the heap at `position`, or as far up or down as its priority takes it."""
    heap, priorities = counts.heap, counts.priorities
    while True:
        other = 2 * position
        if other < size and priorities[heap[other + 1]] > priorities[heap[other]]:
            other += 1
        if position > 1 and priorities[heap[position // 2]] < priorities[state]:
            other = position // 2
        elif other > size or priorities[heap[other]] <= priorities[state]:
            break
        heap[position] = heap[other]
        counts.positions[heap[position]], position = position, other
    heap[position], counts.positions[state] = state, position


@kernel
def _reconsider(ts: TrainState, state: int) -> None:
    counts, now = ts.store, ts.now
    counts.priorities[state] = abs(_state_value(ts, state) - counts.passed_on[state])
    least = ts.constants.threshold * ts.unit[SIZE]
    if not counts.positions[state] and counts.priorities[state] > least:
        now.queued += 1
        counts.positions[state] = now.queued
    if counts.positions[state]:
        _place(counts, now.queued, state, counts.positions[state])


@kernel
def sweep(ts: TrainState, step: Step, frame: Frame) -> None:
    """Prioritized sweeping with small backups (van Seijen and Sutton, 2013).

    Each action value always equals a full backup of `passed_on` through the counted model.
    """
    counts, now, weights = ts.store, ts.now, ts.weights
    _count(ts, step)
    state, successor = ts.encoded.features[step.here, 0], ts.encoded.features[step.there, 0]
    error = step.reward + step.discount * counts.passed_on[successor] - weights[state, step.action]
    weights[state, step.action] += error / counts.tries[state, step.action]
    ts.visits[state, step.action] += 1
    _reconsider(ts, state)
    for _ in range(ts.constants.planning_steps):
        if not now.queued:
            break
        state, last = counts.heap[1], counts.heap[now.queued]
        now.queued -= 1
        counts.positions[state] = 0
        if now.queued:
            _place(counts, now.queued, last, 1)
        change = _state_value(ts, state) - counts.passed_on[state]
        counts.passed_on[state] += change
        index = counts.first_into[state]
        while index:
            outcome = counts.outcomes[index]
            prob = outcome.count / counts.tries[outcome.state, outcome.action]
            weights[outcome.state, outcome.action] += ts.constants.gamma * prob * change
            _reconsider(ts, outcome.state)
            index = outcome.next_into
