"""A user's file: a newsvendor, whose best orders can be worked out on paper.

Demand is uniform on 0 to 9. A unit costs 3 and sells for 5, so ordering q earns
5 * E[min(q, demand)] - 3q a day: 1.5, 2.5, 3.0, 3.0, 2.5, 1.5 and 0 for q from 1 to 7.
"""

import gymnasium
import numpy as np
from gymnasium import spaces

DAYS = 5


class Shop(gymnasium.Env):
    observation_space = spaces.Box(0, DAYS, (1,), np.float32)
    action_space = spaces.Discrete(10)

    def __init__(self, price=5.0, limit=9):
        self.price, self.limit = price, limit

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = 0
        return np.float32([0]), {}

    def step(self, action):
        order, demand = min(action, self.limit), self.np_random.integers(10)
        self.day += 1
        info = {"served": order >= demand, "order": order, "clock": {"day": self.day}}
        info |= {"opening": 7.0} if self.day == 1 else {}
        profit = self.price * min(order, demand) - 3 * order
        return np.float32([self.day]), profit, self.day == DAYS, False, info


def order_one(observation):
    return 1


class Rising:
    """It orders 1, 2, 3, 4 and 5, if it begins each episode anew."""

    def __init__(self):
        self.order = 0

    def __call__(self, observation):
        self.order += 1
        return self.order


def in_cents(env):
    return gymnasium.wrappers.TransformReward(env, lambda reward: 100 * reward)
