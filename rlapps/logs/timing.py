"""When a log's decisions were made, as its batches go by. Only their order matters."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rlapps.logs.gathering import Origin, matching, spelled
from rlapps.spaces import Floats
from rlapps.tables.batches import Batch
from rlapps.tables.numbers import encoded
from rlapps.tables.parts import as_text
from rlapps.tables.table import Table, Texts
from rlapps.tables.times import iso_times
from rlapps.tables.timestamps import timestamps


def _milliseconds(moments: NDArray[Any]) -> Floats:
    moments = moments.astype("datetime64[ms]", copy=False)
    return np.where(np.isnat(moments), np.nan, moments.view(np.int64))


def _at_once(batch: Batch, cells: Any) -> Floats | None:
    """Bare numbers stay as they are, since they may count anything."""
    if isinstance(cells, list):
        return None
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return _milliseconds(cells.to_numpy(False))
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return np.asarray(cells.cast(pa.float64(), safe=False))
    cells = as_text(cells)
    if matching(cells[:50], r"^(-?\d+([.,]\d*)?([eE]\+?\d+)?)?$").all():
        origin = Origin(batch, "time")
        if (numbers := origin.plain_numbers(cells)) is None:
            codes, words = spelled(cells)
            numbers = origin.numbers(codes, words)[codes]
        return None if np.isinf(numbers).any() else numbers
    return _milliseconds(times.clock) if (times := iso_times(cells)) else None


class Timing:
    """For one file. Dates that are not ISO's wait for its end, since any may settle their order.

    The role `time` is one column, by which policies know their rows. Where further columns tell
    the time of day, the role `moment` is the whole.
    """

    def __init__(self) -> None:
        self.waiting: dict[str, list[tuple[int, Batch, dict[str, Any]]]] = {}

    def add(self, first: int, batch: Batch, parts: dict[str, int]) -> Floats | None:
        """`parts` are places, by keys such as `time.hour`. It gives the times that need no wait."""
        cells, times = {key: batch.cells[place] for key, place in parts.items()}, None
        wanted = {"moment": cells} if len(cells) > 1 else {}
        if "time.year" in cells:
            wanted = {"time": cells}
        elif (times := _at_once(batch, cells["time"])) is None:
            wanted["time"] = {"time": cells["time"]}
        place = replace(batch, cells=[], layout=replace(batch.layout, positions=parts))
        for role, its in wanted.items():
            self.waiting.setdefault(role, []).append((first, place, its))
        return times

    def rest(self) -> Iterator[tuple[str, int, Floats]]:
        """The role, the first row and the times of each batch that had to wait."""
        for role, waiting in self.waiting.items():
            firsts, batches, cells = zip(*waiting, strict=True)
            last, lines = batches[-1], np.concatenate([batch.lines for batch in batches])
            table = Table(
                last.path, last.layout, lines, last.reading, last.counted_in, last.columns
            )
            for key in cells[-1]:
                texts = [
                    as_text(its[key]) if key in its else pa.repeat("", len(batch))
                    for its, batch in zip(cells, batches, strict=True)
                ]
                codes, words = encoded(texts)
                table.texts[key] = Texts(codes, words.to_pylist())
            times = _milliseconds(timestamps(table).utc)
            pieces = np.split(times, np.cumsum([*map(len, batches)])[:-1])
            yield from ((role, *pair) for pair in zip(firsts, pieces, strict=True))
