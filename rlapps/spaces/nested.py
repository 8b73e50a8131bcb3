"""Spaces that are made of others: the parts of one value, a list, or the members of a team."""

from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from rlapps.errors import UserError, shown, unknown
from rlapps.spaces.base import BaseSpace
from rlapps.spaces.basic import Box, Discrete, MultiDiscrete, fields_of, indices
from rlapps.spaces.columns import Columns, Floats, Integers, checked_width, joined
from rlapps.spaces.features import Candidates, Features
from rlapps.spaces.notation import Notation
from rlapps.spaces.schemas import (
    Schema,
    array_schema,
    object_schema,
)
from rlapps.spaces.text import Text

# A member's status. One that is CUT has just run out of time, and still shows its observation.
OUT, ACTS, CUT = range(3)
MASK_KEY = "action_mask"  # Under which PettingZoo puts a mask inside an observation.


class Composite(BaseSpace):
    """Gymnasium's Dict, with `keys`, or its Tuple, without."""

    kind: Literal["composite"] = "composite"
    parts: tuple["Space", ...] = Field(min_length=1)
    keys: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        if self.keys and not len(self.keys) == len(set(self.keys)) == len(self.parts):
            raise ValueError("each part must have a key of its own")
        return self

    @property
    def _steps(self) -> list[str]:
        return [f".{key}" for key in self.keys] or indices(len(self.parts))

    @cached_property
    def columns(self) -> Columns:
        return joined([part.columns for part in self.parts], self._steps)

    def place_of(self, key: str) -> slice:
        return _places(self.parts)[self.keys.index(key)]

    def encode(self, value: Any, path: str = "observation") -> Floats:
        if isinstance(value, np.ndarray) and value.ndim:
            value = list(value)
        if self.keys and isinstance(value, Mapping):
            value = fields_of(value, list(self.keys), path)
        elif self.keys or not isinstance(value, list | tuple) or len(value) != len(self.parts):
            raise UserError(f"{path} is {shown(value)}, but must be {self.describe()}.")
        items = zip(self.parts, value, self._steps, strict=True)
        return np.concatenate([part.encode(item, path + step) for part, item, step in items])

    def decode(self, row: Any) -> Any:
        placed = zip(self.parts, _places(self.parts), strict=True)
        items = [part.decode(np.asarray(row)[place]) for part, place in placed]
        return dict(zip(self.keys, items, strict=True)) if self.keys else items

    def describe(self) -> str:
        if self.keys:
            return f"an object with {', '.join(self.keys)}"
        return f"an array of {len(self.parts)} items"

    def json_schema(self, by_element: bool = True) -> Schema:
        parts = [part.json_schema() for part in self.parts]
        if self.keys:
            return object_schema(dict(zip(self.keys, parts, strict=True)))
        return array_schema(parts, len(parts))


class Entities(BaseSpace):
    """Gymnasium's Sequence: a list of up to `capacity` items.

    A row has a slot for each: a 1 and then the item's columns, or else zeros.
    """

    kind: Literal["entities"] = "entities"
    item: "Space"
    capacity: int = Field(ge=1)

    @cached_property
    def columns(self) -> Columns:
        slot = joined([Discrete(n=2).columns, _or_zeros(self.item.columns)], [" present", ""])
        checked_width(self.capacity * len(slot.sizes))
        return joined([slot] * self.capacity, indices(self.capacity))

    def filled(self, items: Any) -> Floats:
        """The row for its items' rows."""
        slots = np.zeros((self.capacity, 1 + len(self.item.columns.sizes)))
        if len(items):
            slots[: len(items), 0], slots[: len(items), 1:] = 1, items
        return slots.ravel()

    def encode(self, value: Any, path: str = "observation") -> Floats:
        if isinstance(value, Mapping) and isinstance(self.item, Composite):
            value = _unstacked(value, path)
        if not (isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim)):
            raise UserError(f"{path} is {shown(value)}, but must be {self.describe()}.")
        if len(value) > self.capacity:
            raise UserError(
                f"{path} has {len(value):,} items, but this policy takes at most {self.capacity}. "
                "Send fewer, or train it with a larger --option max_observed_entities."
            )
        return self.filled([self.item.encode(item, f"{path}[{i}]") for i, item in enumerate(value)])

    def decode(self, row: Any) -> Any:
        slots = np.reshape(row, (self.capacity, -1))
        return [self.item.decode(slot[1:]) for slot in slots if slot[0]]

    def describe(self) -> str:
        return f"a list of up to {self.capacity} items, each {self.item.describe()}"

    def json_schema(self, by_element: bool = True) -> Schema:
        return {"type": "array", "items": self.item.json_schema(), "maxItems": self.capacity}


def _unstacked(value: Any, path: str) -> Any:
    """Gymnasium stacks a list of Dicts as one Dict of arrays."""
    if not isinstance(value, Mapping):
        return value
    columns = [_unstacked(column, path) for column in value.values()]
    listed = all(isinstance(c, list | tuple) or np.ndim(c) for c in columns)
    if not listed or len(set(map(len, columns))) != 1:
        raise UserError(f"{path} is {shown(value)}, but must be a list of objects.")
    return [dict(zip(value, items, strict=True)) for items in zip(*columns, strict=True)]


class OneOf(BaseSpace):
    """A pair: the number of one of the `parts`, and a value of that. The others' columns are 0."""

    kind: Literal["one-of"] = "one-of"
    parts: tuple["Space", ...] = Field(min_length=1)

    @cached_property
    def _which(self) -> Discrete:
        return Discrete(n=len(self.parts))

    @cached_property
    def _places(self) -> list[slice]:
        return _places((self._which, *self.parts))[1:]

    @cached_property
    def columns(self) -> Columns:
        parts = [self._which.columns, *(_or_zeros(part.columns) for part in self.parts)]
        return joined(parts, ["[0]", *(f"[1] as {i}" for i in range(len(self.parts)))])

    def filled(self, which: int, part: Any) -> Floats:
        """The row for one part's row."""
        row = np.zeros(len(self.columns.sizes))
        row[0], row[self._places[which]] = which, part
        return row

    def encode(self, value: Any, path: str = "observation") -> Floats:
        if not isinstance(value, list | tuple) or len(value) != 2:
            raise UserError(f"{path} is {shown(value)}, but must be {self.describe()}.")
        which = int(self._which.encode(value[0], f"{path}[0]")[0])
        return self.filled(which, self.parts[which].encode(value[1], f"{path}[1]"))

    def decode(self, row: Any) -> Any:
        which = int(row[0])
        return [which, self.parts[which].decode(np.asarray(row)[self._places[which]])]

    def describe(self) -> str:
        return f"a pair: {self._which.describe()}, and a value of that kind"

    def json_schema(self, by_element: bool = True) -> Schema:
        pairs = ([{"const": i}, part.json_schema()] for i, part in enumerate(self.parts))
        return {"anyOf": [array_schema(pair, 2) for pair in pairs]}


def _or_zeros(columns: Columns) -> Columns:
    low, high = np.minimum(columns.low, 0), np.maximum(columns.high, 0)
    return Columns(columns.names, low, high, columns.sizes)


class Team(BaseSpace):
    """A row holds each member's columns in turn.

    A row of observations goes on with each member's status, and then with `hidden` columns: a state
    of the whole world, which a critic may see in training and no policy ever does.
    """

    kind: Literal["team"] = "team"
    of: Literal["observations", "actions"]
    keys: tuple[str, ...] = Field(min_length=1)
    parts: tuple["Space", ...]
    hidden: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        if not len(set(self.keys)) == len(self.keys) == len(self.parts):
            raise ValueError("each member needs a space, and a name of its own")
        return self

    @cached_property
    def columns(self) -> Columns:
        parts, prefixes = [part.columns for part in self.parts], [f".{key}" for key in self.keys]
        if self.of == "observations":
            zeros, endless = np.zeros(len(self.keys)), np.full(self.hidden, np.inf)
            parts.append(Columns(prefixes.copy(), zeros, zeros + CUT, np.full(len(zeros), CUT + 1)))
            places = indices(self.hidden)
            parts.append(Columns(places, -endless, endless, np.zeros(self.hidden, np.int64)))
            prefixes += ["status", "state"]
        return joined(parts, prefixes)

    @cached_property
    def places(self) -> list[slice]:
        """Each member's columns."""
        return _places(self.parts)

    @cached_property
    def mask_places(self) -> list[slice]:
        """Each member's share of a mask over these actions."""
        return slices_of([int(part.columns.sizes.sum()) for part in self.parts])

    @property
    def statuses(self) -> slice:
        return slice(self.places[-1].stop, self.places[-1].stop + len(self.keys))

    @cached_property
    def positions(self) -> dict[str, int]:
        return {key: position for position, key in enumerate(self.keys)}

    def blank(self) -> Floats:
        """A valid row, with every member out."""
        row: Floats = np.clip(0.0, self.columns.low, self.columns.high)
        return row

    def by_name(self, value: Any, path: str) -> dict[str, Any]:
        """`value`, if it is an object whose keys are members. A number stands for its digits."""
        if not isinstance(value, Mapping):
            raise UserError(f"{path} is {shown(value)}, but must be {self.describe()}.")
        named = {str(key): item for key, item in value.items()}
        for name in named:
            if name not in self.positions:
                raise unknown("member", name, self.keys, f"The keys of {path} are members.")
        return named

    def encode(self, value: Any, path: str = "observation") -> Floats:
        row = self.blank()
        for name, item in self.by_name(value, path).items():
            member = self.positions[name]
            row[self.places[member]] = self.parts[member].encode(item, f"{path}.{name}")
            if self.of == "observations":
                row[self.statuses.start + member] = ACTS
        return row

    def decode(self, row: Any) -> Any:
        row = np.asarray(row)
        return {
            name: self.parts[member].decode(row[self.places[member]])
            for name, member in self.positions.items()
            if self.of == "actions" or row[self.statuses.start + member] != OUT
        }

    def describe(self) -> str:
        more = f" and {len(self.keys) - 8} more" if len(self.keys) > 8 else ""
        return f"an object with any of the members {', '.join(self.keys[:8])}{more}"

    def json_schema(self, by_element: bool = True) -> Schema:
        parts = (part.json_schema(by_element) for part in self.parts)
        return object_schema(dict(zip(self.keys, parts, strict=True)), []) | {"minProperties": 1}


Space = Annotated[
    Discrete | MultiDiscrete | Box | Text | Composite | Entities | OneOf | Features | Candidates
    | Notation | Team,
    Field(discriminator="kind"),
]  # fmt: skip
for _nested in (Composite, Entities, OneOf, Team):
    _nested.model_rebuild()


def leaves_of(space: Space) -> list[tuple[Space, slice]]:
    """What is inside all of its Dicts and Tuples, in order, and the columns of each."""
    if not isinstance(space, Composite):
        return [(space, slice(0, len(space.columns.sizes)))]
    leaves = tuple(leaf for part in space.parts for leaf, _ in leaves_of(part))
    return list(zip(leaves, _places(leaves), strict=True))


def layout_of(space: Space) -> tuple[object, ...]:
    """Equal for spaces whose rows are alike, whatever their names."""
    columns = space.columns
    arrays = (array.tobytes() for array in (columns.sizes, columns.low, columns.high))
    return space.kind, getattr(space, "shape", ()), getattr(space, "dtype", ""), *arrays


def columns_at(places: list[slice], members: list[int]) -> Integers:
    """By member, of some that are alike, the numbers of its columns."""
    return np.array([np.arange(places[i].start, places[i].stop) for i in members], np.int64)


def _places(parts: tuple[Space, ...]) -> list[slice]:
    return slices_of([len(part.columns.sizes) for part in parts])


def slices_of(widths: list[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(np.cumsum([0, *widths]).tolist())]


def is_wide(space: BaseSpace) -> bool:
    """Whether it has a Box of other numbers than float32."""
    if isinstance(space, Composite | OneOf):
        return any(map(is_wide, space.parts))
    if isinstance(space, Entities):
        return is_wide(space.item)
    return getattr(space, "dtype", "float32") != "float32"
