"""The spaces of plain numbers and choices."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from rlapps.errors import UserError, shown
from rlapps.spaces.base import BaseSpace
from rlapps.spaces.columns import LARGEST, Columns, Floats, checked_width
from rlapps.spaces.schemas import (
    MOST_LISTED,
    Schema,
    number_schema,
    tensor_schema,
)

_Int64 = Annotated[int, Field(ge=-(2**63), lt=2**63)]
_Count = Annotated[int, Field(gt=0, lt=2**63)]


class Discrete(BaseSpace):
    """`n` choices: the integers from `start`, or else `values`. `labels` only describe them."""

    kind: Literal["discrete"] = "discrete"
    n: _Count
    start: _Int64 = 0
    name: str = ""
    values: tuple[str, ...] | tuple[int, ...] = ()  # Text first, or "7" would be read back as 7.
    labels: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        if len(self.values) not in (0, self.n) or len(self.labels) not in (0, self.n):
            raise ValueError(f"values and labels must each have {self.n} entries")
        return self

    @cached_property
    def columns(self) -> Columns:
        return Columns([self.name], np.zeros(1), np.full(1, self.n - 1.0), np.full(1, self.n))

    @cached_property
    def _positions(self) -> dict[object, int]:
        places: dict[object, int] = {value: place for place, value in enumerate(self.values)}
        digits = [v for v in self.values if isinstance(v, str) and v.isdecimal() and len(v) < 99]
        return {int(text): places[text] for text in digits} | places

    @cached_property
    def _numbered(self) -> bool:
        """If any value is a number, or spells one, an integer never stands for a position."""
        return any(isinstance(value, int) for value in self._positions)

    def encode(self, value: Any, path: str = "observation") -> Floats:
        if isinstance(value, Mapping) and self.name:
            (value,) = fields_of(value, [self.name], path)
        if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
            value = value.item()
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if type(value) is bool and (self.n, self.start, self.values) == (2, 0, ()):
            value = int(value)
        position = -1
        if type(value) in (int, str):
            position = self._positions.get(value, -1)
            if type(value) is int and not self._numbered:
                position = value - self.start
        if not 0 <= position < self.n:
            label = f"{path} ({self.name})" if self.name else path
            raise UserError(f"{label} is {shown(value)}, but must be {self.describe()}.")
        return np.array([float(position)])

    def decode(self, row: Any) -> Any:
        return self.values[int(row[0])] if self.values else int(row[0]) + self.start

    def label(self, position: int) -> str:
        return self.labels[position] if self.labels else str(self.decode([position]))

    def describe(self) -> str:
        if not self.values:
            return f"an integer from {self.start} to {self.start + self.n - 1}"
        more = f" and {self.n - 8} more" if self.n > 8 else ""
        return f"one of {', '.join(map(shown, self.values[:8]))}{more}"

    def json_schema(self, by_element: bool = True) -> Schema:
        if not self.values:
            return number_schema("integer", self.start, self.start + self.n - 1, self.name)
        listed = self.n <= MOST_LISTED
        return {"enum": list(self.values)} if listed else {"type": ["string", "integer"]}


class MultiDiscrete(BaseSpace):
    """An array of integers, each with `sizes` values from `start`. MultiBinary has sizes of 2."""

    kind: Literal["multi-discrete"] = "multi-discrete"
    shape: tuple[PositiveInt, ...]
    sizes: tuple[_Count, ...]
    start: tuple[_Int64, ...]

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        if not len(self.sizes) == len(self.start) == math.prod(self.shape):
            raise ValueError("sizes and start must have an entry for each element")
        return self

    @cached_property
    def columns(self) -> Columns:
        sizes = np.array(self.sizes)
        return Columns(indices(len(sizes)), np.zeros(len(sizes)), sizes - 1.0, sizes)

    def encode(self, value: Any, path: str = "observation") -> Floats:
        given = numbers(value, self.shape, path, flags=True)
        row = given - np.array(self.start)
        for i in np.flatnonzero(~((row >= 0) & (row < self.sizes) & (row == np.round(row)))):
            wanted = Discrete(n=self.sizes[i], start=self.start[i]).describe()
            raise UserError(f"{path}[{i}] is {given[i]:g}, but must be {wanted}.")
        result: Floats = row
        return result

    def decode(self, row: Any) -> Any:
        return (np.asarray(row, np.int64) + self.start).reshape(self.shape)[()]

    def describe(self) -> str:
        return f"integers of shape {list(self.shape)}"

    def json_schema(self, by_element: bool = True) -> Schema:
        highs = [start + size - 1 for start, size in zip(self.start, self.sizes, strict=True)]
        return tensor_schema("integer", self.shape, self.start, highs, by_element)


class Box(BaseSpace):
    """An array of numbers. `low` and `high` hold one bound for all elements, or one for each."""

    kind: Literal["box"] = "box"
    shape: tuple[PositiveInt, ...]
    low: tuple[float, ...] = (-math.inf,)
    high: tuple[float, ...] = (math.inf,)
    names: tuple[str, ...] = ()
    units: tuple[str, ...] = ()
    dtype: Literal["float32", "float64", "int64"] = "float64"
    # For a list whose length varies: it fills up a shorter one, and is dropped from its end again.
    padding: float | None = None

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        size = math.prod(self.shape)
        if {len(self.low), len(self.high)} - {1, size}:
            raise ValueError(f"low and high must have 1 or {size} entries")
        if {len(self.names), len(self.units)} - {0, size}:
            raise ValueError(f"names and units must have {size} entries")
        low, high = np.array(self.low), np.array(self.high)
        if not ((low <= high) & (low < np.inf) & (high > -np.inf)).all():
            raise ValueError("low and high must be numbers, with low at most high")
        return self

    @cached_property
    def columns(self) -> Columns:
        zeros = np.zeros(checked_width(math.prod(self.shape)))
        names = list(self.names) or indices(len(zeros))
        return Columns(names, zeros + self.low, zeros + self.high, zeros.astype(np.int64))

    def encode(self, value: Any, path: str = "observation") -> Floats:
        if type(value) is not np.ndarray and isinstance(value, Mapping) and self.names:
            value = fields_of(value, list(self.names), path)
        if self.padding is not None and (isinstance(value, list | tuple) or np.ndim(value)):
            if not 0 < len(value) <= self.shape[0]:
                most = self.shape[0]
                raise UserError(f"{path} has {len(value)} items, but must have 1 to {most}.")
            given = numbers(value, (len(value),), path)
            value = np.append(given, np.full(self.shape[0] - len(given), self.padding))
        row = numbers(value, self.shape, path)
        columns = self.columns
        # For a few features a Python loop takes a fraction of numpy's overhead.
        if len(row) <= 24:
            for number, (low, high) in zip(row.tolist(), columns.pairs):  # noqa: B905
                if not low <= number <= high:
                    break
            else:
                return row
        for i in np.flatnonzero(~((row >= columns.accepted[0]) & (row <= columns.accepted[1]))):
            label = f"{path}[{i}]" + (f" ({self.names[i]})" if self.names else "")
            if not abs(row[i]) <= LARGEST:
                raise UserError(f"{label} is {row[i]:g}, but must be a finite number.")
            unit = f" {self.units[i]}".rstrip() if self.units else ""
            limits = f"{columns.low[i]:g} to {columns.high[i]:g}{unit}"
            raise UserError(f"{label} is {row[i]:g}, outside its range of {limits}.")
        return row

    def decode(self, row: Any) -> Any:
        values = np.array(row, self.dtype).reshape(self.shape)[()]
        if self.padding is None:
            return values
        return values[: np.flatnonzero(values != self.padding).max(initial=0) + 1]

    def describe(self) -> str:
        if self.padding is not None:
            return f"up to {self.shape[0]} numbers"
        return f"numbers of shape {list(self.shape)}"

    def json_schema(self, by_element: bool = True) -> Schema:
        lows, highs = self.columns.low.tolist(), self.columns.high.tolist()
        if self.padding is not None:
            return tensor_schema("number", [len(lows)], lows, highs, False) | {"minItems": 1}
        return tensor_schema("number", self.shape, lows, highs, by_element, self.names, self.units)


def indices(count: int) -> list[str]:
    return [f"[{i}]" for i in range(count)]


def fields_of(value: Mapping[Any, Any], names: list[str], path: str) -> list[Any]:
    for key in value:
        if key not in names:
            raise UserError(f"{path} has no feature {shown(key)}. It has {', '.join(names)}.")
    if len(value) < len(names):
        raise UserError(f"{path} lacks {', '.join(n for n in names if n not in value)}.")
    return [value[name] for name in names]


def numbers(value: Any, shape: tuple[int, ...], path: str, flags: bool = False) -> Floats:
    """`value` as a flat row, if it is numbers of that shape. With `flags`, booleans count."""
    if type(value) is np.ndarray and value.dtype.kind in ("fiub" if flags else "fiu"):
        array = value
    else:
        # By itself numpy would read [true, 0.5] as numbers, and pad each text to the longest.
        try:
            array = np.array(value, object)
        except ValueError:
            array = np.array(None)
        for kind in set(map(type, array.ravel())):
            is_flag = issubclass(kind, bool | np.bool_)
            if not (flags if is_flag else issubclass(kind, int | float | np.integer | np.floating)):
                wanted = "true/false values or integers" if flags else "numbers"
                raise UserError(
                    f"{path} is {shown(value)}, but must be {wanted} of shape {list(shape)}."
                )
    if array.shape != shape and not (array.ndim <= 1 and array.size == math.prod(shape) == 1):
        raise UserError(f"{path} has shape {list(array.shape)}, but must have shape {list(shape)}.")
    try:
        return (array if array.ndim == 1 else array.ravel()).astype(np.float64)
    except OverflowError:
        raise UserError(f"{path} holds a number that is too large.") from None
