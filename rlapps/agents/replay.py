"""Experience replay that stores each observation once, and an image as bytes.

Each environment has its own circular run of slots. A slot holds an observation and, if it is
`live`, the step taken from it, which led to the next slot. An episode's last observation has a slot
of its own. Frame stacks and n-step returns are put together when a batch is sampled.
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
    written: Integers  # How many slots each environment has ever filled.
    tree: Floats  # Sums of priorities, with the slots as leaves; empty without priorities.
    top_priority: Floats
    duration_column: int  # Of the frame's measures.
    durations: Floats  # Empty where every step takes one unit of time.


_BY_SLOT = (
    "observations", "masks", "actions", "rewards", "terminated", "live", "ages", "steps_left",
    "durations",
)  # fmt: skip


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


def slot_bytes(width: int, dtype: type, sizes: Integers, action_width: int) -> int:
    return int(width * np.dtype(dtype).itemsize + sizes.sum() + 4 * action_width + 18)


def new_buffer(
    length: int,
    n_envs: int,
    frames: int,
    width: int,
    dtype: type,
    sizes: Integers,
    prioritized: bool,
    duration_column: int | None = None,
    action_width: int | None = None,
) -> ReplayBuffer:
    """`action_width` is for actions that are stored in another form than their own."""
    slots = length * n_envs
    return ReplayBuffer(
        length,
        frames,
        observations=np.zeros((slots, width), dtype),
        masks=np.zeros((slots, sizes.sum()), bool),
        actions=np.zeros((slots, action_width or len(sizes)), np.float32),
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


def move(old: ReplayBuffer, new: ReplayBuffer) -> Integers:
    """Into an empty, longer buffer, oldest first. It gives each old slot's new place."""
    env_ids, positions = np.divmod(np.arange(len(old.live)), old.length)
    oldest = np.maximum(old.written - old.length, 0)
    places: Integers = env_ids * new.length + (positions - oldest[env_ids]) % old.length
    for name in _BY_SLOT:
        if len(array := getattr(old, name)):
            getattr(new, name)[places] = array
    new.written[:], new.top_priority[:] = old.written - oldest, old.top_priority
    if level := len(new.tree) // 2:
        new.tree[level + places] = old.tree[len(old.tree) // 2 :][: len(places)]
        while level := level // 2:
            new.tree[level : 2 * level] = new.tree[2 * level : 4 * level].reshape(-1, 2).sum(axis=1)
    return places


def new_samples(buffer: ReplayBuffer, rows: int, hindsight: bool) -> ReplaySamples:
    width = buffer.observations.shape[1]
    dtype = np.uint8 if buffer.observations.dtype == np.uint8 else float
    return ReplaySamples(
        slots=np.zeros(rows, np.int64),
        observations=np.zeros((rows, buffer.frames * width), dtype),
        actions=np.zeros((rows, buffer.actions.shape[1]), np.float32),
        rewards=np.zeros(rows),
        discounts=np.zeros(rows),
        next_observations=np.zeros((rows, buffer.frames * width), dtype),
        next_masks=np.zeros((rows, buffer.masks.shape[1]), bool),
        probs=np.ones(rows),
        later_observations=np.zeros((rows * hindsight, buffer.frames * width), dtype),
    )


@kernel
def shifted(buffer: ReplayBuffer, slot: int, by: int) -> int:
    return slot - slot % buffer.length + (slot + by) % buffer.length


@kernel
def _newest(buffer: ReplayBuffer, env_id: int) -> int:
    return int(env_id * buffer.length + (buffer.written[env_id] - 1) % buffer.length)


@kernel
def _set_priority(buffer: ReplayBuffer, slot: int, priority: float) -> None:
    if len(buffer.tree):
        node = len(buffer.tree) // 2 + slot
        buffer.tree[node] = priority
        while node > 1:
            node //= 2
            buffer.tree[node] = buffer.tree[2 * node] + buffer.tree[2 * node + 1]


@kernel
def _push(buffer: ReplayBuffer, env_id: int, observation: Floats, mask: Booleans, age: int) -> None:
    buffer.written[env_id] += 1
    slot = _newest(buffer, env_id)
    # The oldest steps go too: their frame stacks reach back into this slot.
    for ahead in range(buffer.frames):
        if buffer.live[shifted(buffer, slot, ahead)]:
            buffer.live[shifted(buffer, slot, ahead)] = False
            _set_priority(buffer, shifted(buffer, slot, ahead), 0.0)
    for column in range(len(observation)):
        buffer.observations[slot, column] = observation[column]
    copy_row(mask, buffer.masks[slot])
    buffer.ages[slot], buffer.steps_left[slot] = age, 0


@kernel
def begin(buffer: ReplayBuffer, frame: Frame) -> None:
    """Start an episode in every environment. One that was open simply ends where it was."""
    for env_id in range(len(buffer.written)):
        if buffer.written[env_id]:
            _close(buffer, env_id)
        _push(buffer, env_id, frame.observations[env_id], frame.masks[env_id], 0)


@kernel
def _close(buffer: ReplayBuffer, env_id: int) -> None:
    last = _newest(buffer, env_id)
    for back in range(1, min(buffer.ages[last], buffer.length - 1) + 1):
        buffer.steps_left[shifted(buffer, last, -back)] = back


@kernel
def _go_live(buffer: ReplayBuffer, slot: int, reward: float, terminated: bool) -> None:
    buffer.rewards[slot], buffer.terminated[slot], buffer.live[slot] = reward, terminated, True
    _set_priority(buffer, slot, buffer.top_priority[0])


@kernel
def fill(buffer: ReplayBuffer, steps: Experience, slots: Integers) -> None:
    """Share a log's steps out among the environments, and write where. `begin` must follow."""
    last = -1
    for row in range(len(steps.rewards)):
        env_id = row * len(buffer.written) // len(steps.rewards)
        if env_id != last or steps.breaks[row - 1]:
            _close(buffer, env_id)
            _push(buffer, env_id, steps.observations[row], steps.masks[row], 0)
        slot, last = _newest(buffer, env_id), env_id
        slots[row] = slot
        if len(buffer.durations):
            buffer.durations[slot] = 1.0  # A log does not say.
        for column in range(buffer.actions.shape[1]):
            buffer.actions[slot, column] = steps.actions[row, column]
        _go_live(buffer, slot, steps.rewards[row], steps.terminated[row])
        _push(
            buffer,
            env_id,
            steps.next_observations[row],
            steps.next_masks[row],
            buffer.ages[slot] + 1,
        )


@kernel
def add(buffer: ReplayBuffer, frame: Frame, actions: NDArray[np.float32], slots: Integers) -> None:
    """Store the step that every environment has just taken, and write where to `slots`."""
    for env_id in range(len(buffer.written)):
        slots[env_id] = slot = _newest(buffer, env_id)
        copy_row(actions[env_id], buffer.actions[slot])
        if len(buffer.durations):
            buffer.durations[slot] = frame.measures[env_id, buffer.duration_column]
        _go_live(buffer, slot, frame.rewards[env_id], frame.terminated[env_id])
        observation, mask = arrival(frame, env_id)
        _push(buffer, env_id, observation, mask, buffer.ages[slot] + 1)
        if frame.terminated[env_id] or frame.truncated[env_id]:
            _close(buffer, env_id)
            _push(buffer, env_id, frame.observations[env_id], frame.masks[env_id], 0)


@kernel
def sample_slot(buffer: ReplayBuffer, filled: int, rng: Rng) -> int:
    while True:
        if len(buffer.tree):
            node, left = 1, uniform(rng) * buffer.tree[1]
            while node < len(buffer.tree) // 2:
                node *= 2
                if left >= buffer.tree[node]:
                    left, node = left - buffer.tree[node], node + 1
            slot = min(node - len(buffer.tree) // 2, len(buffer.live) - 1)
        else:
            slot = integer(rng, len(buffer.written)) * buffer.length + integer(rng, filled)
        if buffer.live[slot]:
            return slot


@kernel
def stack(buffer: ReplayBuffer, slot: int, out: NDArray[Any]) -> None:
    """Oldest first. Before an episode's start, its first observation repeats."""
    width = buffer.observations.shape[1]
    for frame in range(buffer.frames):
        source = buffer.observations[
            shifted(buffer, slot, -min(buffer.frames - 1 - frame, buffer.ages[slot]))
        ]
        target = out[frame * width :]
        for column in range(width):
            target[column] = source[column]


@kernel
def filled_length(buffer: ReplayBuffer) -> int:
    filled = 0
    for written in buffer.written:
        filled = max(filled, min(written, buffer.length))
    return filled


@kernel
def read_step(
    buffer: ReplayBuffer, samples: ReplaySamples, row: int, slot: int, gamma: float, n_steps: int
) -> int:
    """Put a live slot's step into a row, and say how many steps its return covers."""
    reached, taken, reward, discount = slot, 0, 0.0, 1.0
    while taken < n_steps and buffer.live[reached]:
        reward += discount * buffer.rewards[reached]
        step_discount = gamma ** buffer.durations[reached] if len(buffer.durations) else gamma
        # A time limit is not a death: keep bootstrapping.
        discount *= 0.0 if buffer.terminated[reached] else step_discount
        reached, taken = shifted(buffer, reached, 1), taken + 1
    samples.slots[row], samples.rewards[row], samples.discounts[row] = slot, reward, discount
    stack(buffer, slot, samples.observations[row])
    stack(buffer, reached, samples.next_observations[row])
    copy_row(buffer.actions[slot], samples.actions[row])
    copy_row(buffer.masks[reached], samples.next_masks[row])
    return taken


@kernel
def sample(
    buffer: ReplayBuffer, samples: ReplaySamples, gamma: float, n_steps: int, rng: Rng
) -> None:
    filled = filled_length(buffer)
    for row in range(len(samples.slots)):
        slot = sample_slot(buffer, filled, rng)
        read_step(buffer, samples, row, slot, gamma, n_steps)
        if len(buffer.tree):
            samples.probs[row] = buffer.tree[len(buffer.tree) // 2 + slot]
        if len(samples.later_observations):
            left = buffer.steps_left[slot]
            if left == 0:
                left = buffer.ages[_newest(buffer, slot // buffer.length)] - buffer.ages[slot]
            stack(
                buffer,
                shifted(buffer, slot, 1 + integer(rng, left)),
                samples.later_observations[row],
            )


@kernel
def reprioritise(buffer: ReplayBuffer, slots: Integers, errors: Floats) -> None:
    for row in range(len(slots)):
        priority = (abs(errors[row]) + 1e-6) ** PRIORITY_POWER
        buffer.top_priority[0] = max(buffer.top_priority[0], priority)
        _set_priority(buffer, slots[row], priority)
