"""Keeping an episode's expected cost under a limit, by a Lagrange multiplier.

The multiplier is a PI controller on the excess (Stooke, Achiam and Abbeel, 2020). With the integral
alone, cost and multiplier swing around each other.
"""

import numpy as np

from rlapps.agents.rollouts import Outcomes
from rlapps.envs.state import State
from rlapps.spaces import Floats

_PROPORTIONAL, _INTEGRAL = 1.0, 0.1


class Lagrangian:
    def __init__(self, limit: float, n_envs: int) -> None:
        self.limit, self.spent = limit, np.zeros(n_envs)
        self.integral, self.multiplier, self.episode_cost = np.zeros((3, 1))

    def update(self, costs: Outcomes) -> None:
        totals: list[float] = []
        for cost, ended in zip(costs.rewards, costs.terminated | costs.truncated, strict=True):
            self.spent += cost
            totals += self.spent[ended].tolist()
            self.spent[ended] = 0
        if totals:
            self.episode_cost[0] = mean = np.mean(totals)
            excess = (mean - self.limit) / (max(abs(mean), self.limit) or 1.0)
            self.integral[0] = max(0, self.integral[0] + _INTEGRAL * excess)
            self.multiplier[0] = max(0, self.integral[0] + _PROPORTIONAL * excess)

    def combine(self, of_reward: Floats, of_cost: Floats) -> Floats:
        result: Floats = (of_reward - self.multiplier * of_cost) / (1 + self.multiplier)
        return result

    def metrics(self) -> dict[str, float]:
        return {
            "episode_cost": float(self.episode_cost[0]),
            "multiplier": float(self.multiplier[0]),
        }

    def state(self) -> State:
        return {
            name: getattr(self, name)
            for name in ("spent", "integral", "multiplier", "episode_cost")
        }
