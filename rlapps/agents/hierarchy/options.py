"""Learning with options (Sutton, Precup and Singh, 1999).

The options are the task's lowest subtasks. Each learns its own policy from every step that it could
have taken (section 7), while the root learns which option or action to take.
"""

from dataclasses import replace
from functools import reduce

import numpy as np

from rlapps.agents.hierarchy import calls
from rlapps.agents.hierarchy.calls import TrainState, best_call, is_greedy, rank, td_update
from rlapps.agents.hierarchy.learner import SubtaskLearner
from rlapps.agents.hierarchy.settings import OptionsSettings
from rlapps.agents.hierarchy.stepping import tick
from rlapps.agents.learner import Job
from rlapps.agents.tabular.train_state import row_of
from rlapps.compiled.jit import kernel
from rlapps.envs.env import arrival
from rlapps.envs.frame import Frame
from rlapps.tasks.subtasks import SUBTASKS, Call, Outline, Subtask


@kernel
def _best_value(ts: TrainState, there: int, subtask: int) -> float:
    return rank(ts, there, best_call(ts, there, subtask))


@kernel
def learn_options(
    ts: TrainState, here: int, action: int, reward: float, there: int, terminated: bool
) -> None:
    """Q-learning inside each option, whose pseudo-reward stands for all that follows its end."""
    links = ts.links
    for call in range(links.first_calls[1], len(links.children)):
        option = links.parents[call]
        usable = links.runs[here, links.actions + option] and links.allowed[here, call]
        if usable and links.children[call] == action:
            next_value = links.pseudo_rewards[there, option]
            if not (terminated or links.ends[there, links.actions + option]):
                next_value = _best_value(ts, there, option)
            td_update(ts, links.cells[here, call], reward + ts.schedules.gamma * next_value)


@kernel
def _would_take(ts: TrainState, here: int, node: int, action: int) -> bool:
    links, option = ts.links, node - ts.links.actions
    if option < 0 or not links.runs[here, node]:
        return node == action
    for call in range(links.first_calls[option], links.first_calls[option + 1]):
        if links.children[call] == action and links.allowed[here, call]:
            return is_greedy(ts, here, call, best_call(ts, here, option))
    return False


@kernel
def intra_option(
    ts: TrainState, here: int, action: int, reward: float, there: int, terminated: bool
) -> None:
    """Section 6: a step teaches the value of every option that would have taken it."""
    links, afresh = ts.links, _best_value(ts, there, 0)
    for call in range(links.first_calls[1]):
        node = links.children[call]
        if _would_take(ts, here, node, action):
            next_value = afresh if links.ends[there, node] else rank(ts, there, call)
            target = reward + (0.0 if terminated else ts.schedules.gamma * next_value)
            td_update(ts, links.cells[here, call], target)


@kernel
def smdp(ts: TrainState, there: int, terminated: bool) -> None:
    """Section 3: an option that has ended teaches its own value, where it began."""
    links, call = ts.links, ts.stack[0]
    if terminated or links.ends[there, links.children[call]]:
        target = 0.0 if terminated else _best_value(ts, there, 0)
        for step in range(ts.now.length - 1, ts.began[0] - 1, -1):
            target = ts.earned[step % len(ts.earned)] + ts.schedules.gamma * target
        td_update(ts, links.cells[ts.trail[ts.began[0] % len(ts.trail)], call], target)


@kernel
def begin(ts: TrainState, frame: Frame) -> None:
    calls.move_on(ts, frame, True)
    calls.descend(ts, frame)


@kernel
def act(ts: TrainState, frame: Frame) -> None:
    here, action, reward = ts.now.here, int(frame.actions[0, 0]), frame.rewards[0]
    there, terminated = row_of(ts.sizes, arrival(frame, 0)[0]), frame.terminated[0]
    calls.note(ts, frame)
    tick(ts.schedules, ts.now)
    if ts.thorough:
        intra_option(ts, here, action, reward, there, terminated)
    else:
        smdp(ts, there, terminated)
    learn_options(ts, here, action, reward, there, terminated)
    calls.move_on(ts, frame, terminated or frame.truncated[0])
    calls.descend(ts, frame)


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
