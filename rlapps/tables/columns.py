"""What a reader declares about the columns that it wants, and how headings are compared."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

from rlapps.tables.numerals import parse_number
from rlapps.tables.source import DateOrder

UNIT = r"\s*(\[.*\]|\(.*\))"
UNIT_AFTER = r"(?P<digit>\d) ?(?P<unit>[^\d\s.,)-][^\d]{0,11})$"  # In a cell, as in 1.5 kWh.
MISSING = (
    *("na", "n/a", "n/e", "nan", "null", "none", "nil", "missing"),
    *("#n/a", "\\n", "-", "--", "?"),
)
FLAGS = dict.fromkeys(["true", "yes", "y", "t", "x", "1", "1.0", "1,0"], True)
FLAGS |= dict.fromkeys(["false", "no", "n", "f", "", "0", "0.0", "0,0"], False)
# As Excel saves them in German, French, Spanish, Italian, Portuguese and Dutch.
FLAGS |= dict.fromkeys(["wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar"], True)
FLAGS |= dict.fromkeys(["falsch", "faux", "falso", "onwaar"], False)

_LONGEST_HEADING = 300


class Unit(NamedTuple):
    """Numbers are multiplied by `factor`. `kind` tells apart units that no factor converts."""

    name: str
    factor: float = 1.0
    kind: str = ""


class Across(NamedTuple):
    """A wide table has a column for each hour, question or the like, and none for the role.

    Each of its rows is read as a row for each heading that matches `pattern` as it is written.
    The role `key` then holds the heading, or the pattern's first group. If that role is a time,
    the heading is its time of day. The user may name the columns instead.
    """

    pattern: str
    key: str
    least: int = 2  # With fewer such headings, the table is not wide.


@dataclass(frozen=True)
class Column:
    """A column that a reader wants. Case, spaces, punctuation and a bracketed unit do not count.

    Its heading is the one that the user named, or the first that `patterns` find, or the role's
    own name, or one of `also`, or one that `mentions` a word. Only the role's own name is taken
    without a look at the values. An "auto" column holds numbers if most of its cells do, and
    otherwise text.
    """

    role: str
    kind: Literal["text", "number", "flag", "time", "auto"] = "text"
    also: tuple[str, ...] = ()
    required: bool = True
    heading: str = ""  # In place of all the others.
    occurrence: int | None = None  # Which of several equal headings, from 0.
    missing: tuple[str, ...] = ()  # Spellings of an empty cell, in lower case, such as `MISSING`.
    marks: str = ""  # A pattern for words in the place of numbers, such as Low. See `Table.marks`.
    whole: bool = False  # It holds counts, so 4,303 and 4.303 both mean 4303.
    # Each for all of a heading's `words`, with or without those in brackets. The best comes first.
    patterns: tuple[str, ...] = ()
    mentions: str = ""  # A pattern for any word of a heading, even one in brackets.
    unless: str = ""  # A pattern for a word that rules a heading out.
    fits: Callable[[list[str]], bool] | None = None  # A test of the first cells that are filled.
    many: bool = False  # Every heading of the best match has the role. See `Table.groups`.
    single: bool = False  # All rows must agree in it, as in a file that is about one person.
    across: Across | None = None
    # Patterns for the units that it may be in, or a function that finds one in a text.
    units: Mapping[str, Unit] | Callable[[str], Unit | None] | None = None
    only_units: bool = False  # Anything else in its heading's brackets, or its rows, is refused.
    unit: str = ""  # As the user gave it.
    unit_option: str = ""  # How they can, such as "--option price_unit=UNIT".
    within: tuple[float, float] | None = None  # It holds readings. See `Table.drop_impossible`.
    date_order: DateOrder | None = None  # Where neither the user nor any date settles it.


@lru_cache(2**16)
def _folded(heading: str) -> str:
    return unicodedata.normalize("NFKC", heading[:_LONGEST_HEADING])


@lru_cache(2**16)
def plain_key(heading: str) -> str:
    plain = re.sub(UNIT, "", _folded(heading).casefold())
    return re.sub(r"[\W_]+", "", re.sub("['\u2019\u2032]$", "next", plain.strip()))


@lru_cache(2**16)
def words(heading: str, with_unit: bool = False) -> str:
    """In lower case, with one space between: `DayAhead_Price [EUR]` gives `day ahead price`."""
    text = _folded(heading) if with_unit else re.sub(r"\[.*?\]|\(.*?\)", " ", _folded(heading))
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][A-Za-z])", " ", text)
    return re.sub(r"[\W_]+", " ", spaced.casefold()).strip()


def has_word(heading: str, pattern: str) -> bool:
    """Whether the pattern matches whole words of the heading, those in brackets included."""
    return bool(pattern and re.search(rf"\b(?:{pattern})\b", words(heading, with_unit=True)))


def headed(headings: Sequence[str], name: str) -> list[int]:
    """The columns that a user could mean by a name."""
    for spelling in (str.strip, lambda text: words(text, with_unit=True), plain_key):
        wanted = spelling(name)
        if wanted and (found := [i for i, h in enumerate(headings) if spelling(h) == wanted]):
            return found
    return []


def listed(headings: Sequence[str], names: str) -> list[int]:
    """The columns of `A,B,C`, or those from `FIRST..LAST`. None unless every name is there."""

    def run(text: str) -> list[int]:
        first, dots, last = text.partition("..")
        starts, ends = headed(headings, first), headed(headings, last)
        return [*range(starts[0], ends[-1] + 1)] if starts and ends else starts * (not dots)

    for runs in ([run(name) for name in names.split(",")], [run(names)]):
        if all(runs):
            return [*dict.fromkeys(place for places in runs for place in places)]
    return []


def ranked(headings: Sequence[str], column: Column) -> Iterator[list[int]]:
    """The columns whose headings suit a role, in groups of equals, the best first."""
    allowed = [i for i, heading in enumerate(headings) if not has_word(heading, column.unless)]
    spellings = [(i, {words(headings[i]), words(headings[i], True)}) for i in allowed]
    for pattern in map(re.compile, column.patterns):
        yield [i for i, both in spellings if any(map(pattern.fullmatch, both))]
    for names in ([column.role], column.also):
        wanted = {*map(plain_key, names)} - {""}
        yield [i for i in allowed if plain_key(headings[i]) in wanted]
    yield [i for i in allowed if has_word(headings[i], column.mentions)]


def is_number(cell: str) -> bool:
    return len(cell) < 100 and any(parse_number(cell, mark) is not None for mark in ".,")


def values_fit(column: Column, heading: str, cells: list[str]) -> bool:
    """By half of the first cells, so that a typo is still reported with its line."""
    filled = [cell for cell in cells if cell and cell.lower() not in column.missing]
    if not filled:
        return True
    if column.fits:
        return column.fits(filled)
    if column.kind not in ("number", "flag") or plain_key(heading) == plain_key(column.role):
        return True
    filled = [re.sub(UNIT_AFTER, r"\1", cell) for cell in filled] if column.units else filled
    fitting = (is_number(c) if column.kind == "number" else c.lower() in FLAGS for c in filled)
    return 2 * sum(fitting) >= len(filled)
