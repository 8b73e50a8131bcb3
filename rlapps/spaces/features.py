"""Spaces of raw, named features, as an application has them: numbers and open categories."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Literal, Self
from unicodedata import normalize

import numpy as np
from pydantic import Field, model_validator

from rlapps.errors import UserError, shown, unknown
from rlapps.spaces.base import BaseSpace, Offer
from rlapps.spaces.columns import LARGEST, Columns, Floats
from rlapps.spaces.schemas import (
    RequestField,
    Schema,
    array_schema,
    object_schema,
)

MAX_CANDIDATES = 10_000
_MAX_SLOTS_AT_ONCE = 2_000_000
_DEEPEST = 16
FLAG_SPELLINGS = ("false", "true"), ("f", "t"), ("no", "yes"), ("n", "y"), ("0", "1")
TRUTHS = {word: bool(place) for pair in FLAG_SPELLINGS for place, word in enumerate(pair)}


def category_text(value: Any) -> str:
    """One spelling for 3, 3.0 and "3", and for true and "True"."""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
    if text.endswith(".0") and text[:-2].isdecimal():
        return text[:-2]
    return text.lower() if text.lower() in ("true", "false") else text


@lru_cache(maxsize=2**16)
def text_code(text: str) -> float:
    """A 48-bit hash, which float64 holds exactly."""
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=6).digest()
    return int.from_bytes(digest, "little") + 1.0 if text else 0.0


def category_code(value: Any) -> float:
    """A category's column, in which letter case does not count. None is 0."""
    return 0.0 if value is None else text_code(normalize("NFKC", category_text(value)).casefold())


def flag_spellings(known: Iterable[Any]) -> dict[str, str]:
    """If these categories are those of a flag: for any spelling in lower case, theirs."""
    words = {str(name).lower() for name in known}
    for pair in FLAG_SPELLINGS:
        if words == {*pair} or (words and words <= {*pair} == {"true", "false"}):
            return {word: pair[truth] for word, truth in TRUTHS.items()}
    return {}


def leaves(value: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """The plain values in nested JSON, with names such as `user.age`. Lists count from 0."""
    if depth > _DEEPEST or not isinstance(value, dict | list | tuple):
        yield name, value
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        path = f"{name}.{key}" if name else str(key)
        if isinstance(item, dict | list | tuple):
            yield from leaves(item, path, depth + 1)
        else:
            yield path, item


class Features(BaseSpace):
    """An object of named values. Any may be absent or null: a number is then NaN in its column."""

    kind: Literal["features"] = "features"
    names: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()  # The names that take any text or integer.
    known: dict[str, tuple[str, ...]] = Field({})  # Some of their values, for examples and records.

    @model_validator(mode="after")
    def _named_once(self) -> Self:
        if len(set(self.names)) < len(self.names) or not set(self.categories) <= set(self.names):
            raise ValueError("names must differ, and categories must be among them")
        return self

    @cached_property
    def columns(self) -> Columns:
        low = np.array([0.0 if name in self.categories else -np.inf for name in self.names])
        return Columns(list(self.names), low, np.full(len(low), np.inf), np.zeros(len(low), int))

    @cached_property
    def _places(self) -> dict[str, tuple[int, bool]]:
        return {name: (i, name in self.categories) for i, name in enumerate(self.names)}

    @cached_property
    def _flags(self) -> dict[str, dict[str, str]]:
        return {name: found for name, own in self.known.items() if (found := flag_spellings(own))}

    @cached_property
    def _blank(self) -> list[float]:
        return [0.0 if name in self.categories else math.nan for name in self.names]

    @cached_property
    def _texts(self) -> dict[float, str]:
        return {category_code(text): text for texts in self.known.values() for text in texts}

    @cached_property
    def example(self) -> Floats:
        firsts = {name: next(iter(self.known.get(name, ())), "a") for name in self.categories}
        return np.array([category_code(firsts.get(name)) for name in self.names])

    def listed(self, value: Any, path: str) -> list[float]:
        if not isinstance(value, Mapping):
            raise UserError(f"{path} is {shown(value)}, but must be {self.describe()}.")
        row = self._blank.copy()
        for name, item in leaves(dict(value)):
            if name not in self._places:
                raise unknown(f"{path} feature", name, self.names)
            place, is_category = self._places[name]
            item = item.item() if isinstance(item, np.generic) else item
            if item is None:
                continue
            if is_category and isinstance(item, str | int | float) and item == item:
                if name in self._flags:
                    item = self._flags[name].get(category_text(item).lower(), item)
                row[place] = category_code(item)
            elif not is_category and isinstance(item, int | float) and abs(item) <= LARGEST:
                row[place] = float(item)
            else:
                wanted = "text or an integer" if is_category else "a finite number"
                raise UserError(f"{path}.{name} is {shown(item)}, but must be {wanted}, or null.")
        return row

    def encode(self, value: Any, path: str = "observation") -> Floats:
        return np.array(self.listed(value, path))

    def decode(self, row: Any) -> Any:
        """A category that is not `known` comes back as a stand-in."""
        values: dict[str, Any] = {}
        for name, value in zip(self.names, np.asarray(row).tolist(), strict=True):
            if name in self.categories:
                values[name] = self._texts.get(value, f"{int(value):x}") if value else None
            else:
                values[name] = None if math.isnan(value) else value
        return values

    def describe(self) -> str:
        more = f" and {len(self.names) - 12} more" if len(self.names) > 12 else ""
        return f"an object with {', '.join(self.names[:12]) or 'nothing in it'}{more}"

    def json_schema(self, by_element: bool = True) -> Schema:
        kinds = {True: ["string", "integer", "boolean", "null"], False: ["number", "null"]}
        return object_schema({n: {"type": kinds[n in self.categories]} for n in self.names}, [])


class Candidates(BaseSpace):
    """One of the candidates that come with each observation.

    In flat form they follow the observation's columns, one slot each; an empty slot has the id 0.
    The action is a slot's number inside rlapps, and its id outside.
    """

    offered: ClassVar[bool] = True

    kind: Literal["candidates"] = "candidates"
    features: Features
    slots: int = Field(1, ge=1, le=MAX_CANDIDATES)  # In a simulator. A request may bring more.
    usual: tuple[dict[str, Any], ...] = ()  # For a request that brings none.

    @model_validator(mode="after")
    def _id_first(self) -> Self:
        if self.features.names[:1] != ("id",) or "id" not in self.features.categories:
            raise ValueError("the first feature must be the category id")
        return self

    @cached_property
    def columns(self) -> Columns:
        return Columns([""], np.zeros(1), np.full(1, self.slots - 1.0), np.full(1, self.slots))

    @cached_property
    def _usual(self) -> Offer:
        return self.offer(self.usual)

    def offer(self, candidates: Any) -> Offer:
        """Check a request's candidates: ids, or objects with an id and features."""
        if candidates is None and self.usual:
            return self._usual
        if not isinstance(candidates, list | tuple) or not 0 < len(candidates) <= MAX_CANDIDATES:
            given = "missing" if candidates is None else shown(candidates)
            raise UserError(
                f"candidates is {given}, but must be an array of 1 to {MAX_CANDIDATES:,} ids, or "
                f"of objects with {', '.join(self.features.names[:12])}."
            )
        ids, rows, seen = [], [], set()
        for i, candidate in enumerate(candidates):
            described = candidate if isinstance(candidate, Mapping) else {"id": candidate}
            rows.append(self.features.listed(described, f"candidates[{i}]"))
            if not rows[i][0] or rows[i][0] in seen:
                fault = f"repeats the id {shown(described['id'])}" if rows[i][0] else "has no id"
                raise UserError(f"candidates[{i}] {fault}.")
            seen.add(rows[i][0])
            ids.append(described["id"])
        return Offer(ids, np.array(rows))

    def encode(self, value: Any, path: str = "action") -> Floats:
        raise UserError(f"{path} means nothing without the candidates that it was chosen from.")

    def decode(self, row: Any) -> Any:
        return int(row[0])

    def describe(self) -> str:
        return f"the id of a candidate, which is {self.features.describe()}"

    def json_schema(self, by_element: bool = True) -> Schema:
        return {"type": ["string", "number", "boolean"]}

    def example_inputs(self, observation: Floats) -> Floats:
        return np.append(observation, np.tile(self.features.example, self.slots))

    def request_fields(self) -> dict[str, RequestField]:
        features = self.features
        each = {"anyOf": [self.json_schema(), features.json_schema() | {"required": ["id"]}]}
        schema = array_schema(each, MAX_CANDIDATES) | {"minItems": 1}
        ids = list(dict.fromkeys([*features.known.get("id", ())[:2], "a", "b"]))[:2]
        example = [features.decode(features.example) | {"id": id} for id in ids]
        return {"candidates": RequestField(schema, not self.usual, None if self.usual else example)}


def side_by_side(offers: Sequence[Floats]) -> Floats:
    """A flat row of slots for each offer, with empty ones after the shorter."""
    most = max(map(len, offers))
    if most * len(offers) > _MAX_SLOTS_AT_ONCE:
        raise UserError("This batch has too many candidates in all. Split it.")
    slots = np.zeros((len(offers), most, offers[0].shape[1]))
    for row, offer in zip(slots, offers, strict=True):
        row[: len(offer)] = offer
    return slots.reshape(len(offers), -1)
