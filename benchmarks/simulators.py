"""Plain Gymnasium environments that no bundled task resembles, as a user would bring them.

Each function or class is a task: rlapps train benchmarks/simulators.py:Inventory
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

Step = tuple[Any, float, bool, bool, dict[str, Any]]
Start = tuple[Any, dict[str, Any]]


def amounts(*shape: int) -> spaces.Box:
    return spaces.Box(0, np.inf, shape, np.float32)


class Inventory(gym.Env):
    """Weekly orders of three products with lead times. Unmet demand is lost. Two years."""

    weekly_demand, lead_weeks = np.array([20.0, 12.0, 6.0]), np.array([2, 3, 4])
    prices, costs = np.array([90.0, 150.0, 300.0]), np.array([50.0, 90.0, 180.0])
    holding_costs, largest_orders = np.array([4.0, 6.0, 12.0]), np.array([50, 30, 15])
    observation_space = spaces.Dict(on_hand=amounts(3), pipeline=amounts(3, 4))
    action_space = spaces.MultiDiscrete(largest_orders + 1)

    def _observation(self) -> dict[str, np.ndarray]:
        return {"on_hand": np.float32(self.shelf), "pipeline": np.float32(self.due)}

    def reset(self, *, seed: int | None = None, options: Any = None) -> Start:
        super().reset(seed=seed)
        self.week, self.shelf, self.due = 0, 2 * self.weekly_demand, np.zeros((3, 4))
        return self._observation(), {}

    def step(self, action: np.ndarray) -> Step:
        self.shelf += self.due[:, 0]
        self.due[:, :-1], self.due[:, -1] = self.due[:, 1:], 0
        self.due[(0, 1, 2), self.lead_weeks - 1] += action
        wanted = self.np_random.poisson(self.weekly_demand)
        sales = np.minimum(wanted, self.shelf)
        self.shelf -= sales
        self.week += 1
        profit = sales @ self.prices - action @ self.costs - self.shelf @ self.holding_costs
        info = {"fill_rate": sales.sum() / max(wanted.sum(), 1)}
        return self._observation(), float(profit), False, self.week == 104, info


def base_stock(observation: dict[str, np.ndarray]) -> np.ndarray:
    """Order up to levels that were tuned on the simulator."""
    shortfall = (66, 52, 32) - observation["on_hand"] - observation["pipeline"].sum(axis=1)
    return shortfall.clip(0, Inventory.largest_orders).astype(int)


class Fares(gym.Env):
    """A daily fare for 60 seats over 30 days. Late buyers pay more, and each flight's pull differs."""

    observation_space = amounts(3)  # Days left, seats left, and searches for the flight.
    action_space = spaces.Box(50, 500, (1,), np.float32)

    def _observation(self) -> np.ndarray:
        searches = self.np_random.poisson(10 * self.pull)
        return np.float32([self.days, self.seats, searches])

    def reset(self, *, seed: int | None = None, options: Any = None) -> Start:
        super().reset(seed=seed)
        self.days, self.seats, self.pull = 30, 60, self.np_random.uniform(3, 12)
        return self._observation(), {}

    def step(self, action: np.ndarray) -> Step:
        fare, usual = float(action[0]), 100 + 150 * np.exp(-self.days / 7)
        buyers = self.np_random.poisson(self.pull * np.exp(-((fare / usual) ** 2) / 2))
        sold = min(buyers, self.seats)
        self.days, self.seats = self.days - 1, self.seats - sold
        return self._observation(), fare * sold, not (self.days and self.seats), False, {}


class Dispatch(gym.Env):
    """Each job, of three kinds, joins one of five servers' queues. The reward is minus its delay."""

    speeds = np.array([[2, 1, 0.5, 0.4, 1], [0.5, 2, 1, 0.4, 0.6], [0.4, 0.5, 0.6, 1.5, 1]])
    observation_space = spaces.Dict(backlog=amounts(5), kind=spaces.Discrete(3), size=amounts(1))
    action_space = spaces.Discrete(5)

    def _arrival(self) -> dict[str, Any]:
        rng = self.np_random
        self.backlog = np.maximum(self.backlog - rng.exponential(1 / 5.5), 0)
        self.kind, self.size = int(rng.integers(3)), rng.lognormal(-0.5, 1)
        size = np.float32([self.size])
        return {"backlog": np.float32(self.backlog), "kind": self.kind, "size": size}

    def reset(self, *, seed: int | None = None, options: Any = None) -> Start:
        super().reset(seed=seed)
        self.jobs, self.backlog = 0, np.zeros(5)
        return self._arrival(), {}

    def step(self, action: int) -> Step:
        self.backlog[action] += self.size / self.speeds[self.kind, action]
        delay, self.jobs = float(self.backlog[action]), self.jobs + 1
        return self._arrival(), -delay, False, self.jobs == 200, {}


class Sequencing(gym.Env):
    """One machine picks among eight waiting jobs. Lateness and changes of tooling cost money."""

    # For each job: its hours of work, hours until due, weight, and whether it needs new tooling.
    observation_space = spaces.Box(-np.inf, np.inf, (8, 4), np.float32)
    action_space = spaces.Discrete(8)

    def _job(self) -> list[float]:
        rng = self.np_random
        return [rng.uniform(1, 9), rng.uniform(15, 70), rng.integers(1, 6), rng.integers(3)]

    def _observation(self) -> np.ndarray:
        return np.float32(np.column_stack([self.jobs[:, :3], self.jobs[:, 3] != self.tooling]))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Start:
        super().reset(seed=seed)
        self.done, self.tooling, self.jobs = 0, 0, np.array([self._job() for _ in range(8)])
        return self._observation(), {}

    def step(self, action: int) -> Step:
        hours, _, _, tooling = self.jobs[action]
        hours += 3 * (tooling != self.tooling)
        self.jobs[:, 1] -= hours
        penalty = self.jobs[:, 2] @ (-self.jobs[:, 1]).clip(0, hours)
        self.done, self.tooling, self.jobs[action] = self.done + 1, tooling, self._job()
        return self._observation(), -float(penalty), False, self.done == 60, {}


class Staffing(gym.Env):
    """Agents for each of two call queues, booked an hour ahead. Callers who wait may hang up."""

    observation_space = spaces.Dict(
        hour=spaces.Discrete(24), waiting=amounts(2), booked=amounts(2), calls=amounts(2)
    )
    action_space = spaces.MultiDiscrete([41, 26])

    def _observation(self) -> dict[str, Any]:
        parts = {"waiting": self.waiting, "booked": self.booked, "calls": self.calls}
        return {"hour": self.hours % 24} | {name: np.float32(v) for name, v in parts.items()}

    def reset(self, *, seed: int | None = None, options: Any = None) -> Start:
        super().reset(seed=seed)
        self.hours, self.surge = 0, np.zeros(2)
        self.waiting, self.calls, self.booked = np.zeros(2, int), np.zeros(2), np.array([4, 3])
        return self._observation(), {}

    def step(self, action: np.ndarray) -> Step:
        rng = self.np_random
        self.surge = 0.9 * self.surge + rng.normal(0, 0.12, 2)
        daytime = 0.15 + np.exp(-(((self.hours % 24 - np.array([11, 17])) / 4) ** 2))
        self.calls = rng.poisson((160, 60) * daytime * np.exp(self.surge))
        self.waiting = np.maximum(self.waiting + self.calls - self.booked * (8, 5), 0)
        lost = rng.binomial(self.waiting, 0.4)
        self.waiting -= lost
        cost = 25 * self.booked.sum() + 2 * self.waiting.sum() + lost @ (12, 30)
        self.hours, self.booked = self.hours + 1, np.array(action)
        return self._observation(), -float(cost), False, self.hours == 168, {}


def lunar_lander() -> gym.Env:
    return gym.make("LunarLander-v3")


def bipedal_walker() -> gym.Env:
    return gym.make("BipedalWalker-v3")


def _minigrid(name: str) -> gym.Env:
    """Each cell's three codes, in a row: the view is too small for Stable-Baselines3's CNN."""
    from minigrid.wrappers import ImgObsWrapper

    return gym.wrappers.FlattenObservation(ImgObsWrapper(gym.make(f"MiniGrid-{name}-v0")))


def door_key() -> gym.Env:
    return _minigrid("DoorKey-6x6")


def lava_gap() -> gym.Env:
    return _minigrid("LavaGapS7")


def repeat_previous() -> gym.Env:
    return gym.make("popgym:popgym-RepeatPreviousEasy-v0")


def noisy_cartpole() -> gym.Env:
    return gym.make("popgym:popgym-NoisyPositionOnlyCartPoleEasy-v0")


def highway() -> gym.Env:
    return gym.make("highway_env:highway-fast-v0")
