"""Records as hashes, and the grouping and pairing of those. Stored digests rest on `hashes`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rlapps.spaces import Booleans, Floats, Integers
from rlapps.stats.chunks import by_chunks, chunks

Hashes = NDArray[np.uint64]

HASHED = ("contexts", "actions", "units", "ids")
_CLOCK_FROM = 1e11  # In ms, 1973. Smaller times are taken for a count of something else.


def mixed(values: Hashes) -> Hashes:
    """The finaliser of SplitMix64 (Steele et al., 2014), in place."""
    values += np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    values ^= values >> np.uint64(31)
    return values


def _bits(column: NDArray[Any]) -> Hashes:
    if column.dtype == np.uint64:
        return column
    if column.dtype.kind in "OUT":
        texts = list(map(str, column.tolist()))
        known = {t: blake2b(t.encode(errors="replace"), digest_size=8).digest() for t in set(texts)}
        return np.frombuffer(b"".join(map(known.__getitem__, texts)), "<u8")
    numbers = column.astype(np.float64)
    with np.errstate(over="ignore"):
        numbers = np.where(numbers == np.rint(numbers), numbers, numbers.astype(np.float32)) + 0.0
    numbers[np.isnan(numbers)] = np.nan
    return numbers.view(np.uint64)


def hashes(*columns: ArrayLike) -> Hashes:
    """A hash of each row of some columns of numbers, text or hashes. A matrix is its columns.

    Fractions count in single precision, so that saving a file again does not change them.
    """
    arrays = [np.asarray(column) for column in columns]
    total = np.zeros(len(arrays[0]), np.uint64)
    for array in arrays:
        for column in array.T if array.ndim > 1 else [array]:
            if len(column) != len(total):
                raise ValueError("The columns must have one length.")
            for rows in chunks(len(total)):
                total[rows] ^= _bits(column[rows])
                mixed(total[rows])
    return total


@dataclass(frozen=True, eq=False)
class Records:
    """One entry for each record, in the data's order."""

    contexts: Hashes  # What was known before the choice.
    actions: Hashes | None = None
    outcomes: Floats | None = None  # They may be revised later.
    times: Floats | None = None  # Milliseconds since 1970, or any number.
    units: Hashes | None = None
    ids: Hashes | None = None

    def __post_init__(self) -> None:
        for name, column in self.columns.items():
            array = np.asarray(column, np.uint64 if name in HASHED else np.float64)
            if array.shape != (len(self),):
                raise ValueError(f"Records needs one of the {name} for each of the contexts.")
            object.__setattr__(self, name, array)

    @property
    def columns(self) -> dict[str, Any]:
        """Those that it has."""
        every = ((field.name, getattr(self, field.name)) for field in fields(self))
        return {name: column for name, column in every if column is not None}

    def __len__(self) -> int:
        return len(self.contexts)

    def __getitem__(self, rows: slice | Booleans | Integers) -> "Records":
        return Records(**{name: column[rows] for name, column in self.columns.items()})

    def key(self, *names: str) -> Hashes:
        """A hash of those of the named columns that it has."""
        columns = self.columns
        chosen = [columns[name] for name in names if name in columns]
        if "times" in names and self.times is not None:  # Seconds need double precision.
            chosen.append(self.times.view(np.uint64))
        return hashes(*chosen) if chosen else np.zeros(len(self), np.uint64)


def joined(parts: Sequence[Records]) -> Records:
    names = parts[0].columns
    return Records(**{name: np.concatenate([p.columns[name] for p in parts]) for name in names})


def among(known: Hashes) -> Callable[[Hashes], Booleans]:
    """As `np.isin`, which would sort all that it is asked about. A table of bits rules most out."""
    known, bits = np.unique(known), min(len(known).bit_length() + 4, 24)
    taken, shift = np.zeros(2**bits, bool), np.uint64(64 - bits)
    taken[known >> shift] = True

    def found(keys: Hashes) -> Booleans:
        rows: Booleans = taken[(keys >> shift).view(np.int64)]
        likely = keys[rows]
        rows[rows] = known.take(np.searchsorted(known, likely), mode="clip") == likely
        return rows

    return found


def sharing(old: Records, new: Records, *names: str) -> Booleans:
    """The new rows that equal some old one in the named columns."""
    found = among(old.key(*names))
    return by_chunks(lambda rows: found(new[rows].key(*names)), len(new), bool)


def is_clock(time: float) -> bool:
    return abs(time) >= _CLOCK_FROM


def span(times: Floats | None) -> tuple[float, float] | None:
    if times is None or not (known := np.isfinite(times)).any():
        return None
    times = times if known.all() else times[known]
    return float(times.min()), float(times.max())


@dataclass(frozen=True, eq=False)
class Groups:
    """The rows of an old and a new set, grouped by a key."""

    old: Integers  # Each row's group.
    new: Integers
    in_old: Integers  # Each group's number of rows.
    in_new: Integers

    @classmethod
    def of(cls, old: Hashes, new: Hashes) -> "Groups":
        keys, codes = np.unique(np.concatenate([old, new]), return_inverse=True)
        sides = codes[: len(old)], codes[len(old) :]
        return cls(*sides, *(np.bincount(side, minlength=len(keys)) for side in sides))

    def holding(self, old_rows: Booleans) -> Booleans:
        """The new rows whose group has one of these."""
        held = np.zeros(len(self.in_old), bool)
        held[self.old[old_rows]] = True
        return held[self.new]

    def lone_pairs(self) -> tuple[Integers, Integers]:
        """The old and the new row of each group that has just one of each."""
        row = np.zeros(len(self.in_old), np.int64)
        row[self.old] = np.arange(len(self.old))
        new = np.flatnonzero(((self.in_old == 1) & (self.in_new == 1))[self.new])
        return row[self.new[new]], new

    def partners(self) -> Integers:
        """For a group's k-th new row, its k-th old row, or else -1."""
        olds, news = np.argsort(self.old, kind="stable"), np.argsort(self.new, kind="stable")
        group = self.new[news]
        rank = np.arange(len(news)) - (self.in_new.cumsum() - self.in_new)[group]
        has = rank < self.in_old[group]
        found = np.full(len(news), -1)
        found[news[has]] = olds[((self.in_old.cumsum() - self.in_old)[group] + rank)[has]]
        return found
