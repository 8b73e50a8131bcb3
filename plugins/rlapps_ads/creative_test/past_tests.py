"""Tests to learn from: the user's past ones, or made-up ones, and the prior that they imply."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rlapps.api import (
    Booleans,
    Column,
    Floats,
    Records,
    Table,
    UserError,
    hashes,
    read_table,
    read_times,
    shown,
)
from rlapps_ads.creative_test.operations import MAX_CREATIVES, Prior
from rlapps_ads.creative_test.options import Options

MAX_TESTS = 100_000

# Rounded from the tests of 2013 and 2014 in the Upworthy Research Archive (Matias et al., 2021).
_TYPICAL = Prior(rate=0.014, between_tests=0.65, within_test=0.24)
_CREATIVES = {2: 0.02, 3: 0.04, 4: 0.44, 5: 0.22, 6: 0.22, 7: 0.04, 8: 0.02}

_TEST = (
    "test id", "test name", "clickability test id", "experiment", "experiment id",
    "experiment name", "ad set", "ad set id", "ad set name", "ad group", "ad group id",
)  # fmt: skip
_CREATIVE = (
    "creative id", "creative name", "variant", "variant id", "variation", "arm", "ad", "ad id",
    "ad name",
)  # fmt: skip
_DATE = ("day", "time", "timestamp", "start", "start date", "created at", "reporting starts")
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


def _times(table: Table, role: str, options: Options) -> Floats:
    """Numbers that put the rows in order. A week may be 201446, or 2014-W46."""
    codes, values = table.texts[role]
    table.refuse(np.array([not value for value in values])[codes], f"{role} is empty.")
    weeks = [re.fullmatch(r"(?i)(\d{4})?[-\s]*w?(\d\d?)(?:[.,]0+)?", value) for value in values]
    if all(weeks):
        return np.array([100.0 * int(w[1] or 0) + int(w[2]) for w in weeks if w])[codes]
    advice = "Give --option date_order=day-first or month-first."
    return read_times(table, role, options.date_order, advice).utc.astype(np.float64)


def _rows_of(path: Path, options: Options) -> Any:
    table = read_table(
        path,
        [
            Column("test", also=_TEST, heading=options.test_column),
            Column("impressions", "number", ("impr", "imps", "views", "visitors"), whole=True),
            Column("clicks", "number", ("link clicks", "conversions"), whole=True),
            Column("creative", also=_CREATIVE, required=False, heading=options.creative_column),
            Column("date", also=_DATE, required=False),
            Column("week", also=("test week",), required=False),
        ],
    )
    for role, counts in table.numbers.items():
        table.refuse(np.isnan(counts), f"{role} is empty. Write 0 if there were none.")
        whole = (counts >= 0) & (counts < 2**53) & (counts == counts.round())
        table.refuse(~whole, f"{role} must be a whole number from 0 up.")
    excess = table.numbers["clicks"] > table.numbers["impressions"]
    table.refuse(excess, "it has more clicks than impressions.")
    rows = pd.DataFrame(table.numbers)
    for role in sorted({"test", "creative"} & table.texts.keys()):
        codes, values = table.texts[role]
        rows[role] = np.array(values, object)[codes]
        table.refuse((rows[role] == "").to_numpy(), f"{role} is empty. Delete a row of totals.")
    for role in ("date", "week"):
        if role in table.texts:
            return rows.assign(time=_times(table, role, options))
    return rows


def read_tests(path: Path, options: Options) -> tuple[Tests, list[str]]:
    """The tests, and notes on how they were read. Without dates, rows are taken to be in order."""
    rows, notes = _rows_of(path, options), []
    if "time" not in rows:
        notes.append("There is no date column, so the last tests in the file count as the latest.")
        rows["time"] = 0.0
    if "creative" not in rows:
        notes.append("There is no creative column, so each row counts as a creative of its own.")
        rows["creative"] = rows.index
    in_all = rows["test"].nunique()
    rows["time"] = rows.groupby("test")["time"].transform("min")
    rows = rows.sort_values("time", kind="stable")
    arms = rows.groupby(["test", "creative"], sort=False)[["impressions", "clicks"]].sum()
    arms = arms[arms["impressions"] > 0].reset_index()
    clicks = arms.groupby("test")["clicks"]
    arms = arms[(clicks.transform("size") > 1) & (clicks.transform("sum") > 0)]

    which, names = pd.factorize(arms["test"])
    places = arms.groupby("test").cumcount().to_numpy()
    if (width := places.max(initial=0) + 1) > MAX_CREATIVES:
        raise UserError(
            f"The test {shown(names[which[places.argmax()]])} has {width} creatives, and the limit "
            f"is {MAX_CREATIVES}. If a creative has several rows, give --option creative_column=."
        )
    if len(names) > MAX_TESTS:
        raise UserError(f"There are over {MAX_TESTS:,} tests. Keep only the latest.")
    if unused := in_all - len(names):
        notes.append(f"Left out {unused:,} test(s) with no click, or only one creative shown.")
    rates, impressions = np.full((2, len(names), width), np.nan)
    impressions[which, places] = arms["impressions"]
    rates[which, places] = arms["clicks"] / arms["impressions"]
    # A test is known by its name or by its counts, whatever the order of its creatives.
    counts = np.zeros(len(names), np.uint64)
    np.add.at(counts, which, hashes(arms["impressions"], arms["clicks"]))
    starts = rows.groupby("test")["time"].min()[names].to_numpy()
    records = Records(counts, times=starts if starts.any() else None, ids=hashes(names))
    return Tests(rates, impressions, records), notes
