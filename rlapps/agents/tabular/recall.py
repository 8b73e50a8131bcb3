"""Learning from stored steps: experience replay, and Monte Carlo returns."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rlapps.agents.tabular.exploration import choose
from rlapps.agents.tabular.memory import RECALLED, RECALLED_NEXT, Memory, nudge, read
from rlapps.agents.tabular.rules import Step, expected_value
from rlapps.compiled.jit import kernel
from rlapps.compiled.rng import integer
from rlapps.compiled.rows import copy_row
from rlapps.envs.env import arrival
from rlapps.envs.frame import Frame
from rlapps.spaces import Booleans, Floats, Integers


class Steps(NamedTuple):
    present: Floats  # The observation that the agent is about to act on.
    observations: Floats
    actions: Integers
    rewards: Floats
    discounts: Floats
    next_observations: Floats
    next_masks: Booleans


def new_steps(capacity: int, width: int, actions: int) -> Steps:
    rows, numbers = (capacity, width), np.zeros(capacity)
    return Steps(
        np.zeros(width),
        np.zeros(rows),
        np.zeros(capacity, np.int64),
        numbers,
        numbers.copy(),
        np.zeros(rows),
        np.zeros((capacity, actions), bool),
    )


@kernel
def look(
    encode: Callable[..., None], memory: Memory, view: int, observation: Floats, mask: Booleans
) -> None:
    """Put an observation's features and legal actions in a view."""
    encode(memory.coder, observation, memory.views, view)
    count = np.uint64(0)
    for action in range(len(mask)):
        memory.views.legal[view, count] = action
        count += np.uint64(mask[action])
    memory.views.legal_count[view] = count


@kernel
def _store(steps: Steps, row: int, step: Step, frame: Frame) -> None:
    steps.actions[row], steps.rewards[row] = step.action, step.reward
    steps.discounts[row] = step.discount
    observation, mask = arrival(frame, 0)
    copy_row(steps.present, steps.observations[row])
    copy_row(observation, steps.next_observations[row])
    copy_row(mask, steps.next_masks[row])
    copy_row(frame.observations[0], steps.present)


@kernel
def replay(
    encode: Callable[..., None], rule: Callable[..., None], memory: Memory, step: Step, frame: Frame
) -> None:
    """Lin (1992). The next action is drawn afresh, so on-policy rules stay on policy."""
    steps, now = memory.store, memory.now
    _store(steps, now.stored % len(steps.actions), step, frame)
    now.stored += 1
    for _ in range(memory.constants.planning_steps):
        row = integer(memory.rng, min(now.stored, len(steps.actions)))
        encode(memory.coder, steps.observations[row], memory.views, RECALLED)
        look(encode, memory, RECALLED_NEXT, steps.next_observations[row], steps.next_masks[row])
        action, reward, discount = steps.actions[row], steps.rewards[row], steps.discounts[row]
        choice = choose(memory, RECALLED_NEXT)
        rule(memory, Step(RECALLED, action, reward, discount, RECALLED_NEXT, choice, False))


@kernel
def monte_carlo(encode: Callable[..., None], memory: Memory, step: Step, frame: Frame) -> None:
    """Every-visit control (Sutton and Barto, section 5.4). A cut episode bootstraps its tail."""
    steps, length = memory.store, memory.now.episode_length
    _store(steps, length - 1, step, frame)
    if frame.terminated[0] or frame.truncated[0]:
        total = expected_value(memory, step.there)
        for row in range(length - 1, -1, -1):
            total = steps.rewards[row] + steps.discounts[row] * total
            encode(memory.coder, steps.observations[row], memory.views, RECALLED)
            current = read(memory.weights, memory.views, RECALLED, steps.actions[row])
            nudge(memory, RECALLED, steps.actions[row], total - current)


@kernel
def forget(memory: Memory, step: Step, frame: Frame) -> None:
    """For an agent that uses each step once."""
