"""A request's `options`: whole numbers such as a search's budget, or else a trade-off."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from rlapps.envs.objectives import by_objective, checked_weights
from rlapps.errors import UserError, shown, unknown
from rlapps.policy.manifest import Manifest, RequestOption
from rlapps.policy.trade_offs import TradeOff
from rlapps.spaces import LARGEST
from rlapps.spaces.schemas import RequestField, Schema, array_schema, number_schema, object_schema


class Options(Protocol):
    def field(self) -> RequestField: ...

    def changes(self, given: Any) -> dict[str, Any]:
        """Check a request's options, and give the manifest's fields that make them the default."""

    def applied(self, operations: list[Any]) -> list[Any]:
        """The operations as they are at its default. Those that do not depend on it are shared."""


def _require_known(given: Any, names: Collection[str]) -> None:
    if not isinstance(given, Mapping):
        raise UserError(f"options is {shown(given)}, but must be an object.")
    if given and not names:
        raise UserError("options does not apply: this policy takes none.")
    for name in given:
        if name not in names:
            raise unknown("option", str(name), names)


class IntegerOptions(NamedTuple):
    declared: Mapping[str, RequestOption]  # For most policies, none.

    def field(self) -> RequestField:
        schemas = {
            name: number_schema("integer", option.low, option.high, option.description)
            | {"default": option.default}
            for name, option in self.declared.items()
        }
        return RequestField(object_schema(schemas, []))

    def checked(self, given: Any) -> dict[str, int]:
        """Every option, at its default unless it is `given`."""
        _require_known(given := {} if given is None else given, self.declared)
        for name, value in given.items():
            option = self.declared[name]
            whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
            whole |= isinstance(value, float) and value.is_integer()
            if not (whole and option.low <= value <= option.high):
                raise UserError(
                    f"The option {name} is {shown(value)}, but must be a whole number from "
                    f"{option.low} to this policy's cap of {option.high}."
                )
        return {name: int(given.get(name, its.default)) for name, its in self.declared.items()}

    def changes(self, given: Any) -> dict[str, Any]:
        options = {
            name: self.declared[name].model_copy(update={"default": value})
            for name, value in self.checked(given).items()
        }
        return {"options": options} if options else {}

    def applied(self, operations: list[Any]) -> list[Any]:
        return operations


class TradeOffOptions(NamedTuple):
    trade_off: TradeOff

    def field(self) -> RequestField:
        trade_off, names = self.trade_off, self.trade_off.objectives

        def for_each(low: float) -> list[Schema]:
            number = number_schema("number", low, LARGEST)
            return [array_schema(number, len(names)), object_schema(dict.fromkeys(names, number))]

        weights = {
            "anyOf": for_each(0),
            "description": f"What a unit is worth, of each of {', '.join(names)}",
        }
        point = {
            "anyOf": [number_schema("integer", 0, len(trade_off.front) - 1), *for_each(-LARGEST)],
            "description": "A place on the policy's front, or the values that it should lie "
            "nearest",
        }
        schema = object_schema({"weights": weights, "point": point}, []) | {"maxProperties": 1}
        example = {"weights": dict(zip(names, trade_off.weights, strict=True))}
        return RequestField(schema, example=None if trade_off.chosen else example)

    def changes(self, given: Any) -> dict[str, Any]:
        _require_known(given, ("weights", "point"))
        if len(given) > 1:
            raise UserError("The options weights and point exclude each other.")
        trade_off = self.trade_off
        aim: Sequence[float]
        if "weights" in given:
            weights = checked_weights(given["weights"], trade_off.objectives, "weights")
            aim = trade_off.aim_for(weights)
        elif "point" in given:
            aim = trade_off.front[self._place_of(given["point"])].aim
        else:
            aim = trade_off.aim.tolist()
        return {"trade_off": trade_off.model_copy(update={"chosen": tuple(aim)})}

    def _place_of(self, point: Any) -> int:
        objectives, count = self.trade_off.objectives, len(self.trade_off.front)
        if isinstance(point, Mapping | list | tuple | np.ndarray):
            return self.trade_off.nearest(by_objective(point, objectives, "point"))
        if not isinstance(point, bool) and point in range(count):
            return int(point)
        raise UserError(
            f"The option point is {shown(point)}, but must be a place on the front, from 0 to "
            f"{count - 1}, or a value for each of {', '.join(objectives)}."
        )

    def applied(self, operations: list[Any]) -> list[Any]:
        aim = self.trade_off.aim
        return [each.steered(aim) if hasattr(each, "steered") else each for each in operations]


def options_of(manifest: Manifest) -> Options:
    trade_off = manifest.trade_off
    return TradeOffOptions(trade_off) if trade_off else IntegerOptions(manifest.options)
