"""Learning with options (Sutton, Precup and Singh, 1999).

The options are the task's lowest subtasks. Each learns its own policy from every step that it could
have taken (section 7), while the root learns which option or action to take.
"""

from dataclasses import replace
from functools import reduce

import numpy as np

from rlapps.agents.hierarchy import calls
from rlapps.agents.hierarchy.calls import Memory, best_call, is_greedy, nudge, rank
from rlapps.agents.hierarchy.learner import SubtaskLearner
from rlapps.agents.hierarchy.settings import OptionsSettings
from rlapps.agents.hierarchy.stepping import row_of, tick
from rlapps.agents.learner import Job
from rlapps.compiled.jit import kernel
from rlapps.envs.env import arrival
from rlapps.envs.frame import Frame
from rlapps.tasks.subtasks import SUBTASKS, Call, Outline, Subtask


@kernel
def _best_value(memory: Memory, there: int, subtask: int) -> float:
    return rank(memory, there, best_call(memory, there, subtask))


@kernel
def teach_options(
    memory: Memory, here: int, action: int, reward: float, there: int, terminated: bool
) -> None:
    """Q-learning inside each option, whose pseudo-reward stands for all that follows its end."""
    links = memory.links
    for call in range(links.first_calls[1], len(links.children)):
        option = links.parents[call]
        usable = links.runs[here, links.actions + option] and links.allowed[here, call]
        if usable and links.children[call] == action:
            ahead = links.pseudo_rewards[there, option]
            if not (terminated or links.ends[there, links.actions + option]):
                ahead = _best_value(memory, there, option)
            nudge(memory, links.cells[here, call], reward + memory.pace.gamma * ahead)


@kernel
def _would_take(memory: Memory, here: int, node: int, action: int) -> bool:
    links, option = memory.links, node - memory.links.actions
    if option < 0 or not links.runs[here, node]:
        return node == action
    for call in range(links.first_calls[option], links.first_calls[option + 1]):
        if links.children[call] == action and links.allowed[here, call]:
            return is_greedy(memory, here, call, best_call(memory, here, option))
    return False


@kernel
def intra_option(
    memory: Memory, here: int, action: int, reward: float, there: int, terminated: bool
) -> None:
    """Section 6: a step teaches the value of every option that would have taken it."""
    links, afresh = memory.links, _best_value(memory, there, 0)
    for call in range(links.first_calls[1]):
        node = links.children[call]
        if _would_take(memory, here, node, action):
            ahead = afresh if links.ends[there, node] else rank(memory, there, call)
            target = reward + (0.0 if terminated else memory.pace.gamma * ahead)
            nudge(memory, links.cells[here, call], target)


@kernel
def smdp(memory: Memory, there: int, terminated: bool) -> None:
    """Section 3: an option that has ended teaches its own value, where it began."""
    links, call = memory.links, memory.stack[0]
    if terminated or links.ends[there, links.children[call]]:
        target = 0.0 if terminated else _best_value(memory, there, 0)
        for step in range(memory.now.length - 1, memory.began[0] - 1, -1):
            target = memory.earned[step % len(memory.earned)] + memory.pace.gamma * target
        nudge(memory, links.cells[memory.trail[memory.began[0] % len(memory.trail)], call], target)


@kernel
def begin(memory: Memory, frame: Frame) -> None:
    calls.move_on(memory, frame, True)
    calls.descend(memory, frame)


@kernel
def act(memory: Memory, frame: Frame) -> None:
    here, action, reward = memory.now.here, int(frame.actions[0, 0]), frame.rewards[0]
    there, terminated = row_of(memory.sizes, arrival(frame, 0)[0]), frame.terminated[0]
    calls.note(memory, frame)
    tick(memory.pace, memory.now)
    if memory.thorough:
        intra_option(memory, here, action, reward, there, terminated)
    else:
        smdp(memory, there, terminated)
    teach_options(memory, here, action, reward, there, terminated)
    calls.move_on(memory, frame, terminated or frame.truncated[0])
    calls.descend(memory, frame)


def flattened(outline: Outline, actions: int, primitives: bool) -> Outline:
    """A root over the lowest subtasks, and over each action wherever some subtask may call it.

    A call's own `alike` holds only for MAXQ.
    """
    root, *rest = outline.subtasks
    options = [
        replace(subtask, children=[replace(call, alike=None) for call in subtask.calls])
        for subtask in rest
        if subtask.is_leaf
    ]
    upper = [root, *(subtask for subtask in rest if not subtask.is_leaf)]
    direct = {call.child for subtask in upper for call in subtask.calls}
    children = [Call(option.name) for option in options]
    for action in range(actions):
        uses = [c.where for s in outline.subtasks for c in s.calls if c.child == action] or [True]
        if primitives or action in direct:
            children.append(Call(action, reduce(np.logical_or, map(np.ravel, uses)).squeeze()))
    return Outline([Subtask(root.name, children), *options], {})


class Options(SubtaskLearner):
    LEARNED = ("values", "tried")

    def __init__(self, job: Job, settings: OptionsSettings) -> None:
        actions = int(job.problem.actions.columns.sizes[0])
        outline = flattened(job.problem.offers[SUBTASKS], actions, settings.primitives)
        super().__init__(job, settings, outline, settings.learning == "intra-option", begin, act)
