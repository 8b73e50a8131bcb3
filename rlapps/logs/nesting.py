"""Cells that hold JSON, and the columns that the plain values in them make."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray

from rlapps.errors import shown
from rlapps.logs.gathering import Origin, Raw, matching, spelled
from rlapps.logs.personal import CONTACT
from rlapps.spaces.features import category_text, leaves
from rlapps.tables.numbers import encoded

MOST_NAMED_FEATURES = 500
_SAMPLE = 500


class Parsed(NamedTuple):
    """Row i holds `values[codes[i]]`."""

    codes: NDArray[Any]
    values: list[Any]

    def rows(self, kept: NDArray[Any]) -> "Parsed":
        used, codes = np.unique(self.codes[kept], return_inverse=True)
        return Parsed(codes, [self.values[code] for code in used.tolist()])


def _loaded(text: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return None


def holds_json(cells: Any, kinds: tuple[type, ...]) -> bool | None:
    """Whether most cells are JSON of these kinds, unlike `[US] Spring`. None if all are empty."""
    filled = cells.filter(matching(cells, ".")) if not cells[0].as_py() else cells
    texts = [*filter(None, filled[:_SAMPLE].to_pylist())]
    found = sum(text[0] in '[{"' and isinstance(_loaded(text), kinds) for text in texts)
    return 2 * found > len(texts) if texts else None


def parsed(cells: Any, origin: Origin) -> Parsed:
    if isinstance(cells, Parsed):
        return cells
    if isinstance(cells, list):
        return Parsed(np.arange(len(cells)), cells)
    (codes, texts), values = spelled(cells), []
    for code, text in enumerate(texts.to_pylist()):
        try:
            values.append(orjson.loads(text or "null"))
        except orjson.JSONDecodeError:
            cause = f"{origin.heading} {shown(text)} is not JSON, as the column's other cells are."
            if text[0] in "[{":
                origin.batch.refuse(codes == code, cause)
            values.append(text)
    return Parsed(codes, values)


class Gathered:
    """Named columns. Nested JSON gives one for each of its plain values."""

    def __init__(self, holds_names: Callable[[str], bool] = lambda name: False) -> None:
        self.raws: dict[str, Raw] = {}
        self.holds_names = holds_names
        self.expected: set[str] = set()  # No limit keeps these out.
        self.overflowed = False

    def raw(self, name: str) -> Raw:
        if name not in self.raws:
            self.raws[name] = Raw("names" if self.holds_names(name) else "")
        return self.raws[name]

    def add_json(self, name: str, cells: Parsed, first: int, origin: Origin) -> None:
        found: dict[str, tuple[list[int], list[Any]]] = defaultdict(lambda: ([], []))
        for place, value in enumerate(cells.values):
            for path, item in leaves(value, name) if value is not None else ():
                places, items = found[path]
                places.append(place)
                items.append(item)
        named = sum(not known[-1:].isdigit() for known in self.raws)
        for path, (places, items) in sorted(found.items(), key=lambda pair: -len(pair[1][0])):
            if path not in self.raws and path not in self.expected:
                if "@" in path and CONTACT.search(path[:256]):  # A policy lists its features.
                    continue
                if not path[-1:].isdigit() and (named := named + 1) > MOST_NAMED_FEATURES:
                    self.overflowed = True
                    continue
            raw, kinds = self.raw(path), set(map(type, items)) - {type(None)}
            is_long = kinds == {int} and max(map(abs, filter(None, items)), default=0) > 2**53
            if kinds - {int, float, bool} or (is_long and path not in self.expected):
                raw.kind = "names"
            if raw.kind == "names" or kinds == {bool}:
                texts = np.full(len(cells.values), "", object)
                texts[places] = [*map(_text, items)]
                codes, words = encoded([pa.array(texts, pa.string())])
                raw.add_words(first, codes[cells.codes], words, origin)
            else:
                numbers = np.full(len(cells.values), np.nan)
                numbers[places] = np.array(items, float)
                raw.add_numbers(first, numbers[cells.codes])


def _text(item: Any) -> str:
    return (
        item if type(item) is str else "" if item is None or item != item else category_text(item)
    )
