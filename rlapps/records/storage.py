"""A set's stored form: a header in JSON, and then its rows as Parquet, a chunk at a time."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from rlapps.errors import UserError
from rlapps.records.digests import Records
from rlapps.spaces import Booleans

if TYPE_CHECKING:
    from sqlalchemy import URL

_FORMAT, _CHUNK_ROWS = 1, 2**18


class Part(NamedTuple):
    records: Records
    learned: Booleans  # The others were held out.


def _starts(rows: int) -> range:
    return range(0, max(rows, 1), _CHUNK_ROWS)


def chunks_of(header: Mapping[str, Any], parts: Sequence[Part]) -> Iterator[bytes]:
    import pyarrow as pa
    import pyarrow.parquet

    sizes = [len(_starts(len(part.records))) for part in parts]
    yield json.dumps({**header, "format": _FORMAT, "parts": sizes}).encode()
    for records, learned in parts:
        for first in _starts(len(records)):
            rows, file = slice(first, first + _CHUNK_ROWS), pa.BufferOutputStream()
            columns = records[rows].columns
            pyarrow.parquet.write_table(
                pa.table(columns | {"learned": learned[rows]}),
                file,
                compression="zstd",
                use_dictionary=[name for name in columns if name not in ("times", "ids")],
                use_byte_stream_split=["times"],
                dictionary_pagesize_limit=2**17,
            )
            yield file.getvalue().to_pybytes()


def _part_in(chunks: Iterable[bytes]) -> Part:
    import pyarrow as pa
    import pyarrow.parquet

    table = pa.concat_tables(pyarrow.parquet.ParquetFile(pa.BufferReader(c)).read() for c in chunks)
    columns = {name: table[name].to_numpy() for name in table.column_names}
    learned = columns.pop("learned")
    return Part(Records(**columns), learned)


@contextmanager
def database() -> Iterator["URL"]:
    """Where our own tables are. Their failures become a UserError."""
    from rlapps_registry.errors import RegistryError, redacted
    from rlapps_registry.locations import Locations

    try:
        yield Locations.from_environment().database
    except RegistryError as error:
        raise UserError(redacted(str(error))) from None


def read(id: str) -> tuple[dict[str, Any], tuple[Part, ...]] | None:
    from rlapps_registry import digests

    with database() as url:
        chunks = iter(digests.read(url, id))
    if (first := next(chunks, None)) is None:
        return None
    header = json.loads(first)
    if header["format"] > _FORMAT:
        raise UserError("A newer rlapps recorded what this policy learned from: upgrade.")
    return header, tuple(_part_in(islice(chunks, length)) for length in header["parts"])
