"""Spaces that are made of others: the parts of one value, or the members of a team."""

from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from rlapps.errors import UserError, shown, unknown
from rlapps.spaces.base import BaseSpace
from rlapps.spaces.basic import Box, Discrete, MultiDiscrete, fields_of, indices
from rlapps.spaces.columns import Columns, Floats, Integers, joined
from rlapps.spaces.features import Candidates, Features
from rlapps.spaces.notation import Notation
from rlapps.spaces.schemas import (
    Schema,
    array_schema,
    object_schema,
)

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
    Discrete | MultiDiscrete | Box | Composite | Features | Candidates | Notation | Team,
    Field(discriminator="kind"),
]
Composite.model_rebuild()
Team.model_rebuild()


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
    if isinstance(space, Composite):
        return any(map(is_wide, space.parts))
    return getattr(space, "dtype", "float32") != "float32"
