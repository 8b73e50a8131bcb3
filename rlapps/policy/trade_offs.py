"""Policies for several objectives, which take the trade-off with each request."""

from collections.abc import Sequence
from typing import Literal, Protocol, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from rlapps.spaces import Floats


class Steerable(Protocol):
    """An operation that takes the trade-off."""

    def steered(self, aim: Floats) -> Self:
        """A copy that follows this aim. It must be cheap, since each request may bring its own."""


class FrontPoint(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    values: tuple[float, ...]  # What it earned of each objective, on validation.
    aim: tuple[float, ...]


class TradeOff(BaseModel):
    """An aim is what the policy's steerable operations follow: weights, or totals to reach."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    objectives: tuple[str, ...] = Field(min_length=2)
    follows: Literal["weights", "totals"]
    weights: tuple[float, ...]  # The task's own, for a request that names no trade-off.
    front: tuple[FrontPoint, ...] = Field(min_length=1)
    chosen: tuple[float, ...] | None = None  # An aim that takes the place of those weights.

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        rows = [self.weights, *(row for point in self.front for row in (point.values, point.aim))]
        if any(len(row) != len(self.objectives) for row in [*rows, self.chosen or self.weights]):
            raise ValueError("weights, points and aims must have a number for each objective")
        return self

    @classmethod
    def untried(
        cls,
        objectives: Sequence[str],
        weights: Sequence[float],
        follows: Literal["weights", "totals"],
        aims: Floats,
    ) -> Self:
        """As a learner states it. Validation plays the aims, and lists what they really earn."""
        front = tuple(FrontPoint(values=aim, aim=aim) for aim in aims.tolist())
        return cls(objectives=objectives, follows=follows, weights=weights, front=front)

    @property
    def aim(self) -> Floats:
        return np.array(self.chosen or self.aim_for(np.array(self.weights)))

    def aim_for(self, weights: Floats) -> Sequence[float]:
        if self.follows == "weights":
            return tuple((weights / weights.sum()).tolist())
        return self.front[int((self._values @ weights).argmax())].aim

    @property
    def _values(self) -> Floats:
        return np.array([point.values for point in self.front])

    def nearest(self, values: Floats) -> int:
        """The place on the front that is nearest, with each objective scaled to its span."""
        gaps, spans = self._values - values, np.ptp(self._values, axis=0)
        return int(((gaps / np.where(spans > 0, spans, np.inf)) ** 2).sum(axis=1).argmin())
