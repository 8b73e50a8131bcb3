"""Logged decisions, in the order in which they were made."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rlapps.spaces import Booleans, Floats, Integers, Space
from rlapps.spaces.features import Features
from rlapps.stats.chunks import by_chunks, chunks, numbered

LOG = "a log"  # The trait under which a problem offers its Dataset.
REVISION = "rows learned before"  # And a Revision, with --from.
_CELLS_AT_ONCE = 250_000
_CENSUS_CELLS, _LEAST_CENSUS = 2_000_000, 40_000
_MOST_SHUFFLED = 200_000
MANY_VALUES = 25  # A category with more may well be a list of people.
# So many units must have shown a value before a policy may hold it: of few values, and of many.
_LEAST_OWNERS = 5, 20


class Coded(NamedTuple):
    """A column: row i holds `values[codes[i]]`, or with no codes `values[i]`."""

    values: Floats
    codes: NDArray[Any] | None = None

    def at(self, rows: Any) -> Floats:
        found = self.values[rows if self.codes is None else self.codes[rows]]
        result: Floats = found.astype(np.float64, copy=False)  # A long column may be in float32.
        return result


class Packed(NamedTuple):
    """Rows that are kept by column, since most columns of a log have few distinct values."""

    columns: list[Coded]

    def at(self, rows: NDArray[Any]) -> Floats:
        result = np.empty((len(self.columns), len(rows)))
        rows = rows.astype(np.intp, copy=False)
        for line, (values, codes) in zip(result, self.columns, strict=True):
            line[:] = values.take(rows if codes is None else codes[rows])
        return result.T


class Offers(NamedTuple):
    """What each decision had to choose from. One long offer costs the others nothing."""

    catalogue: Floats  # Each distinct candidate's columns. The last is an empty slot.
    entries: NDArray[np.int32]  # The distinct offers one after another, as rows of the catalogue.
    starts: Integers  # Where each of those begins, and where the last one ends.
    codes: NDArray[np.int32]  # Each row's offer.

    @property
    def is_fixed(self) -> bool:
        return len(self.starts) == 2

    def sizes(self, codes: NDArray[Any]) -> Integers:
        sizes: Integers = self.starts[1:][codes] - self.starts[codes]
        return sizes

    def padded(self, codes: NDArray[Any]) -> NDArray[np.int32]:
        """These offers, with empty slots after all but the longest of them."""
        if self.is_fixed:
            return np.broadcast_to(self.entries, (len(codes), len(self.entries)))
        sizes = self.sizes(codes)
        slots = np.arange(sizes.max(initial=1))
        listed = self.entries.take(self.starts[codes, None] + slots, mode="clip")
        return np.where(slots < sizes[:, None], listed, np.int32(len(self.catalogue) - 1))


def owners_of_values(values: Floats, owners: NDArray[Any] | None) -> Integers:
    """For each row, how many different `owners` have its value. Each NaN is one of its own.

    With no `owners`, so is each row.
    """
    if owners is None:
        distinct, counts = np.unique(values, return_counts=True)
        return np.where(np.isnan(values), 1, counts[np.searchsorted(distinct, values)])
    codes, others = (
        np.unique(column, return_inverse=True, equal_nan=False)[1] for column in (values, owners)
    )
    width = others.max(initial=0) + 1
    return np.bincount(np.unique(codes * width + others) // width)[codes]


@dataclass(frozen=True, eq=False)
class Dataset:
    """`order` lists the stored rows that belong to it, with each episode's steps together."""

    observations: Space
    actions: Space
    order: NDArray[np.int32]
    stored_observations: Packed
    stored_actions: Packed
    rewards: Floats
    propensities: Floats | None = None
    stored_masks: Packed | None = None
    offers: Offers | None = None
    ends: Booleans | None = None  # The last row of each episode. None if each has one step.
    terminated: Booleans | None = None
    stored_finals: Packed | None = None  # Where each step led; NaN where the log does not say.
    # Stored columns that say which row it is: time, and hashes of its unit, episode and decision.
    # A cluster is what was drawn by lot, where the log names no such unit. Among single decisions,
    # `unfinished` marks first steps whose episodes go on.
    labels: Mapping[str, Coded] = field(default_factory=dict)
    # Whether an episode that is still open is known to go on. If not, it may just have ended.
    marks_endings: bool = True
    withheld: tuple[int, ...] = ()  # Columns of the observation that a policy must not learn from.
    # In a thinned log of single decisions with propensities, for how many each row stands.
    sample_weights: Floats | None = None

    def __len__(self) -> int:
        return len(self.order)

    def part(self, rows: slice | NDArray[Any]) -> Self:
        names = ("order", "rewards", "propensities", "ends", "terminated", "sample_weights")
        parts = {n: getattr(self, n)[rows] for n in names if getattr(self, n) is not None}
        return replace(self, **parts)

    def observed(self, rows: Any) -> Floats:
        return self.stored_observations.at(self.order[rows])

    def census(self, most: int) -> Floats:
        """Up to so many observations, evenly spread, for deciding how to encode them.

        A policy's file may be shared, so NaN stands for any value that could give a person away.
        """
        space = self.observations
        most = min(most, max(_CENSUS_CELLS // max(len(space.columns.sizes), 1), _LEAST_CENSUS))
        rows = slice(None, None, -(-len(self) // max(most, 1)))
        observed, owners = self.observed(rows), None if self.owners is None else self.owners[rows]
        for name in space.categories if isinstance(space, Features) else ():
            column = observed[:, space.columns.names.index(name)]
            least = _LEAST_OWNERS[len(np.unique(column)) > MANY_VALUES]
            column[owners_of_values(column, owners) < least] = np.nan
        observed[:, self.withheld] = np.nan
        return observed

    def label(self, role: str) -> Floats | None:
        return self.labels[role].at(self.order) if role in self.labels else None

    @cached_property
    def units(self) -> NDArray[np.int32] | None:
        """Each episode's, numbered from 0. One that names none is a unit of its own."""
        if not (column := self.labels.get("cluster") or self.labels.get("unit")):
            return None
        return numbered(column.at(self.order if self.ends is None else self.order[self.starts]))

    @cached_property
    def owners(self) -> NDArray[Any] | None:
        """Each row's unit, or else its episode. None if each row stands alone."""
        if self.ends is None:
            return self.units
        units = np.arange(len(self.starts)) if self.units is None else self.units
        return np.repeat(units, self.lengths)

    def taken(self, rows: Any) -> Floats:
        return self.stored_actions.at(self.order[rows])

    def masks(self, rows: Any) -> Booleans | None:
        return None if self.stored_masks is None else self.stored_masks.at(self.order[rows]) > 0

    def slots(self, rows: Any) -> Any:
        assert self.offers is not None
        return self.offers.padded(self.offers.codes[self.order[rows]])

    def inputs(self, rows: Any) -> Floats:
        """What a policy decides on."""
        observed = self.observed(rows)
        if self.offers is None:
            return observed
        return np.hstack(
            [observed, self.offers.catalogue[self.slots(rows)].reshape(len(observed), -1)]
        )

    def chosen(self, rows: Any) -> Integers:
        """Each row's one choice: its row of the catalogue, or else its action."""
        taken = self.taken(rows)[:, 0].astype(np.int64)
        if (offers := self.offers) is None:
            return taken
        firsts = 0 if offers.is_fixed else offers.starts[offers.codes[self.order[rows]]]
        return offers.entries[firsts + taken].astype(np.int64)

    @cached_property
    def times_chosen(self) -> Integers:
        """For each value that `chosen` can have."""
        offers = self.offers
        counts = np.zeros(len(offers.catalogue) if offers else self.actions.columns.sizes[0], int)
        for rows in chunks(len(self)):
            np.add.at(counts, self.chosen(rows), 1)
        return counts

    def offered(self, rows: Integers) -> tuple[NDArray[Any], NDArray[Any]]:
        """The values of `chosen` that these decisions could have had, and their slots among those.

        If all of the log had the same, there is one row of slots.
        """
        if (offers := self.offers) is None or offers.is_fixed:
            used = offers.entries if offers else np.arange(self.actions.columns.sizes[0])
            return used, np.arange(len(used))[None]
        used, slots = np.unique(self.slots(rows), return_inverse=True)
        return used, slots.reshape(len(rows), -1)

    @property
    def offers_vary(self) -> bool:
        return self.offers is not None and not self.offers.is_fixed

    @property
    def rows_at_once(self) -> int:
        """So few that their arrays stay in the cache."""
        return self._rows_with(int(self.actions.columns.sizes.sum()))

    def _rows_with(self, choices: int) -> int:
        return max(16, _CELLS_AT_ONCE // (len(self.observations.columns.sizes) + choices + 16))

    def pieces(self, rows: Integers) -> Iterator[Integers]:
        """These rows, a few at once. Those of a piece have about as many candidates."""
        groups = [(rows, self.rows_at_once)]
        if self.offers is not None and not self.offers.is_fixed:
            sizes = self.offers.sizes(self.offers.codes[self.order[rows]])
            powers = np.ceil(np.log2(sizes.clip(16))).astype(int)
            groups = [(rows[powers == p], self._rows_with(2**p)) for p in np.unique(powers)]
        for alike, size in groups:
            for first in range(0, len(alike), size):
                yield alike[first : first + size]

    @cached_property
    def starts(self) -> Integers:
        if self.ends is None:
            return np.arange(len(self))
        return np.append(0, np.flatnonzero(self.ends[:-1]) + 1)

    @property
    def episode_count(self) -> int:
        return len(self) if self.ends is None else len(self.starts)

    @cached_property
    def lengths(self) -> Integers:
        if self.ends is None:
            return np.broadcast_to(1, len(self))
        return np.diff(self.starts, append=len(self))

    @cached_property
    def is_sorted(self) -> bool:
        """Whether single decisions with no times lie by action or by reward, and so not by age."""
        if "time" in self.labels or self.ends is not None or len(self) < 100:
            return False
        chosen = by_chunks(self.chosen if self.offers else lambda r: self.taken(r)[:, 0], len(self))
        for values in (chosen, self.rewards):
            sample = np.random.default_rng(0).permutation(
                values[:: 1 + len(self) // _MOST_SHUFFLED]
            )
            shuffled = np.count_nonzero(np.diff(sample)) * len(self) / len(sample)
            ups, downs = np.sum(values[1:] > values[:-1]), np.sum(values[1:] < values[:-1])
            if shuffled > 20 and (not (ups and downs) or ups + downs < shuffled / 10):
                return True
        return False

    @cached_property
    def steps(self) -> Integers:
        if self.ends is None:
            return np.broadcast_to(0, len(self))
        return np.arange(len(self)) - np.repeat(self.starts, self.lengths)

    def until(self, horizon: int) -> Self:
        """With a time limit of so many steps."""
        if self.ends is None or self.lengths.max() <= horizon:
            return self
        return replace(self, ends=self.ends | (self.steps == horizon - 1)).part(
            self.steps < horizon
        )

    @cached_property
    def censored(self) -> Booleans:
        """The last rows of episodes that were cut off before the longest ones ended."""
        if self.ends is None or self.terminated is None:
            return np.zeros(len(self), bool)
        result: Booleans = self.ends & ~self.terminated & (self.steps < self.lengths.max() - 1)
        return result

    def stand_ins(self, lost: Booleans) -> Floats:
        """For how many each row counts, so that others at its step make up for the `lost` ones.

        This is the weighting for censoring that gives the estimate of Kaplan and Meier (1958).
        """
        alike = np.ones(len(self), bool)
        if self.marks_endings and self.terminated is not None:
            alike = ~self.terminated
        all_of, left = (np.bincount(self.steps, rows) for rows in (alike, alike & ~lost))
        return np.where(alike, (all_of / left.clip(1))[self.steps], 1.0) * ~lost

    @cached_property
    def step_weights(self) -> Floats:
        """By step, for how many episodes each one stands that was followed so far."""
        factors = np.ones(int(self.lengths.max()))
        if self.censored.any():
            np.maximum.at(factors, self.steps, self.stand_ins(self.censored))
        return np.append(1, factors[:-1].cumprod())

    def boundary(self, row: int) -> int:
        """The first start of an episode from `row` on, or else the end."""
        if self.ends is None or row <= 0 or row >= len(self):
            return min(max(row, 0), len(self))
        return row + int(self.ends[row - 1 :].argmax())

    def arrivals(self, rows: Integers) -> tuple[Floats, Booleans | None, Booleans]:
        """The observation and mask that each step led to, and whether its future counts.

        After an ending, or a cut where the log has no last observation, they repeat the step's own.
        """
        last = np.ones(len(rows), bool) if self.ends is None else self.ends[rows]
        following = np.where(last, rows, rows + 1)
        reached, masks = self.observed(following), self.masks(following)
        cut = last & self.bootstraps[rows]
        if self.stored_finals is not None and cut.any():
            reached[cut] = self.stored_finals.at(self.order[rows[cut]])
        return reached, masks, self.bootstraps[rows]

    @cached_property
    def bootstraps(self) -> Booleans:
        if self.ends is None or self.terminated is None:
            return np.zeros(len(self), bool)
        known, cut = ~self.ends, np.flatnonzero(self.ends & ~self.terminated)
        if self.stored_finals is not None:
            known[cut] = ~np.isnan(self.stored_finals.at(self.order[cut])).all(axis=1)
        return known

    @cached_property
    def complete(self) -> Integers:
        """The rows that can teach a value. A time limit is not an ending, so some cannot."""
        if self.terminated is None:
            return np.arange(len(self))
        return np.flatnonzero(self.bootstraps | self.terminated)

    @cached_property
    def complete_weights(self) -> Floats | None:
        """Of those rows. Without them, endings would seem likelier than they are."""
        if self.sample_weights is not None:
            return self.sample_weights
        if not (lost := self.censored & ~self.bootstraps).any():
            return None
        return self.stand_ins(lost)[self.complete]


class Revision(NamedTuple):
    """The rows of a log that a policy has learned from, as they are now."""

    log: Dataset
    rewards: Floats  # As it learned them; NaN where that is not known.
    ages: Integers  # How many rows it learned after each.
