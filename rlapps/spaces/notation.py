"""A space whose values are text in a plugin's own notation, such as positions and moves."""

from functools import cached_property
from typing import Any, Literal

import numpy as np

from rlapps.errors import UserError, shown
from rlapps.spaces.base import BaseSpace
from rlapps.spaces.columns import Columns, Floats
from rlapps.spaces.schemas import (
    TEXT,
    Schema,
    object_schema,
)


class Notation(BaseSpace):
    """Its flat form is empty: the policy's own operations read and write it."""

    kind: Literal["notation"] = "notation"
    game: str
    of: Literal["positions", "moves"]
    summary: str = ""
    example: str | tuple[str, ...] = ()

    @cached_property
    def columns(self) -> Columns:
        return Columns([], np.zeros(0), np.zeros(0), np.zeros(0, np.int64))

    def encode(self, value: Any, path: str = "observation") -> Floats:
        if not isinstance(value, str | list | tuple | dict):
            raise UserError(f"{path} is {shown(value)}, but must be {self.summary}.")
        return np.zeros(0)

    def decode(self, row: Any) -> Any:
        return self.example if isinstance(self.example, str) else list(self.example)

    def describe(self) -> str:
        return f"{self.of} of {self.game}"

    def json_schema(self, by_element: bool = True) -> Schema:
        moves = {"type": "array", "items": {"type": ["string", "integer"]}}
        forms = [TEXT, moves, object_schema({"position": TEXT, "moves": moves}, [])]
        schema: Schema = {"anyOf": forms} if self.of == "positions" else TEXT
        return schema | {"description": self.summary}
