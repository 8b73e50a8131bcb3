"""Replay for networks with memory (Kapturowski et al., 2019; Ni et al., 2022).

Each episode is cut into stretches of `length` steps, and a batch is made of whole stretches. The
memory starts empty up to `burn_in` steps before each, and never before its episode's start.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.agents.inputs import Inputs
from rlapps.agents.replay import (
    ReplayBuffer,
    ReplaySamples,
    filled_length,
    read_step,
    sample_slot,
    shifted,
    stack,
)
from rlapps.compiled.jit import compiled, kernel
from rlapps.compiled.rng import Rng
from rlapps.nn.sequences import Sequences
from rlapps.spaces import Floats, Integers


class Windows(NamedTuple):
    """The runs of slots that a batch's steps lie in: a stretch, its burn-in and its sequel."""

    length: int
    burn_in: int
    firsts: Integers  # By window, its first slot.
    spans: Integers  # And how many it has.
    owners: Integers  # By row of the batch, its window.
    steps: Integers  # Its place there.
    next_steps: Integers  # That of the observation that its target bootstraps from.
    shares: Floats  # A stretch is drawn once for each of its steps, so each counts for less.


def new_windows(length: int, burn_in: int, rows: int) -> Windows:
    firsts, spans, owners, steps, next_steps = np.zeros((5, rows), np.int64)
    return Windows(length, burn_in, firsts, spans, owners, steps, next_steps, np.zeros(rows))


@kernel
def sample(
    buffer: ReplayBuffer,
    samples: ReplaySamples,
    windows: Windows,
    gamma: float,
    n_steps: int,
    rng: Rng,
) -> None:
    filled, row, window = filled_length(buffer), 0, 0
    while row < len(samples.slots):
        drawn = sample_slot(buffer, filled, rng)
        into, back, ahead = buffer.ages[drawn] % windows.length, 0, 1
        reach = min(into + windows.burn_in, buffer.ages[drawn])
        while back < reach and buffer.live[shifted(buffer, drawn, -back - 1)]:
            back += 1
        while into + ahead < windows.length and buffer.live[shifted(buffer, drawn, ahead)]:
            ahead += 1
        first, start, end = shifted(buffer, drawn, -back), max(back - into, 0), back + ahead
        priority = 0.0
        for step in range(start, end if len(buffer.tree) else start):
            priority += buffer.tree[len(buffer.tree) // 2 + shifted(buffer, first, step)]
        for step in range(start, min(end, start + len(samples.slots) - row)):
            taken = read_step(buffer, samples, row, shifted(buffer, first, step), gamma, n_steps)
            windows.owners[row], windows.shares[row] = window, 1 / (end - start)
            windows.steps[row], windows.next_steps[row] = step, step + taken
            windows.firsts[window], windows.spans[window] = first, step + taken + 1
            if len(buffer.tree):
                samples.probs[row] = priority / (end - start)
            row += 1
        window += 1


@kernel
def _read_windows(buffer: ReplayBuffer, windows: Windows, count: int, out: NDArray[Any]) -> None:
    """A short one repeats its last observation, which nothing before it can depend on."""
    for row in range(len(out)):
        window = row % count
        step = min(row // count, windows.spans[window] - 1)
        stack(buffer, shifted(buffer, windows.firsts[window], step), out[row])


def sequences(
    buffer: ReplayBuffer, samples: ReplaySamples, windows: Windows, inputs: Inputs
) -> tuple[Sequences, Sequences]:
    """The inputs of the steps just sampled, and those that they led to."""
    count, like = int(windows.owners[-1]) + 1, samples.observations
    seen = np.empty((windows.spans[:count].max() * count, like.shape[1]), like.dtype)
    compiled(_read_windows)(buffer, windows, count, seen)
    encoded = inputs.encode(seen)
    return (
        Sequences(encoded, count, windows.steps * count + windows.owners),
        Sequences(encoded, count, windows.next_steps * count + windows.owners),
    )
