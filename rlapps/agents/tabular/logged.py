"""Putting a log's steps where a tabular agent keeps its own: in its replay, or in its model."""

from collections.abc import Callable

import numpy as np

from rlapps.agents.reward_unit import note_reward
from rlapps.agents.tabular.learned_model import with_room
from rlapps.agents.tabular.memory import Memory
from rlapps.agents.tabular.recall import look, new_steps
from rlapps.agents.tabular.rules import Step
from rlapps.agents.transfer import Experience
from rlapps.compiled.jit import compiled, kernel


def stored(memory: Memory, experience: Experience, capacity: int, budget: int) -> Memory:
    """The same memory, with a replay that holds these steps and has room for the `budget`."""
    experience = experience.fitted_to(capacity)
    count, width = experience.observations.shape
    steps = new_steps(min(capacity, count + budget), width, memory.constants.actions)
    steps.actions[:count] = experience.actions[:, 0]
    steps.discounts[:count] = np.where(experience.terminated, 0.0, memory.constants.gamma)
    for name in ("observations", "rewards", "next_observations", "next_masks"):
        getattr(steps, name)[:count] = getattr(experience, name)
    memory.now.stored = count
    return memory._replace(store=steps)


@kernel
def _plan_through(
    encode: Callable[..., None], plan: Callable[..., None], memory: Memory, steps: Experience
) -> None:
    for row in range(len(steps.rewards)):
        look(encode, memory, 0, steps.observations[row], steps.masks[row])
        look(encode, memory, 1, steps.next_observations[row], steps.next_masks[row])
        action, discount = int(steps.actions[row, 0]), memory.constants.gamma
        note_reward(memory.unit, steps.rewards[row])
        discount *= not steps.terminated[row]
        plan(memory, Step(0, action, steps.rewards[row], discount, 1, 0, False), None)


def counted(
    memory: Memory, experience: Experience, encode: Callable[..., None], plan: Callable[..., None]
) -> Memory:
    """The same memory, after counting each step and planning as it would after one of its own."""
    memory = memory._replace(store=with_room(memory.store, len(experience.rewards) + 1))
    compiled(_plan_through, encode, plan)(memory, experience)
    return memory
