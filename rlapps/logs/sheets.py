"""All that was read from a log's files, as whole columns."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from rlapps.errors import UserError
from rlapps.logs.gathering import Values
from rlapps.spaces import Booleans, Floats, Integers, Space
from rlapps.tables.batches import Batch

STATUSES = ("received", "default", "missing", "pending")

Columns = dict[str, Values]


class Spaces(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings")

    observations: Space
    actions: Space


@dataclass
class Sheets:
    count: int = 0
    plain: Columns = field(default_factory=dict)  # A number for each row, by role.
    features: Columns = field(default_factory=dict)
    finals: Columns = field(default_factory=dict)
    actions: Columns = field(default_factory=dict)
    masks: Columns = field(default_factory=dict)
    outcomes: Columns = field(default_factory=dict)  # Further ones, by the user's names.
    units: Columns = field(default_factory=dict)  # Hashes of the columns that are headed as one.
    candidates: Columns = field(default_factory=dict)  # By distinct candidate.
    # The entries and the starts of the distinct offers.
    lists: tuple[NDArray[np.int32], Integers] = (np.zeros(0, np.int32), np.zeros(1, np.int64))
    spaces: Spaces | None = None  # As the log itself states them.
    nested: bool = False  # The observation is one JSON cell, so all in it was really observed.
    stand_alone: bool = False  # Its rows are single decisions, though a few name an episode.
    headings: dict[str, str] = field(default_factory=dict)  # By role.
    unit: str | None = None  # The heading that was named for that role, which may be none.
    unused: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    left_out: dict[str, int] = field(default_factory=dict)  # Decisions not among its rows, and why.
    partial: list[Floats] = field(default_factory=list)  # The episodes of those.
    places: list[Batch] = field(default_factory=list)
    file_sizes: list[int] = field(default_factory=list)

    @property
    def is_served(self) -> bool:
        return "status" in self.plain

    def filled(self, role: str) -> Floats | None:
        """A role's column, unless there is none or it is all empty."""
        if role not in self.plain or self.plain[role].is_empty:
            return None
        return self.plain[role].coded.at(slice(None))

    def flags(self, role: str) -> Booleans:
        values = self.filled(role)
        return np.zeros(self.count, bool) if values is None else values > 0

    def endings(self) -> Booleans:
        return self.flags("terminated") | self.flags("truncated")

    def in_time(self) -> NDArray[np.int32]:
        """The rows, oldest first."""
        times, rows = self.filled("time"), np.arange(self.count, dtype=np.int32)
        if times is not None and (moments := self.filled("moment")) is not None:
            times = np.where(np.isnan(moments), times if times[0] > 1e11 else np.nan, moments)
        if times is None or (times[1:] >= times[:-1]).all():
            return rows
        self.refuse(
            np.isnan(times),
            f"{self.headings['time']} is empty, so the row's place in the log is unknown. To go by "
            "the file's order, add --column time= with no name.",
        )
        if (times[1:] <= times[:-1]).all():  # Newest first, ties included.
            return rows[::-1]
        return np.argsort(times, kind="stable").astype(np.int32)

    def fault(self, row: int, cause: str) -> UserError:
        for place in self.places:
            if row < len(place):
                return place.fault(row, cause)
            row -= len(place)
        raise IndexError(row)

    def refuse(self, wrong: Booleans, cause: str) -> None:
        if wrong.any():
            raise self.fault(int(wrong.argmax()), cause)
