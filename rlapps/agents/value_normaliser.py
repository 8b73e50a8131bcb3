"""A critic that predicts standardised returns (van Hasselt et al., 2016; Yu et al., 2022).

Where rewards keep coming, a value is a large constant plus the small differences that matter. A
network that must learn that constant too is slow to learn anything else.
"""

import numpy as np

from rlapps.agents.rollouts import RolloutBuffer
from rlapps.envs.state import State
from rlapps.spaces import Integers

_RATE = 0.1
# Returns that have stopped varying may vary again. This is in the unit of normalised rewards.
_LEAST_DEVIATION = 0.05


class ValueNormaliser:
    """Each array has an entry for each of the critic's outputs."""

    def __init__(self, heads: int) -> None:
        self.mean, self.deviation = np.zeros(heads), np.ones(heads)

    def denormalise_values(self, buffer: RolloutBuffer) -> None:
        for values in (buffer.values, buffer.final_values):
            values *= self.deviation[:, None, None]
            values += self.mean[:, None, None]
        buffer.final_values *= buffer.truncated

    def normalise_returns(self, buffer: RolloutBuffer, rows: Integers) -> None:
        """The mean moves by the critic's whole error, so the network need not follow it."""
        returns = buffer.rollout.returns
        if len(rows):
            values = buffer.values.reshape(len(self.mean), -1).T
            self.mean += (returns[rows] - values[rows]).mean(axis=0)
            spread = np.maximum(returns[rows].std(axis=0), _LEAST_DEVIATION)
            self.deviation *= (spread / self.deviation) ** _RATE
        returns[:] = (returns - self.mean) / self.deviation

    def state(self) -> State:
        return {"mean": self.mean, "deviation": self.deviation}
