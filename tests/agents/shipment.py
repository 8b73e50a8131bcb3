"""An environment whose action has nested parts of every kind, and whose best action is known."""

import gymnasium
import numpy as np
from gymnasium import spaces

FINE = 100


class Shipment(gymnasium.Env):
    """Each part of the action pays for being near that of `best`. One carrier is always away."""

    observation_space = spaces.Dict(load=spaces.Box(0, 1, (1,)), away=spaces.Discrete(3))
    action_space = spaces.Dict(
        bid=spaces.Box(100, 300, (1,)),
        cargo=spaces.Tuple((spaces.Box(0, 10, (1,), np.int64), spaces.MultiDiscrete([21, 2]))),
        carrier=spaces.Discrete(3, start=1),
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        rng = self.np_random
        self.seen = {"load": rng.random(1, np.float32), "away": int(rng.integers(3))}
        return self.seen, {}

    def action_masks(self):
        return mask_of(self.seen)

    def step(self, action):
        assert self.action_space.contains(action)
        fine = FINE * (action["carrier"] == self.seen["away"] + 1)
        return (
            self.seen,
            -np.abs(shares(action) - shares(best(self.seen))).sum() - fine,
            True,
            False,
            {},
        )


def mask_of(seen):
    return np.append(np.ones(23, bool), np.arange(3) != seen["away"])


def best(seen):
    load = float(seen["load"][0])
    cargo = [round(10 - 8 * load)], [round(20 * load), 1]
    return {"bid": [150 + 100 * load], "carrier": 3 - (seen["away"] == 2), "cargo": cargo}


def shares(action):
    """Each element as a share of its range."""
    return np.hstack([action["bid"], *action["cargo"], action["carrier"]]) / (200, 10, 20, 1, 2)
