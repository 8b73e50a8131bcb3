"""The space of short texts."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from rlapps.errors import UserError, shown
from rlapps.spaces.base import BaseSpace
from rlapps.spaces.basic import indices
from rlapps.spaces.columns import Columns, Floats, checked_width
from rlapps.spaces.schemas import TEXT, Schema


class Text(BaseSpace):
    """A column for each character: its place in `characters` from 1, or 0 after the text's end."""

    kind: Literal["text"] = "text"
    characters: str = Field(min_length=1)
    min_length: NonNegativeInt = 0
    max_length: PositiveInt

    @cached_property
    def columns(self) -> Columns:
        sizes = np.full(checked_width(self.max_length), len(self.characters) + 1)
        return Columns(indices(len(sizes)), np.zeros(len(sizes)), sizes - 1.0, sizes)

    def encode(self, value: Any, path: str = "observation") -> Floats:
        if not (isinstance(value, str) and self.min_length <= len(value) <= self.max_length):
            raise UserError(f"{path} is {shown(value)}, but must be {self.describe()}.")
        row = np.zeros(self.max_length)
        row[: len(value)] = codes = [self.characters.find(character) + 1 for character in value]
        if 0 in codes:
            stray, allowed = shown(value[codes.index(0)]), shown(self.characters)
            raise UserError(f"{path} holds {stray}, but its characters must be among {allowed}.")
        return row

    def decode(self, row: Any) -> Any:
        text = "".join(self.characters[int(code) - 1] for code in row if code)
        return text.ljust(self.min_length, self.characters[0])

    def describe(self) -> str:
        return f"text of {self.min_length} to {self.max_length} characters"

    def json_schema(self, by_element: bool = True) -> Schema:
        lengths = {"minLength": self.min_length, "maxLength": self.max_length}
        return TEXT | lengths | {"description": f"Of the characters {self.characters}"}
