"""A bonus for novel observations, by random network distillation (Burda et al., 2019).

Its target is a fixed function of the observation, so random transitions do not attract it.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from rlapps.agents.learner import Job
from rlapps.agents.settings import DeepSettings
from rlapps.envs.state import State, nested, part
from rlapps.nn.architecture import Architecture
from rlapps.nn.backends import new_network
from rlapps.spaces import Floats

_LEARNING_RATE, _CEILING = 1e-3, 5.0


class Curiosity:
    def __init__(self, job: Job, settings: DeepSettings, like: Architecture, rows: int) -> None:
        shape = replace(like, hidden=(64,), outputs=16, relu=True, lstm_size=0)
        rng = np.random.default_rng(job.rng(9))
        self.target, self.predictor = (
            new_network(shape, rng, settings.update, job.device, rows) for _ in range(2)
        )
        self.weight, self.usual = settings.curiosity, np.zeros(1)

    def bonus(self, inputs: Any) -> Floats:
        """Reward each row for being harder to predict than is usual, and learn to predict it."""
        gaps = self.predictor.forward(inputs, training=True) - self.target.forward(inputs)
        self.predictor.learn(gaps / len(gaps), _LEARNING_RATE)
        errors = np.square(gaps, dtype=float).mean(axis=1)
        self.usual += (errors.mean() - self.usual) * (0.1 if self.usual[0] else 1.0)
        # Centred, so that it is no reason to make an episode last or end.
        result: Floats = self.weight * np.minimum(errors / (self.usual + 1e-12) - 1, _CEILING)
        return result

    def state(self) -> State:
        return nested("predictor", self.predictor.state()) | {"usual": self.usual}

    def restore(self, state: State) -> None:
        self.predictor.restore(part("predictor", state))
        self.usual[:] = state["usual"]
