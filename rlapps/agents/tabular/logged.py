"""Putting a log's steps where a tabular agent keeps its own: in its replay, or in its model."""

from collections.abc import Callable

import numpy as np

from rlapps.agents.reward_unit import note_reward
from rlapps.agents.tabular.learned_model import with_room
from rlapps.agents.tabular.replay import new_transitions, observe
from rlapps.agents.tabular.rules import Step
from rlapps.agents.tabular.train_state import TrainState
from rlapps.agents.transfer import Experience
from rlapps.compiled.jit import compiled, kernel


def stored(ts: TrainState, experience: Experience, capacity: int, budget: int) -> TrainState:
    """The same state, with a replay that holds these steps and has room for the `budget`."""
    experience = experience.fitted_to(capacity)
    count, width = experience.observations.shape
    steps = new_transitions(min(capacity, count + budget), width, ts.constants.actions)
    steps.actions[:count] = experience.actions[:, 0]
    steps.discounts[:count] = np.where(experience.terminated, 0.0, ts.constants.gamma)
    for name in ("observations", "rewards", "next_observations", "next_masks"):
        getattr(steps, name)[:count] = getattr(experience, name)
    ts.now.stored = count
    return ts._replace(store=steps)


@kernel
def _plan_through(
    encode: Callable[..., None], plan: Callable[..., None], ts: TrainState, steps: Experience
) -> None:
    for row in range(len(steps.rewards)):
        observe(encode, ts, 0, steps.observations[row], steps.masks[row])
        observe(encode, ts, 1, steps.next_observations[row], steps.next_masks[row])
        action, discount = int(steps.actions[row, 0]), ts.constants.gamma
        note_reward(ts.unit, steps.rewards[row])
        discount *= not steps.terminated[row]
        plan(ts, Step(0, action, steps.rewards[row], discount, 1, 0, False), None)


def counted(
    ts: TrainState, experience: Experience, encode: Callable[..., None], plan: Callable[..., None]
) -> TrainState:
    """The same state, after counting each step and planning as it would after one of its own."""
    ts = ts._replace(store=with_room(ts.store, len(experience.rewards) + 1))
    compiled(_plan_through, encode, plan)(ts, experience)
    return ts
