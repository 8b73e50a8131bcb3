"""From whatever a user gives as data, to files that do not change while they are read."""

import json
import os
import re
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Protocol

from rlapps.errors import UserError
from rlapps.loading import LOG_PREFIX, decision_log, registry_locations
from rlapps.tables.choosing import choices_from
from rlapps.tables.source import Choices, DateOrder, Source, source

if TYPE_CHECKING:
    from rlapps_registry.locations import Locations


class Frame(Protocol):
    """A pandas, Polars or Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


PathLike = str | os.PathLike[str]
Data = PathLike | Frame | Sequence[PathLike | Frame]


def _files_of_unfinished_runs(home: Path) -> set[str]:
    names: set[str] = set()
    for plan in home.glob("runs/*/plan.json"):
        with suppress(FileNotFoundError, ValueError):  # It has just finished, or cannot resume.
            names |= {Path(path).name for path in json.loads(plan.read_bytes())["paths"]}
    return names


def prune_snapshots(locations: "Locations", pruned: Collection[str] = ()) -> list[Path]:
    """Delete the snapshots that nothing needs. Returns those of `pruned` that must stay."""
    from rlapps_registry import snapshots, table_copies

    needed = partial(_files_of_unfinished_runs, locations.home)
    table_copies.sweep(locations, needed)
    return snapshots.sweep(locations, needed, pruned)


class _Lease:
    """Holds a copy of a table for as long as any path to it is in use."""

    def __init__(self, locations: "Locations", holding: IO[bytes]) -> None:
        weakref.finalize(self, self._end, locations, holding)

    @staticmethod
    def _end(locations: "Locations", holding: IO[bytes]) -> None:
        from rlapps_registry import table_copies

        holding.close()
        table_copies.sweep(locations, partial(_files_of_unfinished_runs, locations.home))


def _copied(name: str, write: Callable[[Path], None]) -> Path:
    from rlapps_registry import table_copies

    with registry_locations() as locations:
        path, holding = table_copies.take(locations, name, write)
    copy = Source(path)
    copy.lease = _Lease(locations, holding)
    return copy


def is_query(given: object) -> bool:
    return isinstance(given, str) and bool(re.match(r"[A-Za-z][\w+]+://", given))


def is_frame(given: object) -> bool:
    return any(hasattr(given, name) for name in ("__arrow_c_stream__", "collect_schema"))


def frozen(data: Data) -> tuple[PathLike, ...]:
    """With a copy in the place of each data frame and database query, so that each is read once."""

    def one(given: Any) -> PathLike:
        if is_query(given) or is_frame(given):
            from rlapps.tables.copying import Query, write_frame, write_query

            if is_frame(given):
                return _copied(type(given).__name__, partial(write_frame, given))
            return _copied(Query.of(given).name, partial(write_query, Query.of(given)))
        if not isinstance(given, str | os.PathLike):
            raise UserError(
                f"Data cannot be a {type(given).__name__}. Give a path, a database's address, "
                "or a pandas, Polars or Arrow table."
            )
        return given

    is_several = not isinstance(data, str | bytes | Mapping) and not is_frame(data)
    several: Any = data if is_several and hasattr(data, "__iter__") else [data]
    return tuple(map(one, several))


def data_path(given: PathLike | Frame) -> Path:
    """A data file's path. For `log:NAME`, that of a snapshot of the decisions served under NAME.

    The snapshot lasts until this process asks for that name again, or as long as a run needs it.
    """
    (given,) = frozen([given])
    if isinstance(given, Source):
        return given
    if not (isinstance(given, str) and given.startswith(LOG_PREFIX)):
        return Path(given).expanduser().absolute()
    from rlapps_registry import snapshots

    with decision_log(name := given.removeprefix(LOG_PREFIX)) as locations:
        path = snapshots.take(locations, name)
        prune_snapshots(locations)
    return path


def as_paths(data: Data) -> tuple[Path, ...]:
    return tuple(map(data_path, frozen(data)))


def with_choices(paths: Sequence[Path], choices: Choices) -> tuple[Path, ...]:
    return tuple(source(path, choices) for path in paths)


@contextmanager
def data_files(
    data: Data,
    columns: Mapping[str, str] | None = None,
    where: Mapping[str, Any] | None = None,
    date_order: DateOrder | None = None,
) -> Iterator[tuple[Path, ...]]:
    """For a plugin's command: paths for `read_table`. Leaving checks that every choice was used."""
    paths = as_paths(data)
    choices = choices_from({"columns": columns, "where": where, "date_order": date_order}, paths)
    yield with_choices(paths, choices)
    choices.require_obeyed()
