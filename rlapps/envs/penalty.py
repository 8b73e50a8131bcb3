"""Steering any learner towards limits on a problem's metrics, by charging for them in the reward.

Each limit has a Lagrange multiplier, moved by a PI controller (Stooke, Achiam and Abbeel, 2020).
The controller works on its logarithm, in units of the reward's own spread, so it needs no scale.
"""

from collections.abc import Mapping

import numpy as np

from rlapps.envs.frame import Frame
from rlapps.envs.spec import EnvSpec
from rlapps.envs.state import State
from rlapps.spaces import Booleans

_WINDOW_STEPS, _WINDOW_EPISODES = 1024, 8
# A multiplier rises faster than it falls, so that most checkpoints lie just inside their limits.
_PROPORTIONAL, _RISING, _FALLING = 0.5, 0.1, 0.025
_FIRST, _LEAST, _MOST = np.log([0.3, 0.003, 30.0])
_MEMORY = 0.9  # Of the spreads, from one window to the next.


class Penalty:
    def __init__(self, problem: EnvSpec, n_envs: int) -> None:
        sides = [
            (limit.metric, sign, bound)
            for limit in problem.constraints
            for sign, bound in ((-1.0, limit.at_least), (1.0, limit.at_most))
            if np.isfinite(bound)
        ]
        self.names = [name for name, *_ in sides]
        self.signs, self.bounds = np.array([side[1:] for side in sides]).T
        measures, count = np.array(problem.measures)[:, None], len(sides)
        self.totals = (measures == self.names).astype(float)
        self.counts = (measures == [problem.means.get(n, "") for n in self.names]).astype(float)
        # From a step's measures to its costs. A mean is charged only for what passes its bound,
        # or else it would pay to end an episode, or to drag it out.
        self.costs = self.signs * (self.totals - self.bounds * self.counts)
        self.open = np.zeros((n_envs, len(measures)))
        # Count, sum and sum of squares: of the window's episodes, and of costs and reward by step.
        self.episodes, self.steps = np.zeros((3, count)), np.zeros((3, count + 1))
        self.integrals, self.clock = np.full(count, _FIRST), np.zeros(2)
        self.prices, self.multipliers, self.offsets, self.latest = np.zeros((4, count))

    def charge(self, frame: Frame, active: Booleans) -> None:
        """Take the last step's cost from its reward."""
        rows = slice(None) if active.all() else active
        measures, rewards = frame.measures[rows], frame.rewards[rows]
        both = np.column_stack([costs := measures @ self.costs, rewards])
        self.steps[0] += len(both)
        self.steps[1] += both.sum(axis=0)
        self.steps[2] += np.einsum("ij,ij->j", both, both)
        self.open[rows] += measures
        self.clock[0] += len(both)
        frame.rewards[rows] = (rewards - costs @ self.prices) / (1 + self.multipliers.sum())
        if (ended := (frame.terminated | frame.truncated) & active).any():
            self._end(ended)

    def _end(self, ended: Booleans) -> None:
        counts = np.where(self.counts.any(axis=0), self.open[ended] @ self.counts, 1.0)
        values = self.open[ended] @ self.totals / np.maximum(counts, 1)
        self.episodes += [(counts > 0).sum(axis=0), values.sum(axis=0), (values**2).sum(axis=0)]
        self.open[ended] = 0
        self.clock[1] += ended.sum()
        if (self.clock >= (_WINDOW_STEPS, _WINDOW_EPISODES)).all():
            self._update()

    def _update(self) -> None:
        (means, spreads), (_, scales) = (_moments(sums) for sums in (self.episodes, self.steps))
        self.latest[:] = np.where(self.episodes[0], means, self.bounds)
        excess = self.signs * (self.latest - self.bounds) + self.offsets
        error = np.clip(excess / np.maximum(spreads, 1e-12), -1, 1)
        gains = np.where(error > 0, _RISING, _FALLING)
        self.integrals[:] = np.clip(self.integrals + gains * error, _LEAST, _MOST)
        self.multipliers[:] = np.exp(self.integrals + _PROPORTIONAL * error)
        scales = np.where(scales > 1e-12, scales, 1.0)
        self.prices[:] = self.multipliers * scales[-1] / scales[:-1]
        self.episodes[:], self.clock[:] = 0, 0
        self.steps *= _MEMORY

    def calibrate(self, validated: Mapping[str, tuple[float, float]]) -> None:
        """Training explores, and the limit is on a policy that does not.

        For each metric it takes the lowest and the highest value that validation makes likely.
        """
        for index, (name, sign) in enumerate(zip(self.names, self.signs, strict=True)):
            if name in validated and self.multipliers[index]:
                gap = sign * (validated[name][int(sign > 0)] - self.latest[index])
                self.offsets[index] += (gap - self.offsets[index]) / 2

    def metrics(self) -> dict[str, float]:
        return {f"multiplier/{k}": v for k, v in zip(self.names, self.multipliers, strict=True)}

    def state(self) -> State:
        names = "open", "episodes", "steps", "integrals", "clock", "prices", "multipliers"
        return {name: getattr(self, name) for name in (*names, "offsets", "latest")}


def _moments(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean, square = sums[1:] / np.maximum(sums[0], 1e-12)
    return mean, np.sqrt(np.maximum(square - mean**2, 0))
