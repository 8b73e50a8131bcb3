"""Everything that a tabular agent holds, and the linear values that all of its parts share.

A value is a weighted mean of rows of `weights`, over the features that an observation activates.
A table is the case of one feature. The first columns are the actions'; a rule may add more.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.compiled.jit import kernel
from rlapps.compiled.rng import Rng
from rlapps.spaces import Booleans, Floats, Integers

_REALS = "rate epsilon temperature bonus reward_scale earned total_return"
_WHOLES = "step here traces episode_length episodes stored outcomes pairs queued"
NOW = np.dtype([(n, "f8") for n in _REALS.split()] + [(n, "i8") for n in _WHOLES.split()])

# Slots 0 and 1 take turns as the present observation and the next. These two are for replay.
REPLAYED, REPLAYED_NEXT = 2, 3


class LinearSchedule(NamedTuple):
    start: float
    slope: float
    steps: int


class Constants(NamedTuple):
    actions: int
    gamma: float
    rate: LinearSchedule
    epsilon: LinearSchedule
    temperature: LinearSchedule
    bonus: LinearSchedule
    half_life: float  # 0 for none.
    trace_decay: float
    actor_rate: float
    twin: int  # The column at which a second table of action values starts; 0 for none.
    needs_probs: bool  # Or else a greedy choice need not work them out.
    planning_steps: int
    threshold: float
    actor: bool  # The actions' columns hold preferences, which have no unit.


class Encoded(NamedTuple):
    """Observations as features, one in each slot."""

    features: NDArray[np.uint32]
    activity: Floats  # Adds up to 1.
    shares: Floats  # Adding these to the weights raises the value by 1.
    legal: NDArray[np.uint32]  # The legal actions, packed to the left. The next two go by these.
    values: Floats
    probs: Floats
    legal_count: Integers
    best: Floats  # The highest of its values.


class TrainState(NamedTuple):
    constants: Constants
    now: Any  # A record of type NOW.
    rng: Rng
    unit: Floats  # Of the rewards.
    encoded: Encoded
    weights: Floats
    visits: Floats
    eligibility: Floats
    eligible: Integers  # The first `now.traces` rows are the (feature, column) with a trace.
    coder: Any  # The parameters of the features.
    intrinsic: Any  # What exploration learns.
    store: Any  # What Monte Carlo, replay or a model remembers.


@kernel
def row_of(sizes: Integers, observation: Floats) -> int:
    """A discrete observation's row in a table."""
    row = int(observation[0])
    for axis in range(1, len(sizes)):
        row = row * sizes[axis] + int(observation[axis])
    return row


@kernel
def masked_max(values: Floats, legal: Booleans) -> float:
    top = -math.inf
    for i in range(len(legal)):
        if legal[i]:
            top = max(top, values[i])
    return top


@kernel
def read(table: Floats, encoded: Encoded, slot: int, column: int) -> float:
    if encoded.features.shape[1] == 1:
        return float(table[encoded.features[slot, 0], column])
    total = 0.0
    for i in range(encoded.features.shape[1]):
        total += encoded.activity[slot, i] * table[encoded.features[slot, i], column]
    return total


@kernel
def add(table: Floats, encoded: Encoded, slot: int, column: int, change: float) -> None:
    for i in range(encoded.features.shape[1]):
        table[encoded.features[slot, i], column] += change * encoded.shares[slot, i]


@kernel
def step_size(ts: TrainState, feature: int, column: int) -> float:
    half_life = ts.constants.half_life
    if half_life == 0:
        return float(ts.now.rate)
    return float(ts.now.rate * half_life / (half_life + ts.visits[feature, column]))


@kernel
def _td_update_one(ts: TrainState, feature: int, column: int, error: float, share: float) -> None:
    ts.weights[feature, column] += step_size(ts, feature, column) * error * share
    ts.visits[feature, column] += share


@kernel
def td_update(ts: TrainState, slot: int, column: int, error: float) -> None:
    """Move one value a step towards its target."""
    encoded = ts.encoded
    if encoded.features.shape[1] == 1:
        _td_update_one(ts, encoded.features[slot, 0], column, error, 1.0)
        return
    for i in range(encoded.features.shape[1]):
        _td_update_one(ts, encoded.features[slot, i], column, error, encoded.shares[slot, i])


@kernel
def add_trace(ts: TrainState, slot: int, column: int, amount: float, replacing: bool) -> None:
    """Make a value eligible for the errors to come."""
    encoded, now = ts.encoded, ts.now
    for i in range(encoded.features.shape[1]):
        feature, share = encoded.features[slot, i], encoded.shares[slot, i]
        old = ts.eligibility[feature, column]
        new = max(old, amount * share) if replacing else old + amount * share
        if old == 0:
            ts.eligible[now.traces, 0], ts.eligible[now.traces, 1] = feature, column
            now.traces += 1
        # A trace of exactly 0 means "not in the list".
        ts.eligibility[feature, column] = new if new != 0 else 1e-300
        ts.visits[feature, column] += share


@kernel
def apply_traces(ts: TrainState, error: float, actor_error: float, decay: float) -> None:
    """Apply an error along the traces, then decay them, dropping those that no longer matter."""
    kept = 0
    for i in range(ts.now.traces):
        feature, column = ts.eligible[i, 0], ts.eligible[i, 1]
        trace = ts.eligibility[feature, column]
        change = actor_error if column < ts.constants.actions else error
        ts.weights[feature, column] += step_size(ts, feature, column) * change * trace
        alive = abs(trace * decay) > 1e-3
        ts.eligibility[feature, column] = trace * decay if alive else 0.0
        if alive:
            ts.eligible[kept, 0], ts.eligible[kept, 1] = feature, column
            kept += 1
    ts.now.traces = kept
