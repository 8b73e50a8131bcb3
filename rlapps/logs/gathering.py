"""A log's columns as they are read: numbers or categories, before any space gives them meaning."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rlapps.errors import shown
from rlapps.logs.personal import CONTACT
from rlapps.problems.dataset import Coded
from rlapps.problems.features import category_code, category_text, leaves, text_code
from rlapps.problems.spaces import Floats
from rlapps.tables.batches import Batch
from rlapps.tables.numbers import encoded, read_numbers

MOST_NAMED_FEATURES = 500
_BLANKS = pa.array(["", "na", "n/a", "nan", "null", "none", "#n/a"])
_TRUTHS = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}
_NUMERAL = (
    r"^[-+($\x{20ac}\x{a3}\x{2212}\s]*[\d.,][\d.,'\s\x{a0}\x{202f}]*([eE][-+]?\d+)?[%)\x{20ac}\s]*$"
)
# As a number it would lose digits, or else it is a telephone's.
_CODE = r"^(0\d+|\d{16,}|\+\d[\d ()-]{9,})$"


@dataclass
class Raw:
    """Text is its hash, and an absent value of either kind is NaN."""

    is_text: bool = False
    texts: dict[float, str] = field(default_factory=dict)
    pieces: list[tuple[int, Coded]] = field(default_factory=list)

    def add(self, first: int, values: Floats, codes: NDArray[Any] | None = None) -> None:
        piece, (places, distinct) = Coded(values, codes), encoded([pa.array(values)])
        if len(distinct) < 2**15:
            places = places.astype(np.uint8 if len(distinct) <= 256 else np.uint16)
            piece = Coded(np.asarray(distinct), places if codes is None else places[codes])
        elif codes is not None:
            piece = Coded(values[codes])
        self.pieces.append((first, piece))

    def coded(self, values: Sequence[Any]) -> Floats:
        texts = ["" if value is None else category_text(value) for value in values]
        codes = [text_code(text) or np.nan for text in texts]
        self.texts |= {code: text for code, text in zip(codes, texts, strict=True) if text}
        return np.array(codes)

    def as_text(self, values: Floats) -> Floats:
        return self.coded([None if value != value else value for value in values.tolist()])

    def turn_to_text(self) -> None:
        if not self.is_text:
            self.is_text = True
            self.pieces = [(i, Coded(self.as_text(c.values), c.codes)) for i, c in self.pieces]

    def whole(self, count: int) -> Coded:
        pieces, self.pieces = self.pieces, []
        values = np.zeros(2**16)
        if all(piece.codes is not None for _, piece in pieces):
            values = np.unique(np.concatenate([[np.nan], *(piece.values for _, piece in pieces)]))
        if len(values) >= 2**16:
            values = np.full(count, np.nan)
            for first, piece in pieces:
                part = piece.at(slice(None))
                values[first : first + len(part)] = part
            return Coded(values)
        codes = np.full(count, len(values) - 1, np.uint8 if len(values) <= 256 else np.uint16)
        for first, piece in pieces:
            part = np.searchsorted(values, piece.values).astype(codes.dtype)[piece.codes]
            codes[first : first + len(part)] = part
        return Coded(values, codes)


def _is_text(cells: Any) -> bool:
    return cells.type in (pa.string(), pa.large_string())


def _filled(values: Any) -> Any:
    blank = pc.is_in(pc.utf8_lower(values), _BLANKS.cast(values.type))
    return pc.if_else(blank, pa.scalar("", values.type), values)


def texts_of(cells: Any) -> tuple[NDArray[np.int32], Any]:
    if isinstance(cells, list):
        cells = pa.array([None if cell is None else str(cell) for cell in cells], pa.string())
    return encoded([(cells if _is_text(cells) else cells.cast(pa.string())).fill_null("")])


def numbers_of(batch: Batch, cells: Any, label: str) -> Floats:
    """True and false count as 1 and 0. An empty cell is NaN."""
    if not isinstance(cells, list) and not _is_text(cells) and not pa.types.is_temporal(cells.type):
        return np.asarray(cells.cast(pa.float64(), safe=False).fill_null(np.nan))
    codes, values = texts_of(cells)
    values = _filled(values)
    if len(values) <= 16:
        words = values.to_pylist()
        values = pa.array([f"{_TRUTHS[w.lower()]:g}" if w.lower() in _TRUTHS else w for w in words])
    read_numbers(batch, {label: (codes, values)})
    return batch.numbers.pop(label)


def is_nested(cells: Any) -> bool:
    if isinstance(cells, list):
        return True
    return _is_text(cells) and bool(pc.any(pc.match_substring_regex(cells, r'^[\[{"]')).as_py())


def json_values(batch: Batch, cells: Any, label: str) -> tuple[NDArray[Any], list[Any]] | None:
    """Each row's place among the distinct values, if the cells hold JSON."""
    if isinstance(cells, list):
        return np.arange(len(cells)), cells
    if not _is_text(cells):
        return None
    codes, texts = texts_of(cells)
    if not is_nested(texts):
        return None
    values = []
    for code, text in enumerate(texts.to_pylist()):
        try:
            values.append(orjson.loads(text or "null"))
        except orjson.JSONDecodeError:
            batch.refuse((codes == code) & (text[0] in "[{"), f"{label} {shown(text)} is not JSON.")
            values.append(text)
    return codes, values


def _reads_as_numbers(values: Any) -> bool:
    values = values[:5000].filter(pc.not_equal(_filled(values[:5000]), ""))
    numerals = np.asarray(pc.match_substring_regex(values, _NUMERAL))
    return (
        2 * numerals.sum() >= len(numerals)
        and not pc.any(pc.match_substring_regex(values, _CODE)).as_py()
    )


class Gathered:
    """Named columns. Nested JSON gives one for each of its plain values."""

    def __init__(self) -> None:
        self.raws: dict[str, Raw] = {}
        self.overflowed = False

    def raw(self, name: str) -> Raw:
        return self.raws.setdefault(name, Raw())

    def add_cells(
        self, name: str, batch: Batch, cells: Any, first: int, as_text: bool, label: str
    ) -> None:
        """A column is numbers if it starts out as mostly numbers: a typo then gets its line."""
        raw = self.raws.setdefault(name, Raw(as_text))
        if not raw.is_text and not raw.pieces:
            if _is_text(cells):
                values = texts_of(cells)[1]
                if len(values) <= len(_BLANKS) and not any(_filled(values).to_pylist()):
                    return  # Its kind is still unknown.
                raw.is_text = not _reads_as_numbers(values)
            else:
                raw.is_text = pa.types.is_boolean(cells.type) or pa.types.is_temporal(cells.type)
        if raw.is_text:
            codes, values = texts_of(cells)
            raw.add(first, raw.coded(values.to_pylist()), codes)
        else:
            raw.add(first, numbers_of(batch, cells, label))

    def add_json(self, name: str, codes: NDArray[Any], values: list[Any], first: int) -> None:
        found: dict[str, tuple[list[int], list[Any]]] = defaultdict(lambda: ([], []))
        for place, value in enumerate(values):
            for path, item in leaves(value, name) if value is not None else ():
                places, items = found[path]
                places.append(place)
                items.append(item)
        named = sum(not re.search(r"\d$", known) for known in self.raws)
        for path, (places, items) in sorted(found.items(), key=lambda pair: -len(pair[1][0])):
            if "@" in path and CONTACT.search(path[:256]):  # A policy lists its features' names.
                continue
            is_new = path not in self.raws and not path[-1:].isdigit()
            if is_new and (named := named + 1) > MOST_NAMED_FEATURES:
                self.overflowed = True
                continue
            raw, column = self.raw(path), np.full(len(values), np.nan)
            kinds = set(map(type, items)) - {type(None)}
            if kinds - {int, float} or (
                kinds == {int} and max(filter(None, items), default=0) > 2**53
            ):
                raw.turn_to_text()
            column[places] = raw.coded(items) if raw.is_text else np.array(items, float)
            raw.add(first, column, codes)

    def columns(self, count: int) -> dict[str, "Values"]:
        return {
            name: Values(raw.whole(count), raw.texts if raw.is_text else None)
            for name, raw in self.raws.items()
        }


@dataclass(frozen=True, eq=False)
class Values:
    """A whole column."""

    coded: Coded
    texts: dict[float, str] | None = None  # None for numbers.

    @property
    def is_whole(self) -> bool:
        """Whether it holds text or whole numbers."""
        values = self.coded.values
        return self.texts is not None or bool((np.isnan(values) | (values == values.round())).all())

    def distinct(self) -> Coded:
        if self.coded.codes is not None:
            return self.coded
        return Coded(*np.unique(self.coded.values, return_inverse=True))

    def plain(self, value: float) -> Any:
        if value != value:
            return None
        if self.texts is not None:
            return self.texts[value]
        return int(value) if float(value).is_integer() else float(value)

    def categories(self) -> Coded:
        values, codes = self.distinct()
        return Coded(np.array([category_code(self.plain(v)) for v in values.tolist()]), codes)

    def numbers(self) -> Coded:
        """Text that spells no number becomes infinity, which no space accepts."""
        if self.texts is None:
            return self.coded
        values, codes = self.distinct()
        return Coded(np.array([_number(self.plain(value)) for value in values.tolist()]), codes)


def _number(text: str | None) -> float:
    try:
        return np.nan if text is None else _TRUTHS[text] if text in _TRUTHS else float(text)
    except ValueError:
        return np.inf
