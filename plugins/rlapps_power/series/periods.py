"""Which time is for training, validation and test."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rlapps.api import Booleans, Floats, Integers, Policy, Problem, UserError
from rlapps.api.records import Records, hashes, holding_out, seen
from rlapps_power.series.options import SeriesOptions
from rlapps_power.series.reading import Series, runs_of

LEAST_DAYS = 10
_DAY_MS = 86_400_000


class Stretch(NamedTuple):
    """Whole days with no gap, after as much history as the task's policies look back on."""

    series: Series
    first: int
    last: int  # The step after its end.

    @property
    def days(self) -> int:
        return (self.last - self.first) // self.series.steps_a_day

    def weeks(self) -> list[tuple[int, int]]:
        week = 7 * self.series.steps_a_day
        return [(t, min(t + week, self.last)) for t in range(self.first, self.last, week)]


class Periods(NamedTuple):
    training: list[Stretch]
    validation: list[Stretch]
    test: list[Stretch]


def stretches_of(
    series: Series, history_days: int, allowed: Booleans | None = None
) -> list[Stretch]:
    """Each starts at a midnight. Its history need not be `allowed`."""
    usable = np.zeros(len(series.clock), bool)
    for first, last in runs_of(np.all([~np.isnan(v) for v in series.values.values()], axis=0)):
        usable[first + history_days * series.steps_a_day : last] = True
    midnight, day, found = series.hours == 0, series.steps_a_day, []
    for first, last in runs_of(usable if allowed is None else usable & allowed).tolist():
        first += int(midnight[first:last].argmax())
        if days := (last - first) // day:
            found.append(Stretch(series, first, first + days * day))
    return found


def _days_between(stretches: Sequence[Stretch], first: int, last: int) -> list[Stretch]:
    found, before = [], 0
    for stretch in stretches:
        ends = np.clip([first - before, last - before], 0, stretch.days).tolist()
        if ends[0] < ends[1]:
            steps = (stretch.first + end * stretch.series.steps_a_day for end in ends)
            found.append(Stretch(stretch.series, *steps))
        before += stretch.days
    return found


def _history(days: int) -> str:
    return f", not counting {days} days of history at the start and after each long gap" * (
        days > 0
    )


def split_by_time(series: Series, history_days: int, options: SeriesOptions) -> Periods:
    stretches = stretches_of(series, history_days)
    days = sum(stretch.days for stretch in stretches)
    if days < LEAST_DAYS:
        raise UserError(
            f"The data has {days} whole day(s){_history(history_days)}. "
            f"Training needs at least {LEAST_DAYS}. {' '.join(series.notes)}".strip()
        )

    def size(share: float) -> int:
        wanted = int(days * share)
        return wanted // 7 * 7 if wanted >= 14 else max(wanted, 1)

    tested = days - size(options.test_share)
    trained = tested - size(options.validation_share)
    cuts = ((0, trained), (trained, tested), (tested, days))
    return Periods._make(_days_between(stretches, *cut) for cut in cuts)


class Days(NamedTuple):
    """The whole days of some series, as the records that a policy learns from or is scored on."""

    dates: Integers
    means: Floats  # Of the quantity by which the data is known again.

    @classmethod
    def of(cls, series: Series, role: str) -> "Days":
        dates, which, steps = np.unique(series.days, return_inverse=True, return_counts=True)
        means = np.bincount(which, series.values[role]) / steps
        whole = ~np.isnan(means) & (steps >= 0.9 * series.steps_a_day)
        return cls(dates[whole], means[whole])

    def records(self) -> Records:
        rounded = hashes([f"{mean:.2g}" for mean in self.means])
        return Records(rounded, times=self.dates.astype(np.float64) * _DAY_MS)

    def known_to(self, policy: Policy) -> Booleans:
        return seen(self.records(), policy, lambda: self).rows


def _within(days: Days, stretches: list[Stretch]) -> Booleans:
    return np.isin(
        days.dates, np.concatenate([[], *(s.series.days[s.first : s.last] for s in stretches)])
    )


def _days_of(periods: Periods, role: str) -> tuple[Days, Booleans, list[Series]]:
    """The periods' days, which of them are the test, and the series that each is from."""
    parts, tests, sources = [], [], []
    for series in dict.fromkeys(stretch.series for part in periods for stretch in part):
        days = Days.of(series, role)
        kept = _within(days, [s for part in periods for s in part if s.series is series])
        parts.append([column[kept] for column in days])
        tests.append(_within(days, [s for s in periods.test if s.series is series])[kept])
        sources += [series] * int(kept.sum())
    return Days(*map(np.concatenate, zip(*parts, strict=True))), np.concatenate(tests), sources


def guarded(problem: Problem, periods: Periods, role: str, origin: Policy | None) -> Problem:
    """Its policies remember their days, and get no verdict on those."""
    days, test, _ = _days_of(periods, role)
    return holding_out(problem, days.records(), test, "day", origin, lambda: days)


def findings(series: Series, periods: Callable[[], Periods]) -> list[str]:
    """For `rlapps inspect`. What training would still need is said, and is no refusal."""
    try:
        split = periods()
    except UserError as error:
        needs = str(error).removesuffix(" ".join(series.notes)).strip()
        return [*series.notes, f"This is not yet enough to train on. {needs}"]
    return [*split.test[0].series.notes, in_words(split)]


def facts_of(periods: Periods) -> dict[str, Any]:
    """What scoring on other files must know."""
    series = periods.test[0].series
    return {"step_minutes": series.step_minutes, "zone": series.zone}


def facts_in(policy: Policy, *needed: str) -> dict[str, Any]:
    """Those that its baselines need."""
    facts = policy.manifest.facts
    if not {"step_minutes", "zone", *needed} <= set(facts):
        raise UserError(f"{policy.name or 'The policy'} was not trained on this task.")
    return {key: value for key, value in facts.items() if key not in ("learned", "seen")}


def _none_new(history_days: int) -> UserError:
    return UserError(
        f"The data has no whole day that is new to the policy{_history(history_days)}."
    )


def unseen(
    series: Series, history_days: int, role: str, policy: Policy
) -> tuple[Periods, tuple[str, ...]]:
    """All of a series as the test, but for the days that a policy has learned from."""
    days = Days.of(series, role)
    known = days.dates[days.known_to(policy)]
    if not (test := stretches_of(series, history_days, ~np.isin(series.days, known))):
        raise _none_new(history_days)
    note = f"Left out {len(known):,} day(s) that the policy was trained or chosen on."
    return Periods([], [], test), (note,) if len(known) else ()


def after(origin: Policy | None, periods: Periods, role: str) -> Periods:
    """With a test of just those days that the policy to start from has not learned from."""
    if origin is None:
        return periods
    (days, _, sources), test = _days_of(periods, role), []
    known = days.known_to(origin)
    for series, first, last in periods.test:
        new = ~np.isin(
            series.days, days.dates[known & np.array([its is series for its in sources])]
        )
        new[:first] = new[last:] = False
        test += stretches_of(series, 0, new)
    if not test:
        raise _none_new(0)
    return periods._replace(test=test)


def in_words(periods: Periods) -> str:
    def span(stretches: list[Stretch]) -> str:
        first, last = stretches[0], stretches[-1]
        noon = last.last - last.series.steps_a_day // 2
        dates = str(first.series.clock[first.first + 4])[:10], str(last.series.clock[noon])[:10]
        return f"{dates[0]} to {dates[1]} ({sum(s.days for s in stretches):,} days)"

    parts = [f"{name} {span(part)}" for name, part in periods._asdict().items() if part]
    series = periods.test[0].series
    clock = f", on the clock of {series.zone}" if series.zone else ""
    return f"Steps of {series.step_minutes} minutes{clock}: {', '.join(parts)}."
