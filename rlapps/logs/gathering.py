"""A log's columns as they are read: numbers or names, before any space gives them meaning."""

import mmap
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rlapps.errors import UserError
from rlapps.spaces import Floats
from rlapps.spaces.features import TRUTHS, category_code, category_text, text_code
from rlapps.tables.batches import Batch
from rlapps.tables.columns import FLAGS, MISSING
from rlapps.tables.numbers import Spelled, encoded, read_numbers
from rlapps.tables.numerals import decimal_mark, parse_number
from rlapps.tables.parts import as_text, is_text
from rlapps.tasks.dataset import Coded

_BLANKS = pa.array(["", *MISSING])
_SIGNS = r"[-+($\x{20ac}\x{a3}\x{a5}\x{2212}\s]*"
_NUMERAL = (
    rf"^{_SIGNS}(\d+([.,'\s\x{{a0}}\x{{202f}}]\d{{2,3}})*[.,'\s\x{{a0}}\x{{202f}}]\d{{3}}|\d*)[.,]?\d+\.?"
    r"([eE][-+]?\d+|[kKMB]|bn)?[%)\x{20ac}\x{a0}\s-]*$|^\d{1,3}([.,'\s\x{a0}\x{202f}]\d{3})+$"
    r"|^\d/\d\d?$|^[$\x{20ac}\x{a3}] *-$|^- *\x{20ac}$"
)
# As a number it would lose digits, or else it is a telephone's.
_CODE = r"^(0\d+|\d{16,}|\+\d[\d ()-]{9,})$"
_FEW_DISTINCT, _MOST_DISTINCT = 2000, 2**15
_LEAST_MAPPED = 2**15  # Bytes.


@dataclass(frozen=True, eq=False)
class Values:
    """A whole column. A name is its hash, and an absent value of either kind is NaN."""

    coded: Coded
    texts: dict[float, str] | None = None  # None for numbers.

    @property
    def is_whole(self) -> bool:
        """Whether it holds text or whole numbers."""
        return self.texts is not None or all(
            (np.isnan(part) | (part == part.round())).all()
            for part in (self.coded.values[:100], self.coded.values)
        )

    @property
    def is_empty(self) -> bool:
        return all(np.isnan(part).all() for part in (self.coded.values[:100], self.coded.values))

    def distinct(self) -> Coded:
        if self.coded.codes is not None:
            return self.coded
        values, codes = np.unique(self.coded.values, return_inverse=True)
        return Coded(values.astype(np.float64), codes)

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
        texts = [self.plain(value) or "" for value in values.tolist()]
        mark = decimal_mark(texts) or "."
        return Coded(np.array([_number(text, mark) for text in texts]), codes)

    def renamed(self, name: Callable[[Any], Any]) -> "Values":
        """As names, with what `name` makes of each plain value."""
        values, codes = self.distinct()
        texts: dict[float, str] = {}
        plain = map(self.plain, values.tolist())
        hashed = _hashed(("" if v is None else str(name(v)) for v in plain), texts)
        values, places = np.unique(hashed, return_inverse=True)
        return Values(Coded(values, _small(places, len(values))[codes]), texts)


def _number(text: str, mark: str) -> float:
    if not text or text.lower() in MISSING:
        return np.nan
    number = TRUTHS.get(text.lower(), parse_number(text[:400], mark))
    return np.inf if number is None else float(number)


def _hashed(words: Iterator[str], texts: dict[float, str]) -> Floats:
    """`texts` gains the first spelling of each."""
    codes = []
    for word in words:
        codes.append(code := text_code(category_text(word)) or np.nan)
        if code == code and code not in texts:
            texts[code] = word.strip()
    return np.array(codes)


def _small(codes: NDArray[Any], count: int) -> NDArray[Any]:
    return codes.astype(np.min_scalar_type(max(count - 1, 0)))


def _kept(array: NDArray[Any], dtype: Any) -> NDArray[Any]:
    """A copy on pages of its own. On the heap, a column's pieces would lie among the others', and
    their memory could not be handed back while those are joined.
    """
    size = len(array) * np.dtype(dtype).itemsize
    if size < _LEAST_MAPPED:
        return array.astype(dtype)
    copy = np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), dtype)
    copy[:] = array
    return copy


def spelled(cells: Any) -> Spelled:
    return encoded([cells if is_text(cells) else as_text(cells)])


def matching(words: Any, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(words, pattern))


def blank(words: Any) -> NDArray[np.bool_]:
    return np.asarray(pc.is_in(pc.utf8_lower(words), _BLANKS))


def mostly_numerals(words: Any) -> bool:
    return bool(2 * matching(words, _NUMERAL).sum() >= (~blank(words)).sum())


class Origin(NamedTuple):
    """Where some cells stand."""

    batch: Batch
    heading: str
    example: str = ""  # A number from another column, which shows the file's decimal mark.

    def plain_numbers(self, words: Any) -> Floats | None:
        """Quick, where all are numbers as programs write them."""
        if self.batch.layout.separator == ";" or "," in self.example:
            return None
        with suppress(pa.ArrowInvalid):
            if (empty := pc.equal(pc.binary_length(words), 0)).true_count:
                words = pc.if_else(empty, pa.scalar(None, words.type), words)
            words[:20].cast(pa.float64())  # Failing on all is slow.
            return np.asarray(words.cast(pa.float64()))
        return None

    def numbers(self, codes: NDArray[Any], words: Any) -> Floats:
        """Of each word: NaN if it is blank, and infinity if it is no number."""
        if (found := self.plain_numbers(words)) is not None:
            return found
        numerals = matching(words, _NUMERAL)
        cells = {self.heading: (codes, pc.if_else(numerals, words, ""))}
        table = replace(self.batch, numbers={}, columns={})
        hint = np.zeros(0, np.int32), pa.array([self.example])
        read_numbers(table, cells | {"\0": hint}, {self.heading, "\0"})
        found = np.where(blank(words), np.nan, np.inf)
        found[codes] = np.where(numerals[codes], table.numbers[self.heading], found[codes])
        odd = np.flatnonzero(np.isinf(found))[:100]
        only_flags = np.isin(found[np.isfinite(found)], (0, 1)).all()
        for place, word in zip(odd, pc.utf8_lower(words.take(odd)).to_pylist(), strict=True):
            if word in FLAGS and word != "x" and (only_flags or word in ("true", "false")):
                found[place] = FLAGS[word]
        return found


class Piece(NamedTuple):
    """The rows from `first` on. With `codes`, `numbers` and `words` are the distinct ones."""

    first: int
    codes: NDArray[Any] | None
    numbers: NDArray[Any] | None
    words: Any = None


@dataclass
class Raw:
    """A column of few values keeps their spellings, so that its last row can settle its kind."""

    kind: Literal["", "numbers", "names"] = ""
    pieces: list[Piece] = field(default_factory=list)
    is_dense: bool = False  # It has too many different numbers to be worth coding.
    has_codes: bool = False
    may_round: bool = False  # To single precision, where that is nothing beside its spread.
    error: UserError | None = None  # Which counts only if it turns out to hold numbers.
    _begun: bool = False

    def add_numbers(self, first: int, numbers: Floats, codes: NDArray[Any] | None = None) -> None:
        self._begun = self._begun or not np.isnan(numbers).all()
        if codes is None and not self.is_dense:
            codes, distinct = encoded([pa.array(numbers)])
            numbers = np.asarray(distinct)
        self._keep(Piece(first, codes, numbers))

    def add_words(self, first: int, codes: NDArray[Any], words: Any, origin: Origin) -> None:
        if not (self.kind or self._begun) and not blank(words).all():
            self.kind, self._begun = "" if mostly_numerals(words[:5000]) else "names", True
        numbers = None
        if self.kind != "names":
            try:
                numbers = origin.numbers(codes, words)
            except UserError as error:
                numbers, self.error = np.zeros(len(words)), self.error or error
            self._look_for_codes(words, numbers)
        self._keep(Piece(first, codes, numbers, words))

    def add_cells(self, first: int, cells: Any, origin: Origin) -> None:
        kind = pa.null() if isinstance(cells, list) else cells.type
        is_number = pa.types.is_floating(kind) or pa.types.is_decimal(kind)
        is_number |= pa.types.is_boolean(kind) and self.kind == "numbers"
        if pa.types.is_integer(kind):
            is_number = self.kind == "numbers" or (pc.max(cells).as_py() or 0) < 10**15
        if is_number and (self.kind != "names" or pa.types.is_float64(kind)):
            self.add_numbers(first, np.asarray(cells.cast(pa.float64(), safe=False)))
        elif (
            self.is_dense
            and self.kind != "names"
            and is_text(cells)
            and (numbers := origin.plain_numbers(cells)) is not None
        ):
            self._look_for_codes(cells, numbers)
            self.add_numbers(first, numbers)
        else:
            self.add_words(first, *spelled(cells), origin)

    def _look_for_codes(self, words: Any, numbers: Floats) -> None:
        if self.kind or self.has_codes or (numbers[:100] != numbers[:100].round()).sum() > 50:
            return
        odd = np.asarray(pc.or_(pc.starts_with(words, "0"), pc.starts_with(words, "+")))
        odd = (odd & (np.asarray(pc.binary_length(words)) > 1)) | (numbers >= 1e15)
        self.has_codes = bool(odd.any() and matching(words.filter(odd), _CODE).any())

    def _keep(self, piece: Piece) -> None:
        first, codes, numbers, words = piece
        count = len(words if numbers is None else numbers)
        if codes is not None and numbers is not None:
            many = count > min(max(len(codes) // 16, _FEW_DISTINCT), _MOST_DISTINCT)
            if many and (words is None or not (self.has_codes or np.isinf(numbers).any())):
                codes, numbers, words, self.is_dense = None, numbers[codes], None, True
        if codes is not None:
            codes = _kept(codes, np.min_scalar_type(max(count - 1, 0)))
            numbers = None if numbers is None else numbers.copy()  # Arrow's has room to spare.
            words = None if words is None else pa.concat_arrays([words])
        elif numbers is not None:
            rounded = self.may_round and _survives_rounding(numbers)
            numbers = _kept(numbers, np.float32 if rounded else np.float64)
        self.pieces.append(Piece(first, codes, numbers, words))

    def words(self) -> tuple[Any, Floats]:
        """The distinct spellings that it kept, with their numbers."""
        kept = [p for p in self.pieces if p.words is not None and p.numbers is not None]
        codes, words = encoded([pa.array([], pa.string()), *(piece.words for piece in kept)])
        numbers = np.empty(len(words))
        numbers[codes] = np.concatenate([np.zeros(0), *(piece.numbers for piece in kept)])
        return words, numbers

    def rows_with(self, words: Any) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The rows that have one of these words, and which one."""
        rows, which = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
        for first, codes, _, own in (piece for piece in self.pieces if piece.words is not None):
            places = np.asarray(pc.index_in(own, words).fill_null(-1))[codes]
            rows.append(first + np.flatnonzero(places >= 0))
            which.append(places[places >= 0])
        return np.concatenate(rows), np.concatenate(which)

    def count_of_numbers(self) -> int:
        """Of distinct ones, or more than any limit on those."""
        if self.is_dense:
            return _MOST_DISTINCT
        numbers = np.concatenate([[], *(p.numbers for p in self.pieces if p.numbers is not None)])
        return len(np.unique(numbers[np.isfinite(numbers)]))

    def as_numbers(self, count: int, others: Callable[[str], float] | None = None) -> Values:
        """`others` gives the number for a word that is none. Without it, that is infinity."""
        parts = []
        for first, codes, numbers, words in self._taken():
            assert numbers is not None
            if others and words is not None and len(odd := np.flatnonzero(np.isinf(numbers))):
                numbers = numbers.copy()
                numbers[odd] = [*map(others, words.take(odd).to_pylist())]
            parts.append((first, Coded(numbers, codes)))
        return Values(_joined(parts, count))

    def as_names(self, count: int) -> Values:
        pieces, texts = self._taken(), dict[float, str]()
        for i, (first, codes, numbers, words) in enumerate(pieces):
            if words is None and numbers is not None:
                distinct, places = np.unique(numbers, return_inverse=True)
                names = ["" if v != v else category_text(v) for v in distinct.tolist()]
                codes = places if codes is None else places[codes]
                pieces[i] = Piece(first, codes, None, pa.array(names, pa.string()))
        which, words = encoded([pa.array([], pa.string()), *(piece.words for piece in pieces)])
        hashed = _hashed(iter(words.to_pylist()), texts)[which]
        if all(re.fullmatch(r"\d+(\.0)?|.*[^\d.].*", text) for text in texts.values()):
            texts = {code: re.sub(r"^(\d+)\.0$", r"\1", text) for code, text in texts.items()}
        each = np.split(hashed, np.cumsum([len(piece.words) for piece in pieces]))
        parts = [(p.first, Coded(own, p.codes)) for p, own in zip(pieces, each, strict=False)]
        del pieces
        return Values(_joined(parts, count), texts)

    def _taken(self) -> list[Piece]:
        pieces, self.pieces = self.pieces, []
        return pieces


def _survives_rounding(numbers: Floats) -> bool:
    if numbers.dtype == np.float32:
        return True
    sample = numbers[:1000][np.isfinite(numbers[:1000])]
    largest = max(np.fmax.reduce(numbers, initial=0), -np.fmin.reduce(numbers, initial=0))
    return bool(len(sample) and largest < min(2**24, 1000 * sample.std()))


def _joined(parts: list[tuple[int, Coded]], count: int) -> Coded:
    """It empties `parts`, to free their memory."""
    values = np.zeros(2**16)
    if all(part.codes is not None for _, part in parts):
        values = np.unique(np.concatenate([[np.nan], *(part.values for _, part in parts)]))
    if len(values) < 2**16:
        codes = np.full(count, len(values) - 1, np.min_scalar_type(len(values) - 1))
        for first, part in parts:
            assert part.codes is not None
            places = np.searchsorted(values, part.values).astype(codes.dtype)
            places.take(part.codes, out=codes[first : first + len(part.codes)], mode="clip")
        whole = Coded(values, codes)
    else:
        rounded = any(part.values.dtype == np.float32 for _, part in parts)
        rounded = rounded and all(_survives_rounding(part.values) for _, part in parts)
        whole = Coded(np.full(count, np.nan, np.float32 if rounded else np.float64))
        for first, part in parts:
            own = part.values if part.codes is None else part.values[part.codes]
            whole.values[first : first + len(own)] = own
    parts.clear()
    return whole
