"""Parquet files, folders of them, and Arrow tables in memory."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from rlapps.errors import UserError
from rlapps.tables.delimited import Piece
from rlapps.tables.parts import (
    Typed,
    plain_column,
)

_CELLS_AT_ONCE = 2_000_000


def _numbered(path: Path, batches: Iterator[Any], count: int) -> Iterator[Piece]:
    first = 1
    with _parquet_errors(path):
        for batch in filter(len, batches):
            batch.validate(full=True)  # Nothing else checks that its text is UTF-8.
            rows, first = np.arange(first, first + len(batch), dtype=np.int32), first + len(batch)
            yield Piece(rows, [*map(plain_column, batch.columns)], first > count)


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


def read_parquet(path: Path, contents: Any) -> Typed:
    import pyarrow.parquet as pq

    with _parquet_errors(path):
        file = pq.ParquetFile(contents, pre_buffer=False)  # Or it would hold the whole file.
        batches = file.iter_batches(_rows_at_once(file.schema_arrow), use_threads=False)
        return Typed(file.schema_arrow.names, _numbered(path, batches, file.metadata.num_rows))


def _files_in(folder: Path) -> list[Path]:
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


def read_parquet_folder(folder: Path) -> Typed:
    import pyarrow.dataset as ds

    if not (parts := _files_in(folder)):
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
