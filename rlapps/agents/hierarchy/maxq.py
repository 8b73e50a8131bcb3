"""MAXQ-Q (Dietterich, 2000).

A call is worth its child's value plus a completion: what the caller earns after the child returns.
Each subtask learns two completions. The one with its pseudo-rewards decides its own calls, and the
one without is what its callers see.
"""

from rlapps.agents.hierarchy import calls
from rlapps.agents.hierarchy.calls import TrainState, best_call, rank, td_update
from rlapps.agents.hierarchy.learner import SubtaskLearner
from rlapps.agents.hierarchy.settings import MaxqSettings
from rlapps.agents.hierarchy.stepping import tick
from rlapps.agents.learner import Job
from rlapps.agents.tabular.train_state import row_of
from rlapps.compiled.jit import kernel
from rlapps.envs.env import arrival
from rlapps.envs.frame import Frame
from rlapps.tasks.subtasks import SUBTASKS


@kernel
def evaluate(ts: TrainState, here: int, highest: int) -> None:
    """Work out the value of each action, and of each subtask from the last up to `highest`."""
    links = ts.links
    for action in range(links.actions):
        ts.node_values[action] = ts.rewards[links.reward_cells[here, action]]
    for subtask in range(len(links.first_calls) - 2, highest - 1, -1):
        call = best_call(ts, here, subtask)
        rest = ts.completions[links.cells[here, call]]
        ts.node_values[links.actions + subtask] = ts.node_values[links.children[call]] + rest


@kernel
def complete(ts: TrainState, level: int, there: int, over: bool) -> None:
    """Learn from a call that has returned. If `over`, so has its caller."""
    links, now, call = ts.links, ts.now, ts.stack[level]
    subtask = links.parents[call]
    inner, outer = links.pseudo_rewards[there, subtask], 0.0
    if not over:
        evaluate(ts, there, subtask)
        inner = rank(ts, there, best_call(ts, there, subtask))
        outer = ts.node_values[links.actions + subtask]
    for step in range(now.length - 1, ts.began[level] - 1, -1):
        inner, outer = ts.schedules.gamma * inner, ts.schedules.gamma * outer
        here = ts.trail[step % len(ts.trail)]
        if (ts.thorough or step == ts.began[level]) and links.allowed[here, call]:
            cell = links.cells[here, call]
            td_update(ts, cell, inner)
            ts.completions[cell] += now.rate * (outer - ts.completions[cell])


@kernel
def learn(ts: TrainState, action: int, reward: float, there: int, terminated: bool) -> None:
    links, now = ts.links, ts.now
    cell = links.reward_cells[now.here, action]
    ts.rewards[cell] += now.rate * (reward - ts.rewards[cell])
    left = 0 if terminated else calls.calls_left(ts, there)
    for level in range(now.depth - 1, left - 1, -1):
        call = ts.stack[level]
        over = terminated or links.ends[there, links.actions + links.parents[call]]
        # A call that an ancestor's end cut short says nothing of what follows its own.
        if over or links.ends[there, links.children[call]]:
            complete(ts, level, there, over)


@kernel
def _go_on(ts: TrainState, frame: Frame, fresh: bool) -> None:
    calls.move_on(ts, frame, fresh)
    evaluate(ts, ts.now.here, 1)
    calls.descend(ts, frame)


@kernel
def begin(ts: TrainState, frame: Frame) -> None:
    _go_on(ts, frame, True)


@kernel
def act(ts: TrainState, frame: Frame) -> None:
    there, terminated = row_of(ts.sizes, arrival(frame, 0)[0]), frame.terminated[0]
    calls.note(ts, frame)
    tick(ts.schedules, ts.now)
    learn(ts, int(frame.actions[0, 0]), frame.rewards[0], there, terminated)
    _go_on(ts, frame, terminated or frame.truncated[0])


class Maxq(SubtaskLearner):
    LEARNED = ("values", "tried", "completions", "rewards")

    def __init__(self, job: Job, settings: MaxqSettings) -> None:
        outline = job.problem.offers[SUBTASKS]
        super().__init__(job, settings, outline, settings.all_states, begin, act)
