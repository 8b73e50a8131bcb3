"""Everything that a tabular agent holds, and the linear values that all of its parts share.

A value is a weighted mean of rows of `weights`, over the features that an observation activates.
A table is the case of one feature. The first columns are the actions'; a rule may add more.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.compiled.jit import kernel
from rlapps.compiled.rng import Rng
from rlapps.spaces import Floats, Integers

_REALS = "rate epsilon temperature bonus reward_scale earned total_return"
_WHOLES = "step here traces episode_length episodes stored outcomes pairs queued"
NOW = np.dtype([(n, "f8") for n in _REALS.split()] + [(n, "i8") for n in _WHOLES.split()])

# Views 0 and 1 take turns as the present observation and the next. These two are for replay.
RECALLED, RECALLED_NEXT = 2, 3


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


class Views(NamedTuple):
    """Observations as the agent sees them, one in each row."""

    features: NDArray[np.uint32]
    activity: Floats  # Adds up to 1.
    shares: Floats  # Adding these to the weights raises the value by 1.
    legal: NDArray[
        np.uint32
    ]  # The legal actions, packed to the left. The next two follow this order.
    values: Floats
    probs: Floats
    legal_count: Integers
    best: Floats  # The highest of its values.


class Memory(NamedTuple):
    constants: Constants
    now: Any  # A record of type NOW.
    rng: Rng
    unit: Floats  # Of the rewards.
    views: Views
    weights: Floats
    visits: Floats
    eligibility: Floats
    eligible: Integers  # The first `now.traces` rows are the (feature, column) with a trace.
    coder: Any  # The parameters of the features.
    drive: Any  # What exploration learns.
    store: Any  # What Monte Carlo, replay or a model remembers.


@kernel
def read(table: Floats, views: Views, view: int, column: int) -> float:
    if views.features.shape[1] == 1:
        return float(table[views.features[view, 0], column])
    total = 0.0
    for i in range(views.features.shape[1]):
        total += views.activity[view, i] * table[views.features[view, i], column]
    return total


@kernel
def add(table: Floats, views: Views, view: int, column: int, change: float) -> None:
    for i in range(views.features.shape[1]):
        table[views.features[view, i], column] += change * views.shares[view, i]


@kernel
def step_size(memory: Memory, feature: int, column: int) -> float:
    half_life = memory.constants.half_life
    if half_life == 0:
        return float(memory.now.rate)
    return float(memory.now.rate * half_life / (half_life + memory.visits[feature, column]))


@kernel
def _nudge_one(memory: Memory, feature: int, column: int, error: float, share: float) -> None:
    memory.weights[feature, column] += step_size(memory, feature, column) * error * share
    memory.visits[feature, column] += share


@kernel
def nudge(memory: Memory, view: int, column: int, error: float) -> None:
    """Move one value a step towards its target."""
    views = memory.views
    if views.features.shape[1] == 1:
        _nudge_one(memory, views.features[view, 0], column, error, 1.0)
        return
    for i in range(views.features.shape[1]):
        _nudge_one(memory, views.features[view, i], column, error, views.shares[view, i])


@kernel
def mark(memory: Memory, view: int, column: int, amount: float, replacing: bool) -> None:
    """Make a value eligible for the errors to come."""
    views, now = memory.views, memory.now
    for i in range(views.features.shape[1]):
        feature, share = views.features[view, i], views.shares[view, i]
        old = memory.eligibility[feature, column]
        new = max(old, amount * share) if replacing else old + amount * share
        if old == 0:
            memory.eligible[now.traces, 0], memory.eligible[now.traces, 1] = feature, column
            now.traces += 1
        # A trace of exactly 0 means "not in the list".
        memory.eligibility[feature, column] = new if new != 0 else 1e-300
        memory.visits[feature, column] += share


@kernel
def flow(memory: Memory, error: float, actor_error: float, decay: float) -> None:
    """Apply an error along the traces, then fade them, dropping those that no longer matter."""
    kept = 0
    for i in range(memory.now.traces):
        feature, column = memory.eligible[i, 0], memory.eligible[i, 1]
        trace = memory.eligibility[feature, column]
        change = actor_error if column < memory.constants.actions else error
        memory.weights[feature, column] += step_size(memory, feature, column) * change * trace
        alive = abs(trace * decay) > 1e-3
        memory.eligibility[feature, column] = trace * decay if alive else 0.0
        if alive:
            memory.eligible[kept, 0], memory.eligible[kept, 1] = feature, column
            kept += 1
    memory.now.traces = kept
