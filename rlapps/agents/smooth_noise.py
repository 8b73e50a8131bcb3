"""Generalised state-dependent exploration for SAC (Raffin, Kober and Stulp, 2021).

The noise is a random linear function of the actor's last hidden layer, and the function is kept
for several steps. Here that layer is scaled to length 1, so each draw is still standard normal:
the actor's own deviations size it, and the losses are those of plain SAC.
"""

from typing import Any

import numpy as np

from rlapps.agents.state_dependent_noise import StateDependentNoise
from rlapps.errors import UserError
from rlapps.nn.network import Network
from rlapps.spaces import Booleans, Float32Array


class SmoothNoise:
    def __init__(self, actor: Network, width: int, n_envs: int, rng: np.random.Generator) -> None:
        if not (hidden := actor.shape.hidden):
            raise UserError("use_sde needs a hidden layer in net_arch.")
        self.features, self.rng = StateDependentNoise(actor, -1), rng
        self.matrices = rng.standard_normal((n_envs, hidden[-1] + 1, width), np.float32)

    def redraw(self, chosen: Booleans) -> None:
        self.matrices[chosen] = self.rng.standard_normal(self.matrices[chosen].shape, np.float32)

    def __call__(self, inputs: Any, lstm_state: Float32Array) -> Float32Array:
        features = np.empty(self.matrices.shape[:2], np.float32)
        self.features.write_features(inputs, lstm_state, features)
        noise: Float32Array = (features[:, None] @ self.matrices)[:, 0]
        return noise
