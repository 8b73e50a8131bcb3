"""Taking out what is no data, or is not wanted: empty rows, totals, a footer, and --where."""

import logging
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rlapps.errors import UserError, shown
from rlapps.tables.columns import MISSING, headed, is_number
from rlapps.tables.delimited import Piece
from rlapps.tables.layout import Layout
from rlapps.tables.parts import as_text, is_text
from rlapps.tables.shapes import Shapes
from rlapps.tables.source import Choices, Reading

log = logging.getLogger(__name__)

_SUM = (
    r"(?:grand ?|sub[ -]?|overall )?totals?|sum|(?:gesamt|zwischen)?summe|gesamt(?:ergebnis)?"
    r"|total g[eé]n[eé]ral|totale|totaal"
)
_MEAN = (
    r"(?:overall |group )?(?:average|mean)|(?:gesamt|gruppen)?durchschnitt"
    r"|moyenne(?: globale| du groupe)?|(?:promedio|m[eé]dia) (?:ge(?:ne)?rale?|del grupo)"
)
_SUMMARY = rf"(?i)^(?:{_SUM}|{_MEAN}|all|overall)(?:\s*:|\s+\(|$)"
_SUMMARY += rf"|^(?:{_SUM}) (?:for|of|-)\s|\s(?:{_SUM})$"
_STATISTIC = (
    rf"{_MEAN}|avg|mittelwert|median|(?:row )?count|anzahl|n|variance"
    r"|sd|std|std?\.? ?dev|standard deviation|standardabweichung"
)
# Max is also a name, so these count only beside one of the above.
_BESIDE = rf"{_SUM}|min(?:imum)?|max(?:imum)?|\d\d?%"
_LAST_ROWS, _FOOTER_WITHIN, _LISTED = 3, 100, 30


def listing(values: Sequence[str]) -> str:
    more = ", and more" if len(values) > _LISTED else ""
    return ", ".join(map(shown, values[:_LISTED])) + more


def _is_empty(column: Any) -> NDArray[np.bool_]:
    if isinstance(column, list):
        return np.array([cell is None for cell in column], bool)
    return np.asarray(pc.equal(column, "") if is_text(column) else column.is_null(nan_is_null=True))


def _comparable(texts: Any) -> Any:
    return pc.replace_substring_regex(pc.utf8_lower(texts), r"^(-?\d+)\.0$", r"\1")


def _rows(cells: list[Any], rows: NDArray[Any]) -> list[tuple[str, ...]]:
    columns = ([c[i] for i in rows] if isinstance(c, list) else c.take(rows) for c in cells)
    return list(zip(*(as_text(column).to_pylist() for column in columns), strict=True))


def _dividers(piece: Piece, kept: NDArray[np.bool_]) -> list[int]:
    """A rule of dashes, perhaps with the next section's title, as Medtronic's CareLink writes."""
    if not piece.cells or not is_text(piece.cells[0]):
        return []
    rules = (pc.starts_with(piece.cells[0], rule) for rule in ("-----", "```"))
    return np.flatnonzero(pc.or_(*rules)).tolist()


def _unnamed(cells: list[Any], rows: list[int]) -> list[int]:
    """Less rows with nothing but a name that another column has, such as a state with no exit."""

    def is_name(row: tuple[str, ...]) -> bool:
        filled = [*filter(None, row)]
        others = (c for c, cell in zip(cells, row, strict=True) if not cell and is_text(c))
        return len(filled) == 1 and any(pc.index(c, filled[0]).as_py() >= 0 for c in others)

    if not (last := rows[-_FOOTER_WITHIN:]):
        return rows
    names = {
        i for i, row in zip(last, _rows(cells, np.array(last, int)), strict=True) if is_name(row)
    }
    return [row for row in rows if row not in names]


class Sieve:
    """For one file."""

    def __init__(self, reading: Reading, choices: Choices, footer: str, counted_in: str) -> None:
        self.reading, self.choices = reading, choices
        self.footer, self.counted_in = footer, counted_in
        self.values: dict[str, dict[str, None]] = {}  # Some of those in each column of --where.
        self.matched: dict[str, set[str]] = {}
        self.firsts: dict[str, int] = {}  # The first line that was left out for each reason.
        self.mended: list[int] = []

    def sifted(self, piece: Piece, layout: Layout) -> Piece:
        cells, kept = piece.cells, ~self._blank(piece, layout)
        self.reading.rows += int(kept.sum())
        self.mended += piece.mended
        for why, find in (
            ("that divide sections", _dividers),
            ("in the footer", self._footer),
            ("that sum up others", self._summaries),
        ):
            self._leave_out(piece, kept, _unnamed(cells, find(piece, kept)), why)
        for row in (row for row in piece.too_wide if kept[row]):
            hint = " Is a decimal comma unquoted?" if layout.separator == "," else ""
            raise UserError(
                f"{self.reading.path}, line {piece.lines[row]}: it has {piece.too_wide[row]} "
                f"cells, and the header has {len(cells)}.{hint}"
            )
        for name, wanted in self.choices.where.items():
            others = self._others(name, wanted, cells, layout, kept)
            self._leave_out(piece, kept, others, f"with another {name}")
        if kept.all():
            return piece
        rows = np.flatnonzero(kept)
        cells = [[c[i] for i in rows] if isinstance(c, list) else c.take(rows) for c in cells]
        return Piece(piece.lines[rows], cells, piece.is_last)

    def _leave_out(self, piece: Piece, kept: NDArray[np.bool_], rows: Any, why: str) -> None:
        if len(rows := np.asarray(rows, np.int64)[kept[rows]]):
            self.reading.left_out[why] += len(rows)
            self.firsts.setdefault(why, int(piece.lines[rows.min()]))
            kept[rows] = False

    def _blank(self, piece: Piece, layout: Layout) -> NDArray[np.bool_]:
        """Empty rows, and the header where it comes again."""
        empty, heading = np.ones((2, len(piece.lines)), bool)
        empty[list(piece.too_wide)] = False
        for column, name in zip(piece.cells, layout.headings, strict=True):
            if empty.any():
                empty &= _is_empty(column)
            if heading.any():
                heading &= is_text(column) and np.asarray(pc.equal(column, name))
        blank: NDArray[np.bool_] = empty | heading
        return blank

    def _footer(self, piece: Piece, kept: NDArray[np.bool_]) -> list[int]:
        """Last lines of prose, such as a legend or a source, with nothing that a row has."""
        found: list[int] = []
        if self.footer and is_text(first := piece.cells[0]):
            named = pc.match_substring_regex(first, f"(?i)^(?:{self.footer})")
            found += np.flatnonzero(named).tolist()
        rows, width = np.flatnonzero(kept), len(piece.cells)
        if not piece.is_last or width < 2 or not all(map(is_text, piece.cells)):
            return found
        last = rows[-_FOOTER_WITHIN:]
        texts = _rows(piece.cells, rows[-5 * _FOOTER_WITHIN :])
        full = [row for row in texts if 2 * sum(map(bool, row)) > width] or texts[: len(texts) // 2]
        shapes = Shapes(full)
        for row, cells in zip(last[::-1].tolist(), texts[::-1], strict=False):
            filled = [cell for cell in cells if cell]
            apart = row > 0 and not kept[row - 1] and kept[:row].any()
            if not (any(shapes.types) or apart) or (row not in found and shapes.is_row(cells)):
                break
            is_prose = any(re.search(r"[\w:]\s+\S|:$|^[#*`=_-]", cell) for cell in filled)
            is_odd = len(filled) < width or row in piece.too_wide or filled[0].endswith(":")
            if not is_odd or shapes.agreeing(cells) or not (is_prose or len(filled) == 1):
                break
            if len(filled) == 1 and not is_prose and not apart:
                break
            found.append(row)
        return sorted(set(found))

    def _summaries(self, piece: Piece, kept: NDArray[np.bool_]) -> list[int]:
        """Rows labelled Total or the like. Where ordinary rows have that label, it is a name."""
        count, found = len(kept), list[int]()
        last = np.flatnonzero(kept)[-_LAST_ROWS:] if piece.is_last else np.zeros(0, np.int64)
        gaps = np.zeros(count, bool)
        for column in piece.cells:
            empty = _is_empty(column) & kept
            if empty.sum() <= 0.4 * kept.sum():
                gaps |= empty
        suspects = np.union1d(np.flatnonzero(gaps), last)
        for place, column in enumerate(piece.cells):
            if not is_text(column):
                continue
            looked = column if place == 0 or count < 10_000 else column.take(suspects)
            labels = looked.filter(pc.match_substring_regex(looked, _SUMMARY)).unique()
            for label in labels.to_pylist()[:1000]:
                rows = np.flatnonzero(np.asarray(pc.equal(column, label)) & kept)
                if len(rows) and self._sum_up(piece, place, rows, gaps, last, kept):
                    found += rows.tolist()
        found += _statistics(piece, kept)
        return sorted({*found, *(() if found else _unlabelled_total(piece, kept))})

    def _sum_up(
        self,
        piece: Piece,
        place: int,
        rows: NDArray[Any],
        gaps: NDArray[np.bool_],
        last: NDArray[Any],
        kept: NDArray[np.bool_],
    ) -> bool:
        """Whether the rows with one label differ from data as totals do."""
        others = kept.copy()
        others[rows] = False
        if others.sum() < 2 * len(rows):
            return False
        labelled, sample = _rows(piece.cells, rows[:50]), np.flatnonzero(others)[:500]
        shapes, label = Shapes(_rows(piece.cells, sample)), labelled[0][place]
        # A note such as "total" in a column of remarks sums nothing up.
        if any(shapes.agreeing(cells[:place]) and shapes.types[place] == "" for cells in labelled):
            dated = any(shapes.types[i] and cells[i] for cells in labelled for i in range(place))
            if dated or not shapes.is_usually_filled(place):
                return False

        def lacks(cell: str, i: int) -> bool:
            is_filler = cell.lower() in MISSING and not shapes.columns[i][cell.casefold()]
            return (not cell or is_filler) and shapes.is_usually_filled(i)

        lacking = all(any(lacks(cell, i) for i, cell in enumerate(row)) for row in labelled)
        is_plain = bool(re.fullmatch(rf"(?i)(?:{_SUM})\s*:?", label))
        is_apart = gaps[rows].all() or rows[0] in last
        if lacking and is_apart and (is_plain or len(rows) > 1 or shapes.agreeing(labelled[0])):
            return True
        if shapes.types[place] or (is_plain and _add_up(piece, rows, others, 0)):
            return True
        # Alone at the end, unless its other names are those of data. A long file's sum is unknown.
        names = [i for i, kind in enumerate(shapes.types) if not kind and i != place]
        is_data = names and all(shapes.columns[i][labelled[0][i].casefold()] for i in names)
        return is_plain and [*rows] == [*last[-1:]] and others.sum() >= 20 and not is_data

    def _others(
        self, name: str, wanted: Sequence[str], cells: list[Any], layout: Layout, kept: Any
    ) -> Any:
        found = headed(layout.headings, name) or [layout.positions.get(name, -1)]
        if found[0] < 0:
            return []
        self.reading.obeyed.add(("where", name))
        if not wanted:
            return []
        column = as_text(cells[found[0]]).dictionary_encode()
        codes, values = np.asarray(column.indices), _comparable(column.dictionary)
        present, asked = np.unique(codes[kept]), _comparable(pa.array(wanted, pa.string()))
        seen = self.values.setdefault(name, {})
        if len(seen) <= _LISTED:
            seen |= dict.fromkeys(column.dictionary.take(present[: _LISTED + 1]).to_pylist())
        hits = pc.is_in(asked, values.take(present)).to_pylist()
        self.matched.setdefault(name, set()).update(
            w for w, h in zip(wanted, hits, strict=True) if h
        )
        return np.flatnonzero(~np.asarray(pc.is_in(values, asked))[codes])

    def require_columns(self, layout: Layout) -> None:
        """Before any row is read."""
        for name in self.choices.where:
            absent = not headed(layout.headings, name) and name not in layout.positions
            if absent and self.choices.insists_on("where", name):
                raise UserError(
                    f"{self.reading.path} has no column {shown(name)} for --where. "
                    f"It has {listing([*filter(None, layout.headings)])}."
                )

    def finish(self) -> None:
        path, notes = self.reading.path, list[str]()
        for name, wanted in self.choices.where.items():
            if ("where", name) not in self.reading.obeyed and self.choices.several_files:
                notes.append(
                    f"{path.name} has no column {shown(name)}, so --where keeps all of it."
                )
            lacking = [value for value in wanted if value not in self.matched.get(name, wanted)]
            if lacking and (len(lacking) == len(wanted) or not self.choices.several_files):
                raise UserError(
                    f"No row of {path} has {name}={shown(lacking[0])}. For --where, it has "
                    f"{listing(sorted(self.values[name]))}."
                )
        for why, line in self.firsts.items():
            if not why.startswith(("with another", "that divide")):
                count, place = self.reading.left_out[why], f"{self.counted_in} {line}"
                log.warning("Left out %d row(s) of %s %s, from %s.", count, path.name, why, place)
        if self.mended:
            lines = ", ".join(map(str, self.mended[:5])) + (", ..." * (len(self.mended) > 5))
            notes.append(f"Ignored a stray quote in {path.name}, on line(s) {lines}.")
        for note in notes:
            self.reading.notes.append(note)
            log.warning(note)


def _numbers(column: Any) -> NDArray[np.float64]:
    texts = pc.replace_substring_regex(as_text(column), r"[^\d.,-]", "")
    texts = pc.replace_substring(pc.replace_substring_regex(texts, r",(\d{3})", r"\1"), ",", ".")
    plain = pc.match_substring_regex(texts, r"^-?\d{1,30}(\.\d*)?$")
    return np.asarray(pc.if_else(plain, texts, "0").cast(pa.float64()))


def _add_up(piece: Piece, rows: NDArray[Any], others: NDArray[np.bool_], least: int) -> bool:
    """Whether, in some column, the rows hold the sum of the others, and `least` times any one."""
    for numbers in map(_numbers, piece.cells):
        added, parts = numbers[rows].sum(), numbers[others]
        is_large = np.count_nonzero(parts) > 1 and abs(added) >= least * abs(parts).max()
        if is_large and np.isclose(parts.sum(), added, rtol=1e-3):
            return True
    return False


def _unlabelled_total(piece: Piece, kept: NDArray[np.bool_]) -> list[int]:
    """A last row that is unlike the others and holds their sum, whatever its label's language."""
    rows = np.flatnonzero(kept)
    if not piece.is_last or len(rows) <= 10 or not all(map(is_text, piece.cells)):
        return []
    *above, last = _rows(piece.cells, rows[-300:])
    shapes, others = Shapes(above), kept & (np.arange(len(kept)) != rows[-1])
    is_odd = not shapes.is_row(last) or shapes.has_strange_name(last, -1)
    is_odd |= any(not cell and shapes.is_usually_filled(i) for i, cell in enumerate(last))
    return [int(rows[-1])] if is_odd and _add_up(piece, rows[-1:], others, 3) else []


def _statistics(piece: Piece, kept: NDArray[np.bool_]) -> list[int]:
    """Last rows that have only a label such as Count or Median, and numbers."""
    if not piece.is_last or not all(map(is_text, piece.cells)):
        return []
    rows, labels = np.flatnonzero(kept)[-300:], list[tuple[int, str]]()
    end = len(rows)
    while end > 10 and (label := _statistic_label(_rows(piece.cells, rows[end - 1 : end])[0])):
        labels.append(label)
        end -= 1
    if not any(re.fullmatch(rf"(?i)(?:{_STATISTIC})\W*", name) for _, name in labels):
        return []
    shapes, first = Shapes(_rows(piece.cells, rows[:end])), int(rows[end])
    for place, name in labels:
        # Where a row is only its own name and numbers, as for skills, Median may be one of them.
        others = (i for i in range(len(piece.cells)) if i != place)
        has_more = any(not shapes.types[i] and shapes.is_usually_filled(i) for i in others)
        names = piece.cells[place][:first]
        repeats = 2 * pc.count_distinct(names).as_py() <= first
        if pc.index(names, name).as_py() >= 0 or not (shapes.types[place] or repeats or has_more):
            return []
    return [int(row) for row in rows[end:]]


def _statistic_label(cells: Sequence[str]) -> tuple[int, str] | None:
    filled = [(i, cell) for i, cell in enumerate(cells) if cell.lower() not in ("", *MISSING)]
    if len(filled) < 2 or not all(is_number(cell) for _, cell in filled[1:]):
        return None
    return filled[0] if re.fullmatch(rf"(?i)(?:{_STATISTIC}|{_BESIDE})\W*", filled[0][1]) else None
