"""The stages of policies for several objectives, and for a reward in parts."""

from copy import copy
from typing import Self

import numpy as np

from rlapps.errors import UserError
from rlapps.spaces import Floats, Integers, Space

UNLISTED = -1e9  # Finite, so that exploring may still take such an action.
TIE_BREAK = 1e-9


class WithWeights:
    """Appends the weights, as shares of the objectives once each is divided by its scale."""

    def __init__(self, scales: Floats) -> None:
        self.scales, self.shares = scales, np.full(len(scales), 1 / len(scales))

    def steered(self, aim: Floats) -> Self:
        other = copy(self)
        other.shares = aim * self.scales / (aim @ self.scales)
        return other

    def __call__(self, rows: Floats) -> Floats:
        shares = np.broadcast_to(self.shares, (*rows.shape[:-1], len(self.shares)))
        return np.concatenate([rows, shares], axis=-1)


class TrackPoint:
    """Takes the action whose plan best makes up what is still missing of the aim.

    Its states are the observations `keys`, and one more for any other. Step t of an episode uses
    the layer `layers[t]`, or else the last, which has a set of plans for each state. Set i runs
    from `starts[i]` to `starts[i + 1]`, and a plan has `totals` and a first action. `rewards` is by
    state, action and objective.

    The state is what was earned before the last step, the number of steps, and the last step's
    row among the `rewards`, counted from 1. It holds nothing of the aim, so that may change.
    """

    def __init__(
        self,
        keys: Floats,
        layers: Integers,
        starts: Integers,
        totals: Floats,
        firsts: Integers,
        rewards: Floats,
        scales: Floats,
    ) -> None:
        if not 0 <= starts.min() <= starts.max() <= len(totals):
            raise ValueError("its sets of plans lie outside its plans")
        self.keys, self.starts, self.totals, self.firsts = keys, starts, totals, firsts
        self.offsets, self.scales = layers * len(rewards), scales
        _, self.actions, self.count = rewards.shape
        self.rewards = np.vstack([np.zeros(self.count), rewards.reshape(-1, self.count)])
        self.places = {key.tobytes(): place for place, key in enumerate(keys)}
        self.widest = np.arange(np.diff(starts).max())
        self.aim, self.initial_state = np.zeros(self.count), np.zeros(self.count + 2)

    def steered(self, aim: Floats) -> Self:
        other = copy(self)
        other.aim = aim
        return other

    def check(self, state: Floats, observations: Space) -> None:
        steps, last = state[-2:]
        if steps < 0 or last % 1 or not 0 <= last < len(self.rewards):
            raise UserError(
                "state does not hold a journey so far. Send back the last reply's state."
            )

    def _places_of(self, rows: Floats) -> Integers:
        unknown = len(self.keys)
        if type(rows) is np.ndarray:
            return np.array([self.places.get(row.tobytes(), unknown) for row in rows + 0.0])
        found = (rows[:, None] == self.keys).all(axis=2)  # ONNX has no dict to look in.
        return np.where(found.any(axis=1), found.argmax(axis=1), unknown)

    def step(self, rows: Floats, states: Floats) -> tuple[Floats, Floats]:
        earned = states[:, :-2] + self.rewards[states[:, -1].astype(np.int64)]
        steps, places = states[:, -2], self._places_of(rows)
        sets = places + self.offsets[np.minimum(steps, len(self.offsets) - 1).astype(np.int64)]
        plans = np.minimum(self.starts[sets, None] + self.widest, self.starts[sets + 1, None] - 1)
        missing = ((self.aim - earned)[:, None] - self.totals[plans]) / self.scales
        merits = -missing.max(axis=2) - TIE_BREAK * missing.sum(axis=2)
        own = self.firsts[plans][..., None] == np.arange(self.actions)
        scores = np.where(own, merits[..., None], UNLISTED).max(axis=1)
        last = 1 + places * self.actions + scores.argmax(axis=1)
        return scores, np.column_stack([earned, steps + 1, last])

    def remember(self, states: Floats, actions: Floats) -> None:
        """`step` counted on the best action, and another may have been taken."""
        states[:, -1] += actions[:, 0] - (states[:, -1] - 1) % self.actions


class PartTables:
    """The sum of one row of `values` for each part. `strides` is by column and part."""

    def __init__(self, strides: Integers, starts: Integers, values: Floats) -> None:
        self.strides, self.starts, self.values = strides.astype(np.float64), starts, values

    def places(self, rows: Floats) -> Integers:
        result: Integers = rows.dot(self.strides).astype(np.int64) + self.starts
        return result

    def __call__(self, rows: Floats) -> Floats:
        result: Floats = self.values[self.places(rows)].sum(axis=-2)
        return result
