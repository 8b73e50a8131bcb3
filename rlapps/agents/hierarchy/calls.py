"""Running a hierarchy while it is learned: a stack of calls, each of which returns in its time."""

import math
from typing import Any, NamedTuple

from rlapps.agents.hierarchy.stepping import Pace, row_of
from rlapps.compiled.jit import kernel
from rlapps.compiled.rng import Rng, integer, uniform
from rlapps.envs.frame import Frame
from rlapps.spaces import Booleans, Floats, Integers
from rlapps.tasks.subtasks import Links


class Memory(NamedTuple):
    """A subtask ranks a call by its entry in `values`, plus the `worth` of the child."""

    links: Links
    pace: Pace
    thorough: bool  # Intra-option learning, or MAXQ's all-states updating.
    now: Any
    rng: Rng
    sizes: Integers
    values: Floats  # By cell, with pseudo-rewards: an option's Q, or MAXQ's inner completion.
    tried: Booleans  # By cell.
    completions: Floats  # By cell, without pseudo-rewards. MAXQ alone has these and the next two.
    rewards: Floats  # By reward cell.
    worth: Floats  # By node, at the observation that was last appraised.
    fixed: Integers  # By observation and subtask: a frozen subtask's call, or else -1.
    stack: Integers  # The first `now.depth` are the calls under way. The last is of an action.
    began: Integers  # For each of them, the episode's length when it was made.
    trail: Integers  # The episode's observations.
    earned: Floats  # The episode's rewards.


@kernel
def rank(memory: Memory, here: int, call: int) -> float:
    links = memory.links
    return float(memory.values[links.cells[here, call]] + memory.worth[links.children[call]])


@kernel
def best_call(memory: Memory, here: int, subtask: int) -> int:
    """Its first call, where it has none to make."""
    links = memory.links
    if memory.fixed[here, subtask] >= 0:
        return int(memory.fixed[here, subtask])
    best, top = links.first_calls[subtask], -math.inf
    for call in range(links.first_calls[subtask], links.first_calls[subtask + 1]):
        if links.allowed[here, call] and rank(memory, here, call) > top:
            best, top = call, rank(memory, here, call)
    return int(best)


@kernel
def is_greedy(memory: Memory, here: int, call: int, best: int) -> bool:
    if memory.fixed[here, memory.links.parents[call]] >= 0:
        return call == best
    return bool(rank(memory, here, call) >= rank(memory, here, best))


@kernel
def _choose(memory: Memory, here: int, subtask: int) -> int:
    """Epsilon-greedy, with an even draw among those that tie."""
    links, best = memory.links, best_call(memory, here, subtask)
    exploring, chosen, count = uniform(memory.rng) < memory.now.epsilon, best, 0
    for call in range(links.first_calls[subtask], links.first_calls[subtask + 1]):
        if links.allowed[here, call] and (exploring or is_greedy(memory, here, call, best)):
            count += 1
            if count == 1 or integer(memory.rng, count) == 0:
                chosen = call
    return chosen


@kernel
def descend(memory: Memory, frame: Frame) -> None:
    """Make calls from the deepest subtask that is under way, down to an action."""
    links, now = memory.links, memory.now
    node = links.children[memory.stack[now.depth - 1]] if now.depth else links.actions
    while node >= links.actions:
        call = _choose(memory, now.here, node - links.actions)
        memory.stack[now.depth], memory.began[now.depth] = call, now.length
        node, now.depth = links.children[call], now.depth + 1
    frame.actions[0, 0] = node


@kernel
def note(memory: Memory, frame: Frame) -> None:
    """Add the step that was just taken to the episode."""
    place = memory.now.length % len(memory.trail)
    memory.trail[place], memory.earned[place] = memory.now.here, frame.rewards[0]


@kernel
def calls_left(memory: Memory, there: int) -> int:
    """How many calls stay under way on arriving. One that ends takes those below it along."""
    links, level = memory.links, 0
    while not links.ends[there, links.children[memory.stack[level]]]:
        level += 1
    return level


@kernel
def move_on(memory: Memory, frame: Frame, fresh: bool) -> None:
    """Go to the frame's observation, which is an episode's first if `fresh`."""
    now = memory.now
    now.here = row_of(memory.sizes, frame.observations[0])
    if fresh:
        now.depth = now.length = 0
    else:
        now.depth = calls_left(memory, now.here)


@kernel
def nudge(memory: Memory, cell: int, target: float) -> None:
    memory.values[cell] += memory.now.rate * (target - memory.values[cell])
    memory.tried[cell] = True
