"""Reading flashcard reviews: Anki's export, its revlog table, or any table like them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rlapps.api import Booleans, Column, Floats, Integers, UserError, read_table
from rlapps.api.errors import shown
from rlapps.api.tables import Table, layout_of, timestamps, words
from rlapps_tutoring.grades import UNREADABLE, coded
from rlapps_tutoring.headings import REVIEWS, one_of
from rlapps_tutoring.memory import RATINGS
from rlapps_tutoring.rows import Sifted
from rlapps_tutoring.timeline import hashed

LEAST_REVIEWS = 50

_DAY_MS = 86_400_000
_UNRATED = 0  # Anki logs a change of due date as a review with this rating.
_ANKI_RATINGS = (
    "ease",
    "review rating",
    "reviewrating",
)  # Under another heading, 0 may well be a lapse.
_LEARNING, _FILTERED, _MANUAL = 0, 3, 4  # Types of row in Anki's own table.
_LATER_STATES = ("2", "3", "review", "relearning")  # No card's first review has such a state.
_WORDS = {word: rating for rating, word in enumerate(RATINGS, 1)}
_LONGEST_SECONDS = 300  # A longer review was a break.


class Reviews(NamedTuple):
    """By card, then time."""

    ratings: Integers
    days: Floats  # Whole periods of 24 hours since the card's last review; -1 at its first.


@dataclass(frozen=True)
class ReviewLog:
    reviews: Reviews
    times: Integers  # In milliseconds.
    seconds: Floats  # NaN where unknown.
    notes: tuple[str, ...]

    @property
    def later(self) -> Booleans:
        """The reviews to hold out: the last fifth, in time, of those that test recall."""
        result: Booleans = self.times > np.quantile(self.times[self.reviews.days >= 1], 0.8)
        return result


def _table(path: Path) -> Table:
    one_of(path, "reviews")
    layout = layout_of(path, REVIEWS)
    if "time" in layout.named or not {"id", "cid", "time"} <= {*map(words, layout.headings)}:
        return read_table(path, REVIEWS)
    # In Anki's own table, a review's id is when it was, and its time is how long it took.
    own = {"time": "id", "duration": "time"}
    columns = [replace(column, heading=own.get(column.role, "")) for column in REVIEWS]
    kinds = [Column(role, "number", required=False) for role in ("type", "factor")]
    return read_table(path, columns + kinds)


def _seconds(rows: Sifted) -> Floats:
    table = rows.table
    if "duration" not in table:
        return np.full(len(table), np.nan)
    given = table.numbers["duration"]
    cause = "the duration is negative. To do without durations, add --column duration=."
    rows.leave_out_few(given < 0, "with a negative duration", cause, "duration")
    if "duration" not in table.units:
        if unit := table.unit("duration"):
            raise UserError(
                f"{table.path}: {shown(table.heading('duration'))} cannot be in {shown(unit)}. "
                "Use ms, s or min, or do without it by --column duration=."
            )
        # Anki writes milliseconds. No usual review takes under 0.3 seconds, or over 300.
        in_ms = len(timed := given[given > 0]) and np.median(timed) > _LONGEST_SECONDS
        given = given * 1e-3 if in_ms else given
        table.describe("duration", "ms" if in_ms else "s")
    return np.where(given > 0, np.minimum(given, _LONGEST_SECONDS), np.nan)


def _frame(table: Table) -> Any:
    rows, (codes, values) = Sifted(table), table.texts["rating"]
    ratings = np.array([coded(value, _WORDS, 5) for value in values])[codes]
    table.describe("rating", kind="number")
    if words(table.heading("rating")) not in _ANKI_RATINGS:
        ratings[ratings == _UNRATED] = UNREADABLE
    rule = "1 (again) to 4 (easy). If another column is, add --column rating=NAME."
    rows.require_readable("rating", ratings == UNREADABLE, rule)
    times = timestamps(table).utc
    rows.require("time", np.isnat(times))
    rows.require("card")
    cards = hashed(*(table.texts[role] for role in ("card", "learner") if role in table))
    columns = {"card": cards, "time": times.astype(np.int64), "rating": ratings}
    unknown = np.full(len(table), np.nan)
    kind, factor = (table.numbers.get(role, unknown) for role in ("type", "factor"))
    underway = kind > _LEARNING
    if "review state" in table:
        codes, values = table.texts["review state"]
        underway = np.array([value.lower() in _LATER_STATES for value in values])[codes]
    frame = pd.DataFrame(columns).assign(
        row=np.arange(len(table)),
        seconds=_seconds(rows),
        crammed=(kind == _FILTERED) & (factor == 0),
        reset=(kind == _MANUAL) & (factor == 0),
        underway=underway,
    )
    table.texts, table.numbers = {}, {}
    return frame[rows.used]


def read_reviews(paths: Sequence[Path]) -> ReviewLog:
    tables, frames = [], []
    for number, path in enumerate(paths):
        tables.append(_table(path))
        frames.append(_frame(tables[-1]).assign(file=np.int16(number)))
    frame = pd.concat(frames)
    del frames
    frame = frame.sort_values(["card", "time"], kind="stable", ignore_index=True)
    # A card that was reset starts again as a new one.
    frame["card"] = (~frame["card"].duplicated() | frame["reset"]).cumsum()

    def without(rows: Any, why: str) -> Any:
        for number, places in frame[rows].groupby("file")["row"]:
            tables[number].leave_out(np.bincount(places, minlength=len(tables[number])) > 0, why)
        return frame[~rows]

    frame = without(frame["rating"] == _UNRATED, "rated 0, which Anki writes for a rescheduling")
    frame = without(frame["crammed"], "from cramming, which Anki's own fit leaves out")
    frame = without(frame.duplicated(["card", "time", "rating"]), "that repeat a review")
    # Its first row would pass for a new card's, and new cards would seem to be known already.
    cut_off = frame.groupby("card")["underway"].transform("first").astype(bool)
    frame = without(cut_off, "for cards whose first reviews the log lacks")
    notes = [note for table in tables for note in table.notes]
    cards, times, ratings, seconds = (
        frame[name].to_numpy(copy=True) for name in ("card", "time", "rating", "seconds")
    )
    days = (np.diff(times, prepend=times[:1]) // _DAY_MS).astype(np.float64)
    days[:1], days[1:][cards[1:] != cards[:-1]] = -1, -1
    if (count := np.count_nonzero(days >= 1)) < LEAST_REVIEWS:
        raise UserError(
            f"{paths[0] if len(paths) == 1 else 'The log'} has {count} review(s) "
            "that came a day or more after the card's last one, "
            f"and a fit needs at least {LEAST_REVIEWS}. {' '.join(notes)}".strip()
        )
    return ReviewLog(Reviews(ratings, days), times, seconds, tuple(notes))


def read(options: object, paths: Sequence[Path]) -> list[str]:
    """For `rlapps inspect`."""
    log = read_reviews(paths)
    cards, tests = np.count_nonzero(log.reviews.days < 0), np.count_nonzero(log.reviews.days >= 1)
    found = f"There are {len(log.times):,} reviews of {cards:,} cards."
    return [f"{found} {tests:,} came a day or more after the last, and test recall.", *log.notes]
