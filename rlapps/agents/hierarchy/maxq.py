"""MAXQ-Q (Dietterich, 2000).

A call is worth its child's value plus a completion: what the caller earns after the child returns.
Each subtask learns two completions. The one with its pseudo-rewards decides its own calls, and the
one without is what its callers see.
"""

from rlapps.agents.hierarchy import calls
from rlapps.agents.hierarchy.calls import Memory, best_call, nudge, rank
from rlapps.agents.hierarchy.learner import SubtaskLearner
from rlapps.agents.hierarchy.settings import MaxqSettings
from rlapps.agents.hierarchy.stepping import row_of, tick
from rlapps.agents.learner import Job
from rlapps.compiled.jit import kernel
from rlapps.envs.env import arrival
from rlapps.envs.frame import Frame
from rlapps.tasks.subtasks import SUBTASKS


@kernel
def appraise(memory: Memory, here: int, highest: int) -> None:
    """Work out the worth of each action, and of each subtask from the last up to `highest`."""
    links = memory.links
    for action in range(links.actions):
        memory.worth[action] = memory.rewards[links.reward_cells[here, action]]
    for subtask in range(len(links.first_calls) - 2, highest - 1, -1):
        call = best_call(memory, here, subtask)
        rest = memory.completions[links.cells[here, call]]
        memory.worth[links.actions + subtask] = memory.worth[links.children[call]] + rest


@kernel
def complete(memory: Memory, level: int, there: int, over: bool) -> None:
    """Learn from a call that has returned. If `over`, so has its caller."""
    links, now, call = memory.links, memory.now, memory.stack[level]
    subtask = links.parents[call]
    inner, outer = links.pseudo_rewards[there, subtask], 0.0
    if not over:
        appraise(memory, there, subtask)
        inner = rank(memory, there, best_call(memory, there, subtask))
        outer = memory.worth[links.actions + subtask]
    for step in range(now.length - 1, memory.began[level] - 1, -1):
        inner, outer = memory.pace.gamma * inner, memory.pace.gamma * outer
        here = memory.trail[step % len(memory.trail)]
        if (memory.thorough or step == memory.began[level]) and links.allowed[here, call]:
            cell = links.cells[here, call]
            nudge(memory, cell, inner)
            memory.completions[cell] += now.rate * (outer - memory.completions[cell])


@kernel
def learn(memory: Memory, action: int, reward: float, there: int, terminated: bool) -> None:
    links, now = memory.links, memory.now
    cell = links.reward_cells[now.here, action]
    memory.rewards[cell] += now.rate * (reward - memory.rewards[cell])
    left = 0 if terminated else calls.calls_left(memory, there)
    for level in range(now.depth - 1, left - 1, -1):
        call = memory.stack[level]
        over = terminated or links.ends[there, links.actions + links.parents[call]]
        # A call that an ancestor's end cut short says nothing of what follows its own.
        if over or links.ends[there, links.children[call]]:
            complete(memory, level, there, over)


@kernel
def _go_on(memory: Memory, frame: Frame, fresh: bool) -> None:
    calls.move_on(memory, frame, fresh)
    appraise(memory, memory.now.here, 1)
    calls.descend(memory, frame)


@kernel
def begin(memory: Memory, frame: Frame) -> None:
    _go_on(memory, frame, True)


@kernel
def act(memory: Memory, frame: Frame) -> None:
    there, terminated = row_of(memory.sizes, arrival(frame, 0)[0]), frame.terminated[0]
    calls.note(memory, frame)
    tick(memory.pace, memory.now)
    learn(memory, int(frame.actions[0, 0]), frame.rewards[0], there, terminated)
    _go_on(memory, frame, terminated or frame.truncated[0])


class Maxq(SubtaskLearner):
    LEARNED = ("values", "tried", "completions", "rewards")

    def __init__(self, job: Job, settings: MaxqSettings) -> None:
        outline = job.problem.offers[SUBTASKS]
        super().__init__(job, settings, outline, settings.all_states, begin, act)
