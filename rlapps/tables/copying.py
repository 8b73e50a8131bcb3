"""Writing a data frame, or what a database query returns, to a Parquet file."""

import re
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from rlapps.errors import UserError, require_extra, shown, unknown
from rlapps.tables.parts import as_text

if TYPE_CHECKING:
    import sqlalchemy as sa

_ROWS_AT_ONCE = 50_000
_SELECT = re.compile(r"(?is)\s*\(*\s*(select|with)\b")


def _column(values: Any) -> Any:
    """Objects of mixed types become text."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return as_text([None if value is None or value != value else value for value in values])


def _from_pandas(frame: Any) -> Any:
    """An index that has a name, or holds times or labels, is a column like any other."""
    index = frame.index
    if any(index.names) or index.dtype.kind not in "iu":
        frame = frame.reset_index(allow_duplicates=True)
        if not any(index.names):
            frame = frame.rename(columns={frame.columns[0]: "time" * (index.dtype.kind == "M")})
    names = [" ".join(map(str, n)).strip() if isinstance(n, tuple) else str(n) for n in frame]
    columns = [_column(frame.iloc[:, i]) for i in range(len(names))]
    return pa.Table.from_arrays(columns, names)


def write_frame(frame: Any, path: Path) -> None:
    """A pandas, Polars or Arrow table, or anything else that offers an Arrow stream."""
    try:
        if hasattr(frame, "collect_schema") and hasattr(frame, "collect"):
            frame = frame.collect()
        table = _from_pandas(frame) if hasattr(frame, "iloc") else pa.table(frame)
        pq.write_table(table.replace_schema_metadata(), path, row_group_size=250_000)
    except (pa.ArrowException, TypeError, AttributeError) as error:
        raise UserError(f"This {type(frame).__name__} cannot be read as a table: {error}") from None


class Query(NamedTuple):
    """`URL#TABLE` or `URL#SELECT ...`."""

    address: str
    wanted: str

    @classmethod
    def of(cls, text: str) -> "Query":
        # A # in a password comes before the @ of the address, and an @ in a query after a space.
        found = re.fullmatch(r"(?s)((?:\S*@)?[^#]*)#?(.*)", text)
        assert found is not None
        return cls(found[1], found[2].strip())

    @property
    def name(self) -> str:
        return "query" if _SELECT.match(self.wanted) else self.wanted

    def hiding_secrets(self, text: str) -> str:
        """A driver may quote any piece of a password that it split wrongly."""
        found = re.findall(
            r"://[^/:@]*:(.*)@|(?i:pass\w*|pwd|token)(?:=|%3D)([^&;]+)", self.address
        )
        secrets = {
            spelling for pair in found for each in pair for spelling in (each, unquote(each))
        }
        secrets |= {piece for secret in secrets for piece in re.split("[@/:#?]", secret)}
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
        return text


def _url(query: Query) -> "sa.URL":
    import sqlalchemy as sa

    url = sa.make_url(query.address)
    if "@" in (url.host or ""):
        raise UserError("In the database's address, write an @ in the password as %40.")
    if url.get_backend_name() == "sqlite" and not Path(url.database or "").is_file():
        raise UserError(f"There is no database at {url.database}.")  # SQLite would make one.
    if url.drivername in ("postgres", "postgresql"):
        if not find_spec("psycopg2"):
            require_extra("postgres", "psycopg")
        driver = "psycopg" if find_spec("psycopg") else "psycopg2"
        waiting = {"connect_timeout": "10", **url.query}
        return url.set(drivername=f"postgresql+{driver}", query=waiting)
    return url


def _result(connection: "sa.Connection", wanted: str) -> "sa.CursorResult[Any]":
    """In a transaction that is never committed, and that cannot write where that can be said."""
    import sqlalchemy as sa

    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA query_only = ON")
    elif connection.dialect.name == "postgresql":
        connection.execution_options(postgresql_readonly=True)
    streamed = {"stream_results": True, "yield_per": _ROWS_AT_ONCE}
    if _SELECT.match(wanted):
        options = {**streamed, "no_parameters": True}
        return connection.exec_driver_sql(wanted.rstrip("; \n"), execution_options=options)
    schema, _, name = wanted.rpartition(".")
    inspector = sa.inspect(connection)
    names = inspector.get_table_names(schema or None) + inspector.get_view_names(schema or None)
    alike = [each for each in names if each.lower() == name.lower()]
    if not name:
        example = f"#{names[0]}" if names else "#TABLE"
        raise UserError(
            f'Add a table or a query to the address, as in {example} or "#SELECT ...". '
            f"The database has: {', '.join(names[:30]) or 'no table'}."
        )
    if not alike:
        raise unknown("table", name, names, "A query must start with SELECT or WITH.")
    name = name if name in alike else alike[0]
    # Rows have no order of their own, and in a log with no times the order is the time.
    keys = inspector.get_pk_constraint(name, schema or None)["constrained_columns"]
    is_serial = len(keys) == 1 and any(
        column["name"] == keys[0] and isinstance(column["type"], sa.Integer)
        for column in inspector.get_columns(name, schema or None)
    )
    table = sa.table(name, schema=schema or None)
    select = sa.select(sa.text("*")).select_from(table).order_by(*map(sa.column, keys[:is_serial]))
    return connection.execute(select, execution_options=streamed)


def _as_texts(values: Sequence[Any]) -> Any:
    """A column's type may show only in a later chunk, so all is text, as in a CSV export."""
    is_plain = set(map(type, values)) - {type(None)} in ({int}, {float}, {str}, {bool})
    return as_text(_column(values) if is_plain else list(values))


def _chunks(query: Query) -> Iterator[Any]:
    """First the headings, then each chunk's columns."""
    import sqlalchemy as sa

    try:
        with sa.create_engine(_url(query), poolclass=sa.NullPool).connect() as connection:
            result = _result(connection, query.wanted)
            yield list(result.keys())
            for rows in result.partitions(_ROWS_AT_ONCE):
                yield [*map(_as_texts, zip(*rows, strict=True))]
    except UserError as error:
        raise UserError(query.hiding_secrets(str(error))) from None
    except (sa.exc.SQLAlchemyError, ImportError, ValueError, TypeError) as error:
        cause = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
        if isinstance(error, sa.exc.NoSuchModuleError):
            scheme = shown(query.address.partition(":")[0])
            cause = f"{scheme} is no database that SQLAlchemy knows. Download a file first"
        elif isinstance(error, ImportError):
            cause = f"its driver, the Python module {error.name}, is not installed"
        message = query.hiding_secrets(f"Cannot read from the database: {cause.rstrip('.')}.")
    else:
        return
    raise UserError(message)  # Out here, no traceback holds the driver's own words.


def write_query(query: Query, path: Path) -> None:
    chunks = _chunks(query)
    schema = pa.schema([(name, pa.string()) for name in next(chunks)])
    with pq.ParquetWriter(path, schema) as writer:
        for columns in chunks:
            writer.write_table(pa.Table.from_arrays(columns, schema=schema))
