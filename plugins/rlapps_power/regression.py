"""A small network fitted to targets, for this plugin's two learners."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from rlapps.api import Floats, Policy, stage
from rlapps.api.agents import State
from rlapps.api.kernels import compiled
from rlapps.api.nn import (
    Architecture,
    Float32Array,
    adam_step,
    backward_from,
    forward,
    new_adam,
    new_dense,
)
from rlapps.api.policies import Stage

Widths = Annotated[
    tuple[Annotated[int, Field(ge=1, le=2048)], ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
    Field(max_length=8, description="Hidden layers of the network"),
]

BATCH = 128
_CLIP = 10.0
_ROWS_AT_ONCE = 1024


class Regression:
    """ReLU layers on standardised inputs, by Adam with weight decay.

    The policy gets a running average of the weights, which generalises better than the last ones.
    """

    def __init__(self, inputs: int, hidden: tuple[int, ...], outputs: int, seed: Any) -> None:
        self.shape = Architecture(inputs, hidden, outputs, relu=True)
        self.adam = new_adam(self.shape.size)
        self.shape.initialise(self.adam.parameters, np.random.default_rng(seed), last_gain=0.01)
        self.average = self.adam.parameters.copy()
        self.mean, self.scale = np.zeros(inputs), np.ones(inputs)
        self._nets = [
            new_dense(self.shape, weights, self.adam.gradients, _ROWS_AT_ONCE)
            for weights in (self.adam.parameters, self.average)
        ]

    def standardise_by(self, rows: NDArray[Any], least_spread: float) -> None:
        """A column that hardly varies is not magnified."""
        spread = rows.std(axis=0, dtype=np.float64)
        self.mean[:] = rows.mean(axis=0, dtype=np.float64)
        self.scale[:] = 1 / np.maximum(spread, least_spread)

    def start_from(self, policy: Policy) -> None:
        self.shape.load(self.average, policy)
        self.adam.parameters[:] = self.average
        theirs = policy.arrays_of("normalise")
        self.mean[:], self.scale[:] = theirs["mean"], theirs["scale"]

    def inputs(self, rows: NDArray[Any]) -> Float32Array:
        result: Float32Array = (
            ((rows - self.mean) * self.scale).clip(-_CLIP, _CLIP).astype(np.float32)
        )
        return result

    def predict(self, inputs: Float32Array) -> Floats:
        run, starts = compiled(forward), range(0, len(inputs), _ROWS_AT_ONCE)
        parts = (inputs[start : start + _ROWS_AT_ONCE] for start in starts)
        return np.vstack([run(self._nets[1], part).astype(np.float64) for part in parts])

    def fit(
        self, inputs: Float32Array, targets: Floats, rate: float, decay: float, span: float
    ) -> float:
        """One pass in the order given, on Huber's loss. A target of NaN is unknown.

        The average is over about `span` minibatches. It gives the mean absolute error.
        """
        net, weights, total = self._nets[0], self.adam.parameters, 0.0
        run, back, descend = map(compiled, (forward, backward_from, adam_step))
        unknown, wanted = np.isnan(targets), np.nan_to_num(targets).astype(np.float32)
        for start in range(0, len(inputs), BATCH):
            rows = slice(start, start + BATCH)
            errors = run(net, inputs[rows]) - wanted[rows]
            errors[unknown[rows]] = 0
            total += float(abs(errors).sum())
            back(net, inputs[rows], errors.clip(-2, 2) / np.float32(BATCH), 0)
            descend(self.adam, rate, 10.0, 1e-8)
            weights *= np.float32(1 - rate * decay)
            share = max(1 / span, 10 / (9 + int(self.adam.updates[0])))
            self.average += np.float32(share) * (weights - self.average)
        return total / max(int((~unknown).sum()), 1)

    def stages(self) -> list[Stage]:
        scaling = stage("normalise", mean=self.mean, scale=self.scale, clip=_CLIP)
        return [scaling, *self.shape.stages(self.average)]

    def state(self) -> State:
        own: State = {"average": self.average, "mean": self.mean, "scale": self.scale}
        return own | self.adam._asdict()
