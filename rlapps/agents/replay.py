"""Experience replay that stores each observation once, and an image as bytes.

Each copy of the environment has a ring of slots. A slot holds an observation and, if it is `live`,
the step taken from it, which led to the next slot. An episode's last observation has a slot of its
own. Frame stacks and n-step returns are put together when a batch is drawn.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.agents.transfer import Experience
from rlapps.compiled.jit import kernel
from rlapps.compiled.rng import Rng, integer, uniform
from rlapps.compiled.rows import copy_row
from rlapps.envs.env import arrival
from rlapps.envs.frame import Frame
from rlapps.spaces import Booleans, Floats, Integers

PRIORITY_POWER = 0.6  # Schaul et al. (2016).


class ReplayBuffer(NamedTuple):
    """Slot `env_id * length + position`."""

    length: int
    frames: int
    observations: NDArray[Any]
    masks: Booleans
    actions: NDArray[np.float32]
    rewards: Floats
    terminated: Booleans
    live: Booleans
    ages: NDArray[np.int32]  # Steps since the episode's start.
    steps_left: NDArray[np.int32]  # Until its end; 0 while it is open.
    written: Integers  # How many slots each copy has ever filled.
    tree: Floats  # Sums of priorities, with the slots as leaves; empty without priorities.
    top_priority: Floats
    duration_column: int  # Of the frame's measures.
    durations: Floats  # Empty where every step takes one unit of time.


class ReplaySamples(NamedTuple):
    slots: Integers
    observations: NDArray[Any]
    actions: NDArray[np.float32]
    rewards: Floats
    discounts: Floats
    next_observations: NDArray[Any]
    next_masks: Booleans
    probs: Floats  # Of being drawn, up to a factor.
    later_observations: NDArray[Any]  # From any later moment of the same episode, for hindsight.


def slot_bytes(width: int, dtype: type, sizes: Integers) -> int:
    return int(width * np.dtype(dtype).itemsize + sizes.sum() + 4 * len(sizes) + 18)


def new_ring(
    length: int,
    n_envs: int,
    frames: int,
    width: int,
    dtype: type,
    sizes: Integers,
    prioritized: bool,
    duration_column: int | None = None,
) -> ReplayBuffer:
    slots = length * n_envs
    return ReplayBuffer(
        length,
        frames,
        observations=np.zeros((slots, width), dtype),
        masks=np.zeros((slots, sizes.sum()), bool),
        actions=np.zeros((slots, len(sizes)), np.float32),
        rewards=np.zeros(slots),
        terminated=np.zeros(slots, bool),
        live=np.zeros(slots, bool),
        ages=np.zeros(slots, np.int32),
        steps_left=np.zeros(slots, np.int32),
        written=np.zeros(n_envs, np.int64),
        tree=np.zeros(2 << (slots - 1).bit_length() if prioritized else 0),
        top_priority=np.ones(1),
        duration_column=duration_column or 0,
        durations=np.zeros(0 if duration_column is None else slots),
    )


def new_batch(ring: ReplayBuffer, rows: int, hindsight: bool) -> ReplaySamples:
    width, dtype = (
        ring.observations.shape[1],
        np.uint8 if ring.observations.dtype == np.uint8 else float,
    )
    return ReplaySamples(
        slots=np.zeros(rows, np.int64),
        observations=np.zeros((rows, ring.frames * width), dtype),
        actions=np.zeros((rows, ring.actions.shape[1]), np.float32),
        rewards=np.zeros(rows),
        discounts=np.zeros(rows),
        next_observations=np.zeros((rows, ring.frames * width), dtype),
        next_masks=np.zeros((rows, ring.masks.shape[1]), bool),
        probs=np.ones(rows),
        later_observations=np.zeros((rows * hindsight, ring.frames * width), dtype),
    )


@kernel
def _shifted(ring: ReplayBuffer, slot: int, by: int) -> int:
    return slot - slot % ring.length + (slot + by) % ring.length


@kernel
def _newest(ring: ReplayBuffer, env_id: int) -> int:
    return int(env_id * ring.length + (ring.written[env_id] - 1) % ring.length)


@kernel
def _set_priority(ring: ReplayBuffer, slot: int, priority: float) -> None:
    if len(ring.tree):
        node = len(ring.tree) // 2 + slot
        ring.tree[node] = priority
        while node > 1:
            node //= 2
            ring.tree[node] = ring.tree[2 * node] + ring.tree[2 * node + 1]


@kernel
def _push(ring: ReplayBuffer, env_id: int, observation: Floats, mask: Booleans, age: int) -> None:
    ring.written[env_id] += 1
    slot = _newest(ring, env_id)
    # The oldest steps go too: their frame stacks reach back into this slot.
    for ahead in range(ring.frames):
        if ring.live[_shifted(ring, slot, ahead)]:
            ring.live[_shifted(ring, slot, ahead)] = False
            _set_priority(ring, _shifted(ring, slot, ahead), 0.0)
    for column in range(len(observation)):
        ring.observations[slot, column] = observation[column]
    copy_row(mask, ring.masks[slot])
    ring.ages[slot], ring.steps_left[slot] = age, 0


@kernel
def begin(ring: ReplayBuffer, frame: Frame) -> None:
    """Start an episode in every copy. One that was open simply ends where it was."""
    for env_id in range(len(ring.written)):
        if ring.written[env_id]:
            _close(ring, env_id)
        _push(ring, env_id, frame.observations[env_id], frame.masks[env_id], 0)


@kernel
def _close(ring: ReplayBuffer, env_id: int) -> None:
    last = _newest(ring, env_id)
    for back in range(1, min(ring.ages[last], ring.length - 1) + 1):
        ring.steps_left[_shifted(ring, last, -back)] = back


@kernel
def _go_live(ring: ReplayBuffer, slot: int, reward: float, terminated: bool) -> None:
    ring.rewards[slot], ring.terminated[slot], ring.live[slot] = reward, terminated, True
    _set_priority(ring, slot, ring.top_priority[0])


@kernel
def fill(ring: ReplayBuffer, steps: Experience) -> None:
    """Share a log's steps out among the copies. `begin` must follow."""
    last = -1
    for row in range(len(steps.rewards)):
        env_id = row * len(ring.written) // len(steps.rewards)
        if env_id != last or steps.breaks[row - 1]:
            _close(ring, env_id)
            _push(ring, env_id, steps.observations[row], steps.masks[row], 0)
        slot, last = _newest(ring, env_id), env_id
        for column in range(ring.actions.shape[1]):
            ring.actions[slot, column] = steps.actions[row, column]
        _go_live(ring, slot, steps.rewards[row], steps.terminated[row])
        _push(
            ring, env_id, steps.next_observations[row], steps.next_masks[row], ring.ages[slot] + 1
        )


@kernel
def add(ring: ReplayBuffer, frame: Frame, actions: NDArray[np.float32]) -> None:
    """Store the step that every copy has just taken."""
    for env_id in range(len(ring.written)):
        slot = _newest(ring, env_id)
        copy_row(actions[env_id], ring.actions[slot])
        if len(ring.durations):
            ring.durations[slot] = frame.measures[env_id, ring.duration_column]
        _go_live(ring, slot, frame.rewards[env_id], frame.terminated[env_id])
        observation, mask = arrival(frame, env_id)
        _push(ring, env_id, observation, mask, ring.ages[slot] + 1)
        if frame.terminated[env_id] or frame.truncated[env_id]:
            _close(ring, env_id)
            _push(ring, env_id, frame.observations[env_id], frame.masks[env_id], 0)


@kernel
def _draw(ring: ReplayBuffer, filled: int, rng: Rng) -> int:
    while True:
        if len(ring.tree):
            node, left = 1, uniform(rng) * ring.tree[1]
            while node < len(ring.tree) // 2:
                node *= 2
                if left >= ring.tree[node]:
                    left, node = left - ring.tree[node], node + 1
            slot = min(node - len(ring.tree) // 2, len(ring.live) - 1)
        else:
            slot = integer(rng, len(ring.written)) * ring.length + integer(rng, filled)
        if ring.live[slot]:
            return slot


@kernel
def _stack(ring: ReplayBuffer, slot: int, out: NDArray[Any]) -> None:
    """Oldest first. Before an episode's start, its first observation repeats."""
    width = ring.observations.shape[1]
    for frame in range(ring.frames):
        source = ring.observations[
            _shifted(ring, slot, -min(ring.frames - 1 - frame, ring.ages[slot]))
        ]
        target = out[frame * width :]
        for column in range(width):
            target[column] = source[column]


@kernel
def draw(ring: ReplayBuffer, batch: ReplaySamples, gamma: float, lookahead: int, rng: Rng) -> None:
    filled = 0
    for written in ring.written:
        filled = max(filled, min(written, ring.length))
    for row in range(len(batch.slots)):
        batch.slots[row] = slot = _draw(ring, filled, rng)
        reached, reward, discount = slot, 0.0, 1.0
        for _ in range(lookahead):
            if ring.live[reached]:
                reward += discount * ring.rewards[reached]
                fading = gamma ** ring.durations[reached] if len(ring.durations) else gamma
                # A time limit is not a death: keep bootstrapping.
                discount *= 0.0 if ring.terminated[reached] else fading
                reached = _shifted(ring, reached, 1)
        batch.rewards[row], batch.discounts[row] = reward, discount
        _stack(ring, slot, batch.observations[row])
        _stack(ring, reached, batch.next_observations[row])
        copy_row(ring.actions[slot], batch.actions[row])
        copy_row(ring.masks[reached], batch.next_masks[row])
        if len(ring.tree):
            batch.probs[row] = ring.tree[len(ring.tree) // 2 + slot]
        if len(batch.later_observations):
            left = ring.steps_left[slot]
            if left == 0:
                left = ring.ages[_newest(ring, slot // ring.length)] - ring.ages[slot]
            _stack(
                ring, _shifted(ring, slot, 1 + integer(rng, left)), batch.later_observations[row]
            )


@kernel
def reprioritise(ring: ReplayBuffer, slots: Integers, errors: Floats) -> None:
    for row in range(len(slots)):
        priority = (abs(errors[row]) + 1e-6) ** PRIORITY_POWER
        ring.top_priority[0] = max(ring.top_priority[0], priority)
        _set_priority(ring, slots[row], priority)
