"""Reading when a log's decisions were made. Only their order matters."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rlapps.logs.gathering import numbers_of, texts_of
from rlapps.problems.spaces import Floats
from rlapps.tables.batches import Batch
from rlapps.tables.table import Texts
from rlapps.tables.times import iso_times, read_times

_NUMBER = r"\d+(\.\d*)?(e\+?\d+)?"


def _milliseconds(moments: NDArray[np.datetime64]) -> Floats:
    return np.where(np.isnat(moments), np.nan, moments.astype(np.int64))


def _is_temporal(cells: Any) -> bool:
    return bool(pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type))


def _firsts(cells: Any) -> list[str]:
    return [text for text in texts_of(cells[:50])[1].to_pylist() if text]


def _is_moment(text: str) -> bool:
    if re.fullmatch(_NUMBER, text):
        return float(text) >= 10_000
    return len(re.findall(r"\d", text)) > 3 and not re.fullmatch(r"\d{1,4},\d*|\d\d?:.*", text)


def holds_moments(cells: Any) -> bool:
    """Dates or timestamps, unlike hours, durations or times of day."""
    if isinstance(cells, list):
        return False
    firsts = _firsts(cells)
    return _is_temporal(cells) or 2 * sum(map(_is_moment, firsts)) > len(firsts)


class Clock:
    """For one file. Dates in other spellings than ISO's wait, since any may settle their order."""

    def __init__(self) -> None:
        self.waiting: list[tuple[int, Batch, Any]] = []

    def add(self, first: int, batch: Batch, cells: Any) -> Floats | None:
        if not isinstance(cells, list) and _is_temporal(cells):
            return _milliseconds(cells.to_numpy(False).astype("datetime64[ms]"))
        if (firsts := _firsts(cells)) and all(re.fullmatch(_NUMBER, text) for text in firsts):
            return numbers_of(batch, cells, "time")
        if not isinstance(cells, list) and (times := iso_times(cells)):
            return _milliseconds(times.clock)
        codes, values = texts_of(cells)
        self.waiting.append((first, replace(batch, cells=[]), values.take(codes)))
        return None

    def rest(self) -> Iterator[tuple[int, Floats]]:
        """The first row and the times of each batch that had to wait."""
        if self.waiting:
            firsts, batches, cells = zip(*self.waiting, strict=True)
            table = replace(batches[0], lines=np.concatenate([b.lines for b in batches]))
            codes, values = texts_of(pa.concat_arrays(cells))
            moments = read_times(table, "time", texts=Texts(codes, values.to_pylist())).utc
            pieces = np.split(_milliseconds(moments), np.cumsum([*map(len, batches)])[:-1])
            yield from zip(firsts, pieces, strict=True)
