"""A data file, with what the user said about reading it and a record of what was understood."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

from rlapps.errors import UserError, shown, unknown

DateOrder = Literal["day-first", "month-first"]

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PART = re.compile(rf"(?is)(.*?(?:{'|'.join(map(re.escape, (*WORKBOOKS, '.zip')))}))#(.*)")


def file_of(path: Path) -> tuple[Path, str]:
    """The file on disk, and the sheet or the archive's member that is named after a #."""
    found = _PART.fullmatch(str(path))
    return (Path(found[1]), found[2]) if found and not path.exists() else (path, "")


def require_data(path: Path) -> None:
    if not (file := file_of(path)[0]).is_file() and not file.is_dir():
        raise UserError(f"There is no data file at {file}.")


def is_parquet(file: Path) -> bool:
    with file.open("rb") as raw:
        return raw.read(4) == b"PAR1"


def role_key(role: str) -> str:
    """As --column spells it."""
    return re.sub(r"[\s-]+", "_", role.strip().lower())


class Use(NamedTuple):
    """What a column was taken for."""

    role: str
    kind: str
    unit: str = ""


@dataclass
class Reading:
    """What was understood of one table. Whoever reads it further adds to this."""

    path: Path
    headings: list[str]
    sample: Callable[[int], list[str]] = lambda place: []  # A column's first cells.
    rows: int = 0  # Under the header, whether or not they were then left out. Empty ones aside.
    left_out: Counter[str] = field(default_factory=Counter)  # By why, such as "with no skill".
    uses: dict[int, Use] = field(default_factory=dict)  # By the column's place.
    notes: list[str] = field(default_factory=list)
    times: Any = None  # An array of datetime64. It is kept only to be shown.
    offset_minutes: Any = 0  # By which each of those is ahead of UTC.
    found: int = 0  # As in its `Layout`.
    roles: set[str] = field(default_factory=set)  # All that could have been named.
    obeyed: set[tuple[str, str]] = field(default_factory=set)  # ("where", "hub"), and so on.


@dataclass(frozen=True)
class Choices:
    """--column, --where and --date-order. They hold for each file that has those headings."""

    columns: Mapping[str, str] = field(default_factory=dict)
    where: Mapping[str, Sequence[str]] = field(default_factory=dict)
    date_order: DateOrder | None = None
    # Those that were said of a policy's training data, and that other files need not fit.
    remembered: frozenset[tuple[str, str]] = frozenset()
    several_files: bool = False
    inspecting: bool = False
    guessing: bool = False  # No task was named, so a reader refuses what merely has its form.
    readings: list[Reading] = field(default_factory=list, compare=False)

    def __post_init__(self) -> None:
        if self.date_order not in (None, *get_args(DateOrder)):
            raise UserError(
                f"The date order cannot be {shown(self.date_order)}. Use day-first or month-first."
            )

    def heading_for(self, role: str) -> str | None:
        """Empty if the user said that no column has the role."""
        return self.columns.get(role_key(role))

    def insists_on(self, option: str, name: str) -> bool:
        """Whether this very file must have the heading."""
        return not self.several_files and (option, name) not in self.remembered

    def obeyed(self) -> dict[str, Any]:
        """Those that some file had a use for, as options of a task."""
        used = set[tuple[str, str]]().union(*(reading.obeyed for reading in self.readings))
        options = {
            "columns": {k: v for k, v in self.columns.items() if ("columns", k) in used},
            "where": {k: v for k, v in self.where.items() if ("where", k) in used and v},
            "date_order": self.readings and self.date_order,
        }
        return {name: value for name, value in options.items() if value}

    def require_obeyed(self) -> None:
        """Once all files are read. A choice that changed nothing is a mistake."""
        obeyed = self.remembered.union(*(reading.obeyed for reading in self.readings))
        roles = set[str]().union(*(reading.roles for reading in self.readings))
        for option, said in (("columns", self.columns), ("where", self.where)):
            for name in (name for name in said if (option, name) not in obeyed):
                if not self.readings:
                    flag = option.removesuffix("s")
                    raise UserError(f"--{flag} is for a table with a header, and none is read.")
                if option == "columns" and name not in roles:
                    raise unknown("column role", name, roles)
                heading = self.columns[name] if option == "columns" else name
                known = {each for reading in self.readings for each in reading.headings if each}
                raise unknown("column", heading, known)


if TYPE_CHECKING:
    _Path = Path
else:
    _Path = type(Path())  # Path itself takes subclasses only from Python 3.12.


class Source(_Path):
    """A path that carries the user's choices, so that they reach whichever code reads it."""

    choices: Choices | None = None
    lease: object = None  # For a copy of a table, which lasts as long as this does.


def source(path: Path, choices: Choices) -> Source:
    carrying = Source(path)
    carrying.choices, carrying.lease = choices, getattr(path, "lease", None)
    return carrying


def choices_of(path: Path) -> Choices:
    """The user's `--column`, `--where` and `--date-order`, which travel with the path."""
    return getattr(path, "choices", None) or Choices()
