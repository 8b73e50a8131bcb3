"""Tests to learn from: the user's past ones, or made-up ones, and the prior that they imply."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rlapps.api import Booleans, Column, Floats, UserError, read_table
from rlapps.api.errors import shown
from rlapps.api.records import Records, hashes
from rlapps.api.tables import MISSING, Table, timestamps, words
from rlapps_ads.creative_test.operations import MAX_CREATIVES, Prior

MAX_TESTS = 100_000

# Rounded from the tests of 2013 and 2014 in the Upworthy Research Archive (Matias et al., 2021).
_TYPICAL = Prior(rate=0.014, between_tests=0.65, within_test=0.24)
_CREATIVES = {2: 0.02, 3: 0.04, 4: 0.44, 5: 0.22, 6: 0.22, 7: 0.04, 8: 0.02}

_WEEK = re.compile(r"(?i)(\d{4})?[-\s]*w?(\d\d?)(?:[.,]0+)?")  # 201446, or 2014-W46.
_DATES = ("date", "day|time ?(stamp)?|start( ?date)?|created ?at|reporting ?starts")


def _named(*things: str) -> tuple[str, ...]:
    """The best first. An id is better than a name, which two things may share."""
    return tuple(thing + ending for thing in things for ending in (" ?id", "", " ?name"))


def _are_weeks(cells: list[str]) -> bool:
    return all(_WEEK.fullmatch(cell) for cell in cells if cell)


def _are_whole(ids: list[str]) -> bool:
    """A spreadsheet saves long ids as 1.2021E+17, which many then share."""
    return not any(re.fullmatch(r"\d[.,]\d+E\+\d+", cell) for cell in ids)


def _counts(role: str, *patterns: str) -> Column:
    return Column(
        role, "number", patterns=(role, *patterns), unless="top", missing=MISSING, whole=True
    )


_COLUMNS = (
    Column(
        "test",
        patterns=("test", *_named("(clickability ?)?test", "experiment", "ad ?(set|group)")),
        fits=_are_whole,
    ),
    _counts("impressions", "impr|imps", "views|visitors"),
    _counts("clicks", "link ?clicks", "conversions"),
    Column(
        "creative",
        required=False,
        patterns=("creative", *_named("creative", "variant", "variation", "arm", "ad")),
        fits=_are_whole,
    ),
    Column(
        "time", "time", required=False, missing=MISSING, patterns=(*_DATES, "(test )?week|by day")
    ),
    Column("week", required=False, patterns=(*_DATES, "(test ?)?week"), fits=_are_weeks),
)
_NO_RECORDS = Records(np.zeros(0, np.uint64))


@dataclass(frozen=True, eq=False)
class Tests:
    """A row for each test, oldest first. NaN fills the places after its creatives."""

    rates: Floats
    impressions: Floats  # Behind each rate; infinite where the rate is the true one.
    records: Records = _NO_RECORDS  # Only a whole file has them.

    def __len__(self) -> int:
        return len(self.rates)

    def __getitem__(self, which: slice | Booleans) -> "Tests":
        return Tests(self.rates[which], self.impressions[which])

    @property
    def means(self) -> Floats:
        result: Floats = np.nanmean(self.rates, axis=1, keepdims=True)
        return result

    @property
    def _noise(self) -> Floats:
        """Each rate's sampling variance."""
        return self.means * (1 - self.means) / self.impressions

    def counts(self) -> tuple[Floats, Floats]:
        return self.impressions, self.rates

    def prior(self) -> Prior:
        """By the method of moments, with sampling noise taken out. Clicks weigh the tests."""
        means, sizes = self.means[:, 0], np.isfinite(self.rates).sum(axis=1)
        noise, variances = np.nanmean(self._noise, axis=1), np.nanvar(self.rates, axis=1, ddof=1)
        weights = (sizes - 1) / (_TYPICAL.within_test**2 + noise / means**2) ** 2
        within = np.average((variances - noise) / means**2, weights=weights)
        between = (means.var() - np.mean(variances / sizes)) / means.mean() ** 2
        # The least values keep a few look-alike tests from making the policy deaf to evidence.
        spreads = np.sqrt(np.maximum([between, within], [0.3**2, 0.05**2]))
        return Prior(float(means.mean()), *spreads.tolist())

    def luck(self) -> float:
        """The share of the spread within tests that sampling noise alone would give."""
        means = self.means[:, 0]
        spread = (np.nanvar(self.rates, axis=1, ddof=1) / means).sum()
        return min(float((np.nanmean(self._noise, axis=1) / means).sum() / max(spread, 1e-30)), 1.0)

    def denoised(self) -> "Tests":
        """The same tests, with their rates drawn together to spread only as true rates do."""
        true = (self.prior().within_test * self.means) ** 2
        rates = self.means + (self.rates - self.means) * np.sqrt(true / (true + self._noise))
        return Tests(rates, np.full(rates.shape, np.inf))


def made_up(count: int, *entropy: int) -> Tests:
    rng = np.random.default_rng(entropy)

    def around_one(deviation: float, *shape: int) -> Floats:
        return rng.gamma(deviation**-2, deviation**2, shape)

    rates = _TYPICAL.rate * around_one(_TYPICAL.between_tests, count, 1)
    rates = rates * around_one(_TYPICAL.within_test, count, max(_CREATIVES))
    sizes = rng.choice(list(_CREATIVES), (count, 1), p=list(_CREATIVES.values()))
    rates[np.arange(rates.shape[1]) >= sizes] = np.nan
    return Tests(rates, np.full(rates.shape, np.inf))


def _times(table: Table, role: str, used: Booleans) -> Floats:
    """Numbers that put the rows in order; NaN where a row has none."""
    codes, values = table.texts[role]
    if _are_weeks(values):
        weeks = map(_WEEK.fullmatch, values)
        return np.array([100.0 * int(w[1] or 0) + int(w[2]) if w else np.nan for w in weeks])[codes]
    times = timestamps(table, role, used).utc
    return np.where(np.isnat(times), np.nan, times.astype(np.float64))


def _rows_of(table: Table) -> Any:
    """Those that are possible, each under its place in the table."""
    used, counts = np.ones(len(table), bool), table.numbers

    def require(wrong: Booleans, why: str, cause: str, role: str) -> None:
        way = f"Mend it, or name another column with --column {role}=NAME."
        table.leave_out_few(used & wrong, why, f"{cause}. {way}", role)
        used[wrong] = False

    names = {role: table.texts[role] for role in ("test", "creative") if role in table}
    if "creative" in names and not (totals := names["test"].empty & names["creative"].empty).all():
        table.leave_out(totals, "that name no test and no creative, as a total does")
        used &= ~totals
    blank = np.isnan(counts["clicks"]) & used
    if (
        words(table.heading("clicks")) == "link clicks"
        and blank.any()
        and 0 not in counts["clicks"]
    ):
        counts["clicks"][blank] = 0
        table.notes.append(
            f"{blank.sum():,} empty cell(s) of link clicks count as 0, as Meta means."
        )
    for role, its in counts.items():
        require(np.isnan(its), f"with no {role}", f"{role} is empty, where none would be 0", role)
        whole = (its >= 0) & (its < 2**53) & (its == its.round())
        require(~whole, f"with impossible {role}", f"{role} must be a whole number from 0 up", role)
    excess = counts["clicks"] > counts["impressions"]
    require(
        excess, "with more clicks than impressions", "it has more clicks than impressions", "clicks"
    )
    rows = pd.DataFrame(counts)
    for role, texts in names.items():
        rows[role] = pd.Index(texts.values, dtype=object)[texts.codes]
        require(texts.empty, f"with no {role}", f"{role} is empty", role)
    for role in [role for role in ("time", "week") if role in table][:1]:
        rows["time"] = _times(table, role, used)
        require(rows["time"].isna().to_numpy(), f"with no {role}", f"{role} is empty", role)
    return rows[used]


def read_tests(path: Path) -> tuple[Tests, list[str]]:
    """The tests, and notes on how they were read. Without dates, rows are taken to be in order."""
    table = read_table(path, _COLUMNS)
    rows, notes = _rows_of(table), table.notes
    if "time" not in rows:
        notes.append(
            "There is no date column, so the last tests in the file count as the latest. "
            "If there is one, add --column time=NAME."
        )
        rows["time"] = 0.0
    if "creative" not in rows:
        notes.append("There is no creative column, so each row counts as a creative of its own.")
        rows["creative"] = rows.index
    rows["time"] = rows.groupby("test")["time"].transform("min")
    rows = rows.sort_values("time", kind="stable")
    arms = rows.groupby(["test", "creative"], sort=False)[["impressions", "clicks"]].sum()
    arms = arms[arms["impressions"] > 0].reset_index()
    clicks = arms.groupby("test")["clicks"]
    arms = arms[(clicks.transform("size") > 1) & (clicks.transform("sum") > 0)]

    which, names = pd.factorize(arms["test"])
    places = arms.groupby("test").cumcount().to_numpy()
    if (width := places.max(initial=0) + 1) > MAX_CREATIVES:
        test = names[which[places.argmax()]]
        cause = (
            f"the test {shown(test)} has {width} creatives, and the limit is {MAX_CREATIVES}. "
            "If a creative has several rows, add --column creative=NAME."
        )
        raise table.fault(rows.index[rows["test"] == test].min(), cause, "test")
    if len(names) > MAX_TESTS:
        raise UserError(f"{path} has over {MAX_TESTS:,} tests. Keep only the latest.")
    idle = rows[~rows["test"].isin(names)]
    why = f"for {idle['test'].nunique():,} test(s) with no click, or only one creative shown"
    table.leave_out(np.bincount(idle.index, minlength=len(table)) > 0, why)
    rates, impressions = np.full((2, len(names), width), np.nan)
    impressions[which, places] = arms["impressions"]
    rates[which, places] = arms["clicks"] / arms["impressions"]
    # A test is known by its name or by its counts, whatever the order of its creatives.
    counts = np.zeros(len(names), np.uint64)
    np.add.at(counts, which, hashes(arms["impressions"], arms["clicks"]))
    starts = rows.groupby("test")["time"].min()[names].to_numpy()
    records = Records(counts, times=starts if starts.any() else None, ids=hashes(names))
    return Tests(rates, impressions, records), notes
