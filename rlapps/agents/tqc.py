"""Truncated quantile critics (Kuznetsov et al., 2020): SAC, with critics that learn quantiles.

With z the lowest of both targets' quantiles at (s', a'), and the rest as in `sac.py`:

    targets = r + discount * (z - alpha * log pi(a' | s'))
    critic loss = the quantile Huber loss between each critic's quantiles and the targets
    actor loss = mean(alpha * log pi(b | s) - the mean of all quantiles at (s, b))
"""

from typing import Any

import numpy as np

from rlapps.agents.losses import quantile_huber_gradients
from rlapps.agents.networks import Networks, TwinCritics
from rlapps.agents.off_policy_settings import TqcSettings
from rlapps.agents.sac import Sac
from rlapps.nn.architecture import Architecture
from rlapps.nn.sequences import paired
from rlapps.spaces import Float32Array, Floats


class QuantileCritics(TwinCritics):
    def __init__(
        self, networks: Networks, like: Architecture, width: int, quantiles: int, dropped: int
    ) -> None:
        super().__init__(networks, like, width, outputs=quantiles)
        self.kept = len(self.online) * (quantiles - dropped)

    def min_target(self, inputs: Any, actions: Any) -> Any:
        """By quantile and row."""
        pairs = paired(inputs, actions)
        return np.sort(np.hstack([t.forward(pairs) for t in self.targets]))[:, : self.kept].T

    def loss_gradients(self, values: Float32Array, targets: Floats) -> tuple[Any, Floats]:
        errors = values.mean(axis=1) - targets.mean(axis=0)
        return quantile_huber_gradients(values, targets.T), errors

    def action_gradient(self, inputs: Any, actions: Float32Array) -> Float32Array:
        pairs, total = paired(inputs, actions), np.zeros_like(actions)
        for critic in self.online:
            total += critic.input_gradient(np.ones_like(critic.forward(pairs, training=True)))
        total /= len(self.online) * self.online[0].shape.outputs
        return total


class Tqc(Sac):
    settings: TqcSettings

    def new_critics(self, like: Architecture) -> TwinCritics:
        counts = self.settings.n_quantiles, self.settings.top_quantiles_to_drop_per_net
        return QuantileCritics(self.networks, like, self.width, *counts)
