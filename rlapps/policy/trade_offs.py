"""Policies for several objectives, which take the trade-off with each request."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from rlapps.envs.objectives import by_objective
from rlapps.envs.objectives import checked_weights as checked_weights
from rlapps.errors import UserError, shown, unknown
from rlapps.spaces import Floats

OPTIONS = ("weights", "point")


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
        return np.array(self.chosen or self._weighed(np.array(self.weights)))

    def aimed(self, aim: Sequence[float]) -> Self:
        return self.model_copy(update={"chosen": tuple(aim)})

    def aim_for(self, options: Any) -> Sequence[float]:
        """The aim that a request's options come to."""
        if not isinstance(options, Mapping):
            raise UserError(f"options is {shown(options)}, but must be an object.")
        for name in options:
            if name not in OPTIONS:
                raise unknown("option", str(name), OPTIONS)
        if len(options) > 1:
            raise UserError("The options weights and point exclude each other.")
        if "weights" in options:
            return self._weighed(checked_weights(options["weights"], self.objectives, "weights"))
        if "point" in options:
            return self.front[self._place_of(options["point"])].aim
        return tuple(self.aim.tolist())

    def _weighed(self, weights: Floats) -> Sequence[float]:
        if self.follows == "weights":
            return tuple((weights / weights.sum()).tolist())
        return self.front[int((self._values @ weights).argmax())].aim

    @property
    def _values(self) -> Floats:
        return np.array([point.values for point in self.front])

    def _place_of(self, point: Any) -> int:
        if isinstance(point, Mapping | list | tuple | np.ndarray):
            values = self._values
            gaps = values - by_objective(point, self.objectives, "point")
            spans = np.ptp(values, axis=0)
            return int(((gaps / np.where(spans > 0, spans, np.inf)) ** 2).sum(axis=1).argmin())
        if not isinstance(point, bool) and point in range(len(self.front)):
            return int(point)
        raise UserError(
            f"The option point is {shown(point)}, but must be a place on the front, from 0 to "
            f"{len(self.front) - 1}, or a value for each of {', '.join(self.objectives)}."
        )


def steered(operations: Sequence[Any], trade_off: TradeOff) -> list[Any]:
    aim = trade_off.aim
    return [each.steered(aim) if hasattr(each, "steered") else each for each in operations]
