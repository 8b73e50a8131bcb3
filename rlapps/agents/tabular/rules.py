"""The update rules. Sections are those of Sutton and Barto (2018).

Each takes a Step whose next view `choose` has already filled in.
"""

import math
from typing import NamedTuple

from rlapps.agents.tabular.memory import Memory, flow, mark, nudge, read, step_size
from rlapps.compiled.jit import kernel
from rlapps.compiled.rng import uniform


class Step(NamedTuple):
    here: int  # A view.
    action: int
    reward: float
    discount: float  # 0 after a true ending. A time limit is not one, and keeps bootstrapping.
    there: int
    next_choice: int  # A position in the next view's legal actions.
    live: bool  # A replayed step does not continue the episode, so it leaves the traces alone.


@kernel
def expected_value(memory: Memory, view: int) -> float:
    total = 0.0
    for i in range(memory.views.legal_count[view]):
        total += memory.views.probs[view, i] * memory.views.values[view, i]
    return total


@kernel
def _learn(memory: Memory, step: Step, column: int, next_value: float, keep_traces: bool) -> None:
    """One temporal-difference update, with replacing traces if they are on."""
    current = read(memory.weights, memory.views, step.here, column)
    error = step.reward + step.discount * next_value - current
    if memory.constants.trace_decay > 0 and step.live:
        mark(memory, step.here, column, 1.0, True)
        flow(memory, error, error, step.discount * memory.constants.trace_decay * keep_traces)
    else:
        nudge(memory, step.here, column, error)


@kernel
def q_learning(memory: Memory, step: Step) -> None:
    """Section 6.5. Traces are Watkins's: an exploring action cuts them (section 12.10)."""
    best = memory.views.best[step.there]
    _learn(
        memory, step, step.action, best, memory.views.values[step.there, step.next_choice] == best
    )


@kernel
def sarsa(memory: Memory, step: Step) -> None:
    """Sections 6.4 and 12.7."""
    _learn(memory, step, step.action, memory.views.values[step.there, step.next_choice], True)


@kernel
def expected_sarsa(memory: Memory, step: Step) -> None:
    """Sections 6.6 and 12.9."""
    _learn(memory, step, step.action, expected_value(memory, step.there), True)


@kernel
def double_q(memory: Memory, step: Step) -> None:
    """Section 6.7: one table picks the next action, and the other values it."""
    views, twin = memory.views, memory.constants.twin
    ours = twin if uniform(memory.rng) < 0.5 else 0
    best, top = views.legal[step.there, 0], -math.inf
    for i in range(views.legal_count[step.there]):
        value = read(memory.weights, views, step.there, ours + views.legal[step.there, i])
        if value > top:
            best, top = views.legal[step.there, i], value
    next_value = read(memory.weights, views, step.there, twin - ours + best)
    _learn(memory, step, ours + step.action, next_value, False)


@kernel
def qv_learning(memory: Memory, step: Step) -> None:
    """Wiering (2005): Q and V both learn from V's target, and only V has traces."""
    state_column = memory.constants.actions
    next_value = read(memory.weights, memory.views, step.there, state_column)
    current = read(memory.weights, memory.views, step.here, step.action)
    nudge(memory, step.here, step.action, step.reward + step.discount * next_value - current)
    if step.live:  # V belongs to the present policy, which old actions no longer follow.
        _learn(memory, step, state_column, next_value, True)


@kernel
def actor_critic(memory: Memory, step: Step) -> None:
    """Sections 13.5 and 13.6. The actions' columns hold preferences, and the last the critic."""
    views, constants = memory.views, memory.constants
    next_value = read(memory.weights, views, step.there, constants.actions)
    current = read(memory.weights, views, step.here, constants.actions)
    error = step.reward + step.discount * next_value - current
    # In units of the largest reward, one actor rate suits tasks of any scale.
    actor_error = constants.actor_rate * error / memory.now.reward_scale
    legal, probs, count = (
        views.legal[step.here],
        views.probs[step.here],
        views.legal_count[step.here],
    )
    if constants.trace_decay > 0:
        for i in range(count):
            mark(memory, step.here, legal[i], (legal[i] == step.action) - probs[i], False)
        mark(memory, step.here, constants.actions, 1.0, True)
        flow(memory, error, actor_error, step.discount * constants.trace_decay)
        return
    for k in range(views.features.shape[1]):
        feature = views.features[step.here, k]
        push = (
            step_size(memory, feature, constants.actions) * actor_error * views.shares[step.here, k]
        )
        memory.weights[feature, step.action] += push
        for i in range(count):
            memory.weights[feature, legal[i]] -= push * probs[i]
    nudge(memory, step.here, constants.actions, error)


@kernel
def wait(memory: Memory, step: Step) -> None:
    """For an agent that learns nothing from one step alone."""
