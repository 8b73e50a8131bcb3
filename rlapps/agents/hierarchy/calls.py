"""Running a hierarchy while it is learned: a stack of calls, each of which returns in its time."""

import math
from typing import Any, NamedTuple

from rlapps.agents.hierarchy.stepping import Schedules
from rlapps.agents.tabular.train_state import row_of
from rlapps.compiled.jit import kernel
from rlapps.compiled.rng import Rng, integer, uniform
from rlapps.envs.frame import Frame
from rlapps.spaces import Booleans, Floats, Integers
from rlapps.tasks.subtasks import Links


class TrainState(NamedTuple):
    """A subtask ranks a call by its entry in `values`, plus the `node_values` of the child."""

    links: Links
    schedules: Schedules
    thorough: bool  # Intra-option learning, or MAXQ's all-states updating.
    now: Any
    rng: Rng
    sizes: Integers
    values: Floats  # By cell, with pseudo-rewards: an option's Q, or MAXQ's inner completion.
    tried: Booleans  # By cell.
    completions: Floats  # By cell, without pseudo-rewards. MAXQ alone has these and the next two.
    rewards: Floats  # By reward cell.
    node_values: Floats  # By node, at the observation that was last evaluated.
    fixed: Integers  # By observation and subtask: a frozen subtask's call, or else -1.
    stack: Integers  # The first `now.depth` are the calls under way. The last is of an action.
    began: Integers  # For each of them, the episode's length when it was made.
    trail: Integers  # The episode's observations.
    earned: Floats  # The episode's rewards.


@kernel
def rank(ts: TrainState, here: int, call: int) -> float:
    links = ts.links
    return float(ts.values[links.cells[here, call]] + ts.node_values[links.children[call]])


@kernel
def best_call(ts: TrainState, here: int, subtask: int) -> int:
    """Its first call, where it has none to make."""
    links = ts.links
    if ts.fixed[here, subtask] >= 0:
        return int(ts.fixed[here, subtask])
    best, top = links.first_calls[subtask], -math.inf
    for call in range(links.first_calls[subtask], links.first_calls[subtask + 1]):
        if links.allowed[here, call] and rank(ts, here, call) > top:
            best, top = call, rank(ts, here, call)
    return int(best)


@kernel
def is_greedy(ts: TrainState, here: int, call: int, best: int) -> bool:
    if ts.fixed[here, ts.links.parents[call]] >= 0:
        return call == best
    return bool(rank(ts, here, call) >= rank(ts, here, best))


@kernel
def _choose(ts: TrainState, here: int, subtask: int) -> int:
    """Epsilon-greedy, with an even draw among those that tie."""
    links, best = ts.links, best_call(ts, here, subtask)
    exploring, chosen, count = uniform(ts.rng) < ts.now.epsilon, best, 0
    for call in range(links.first_calls[subtask], links.first_calls[subtask + 1]):
        if links.allowed[here, call] and (exploring or is_greedy(ts, here, call, best)):
            count += 1
            if count == 1 or integer(ts.rng, count) == 0:
                chosen = call
    return chosen


@kernel
def descend(ts: TrainState, frame: Frame) -> None:
    """Make calls from the deepest subtask that is under way, down to an action."""
    links, now = ts.links, ts.now
    node = links.children[ts.stack[now.depth - 1]] if now.depth else links.actions
    while node >= links.actions:
        call = _choose(ts, now.here, node - links.actions)
        ts.stack[now.depth], ts.began[now.depth] = call, now.length
        node, now.depth = links.children[call], now.depth + 1
    frame.actions[0, 0] = node


@kernel
def note(ts: TrainState, frame: Frame) -> None:
    """Add the step that was just taken to the episode."""
    place = ts.now.length % len(ts.trail)
    ts.trail[place], ts.earned[place] = ts.now.here, frame.rewards[0]


@kernel
def calls_left(ts: TrainState, there: int) -> int:
    """How many calls stay under way on arriving. One that ends takes those below it along."""
    links, level = ts.links, 0
    while not links.ends[there, links.children[ts.stack[level]]]:
        level += 1
    return level


@kernel
def move_on(ts: TrainState, frame: Frame, fresh: bool) -> None:
    """Go to the frame's observation, which is an episode's first if `fresh`."""
    now = ts.now
    now.here = row_of(ts.sizes, frame.observations[0])
    if fresh:
        now.depth = now.length = 0
    else:
        now.depth = calls_left(ts, now.here)


@kernel
def td_update(ts: TrainState, cell: int, target: float) -> None:
    ts.values[cell] += ts.now.rate * (target - ts.values[cell])
    ts.tried[cell] = True
