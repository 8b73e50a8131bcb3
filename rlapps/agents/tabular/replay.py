"""Learning from stored steps: experience replay, and Monte Carlo returns."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rlapps.agents.tabular.exploration import choose
from rlapps.agents.tabular.rules import Step, expected_value
from rlapps.agents.tabular.train_state import REPLAYED, REPLAYED_NEXT, TrainState, read, td_update
from rlapps.compiled.jit import kernel
from rlapps.compiled.rng import integer
from rlapps.compiled.rows import copy_row
from rlapps.envs.env import arrival
from rlapps.envs.frame import Frame
from rlapps.spaces import Booleans, Floats, Integers


class Transitions(NamedTuple):
    present: Floats  # The observation that the agent is about to act on.
    observations: Floats
    actions: Integers
    rewards: Floats
    discounts: Floats
    next_observations: Floats
    next_masks: Booleans


def new_transitions(capacity: int, width: int, actions: int) -> Transitions:
    rows, numbers = (capacity, width), np.zeros(capacity)
    return Transitions(
        np.zeros(width),
        np.zeros(rows),
        np.zeros(capacity, np.int64),
        numbers,
        numbers.copy(),
        np.zeros(rows),
        np.zeros((capacity, actions), bool),
    )


@kernel
def observe(
    encode: Callable[..., None], ts: TrainState, slot: int, observation: Floats, mask: Booleans
) -> None:
    """Put an observation's features and legal actions in a slot."""
    encode(ts.coder, observation, ts.encoded, slot)
    count = np.uint64(0)
    for action in range(len(mask)):
        ts.encoded.legal[slot, count] = action
        count += np.uint64(mask[action])
    ts.encoded.legal_count[slot] = count


@kernel
def _store(steps: Transitions, row: int, step: Step, frame: Frame) -> None:
    steps.actions[row], steps.rewards[row] = step.action, step.reward
    steps.discounts[row] = step.discount
    observation, mask = arrival(frame, 0)
    copy_row(steps.present, steps.observations[row])
    copy_row(observation, steps.next_observations[row])
    copy_row(mask, steps.next_masks[row])
    copy_row(frame.observations[0], steps.present)


@kernel
def experience_replay(
    encode: Callable[..., None], rule: Callable[..., None], ts: TrainState, step: Step, frame: Frame
) -> None:
    """Lin (1992). The next action is drawn afresh, so on-policy rules stay on policy."""
    steps, now = ts.store, ts.now
    _store(steps, now.stored % len(steps.actions), step, frame)
    now.stored += 1
    for _ in range(ts.constants.planning_steps):
        row = integer(ts.rng, min(now.stored, len(steps.actions)))
        encode(ts.coder, steps.observations[row], ts.encoded, REPLAYED)
        observe(encode, ts, REPLAYED_NEXT, steps.next_observations[row], steps.next_masks[row])
        action, reward, discount = steps.actions[row], steps.rewards[row], steps.discounts[row]
        choice = choose(ts, REPLAYED_NEXT)
        rule(ts, Step(REPLAYED, action, reward, discount, REPLAYED_NEXT, choice, False))


@kernel
def monte_carlo(encode: Callable[..., None], ts: TrainState, step: Step, frame: Frame) -> None:
    """Every-visit control (Sutton and Barto, section 5.4). A cut episode bootstraps its tail."""
    steps, length = ts.store, ts.now.episode_length
    _store(steps, length - 1, step, frame)
    if frame.terminated[0] or frame.truncated[0]:
        total = expected_value(ts, step.there)
        for row in range(length - 1, -1, -1):
            total = steps.rewards[row] + steps.discounts[row] * total
            encode(ts.coder, steps.observations[row], ts.encoded, REPLAYED)
            current = read(ts.weights, ts.encoded, REPLAYED, steps.actions[row])
            td_update(ts, REPLAYED, steps.actions[row], total - current)


@kernel
def no_planning(ts: TrainState, step: Step, frame: Frame) -> None:
    """For an agent that uses each step once."""
