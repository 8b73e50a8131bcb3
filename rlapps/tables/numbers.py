"""A table's columns as numbers."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rlapps.errors import shown
from rlapps.tables.numerals import could_be_either, decimal_mark, parse_number
from rlapps.tables.source import role_key
from rlapps.tables.table import Table

Spelled = tuple[NDArray[np.int32], Any]  # Each row's place in an Arrow array of distinct texts.


def encoded(pieces: list[Any]) -> Spelled:
    """It empties `pieces`, to free their memory."""
    parts = [part for piece in pieces for part in getattr(piece, "chunks", [piece])]
    whole = (parts[0] if len(parts) == 1 else pa.concat_arrays(parts)).dictionary_encode()
    pieces.clear()
    return np.asarray(whole.indices), whole.dictionary


def ungrouped(counts: Any) -> Any:
    """Without marks between thousands. If all end in 000, those may be decimals, and they stay."""
    marked = counts.filter(pc.match_substring_regex(counts, "[.,]"))
    grouped = pc.all(pc.match_substring_regex(marked, r"^[1-9]\d{0,2}([.,]\d{3})+$")).as_py()
    if not grouped or pc.all(pc.ends_with(marked, "000")).as_py():
        return counts
    return pc.replace_substring_regex(counts, "[.,]", "")


def read_numbers(
    table: Table, spelled: Mapping[str, Spelled], lenient: set[str] | None = None
) -> None:
    """One decimal mark holds for the whole file, so any column can settle it for the others.

    In the `lenient` columns, a cell that holds no number at all becomes infinity.
    """
    marked = (
        values.filter(pc.match_substring_regex(values, r"^[^A-Za-z]*\d[.,]|^[-+]?[.,]\d"))
        for _, values in spelled.values()
    )
    mark = decimal_mark(text.as_py() for values in marked for text in values)
    # Programs write points, but a file with semicolons comes from a place that writes commas.
    points = mark == "." or (mark is None and table.layout.separator != ";")
    for role, (codes, values) in spelled.items():
        pattern = r"^-?\d{1,99}(\.\d*)?([eE][-+]?\d\d?)?$" if points else r"^-?\d{1,99}$"
        pattern = r"^-?\d{1,99}(,\d*)?$" if mark == "," else pattern
        simple = np.asarray(pc.match_substring_regex(values, pattern))
        parsed, plain = np.full(len(values), np.nan), values.filter(simple)
        plain = plain if points else pc.replace_substring(plain, ",", ".")
        parsed[simple] = np.asarray(plain.cast(pa.float64()))
        rest = zip(np.flatnonzero(~simple), values.filter(~simple).to_pylist(), strict=True)
        for code, text in ((code, text) for code, text in rest if text):
            cell = f"{table.label(role)} {shown(text)}"
            if mark is None and could_be_either(text) and not (points and "." in text):
                whole, decimal = re.sub("[.,]", "", text), text.replace(",", ".") + "0"
                table.refuse(
                    codes == code, f"{cell} is ambiguous. Write {whole} or {decimal}.", role
                )
            if len(text) < 400 and (number := parse_number(text, mark or ".")) is not None:
                parsed[code] = number
            elif len(text) < 400 and parse_number(text, "," if mark == "." else ".") is not None:
                why = f"as other numbers have {shown(mark)} for a decimal mark"
                table.refuse(codes == code, f"{cell} is not a number, {why}.", role)
            elif role in (lenient or ()):
                parsed[code] = np.inf
            else:
                table.refuse(codes == code, f"{cell} is not a number.{_way_out(table, role)}", role)
        table.numbers[role] = parsed[codes]


def _way_out(table: Table, role: str) -> str:
    if role not in table.columns or table.columns[role].heading:
        return ""
    return f" Mend the cell, or name another column with --column {role_key(role)}=NAME."
