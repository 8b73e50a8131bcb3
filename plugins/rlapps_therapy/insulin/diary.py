"""A real meal diary as the scenario, and which of its days are held out."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.api import Booleans, Column, Integers, Policy, Problem, Settings, UserError
from rlapps.api.errors import shown
from rlapps.api.records import Records, hashes, holding_out, seen
from rlapps.api.tables import MISSING, has_word
from rlapps_therapy.insulin.device import MOST_CARBS_G
from rlapps_therapy.insulin.records import read_log, times_of

LEAST_DAYS = 10
_MOST_EXCHANGES = 15  # Of 10 to 15 g each, in one meal.

_CARBS = (
    r"(carbs?|carbohydrates?|cho|kohlenhydrate|kohlenh wert|glucides|(valor de )?carbohidratos"
    r"|carboidrati|koolhydraten)"
)
_GRAMS = r"g|gr|gram(s|m|mes|mi|os)?"
_SERVINGS = r"servings?|por[tcz]i\w+|exchanges?|choices?|units?|be|ke"
_CARBOHYDRATE = Column(
    "carbohydrate",
    "number",
    # LibreView has carbohydrate in grams, and again in servings.
    patterns=tuple(
        rf"{which}{_CARBS}( (value|input))?{unit}"
        for unit in (f" ({_GRAMS})", "", f" ({_SERVINGS})")
        for which in ("(total |net )?", r"\w+ ")
    ),
    missing=MISSING,
    within=(0, MOST_CARBS_G),
    unit_option="it in grams",
)

Days = NDArray[np.float32]  # Grams of carbohydrate, by day and minute.


class Diary(NamedTuple):
    dates: NDArray[np.datetime64]
    days: Days

    def _meals(self) -> tuple[Integers, Integers]:
        """Each one's day and minute. A day with nothing eaten has one at midnight."""
        day, minute = np.nonzero(self.days)
        fasts = np.flatnonzero(~self.days.any(axis=1))
        return np.append(day, fasts), np.append(minute, 0 * fasts)

    def records(self) -> Records:
        """Meals, so that a day is known again after it has gained or lost one."""
        day, minute = self._meals()
        dates = self.dates[day].astype("datetime64[ms]").astype(np.int64).astype(np.float64)
        grams = self.days[day, minute]
        return Records(hashes(grams), times=dates, ids=hashes(dates, minute, grams))

    def _old_prints(self) -> Iterator[tuple[str, bytes]]:
        return ((str(self.dates[day]), self.days[day].tobytes()) for day in self._meals()[0])

    def known_to(self, policy: Policy | None) -> Booleans:
        """By day."""
        known = np.zeros(len(self.days), bool)
        if policy:
            known[self._meals()[0][seen(self.records(), policy, self._old_prints).rows]] = True
        return known

    def holding_out(self, problem: Problem, test: Booleans, origin: Policy | None) -> Problem:
        meals = test[self._meals()[0]]
        return holding_out(problem, self.records(), meals, "meal", origin, self._old_prints)


class Menus(NamedTuple):
    """The days to eat from, for each purpose. Where there are none, meals are random."""

    training: Days
    validation: Days
    test: Days
    diary: Diary
    held_out: Booleans  # Which of its days are the test.
    notes: tuple[str, ...]


def read_diary(path: Path) -> tuple[NDArray[np.datetime64], Days, str]:
    """The dates that have an entry, their meals, and sentences on what was left out."""
    table = read_log(path, _CARBOHYDRATE)
    grams, heading = table.numbers["carbohydrate"], table.heading("carbohydrate")
    in_grams, column = has_word(heading, _GRAMS), f"In {path}, {shown(heading)}"
    if not in_grams and (table.unit("carbohydrate") or has_word(heading, _SERVINGS)):
        raise UserError(
            f"{column} is not in grams. Convert it, or name one that is with "
            "--column carbohydrate=NAME."
        )
    if not (grams > 0).any():
        raise UserError(f"{column} has no meal with carbohydrate.")
    if not in_grams and (most := np.nanmax(grams)) <= _MOST_EXCHANGES:
        raise UserError(
            f"{column} has no unit and is at most {most:g}, so it could count exchanges. "
            "Give grams, with (g) in the heading."
        )
    table.describe("carbohydrate", "g")
    known = ~np.isnan(grams)
    table.leave_out(~known, "with no carbohydrate")
    known, times = times_of(table, known)
    clock = times.clock[known]
    dates, day = np.unique(clock.astype("datetime64[D]"), return_inverse=True)
    days = np.zeros((len(dates), 1440), np.float32)
    np.add.at(days, (day, clock.astype("datetime64[m]").astype(np.int64) % 1440), grams[known])
    daily = days.sum(axis=1).mean()
    told = f"The diary has {len(dates)} day(s), with {daily:.0f} g of carbohydrate a day."
    if silent := int((dates[-1] - dates[0]).astype(np.int64)) + 1 - len(dates):
        told += f" {silent} day(s) with no entry are skipped, not taken as fasts."
    return dates, days, " ".join([told, *table.notes])


def describe(options: Settings, data: Sequence[Path]) -> list[str]:
    dates, _, told = read_diary(data[0])
    short = f"That is enough to score a policy, and training needs {LEAST_DAYS}."
    return [told, *[short] * (len(dates) < LEAST_DAYS)]


def menus_to_train(data: Sequence[Path], origin: Policy | None = None) -> Menus:
    if not data:
        none = np.zeros((0, 1440), np.float32)
        empty = Diary(np.zeros(0, "datetime64[D]"), none)
        return Menus(none, none, none, empty, np.zeros(0, bool), ())
    dates, days, told = read_diary(data[0])
    if len(days) < LEAST_DAYS:
        raise UserError(
            f"{data[0]} has {len(days)} day(s), and training needs {LEAST_DAYS}, so that some can "
            "be held out. `rlapps evaluate POLICY --data` takes a diary of any length."
        )
    diary, trained, chosen = Diary(dates, days), round(0.6 * len(days)), round(0.75 * len(days))
    test = (np.arange(len(days)) >= chosen) & ~diary.known_to(origin)
    if not test.any():
        raise UserError(f"The policy to start from was trained on the last days of {data[0]}.")
    held = f"The score is on its last {test.sum()} days, from {dates[test][0]}."
    return Menus(days[:trained], days[trained:chosen], days[test], diary, test, (f"{told} {held}",))


def menus_to_score(path: Path, policy: Policy) -> Menus:
    dates, days, told = read_diary(path)
    diary = Diary(dates, days)
    new = ~diary.known_to(policy)
    if not new.any():
        raise UserError(f"The policy was trained on every day of {path}, so none is held out.")
    if not new.all():
        told += f" {int((~new).sum())} day(s) that the policy was trained on are left out."
    return Menus(days[new], days[new], days[new], diary, new, (told,))
