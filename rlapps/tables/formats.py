"""The kinds of file that hold a table. Each offers rows that could be its header, then the rest."""

import io
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache, cached_property, partial
from itertools import chain, islice
from pathlib import Path, PurePath
from typing import Any, NamedTuple, Protocol

import numpy as np
import orjson
import pyarrow as pa

from rlapps.errors import UserError
from rlapps.tables import delimited
from rlapps.tables.delimited import Piece, columns_of, record_at, trimmed
from rlapps.tables.shapes import are_units
from rlapps.tables.source import WORKBOOKS, file_of, is_parquet, require_data
from rlapps.tables.text import (
    ZIP_FAULTS,
    chosen_part,
    encoding_of,
    fault_at,
    open_bytes,
    open_text_as,
)

MOST_COLUMNS = 5000
SEPARATORS = ",;\t| "
_HEADER_WITHIN, _SAMPLE_ROWS, _HEADER_LINES = 200, 300, 20
_CELLS_AT_ONCE, _OBJECTS_AT_ONCE = 2_000_000, 20_000
_MOST_IN_MEMORY, _MOST_SHEET_CELLS = 2**30, 100_000_000

Record = dict[str, Any]
# It gives the record that an object stands for, or None to skip it. It may raise ValueError.
Translate = Callable[[Record], Record | None]


class Header(NamedTuple):
    """A row that could be the header."""

    line: int  # Its last.
    separator: str
    headings: list[str]
    sample: Callable[[int], list[str]]  # A column's first cells, as text.


class Part(Protocol):
    """Rows under one header. Most files have one part."""

    @property
    def counted_in(self) -> str: ...

    def headers(self) -> Iterator[Header]: ...

    def pieces(self, header: Header) -> Iterator[Piece]: ...


def _header(
    cells: list[str], line: int, separator: str, rows_from: Callable[[int], Iterator[list[str]]]
) -> Header:
    """It takes in the next row if that is a rule of dashes, or gives the columns' units."""
    headings, below = [" ".join(cell.split()) for cell in cells], rows_from(line)
    under = [cell.strip() for cell in next(below, [])]
    is_rule = re.fullmatch(r"[-=+:|]{3,}", "".join(under)) and "---" in "".join(under[:3])
    if is_rule or {*under} - {""} == {"-"}:
        line += 1
    elif are_units(under, islice(below, 20)):
        units = [re.sub(r"^[\[(]|[\])]$|^-$", "", cell) for cell in under] + [""] * len(headings)
        pairs, line = zip(headings, units, strict=False), line + 1
        headings = [f"{name} ({unit})" if unit and name else name for name, unit in pairs]

    @cache  # Few rows are looked at as headers for long enough to need it.
    def rows() -> list[list[str]]:
        return list(islice(rows_from(line), _SAMPLE_ROWS))

    def sample(place: int) -> list[str]:
        return [row[place].strip() if place < len(row) else "" for row in rows()]

    return Header(line, separator, headings, sample)


class _Delimited:
    counted_in = "line"

    def __init__(self, path: Path, encoding: str) -> None:
        self.path, self.encoding = path, encoding

    @cached_property
    def _first_lines(self) -> list[str]:
        with open_text_as(self.path, self.encoding) as file:
            lines = file.read(2**21).split("\n", _HEADER_WITHIN + _SAMPLE_ROWS)
            return lines[:-1] if len(lines) > _HEADER_WITHIN + _SAMPLE_ROWS else lines

    def _rows_from(self, separator: str, start: int) -> Iterator[list[str]]:
        return (record_at([line], 0, separator)[0] for line in self._first_lines[start:])

    def headers(self) -> Iterator[Header]:
        lines = self._first_lines
        for start, line in enumerate(lines[:_HEADER_WITHIN]):
            present = [each for each in SEPARATORS[:-1] if each in line]
            # A title that mentions the columns in a sentence is not a header split by spaces.
            # Nor is one heading with its unit.
            spaces = [] if re.search(r" [(\[]", line) else [" "]
            for separator in present or [",", *spaces] * bool(line.strip()):
                near = lines[start : start + _HEADER_LINES]
                cells, used = record_at(near, 0, separator)
                if used > len(near):
                    cells, used = record_at([line.replace('"', "")], 0, separator)
                rows = partial(self._rows_from, separator)
                yield _header(cells, start + used, separator, rows)

    def pieces(self, header: Header) -> Iterator[Piece]:
        with open_text_as(self.path, self.encoding) as file:
            for _ in range(header.line):
                file.readline()
            width = len(header.headings)
            yield from delimited.split(self.path, file, header.line + 1, header.separator, width)


def cell_text(value: Any) -> str:
    """A typed cell, as a program would write it to a CSV file."""
    if isinstance(value, float):
        return "" if value != value else repr(value).removesuffix(".0")
    if isinstance(value, dict | list):
        return orjson.dumps(value, default=str, option=orjson.OPT_NON_STR_KEYS).decode()
    if isinstance(value, timedelta):  # Excel's 24:00.
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def is_text(column: Any) -> bool:
    return not isinstance(column, list) and column.type == pa.string()


def as_text(column: Any) -> Any:
    """Any column of a piece, as Arrow text with no nulls."""
    if isinstance(column, list):
        return pa.array(map(cell_text, column), pa.string(), size=len(column))
    if pa.types.is_floating(column.type):
        column = pa.array(column.to_numpy(False), from_pandas=True)  # NaN is an empty cell.
    return column.cast(pa.string()).fill_null("")


class _Sheet:
    counted_in = "row"

    def __init__(self, sheet: Any, count: int | None = None) -> None:
        """Of its first `count` rows."""
        cells = sheet.to_python(skip_empty_area=False, nrows=count)
        self.rows = rows = [[*map(cell_text, row)] for row in cells]
        for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
            for row in rows[top + 1 : bottom + 1]:  # A cell merged downwards holds for each row.
                row[left : left + 1] = rows[top][left : left + 1]

    def headers(self) -> Iterator[Header]:
        for line, row in enumerate(self.rows[:_HEADER_WITHIN], 1):
            if any(row):
                yield _header(row, line, ",", lambda start: islice(self.rows, start, None))

    def pieces(self, header: Header) -> Iterator[Piece]:
        if rows := self.rows[header.line :]:
            lines = np.arange(len(rows), dtype=np.int32) + header.line + 1
            yield Piece(lines, columns_of(rows, len(header.headings)), True)


def _require_small_sheets(path: Path, contents: io.BytesIO) -> None:
    """A sheet is read as a full grid, so one far cell could take all memory."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(contents) as archive:
        if sum(member.file_size for member in archive.infolist()) > 2 * _MOST_IN_MEMORY:
            raise UserError(f"{path} is over the limit of 2 GB unpacked. Save the sheet as CSV.")
        for name in (name for name in archive.namelist() if "worksheets/" in name):
            with archive.open(name) as sheet:
                found = re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', sheet.read(4096))
            width = sum(26**i * (c - 64) for i, c in enumerate(found[1][::-1])) if found else 0
            if found and width * int(found[2]) > _MOST_SHEET_CELLS:
                raise UserError(
                    f"A sheet of {path} reaches to {(found[1] + found[2]).decode()}, over the "
                    f"limit of {_MOST_SHEET_CELLS:,} cells. Delete the far rows and columns."
                )
    contents.seek(0)


def _sheet(path: Path, contents: io.BytesIO, suits: Callable[[Part], bool] | None) -> _Sheet:
    """The one that was named, or the only one that is filled, or the only one that `suits`."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    file, wanted = file_of(path)
    wanted = wanted if file.suffix.lower() in WORKBOOKS else file_of(Path(wanted))[1]
    try:
        _require_small_sheets(path, contents)
        book = CalamineWorkbook.from_filelike(contents)
        names, load = book.sheet_names, partial(book.get_sheet_by_name, load_merged_cells=True)
        if not wanted and len(names) > 1:
            visible = (
                s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible
            )
            names = [name for name in visible if load(name).height]
        if not wanted and len(names) > 1 and suits:
            top = _HEADER_WITHIN + _SAMPLE_ROWS
            names = [name for name in names if suits(_Sheet(load(name), top))] or names
        return _Sheet(load(chosen_part(file, "sheet", wanted, names)))
    except UserError:
        raise
    except (CalamineError, *ZIP_FAULTS) as error:
        raise UserError(f"{file} cannot be read as a workbook: {error}") from None


def filled_sheets(path: Path) -> list[str]:
    """The visible sheets of a workbook that have more than a header. None if it is damaged."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    with open_bytes(path, _MOST_IN_MEMORY) as stream:
        contents = io.BytesIO(stream.read())
    with suppress(CalamineError, *ZIP_FAULTS):
        _require_small_sheets(path, contents)
        book = CalamineWorkbook.from_filelike(contents)
        visible = (s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible)
        if len(book.sheet_names) > 1:
            load = partial(book.get_sheet_by_name, load_merged_cells=False)
            return [name for name in visible if load(name).height > 1]
    return []


def _plain(column: Any) -> Any:
    """Text is trimmed, and has no nulls."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_nested(column.type):
        return column.to_pylist()
    if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):
        return as_text(
            [cell and cell.decode(errors="backslashreplace") for cell in column.tolist()]
        )
    if isinstance(column.type, pa.BaseExtensionType) or pa.types.is_fixed_size_binary(column.type):
        return as_text(column.to_pylist())
    if column.type in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        return trimmed(as_text(column))
    return column


class Typed:
    """Columns that came with their names, from Parquet or from a reader of another format."""

    def __init__(self, names: list[str], pieces: Iterator[Piece], counted_in: str = "row") -> None:
        self.names, self.counted_in = names, counted_in
        self.first, self.rest = list(islice(pieces, 1)), pieces

    def headers(self) -> Iterator[Header]:
        def sample(place: int) -> list[str]:
            cells = (as_text(piece.cells[place][:_SAMPLE_ROWS]) for piece in self.first)
            return [cell for part in cells for cell in part.to_pylist()]

        line = int(self.first[0].lines[0]) if self.first and self.counted_in == "line" else 0
        yield Header(line, ",", [name.strip() for name in self.names], sample)

    def pieces(self, header: Header) -> Iterator[Piece]:
        return chain(self.first, self.rest)


def _numbered(path: Path, batches: Iterator[Any], count: int) -> Iterator[Piece]:
    first = 1
    with _parquet_errors(path):
        for batch in filter(len, batches):
            batch.validate(full=True)  # Nothing else checks that its text is UTF-8.
            rows, first = np.arange(first, first + len(batch), dtype=np.int32), first + len(batch)
            yield Piece(rows, [*map(_plain, batch.columns)], first > count)


def in_memory(path: Path, table: Any) -> Typed:
    batches = iter(table.combine_chunks().to_batches())
    return Typed(table.schema.names, _numbered(path, batches, len(table)))


@contextmanager
def _parquet_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise UserError(f"{path} is damaged, or is not Parquet: {error}") from None


def _rows_at_once(schema: Any) -> int:
    return min(_CELLS_AT_ONCE // max(len(schema), 1), 250_000)


def _parquet(path: Path, contents: Any) -> Typed:
    import pyarrow.parquet as pq

    with _parquet_errors(path):
        file = pq.ParquetFile(contents, pre_buffer=False)  # Or it would hold the whole file.
        batches = file.iter_batches(_rows_at_once(file.schema_arrow), use_threads=False)
        return Typed(file.schema_arrow.names, _numbered(path, batches, file.metadata.num_rows))


def parquet_parts(folder: Path) -> list[Path]:
    """In order, with part-2 before part-10. Names that start with _ or . are not data."""
    if (folder / "_delta_log").exists():
        raise UserError(
            f"{folder} is a Delta table, whose files include deleted rows. Export it to Parquet."
        )
    parts = [
        part
        for part in folder.rglob("*")
        if part.is_file() and not any(name[0] in "._" for name in part.relative_to(folder).parts)
    ]
    return sorted(parts, key=lambda p: re.sub(r"\d+", lambda n: n[0].zfill(20), str(p)))


def _parquet_folder(folder: Path) -> Typed:
    import pyarrow.dataset as ds

    if not (parts := parquet_parts(folder)):
        raise UserError(f"{folder} is a folder with no Parquet files in it.")
    with _parquet_errors(folder):
        # Folders such as day=3 give a column, which stays text as it is written.
        keys = [
            name.partition("=")[0] for name in parts[0].relative_to(folder).parts if "=" in name
        ]
        named = pa.schema([(key, pa.string()) for key in keys])
        opened = partial(
            ds.dataset,
            [*map(str, parts)],
            partitioning=ds.partitioning(named, flavor="hive"),
            partition_base_dir=str(folder),
        )
        own = [fragment.physical_schema for fragment in opened(schema=named).get_fragments()]
        schema = pa.unify_schemas(own, promote_options="permissive")
        schema = pa.schema([*schema, *(key for key in named if key.name not in schema.names)])
        dataset, size = opened(schema=schema), _rows_at_once(schema)
        batches = dataset.to_batches(
            batch_size=size,
            batch_readahead=1,
            fragment_readahead=1,
            fragment_scan_options=ds.ParquetFragmentScanOptions(pre_buffer=False),
        )
        return Typed(schema.names, _numbered(folder, _joined(batches, size), dataset.count_rows()))


def _joined(batches: Iterator[Any], size: int) -> Iterator[Any]:
    """Thousands of small parts would each cost as much as a large one."""
    waiting: list[Any] = []
    for batch in batches:
        waiting.append(batch)
        if sum(map(len, waiting)) >= size // 2 or len(waiting) >= 1000:
            yield pa.concat_batches(waiting)
            waiting = []
    if waiting:
        yield pa.concat_batches(waiting)


def _json_lines(path: Path, encoding: str) -> Iterator[tuple[int, Any]]:
    with open_text_as(path, encoding) as file:
        for number, line in enumerate(file, 1):
            try:
                if not line.isspace():
                    yield number, orjson.loads(line)
            except orjson.JSONDecodeError as error:
                cause = f"it is not JSON ({error.msg}). Each line must be one whole object."
                raise fault_at(path, number, cause) from None


def _json_array(path: Path, encoding: str) -> Iterator[tuple[int, Any]]:
    with open_text_as(path, encoding, _MOST_IN_MEMORY // 4) as file:
        try:
            return enumerate(orjson.loads(file.read()), 1)
        except orjson.JSONDecodeError as error:
            raise fault_at(path, error.lineno, f"it is not JSON ({error.msg}).") from None


def _objects(
    path: Path, values: Iterator[tuple[int, Any]], translate: Translate, counted_in: str
) -> Iterator[Part]:
    """A later object may have keys that no earlier one had, so each batch is a part."""

    def records() -> Iterator[tuple[int, Record]]:
        for number, value in values:
            try:
                if not isinstance(value, dict):
                    raise ValueError("it is not an object.")
                record = translate(value)
            except ValueError as error:
                raise UserError(f"{path}, {counted_in} {number}: {error}") from None
            if record is not None:
                yield number, record

    numbered, keys = records(), dict[str, Any]()
    while batch := list(islice(numbered, _OBJECTS_AT_ONCE)):
        lines, objects = zip(*batch, strict=True)
        for record in objects:
            keys.update(record)
        if len(keys) > MOST_COLUMNS:
            raise UserError(f"{path} has more than the limit of {MOST_COLUMNS:,} different keys.")
        cells = [_json_column([record.get(key) for record in objects]) for key in keys]
        yield Typed(list(keys), iter([Piece(np.array(lines, np.int32), cells)]), counted_in)


def _json_column(values: list[Any]) -> Any:
    kinds = set(map(type, values)) - {type(None)}
    if kinds & {list, dict}:
        return values
    if kinds <= {int, float} and max(map(abs, filter(None, values)), default=0) < 2**53:
        return pa.array(values, pa.float64())
    return _plain(pa.array([v if v is None else str(v) for v in values], pa.string()))


def parts_of(
    path: Path,
    translate: Translate = lambda record: record,
    suits: Callable[[Part], bool] | None = None,
) -> Iterator[Part]:
    require_data(path)
    file, _ = file_of(path)
    if file.is_dir():
        yield _parquet_folder(file)
        return
    if is_parquet(file):
        yield _parquet(path, str(file))
        return
    with open_bytes(path) as stream:
        suffix = PurePath(stream.raw.name).suffix.lower()  # type: ignore[attr-defined]
    if suffix in (*WORKBOOKS, ".parquet"):
        with open_bytes(path, _MOST_IN_MEMORY) as stream:
            contents = io.BytesIO(stream.read())
        yield _parquet(path, contents) if suffix == ".parquet" else _sheet(path, contents, suits)
        return
    encoding = encoding_of(path)
    with open_text_as(path, encoding) as text:
        opening = text.read(4096)
    if re.match(r'\s*\{\s*["}]', opening):
        yield from _objects(path, _json_lines(path, encoding), translate, "line")
    elif re.match(r"\s*\[\s*\{", opening):
        yield from _objects(path, _json_array(path, encoding), translate, "object")
    elif opening.count("\0") > len(opening) / 500:
        raise UserError(f"{path} is not text, Parquet or a workbook. Save it as CSV or .xlsx.")
    else:
        yield _Delimited(path, encoding)


def typed_rows(path: Path, max_bytes: int) -> list[list[str]] | None:
    """All rows of a small workbook or Parquet file, headings included. None for a text file."""
    file, _ = file_of(path)
    if file.is_file() and file.stat().st_size > max_bytes:
        raise UserError(f"{path} is over the limit of {max_bytes / 2**20:,.0f} MB for such a file.")
    part = next(parts_of(path), None)
    if not isinstance(part, Typed):
        return part.rows if isinstance(part, _Sheet) else None
    rows, header = [part.names], next(part.headers())
    for piece in part.pieces(header):
        rows += map(list, zip(*(as_text(cells).to_pylist() for cells in piece.cells), strict=True))
        if len(rows) * len(part.names) > max_bytes:
            raise UserError(f"{path} is over the limit of {max_bytes:,} cells for such a table.")
    return rows
