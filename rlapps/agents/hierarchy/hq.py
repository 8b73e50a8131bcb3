"""HQ-learning (Wiering and Schmidhuber, 1997).

Subagents take turns in a fixed order. Each is a memoryless policy with a subgoal: an observation,
on reaching which it hands over to the next. Which of them is active is all the memory there is.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rlapps.agents.hierarchy.machine import MACHINE
from rlapps.agents.hierarchy.settings import HqSettings
from rlapps.agents.hierarchy.stepping import Schedules, Stepping, schedules_of, tick
from rlapps.agents.learner import Job, require_memory
from rlapps.agents.reward_unit import SIZE, note_reward, settling_unit
from rlapps.agents.tabular.train_state import masked_max, row_of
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


class TrainState(NamedTuple):
    """`now.depth` is the active subagent. The episode has a last row for where it ended."""

    schedules: Schedules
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
def _choose(rng: Rng, values: Floats, legal: Booleans, epsilon: float, temperature: float) -> int:
    """The best, or with probability epsilon a draw from the softmax. Those that tie share."""
    top, exploring = masked_max(values, legal), uniform(rng) < epsilon
    chosen, total = 0, 0.0
    for i in range(len(values)):
        if legal[i] and (exploring or values[i] == top):
            weight = math.exp((values[i] - top) / temperature) if exploring else 1.0
            if weight > 0 and (total == 0 or uniform(rng) * (total + weight) < weight):
                chosen = i
            total += weight
    return chosen


@kernel
def learn_actions(ts: TrainState, length: int, terminated: bool) -> None:
    """Off-line Q(lambda), in which the value after a handover is the next subagent's."""
    values, decay = ts.values, ts.trace_decay
    for step in range(length - 1, -1, -1):
        subagent, there = ts.subagents[step + 1], ts.observations[step + 1]
        next_value = masked_max(values[subagent, there], ts.masks[step + 1])
        if step < length - 1:
            next_value += decay * (ts.targets[step + 1] - next_value)
        elif terminated:
            next_value = 0.0
        ts.targets[step] = ts.rewards[step] + ts.schedules.gamma * next_value
    for step in range(length):
        row = values[ts.subagents[step], ts.observations[step]]
        row[ts.actions[step]] += ts.now.rate * (ts.targets[step] - row[ts.actions[step]])


@kernel
def learn_subgoals(ts: TrainState, length: int) -> None:
    """The same rule over whole turns. The last turn counts as it was, even if time ran out."""
    last, target = ts.subagents[length - 1], 0.0
    for step in range(length - 1, -1, -1):
        subagent = ts.subagents[step]
        target = ts.rewards[step] + ts.schedules.gamma * target
        if step == 0 or ts.subagents[step - 1] != subagent:
            row, subgoal = ts.subgoal_values[subagent], ts.subgoals[subagent]
            best = masked_max(row, ts.anywhere)
            row[subgoal] += ts.subgoal_rate * (target - row[subgoal])
            if subagent < last:
                target = best + ts.trace_decay * (target - best)


@kernel
def _see(ts: TrainState, observation: Floats, mask: Booleans) -> None:
    now = ts.now
    now.here = row_of(ts.sizes, observation)
    waiting = now.depth + 1 < len(ts.subgoals)
    if now.length and waiting and now.here == ts.subgoals[now.depth]:
        now.depth += 1
    ts.subagents[now.length], ts.observations[now.length] = now.depth, now.here
    copy_row(mask, ts.masks[now.length])


@kernel
def _decide(ts: TrainState, frame: Frame) -> None:
    now = ts.now
    values = ts.values[now.depth, now.here]
    temperature = ts.temperature * ts.unit[SIZE]
    action = _choose(ts.rng, values, frame.masks[0], now.epsilon, temperature)
    frame.actions[0, 0] = ts.actions[now.length] = action


@kernel
def begin(ts: TrainState, frame: Frame) -> None:
    for subagent in range(len(ts.subgoals)):  # Exploring, it takes any subgoal at all.
        row, epsilon = ts.subgoal_values[subagent], ts.subgoal_epsilon
        ts.subgoals[subagent] = _choose(ts.rng, row, ts.anywhere, epsilon, math.inf)
    ts.now.depth = ts.now.length = 0
    _see(ts, frame.observations[0], frame.masks[0])
    _decide(ts, frame)


@kernel
def act(ts: TrainState, frame: Frame) -> None:
    now = ts.now
    ts.rewards[now.length] = frame.rewards[0]
    note_reward(ts.unit, frame.rewards[0])
    tick(ts.schedules, now)
    observation, mask = arrival(frame, 0)
    _see(ts, observation, mask)
    if frame.terminated[0] or frame.truncated[0] or now.length + 1 == len(ts.rewards):
        learn_actions(ts, now.length, frame.terminated[0])
        learn_subgoals(ts, now.length)
        begin(ts, frame)
    else:
        _decide(ts, frame)


class Hq(Stepping):
    train_state: TrainState

    def __init__(self, job: Job, settings: HqSettings) -> None:
        self.settings = settings
        super().__init__(job, settings, begin, act)

    def new_train_state(self, now: Any) -> TrainState:
        job, settings, sizes = self.job, self.settings, self.job.problem.observations.columns.sizes
        shape = settings.subagents, int(sizes.prod()), int(job.problem.actions.columns.sizes[0])
        length = min(job.problem.max_steps, job.steps) + 1
        size = 24 * math.prod(shape) + length * (40 + shape[2])
        require_memory(size, "The tables and an episode", "Lower subagents, or the time limit.")
        return TrainState(
            schedules=schedules_of(job, settings),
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
        ts = self.train_state
        count, observations = ts.subgoal_values.shape
        states = np.arange(count + 1)
        successors = np.tile(states.clip(min=1)[:, None], observations)
        successors[states[1:-1], ts.subgoal_values[:-1].argmax(axis=1)] += 1
        machine = stage(
            MACHINE,
            names=["start", *(f"subagent {state}" for state in states[1:])],
            sizes=ts.sizes,
            successors=successors.astype(np.int16),
            tables=(states - 1).clip(min=0),
            scores=ts.values,
            subgoal_values=ts.subgoal_values,
        )
        return assemble(self.job.problem, [machine], DiscreteHead(scores="values"))

    def start_from(self, policy: Policy) -> None:
        theirs, ts = policy.arrays_of(MACHINE), self.train_state
        if "subgoal_values" not in theirs or theirs["scores"].shape != ts.values.shape:
            raise UserError(
                f"Cannot start from {policy.name}: it is not a chain of {len(ts.values)} "
                "subagents. Give a policy of hq-learning, and leave subagents unset."
            )
        ts.values[:], ts.subgoal_values[:] = theirs["scores"], theirs["subgoal_values"]
        self.begin()
