"""The update rules. Sections are those of Sutton and Barto (2018).

Each takes a Step whose next slot `choose` has already filled in.
"""

import math
from typing import NamedTuple

from rlapps.agents.tabular.train_state import (
    TrainState,
    add_trace,
    apply_traces,
    read,
    step_size,
    td_update,
)
from rlapps.compiled.jit import kernel
from rlapps.compiled.rng import uniform


class Step(NamedTuple):
    here: int  # A slot.
    action: int
    reward: float
    discount: float  # 0 after a true ending. A time limit is not one, and keeps bootstrapping.
    there: int
    next_choice: int  # A position in the next slot's legal actions.
    live: bool  # A replayed step does not continue the episode, so it leaves the traces alone.


@kernel
def expected_value(ts: TrainState, slot: int) -> float:
    total = 0.0
    for i in range(ts.encoded.legal_count[slot]):
        total += ts.encoded.probs[slot, i] * ts.encoded.values[slot, i]
    return total


@kernel
def _learn(ts: TrainState, step: Step, column: int, next_value: float, keep_traces: bool) -> None:
    """One temporal-difference update, with replacing traces if they are on."""
    current = read(ts.weights, ts.encoded, step.here, column)
    error = step.reward + step.discount * next_value - current
    if ts.constants.trace_decay > 0 and step.live:
        add_trace(ts, step.here, column, 1.0, True)
        apply_traces(ts, error, error, step.discount * ts.constants.trace_decay * keep_traces)
    else:
        td_update(ts, step.here, column, error)


@kernel
def q_learning(ts: TrainState, step: Step) -> None:
    """Section 6.5. Traces are Watkins's: an exploring action cuts them (section 12.10)."""
    best = ts.encoded.best[step.there]
    _learn(ts, step, step.action, best, ts.encoded.values[step.there, step.next_choice] == best)


@kernel
def sarsa(ts: TrainState, step: Step) -> None:
    """Sections 6.4 and 12.7."""
    _learn(ts, step, step.action, ts.encoded.values[step.there, step.next_choice], True)


@kernel
def expected_sarsa(ts: TrainState, step: Step) -> None:
    """Sections 6.6 and 12.9."""
    _learn(ts, step, step.action, expected_value(ts, step.there), True)


@kernel
def double_q(ts: TrainState, step: Step) -> None:
    """Section 6.7: one table picks the next action, and the other values it."""
    encoded, twin = ts.encoded, ts.constants.twin
    ours = twin if uniform(ts.rng) < 0.5 else 0
    best, top = encoded.legal[step.there, 0], -math.inf
    for i in range(encoded.legal_count[step.there]):
        value = read(ts.weights, encoded, step.there, ours + encoded.legal[step.there, i])
        if value > top:
            best, top = encoded.legal[step.there, i], value
    next_value = read(ts.weights, encoded, step.there, twin - ours + best)
    _learn(ts, step, ours + step.action, next_value, False)


@kernel
def qv_learning(ts: TrainState, step: Step) -> None:
    """Wiering (2005): Q and V both learn from V's target, and only V has traces."""
    state_column = ts.constants.actions
    next_value = read(ts.weights, ts.encoded, step.there, state_column)
    current = read(ts.weights, ts.encoded, step.here, step.action)
    td_update(ts, step.here, step.action, step.reward + step.discount * next_value - current)
    if step.live:  # V belongs to the present policy, which old actions no longer follow.
        _learn(ts, step, state_column, next_value, True)


@kernel
def actor_critic(ts: TrainState, step: Step) -> None:
    """Sections 13.5 and 13.6. The actions' columns hold preferences, and the last the critic."""
    encoded, constants = ts.encoded, ts.constants
    next_value = read(ts.weights, encoded, step.there, constants.actions)
    current = read(ts.weights, encoded, step.here, constants.actions)
    error = step.reward + step.discount * next_value - current
    # In units of the largest reward, one actor rate suits tasks of any scale.
    actor_error = constants.actor_rate * error / ts.now.reward_scale
    legal = encoded.legal[step.here]
    probs = encoded.probs[step.here]
    count = encoded.legal_count[step.here]
    if constants.trace_decay > 0:
        for i in range(count):
            add_trace(ts, step.here, legal[i], (legal[i] == step.action) - probs[i], False)
        add_trace(ts, step.here, constants.actions, 1.0, True)
        apply_traces(ts, error, actor_error, step.discount * constants.trace_decay)
        return
    for k in range(encoded.features.shape[1]):
        feature = encoded.features[step.here, k]
        push = (
            step_size(ts, feature, constants.actions) * actor_error * encoded.shares[step.here, k]
        )
        ts.weights[feature, step.action] += push
        for i in range(count):
            ts.weights[feature, legal[i]] -= push * probs[i]
    td_update(ts, step.here, constants.actions, error)


@kernel
def wait(ts: TrainState, step: Step) -> None:
    """For an agent that learns nothing from one step alone."""
