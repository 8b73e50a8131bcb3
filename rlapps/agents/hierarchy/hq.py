"""HQ-learning (Wiering and Schmidhuber, 1997).

Subagents take turns in a fixed order. Each is a memoryless policy with a subgoal: an observation,
on reaching which it hands over to the next. Which of them is active is all the memory there is.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rlapps.agents.hierarchy.machine import MACHINE
from rlapps.agents.hierarchy.settings import HqSettings
from rlapps.agents.hierarchy.stepping import Pace, Stepping, pace_of, row_of, tick
from rlapps.agents.learner import Job, require_memory
from rlapps.agents.reward_unit import SIZE, note_reward, settling_unit
from rlapps.compiled.jit import kernel
from rlapps.compiled.rng import Rng, uniform
from rlapps.compiled.rows import copy_row
from rlapps.envs.env import arrival
from rlapps.envs.frame import Frame
from rlapps.errors import UserError
from rlapps.policy.assembly import assemble
from rlapps.policy.manifest import DiscreteHead
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import stage
from rlapps.spaces import Booleans, Floats, Integers


class Memory(NamedTuple):
    """`now.depth` is the active subagent. The episode has a last row for where it ended."""

    pace: Pace
    subgoal_rate: float
    subgoal_epsilon: float
    trace_decay: float
    temperature: float
    now: Any
    rng: Rng
    unit: Floats  # Of the rewards.
    sizes: Integers
    values: Floats  # By subagent, observation and action.
    subgoal_values: Floats  # By subagent and observation.
    subgoals: Integers  # Each subagent's, in this episode.
    anywhere: Booleans  # Any observation may be a subgoal.
    subagents: Integers  # This and the rest are by step of the episode.
    observations: Integers
    masks: Booleans
    actions: Integers
    rewards: Floats
    targets: Floats


@kernel
def _highest(values: Floats, legal: Booleans) -> float:
    top = -math.inf
    for i in range(len(values)):
        if legal[i]:
            top = max(top, values[i])
    return top


@kernel
def _choose(rng: Rng, values: Floats, legal: Booleans, epsilon: float, temperature: float) -> int:
    """The best, or with chance epsilon a draw from the softmax. Those that tie share."""
    top, exploring = _highest(values, legal), uniform(rng) < epsilon
    chosen, total = 0, 0.0
    for i in range(len(values)):
        if legal[i] and (exploring or values[i] == top):
            weight = math.exp((values[i] - top) / temperature) if exploring else 1.0
            if weight > 0 and (total == 0 or uniform(rng) * (total + weight) < weight):
                chosen = i
            total += weight
    return chosen


@kernel
def learn_actions(memory: Memory, length: int, terminated: bool) -> None:
    """Off-line Q(lambda), in which the value after a handover is the next subagent's."""
    values, decay = memory.values, memory.trace_decay
    for step in range(length - 1, -1, -1):
        subagent, there = memory.subagents[step + 1], memory.observations[step + 1]
        ahead = _highest(values[subagent, there], memory.masks[step + 1])
        if step < length - 1:
            ahead += decay * (memory.targets[step + 1] - ahead)
        elif terminated:
            ahead = 0.0
        memory.targets[step] = memory.rewards[step] + memory.pace.gamma * ahead
    for step in range(length):
        row = values[memory.subagents[step], memory.observations[step]]
        row[memory.actions[step]] += memory.now.rate * (
            memory.targets[step] - row[memory.actions[step]]
        )


@kernel
def learn_subgoals(memory: Memory, length: int) -> None:
    """The same rule over whole turns. The last turn counts as it was, even if time ran out."""
    last, target = memory.subagents[length - 1], 0.0
    for step in range(length - 1, -1, -1):
        subagent = memory.subagents[step]
        target = memory.rewards[step] + memory.pace.gamma * target
        if step == 0 or memory.subagents[step - 1] != subagent:
            row, subgoal = memory.subgoal_values[subagent], memory.subgoals[subagent]
            best = _highest(row, memory.anywhere)
            row[subgoal] += memory.subgoal_rate * (target - row[subgoal])
            if subagent < last:
                target = best + memory.trace_decay * (target - best)


@kernel
def _see(memory: Memory, observation: Floats, mask: Booleans) -> None:
    now = memory.now
    now.here = row_of(memory.sizes, observation)
    waiting = now.depth + 1 < len(memory.subgoals)
    if now.length and waiting and now.here == memory.subgoals[now.depth]:
        now.depth += 1
    memory.subagents[now.length], memory.observations[now.length] = now.depth, now.here
    copy_row(mask, memory.masks[now.length])


@kernel
def _decide(memory: Memory, frame: Frame) -> None:
    now = memory.now
    values = memory.values[now.depth, now.here]
    temperature = memory.temperature * memory.unit[SIZE]
    action = _choose(memory.rng, values, frame.masks[0], now.epsilon, temperature)
    frame.actions[0, 0] = memory.actions[now.length] = action


@kernel
def begin(memory: Memory, frame: Frame) -> None:
    for subagent in range(len(memory.subgoals)):  # Exploring, it takes any subgoal at all.
        row, epsilon = memory.subgoal_values[subagent], memory.subgoal_epsilon
        memory.subgoals[subagent] = _choose(memory.rng, row, memory.anywhere, epsilon, math.inf)
    memory.now.depth = memory.now.length = 0
    _see(memory, frame.observations[0], frame.masks[0])
    _decide(memory, frame)


@kernel
def act(memory: Memory, frame: Frame) -> None:
    now = memory.now
    memory.rewards[now.length] = frame.rewards[0]
    note_reward(memory.unit, frame.rewards[0])
    tick(memory.pace, now)
    observation, mask = arrival(frame, 0)
    _see(memory, observation, mask)
    if frame.terminated[0] or frame.truncated[0] or now.length + 1 == len(memory.rewards):
        learn_actions(memory, now.length, frame.terminated[0])
        learn_subgoals(memory, now.length)
        begin(memory, frame)
    else:
        _decide(memory, frame)


class Hq(Stepping):
    memory: Memory

    def __init__(self, job: Job, settings: HqSettings) -> None:
        self.settings = settings
        super().__init__(job, settings, begin, act)

    def new_memory(self, now: Any) -> Memory:
        job, settings, sizes = self.job, self.settings, self.job.problem.observations.columns.sizes
        shape = settings.subagents, int(sizes.prod()), int(job.problem.actions.columns.sizes[0])
        length = min(job.problem.max_steps, job.steps) + 1
        size = 24 * math.prod(shape) + length * (40 + shape[2])
        require_memory(size, "The tables and an episode", "Lower subagents, or the time limit.")
        return Memory(
            pace=pace_of(job, settings),
            subgoal_rate=settings.subgoal_learning_rate,
            subgoal_epsilon=settings.subgoal_epsilon,
            trace_decay=settings.trace_decay,
            temperature=settings.temperature,
            now=now,
            rng=job.rng(),
            unit=settling_unit(job.problem.model),
            sizes=sizes.copy(),
            values=np.zeros(shape),
            subgoal_values=np.zeros(shape[:2]),
            subgoals=np.zeros(shape[0], np.int64),
            anywhere=np.ones(shape[1], bool),
            subagents=np.zeros(length, np.int64),
            observations=np.zeros(length, np.int64),
            masks=np.zeros((length, shape[2]), bool),
            actions=np.zeros(length, np.int64),
            rewards=np.zeros(length),
            targets=np.zeros(length),
        )

    def policy(self) -> Policy:
        """State 0 is the start, at which no subgoal counts. Subagent i is then state i."""
        memory = self.memory
        count, observations = memory.subgoal_values.shape
        states = np.arange(count + 1)
        successors = np.tile(states.clip(min=1)[:, None], observations)
        successors[states[1:-1], memory.subgoal_values[:-1].argmax(axis=1)] += 1
        machine = stage(
            MACHINE,
            names=["start", *(f"subagent {state}" for state in states[1:])],
            sizes=memory.sizes,
            successors=successors.astype(np.int16),
            tables=(states - 1).clip(min=0),
            scores=memory.values,
            subgoal_values=memory.subgoal_values,
        )
        return assemble(self.job.problem, [machine], DiscreteHead(scores="values"))

    def start_from(self, policy: Policy) -> None:
        theirs, memory = policy.arrays_of(MACHINE), self.memory
        if "subgoal_values" not in theirs or theirs["scores"].shape != memory.values.shape:
            raise UserError(
                f"Cannot start from {policy.name}: it is not a chain of {len(memory.values)} "
                "subagents. Give a policy of hq-learning, and leave subagents unset."
            )
        memory.values[:], memory.subgoal_values[:] = theirs["scores"], theirs["subgoal_values"]
        self.begin()
