"""Whether a column has the role that its heading suggests, or is a feature of that name.

A `timeout` may be a setting, a `step` that of a sales funnel, and a `probability` that of churn.
A column takes a role only where its values fit it, and the job has a use for it.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlapps.errors import UserError
from rlapps.logs import people, roles
from rlapps.logs.options import Rows
from rlapps.logs.paths import path_of, within_observation
from rlapps.logs.sheets import Sheets
from rlapps.spaces import Booleans, Floats

_FLAGS = "terminated", "truncated"
_SEQUENCE = "episode", "step", *_FLAGS
DOUBTFUL = *_SEQUENCE, "propensity"
_MEANINGS = {
    "episode": "names episodes",
    "step": "numbers the steps of episodes",
    "terminated": "marks where episodes end",
    "truncated": "marks where episodes were cut off",
    "propensity": "is the chance that the action had",
}
_SAMPLE = 200_000
_CLEAR = 4.0  # Standard errors.
_RARE = 0.05


def _excess(first: NDArray[Any], second: NDArray[Any]) -> float:
    """How far the first's mean is above the second's, in standard errors."""
    if min(len(first), len(second)) < 3:
        return 0.0
    spread = np.append(first, second).var() * (1 / len(first) + 1 / len(second))
    return float((first.mean() - second.mean()) / np.sqrt(spread + 1e-300))


class Casting:
    """It takes the `guessed` roles that do not hold out of the sheets, and keeps the rest."""

    def __init__(self, sheets: Sheets, guessed: Collection[str], job: Rows) -> None:
        self.sheets, self.job = sheets, job
        self.kept = {role for role in guessed if role in sheets.plain}
        self.vague = {role for role in self.kept if roles.is_vague(sheets.headings[role])}
        self.of_clicks = any(roles.is_of_clicks(sheets.headings[r]) for r in ("action", "reward"))
        self.is_named = any(r in sheets.plain and r not in guessed for r in _SEQUENCE)
        if sheets.is_served:
            self._cast_served()
        if "propensity" in self.kept:
            self._cast_propensity()
        for role in self._among("step", *_FLAGS):
            self._require_kind(role)
        if self._among(*_SEQUENCE) and not (self._by_id()):
            self._without_id()

    def _among(self, *wanted: str) -> list[str]:
        return [role for role in wanted if role in self.kept]

    def _drop(self, role: str, noted: bool = True) -> None:
        self.kept.remove(role)
        del self.sheets.plain[role]
        heading = self.sheets.headings.pop(role)
        self.sheets.notes += [
            f"{heading} is read as any other column. If it {_MEANINGS[role]}, add --column "
            f"{role}={heading}."
        ] * noted

    def _unclear(self, role: str) -> UserError:
        heading = self.sheets.headings[role]
        return UserError(
            f"In {self.sheets.places[0].path}, the column {heading} can be read in two ways. If it "
            f"{_MEANINGS[role]}, add --column {role}={heading}. If it is a feature, add --column "
            f"{role}= with no name."
        )

    def _cast_served(self) -> None:
        """A few requests that speak of episodes do not make episodes of all the others."""
        sheets, linked = self.sheets, np.zeros(self.sheets.count, bool)
        for role in ("episode", "step"):
            if (values := sheets.filled(role)) is not None:
                linked |= ~np.isnan(values)
        by_endings = not self.job and not linked.any() and sheets.endings().sum() > 2
        sheets.stand_alone = self.job != "episodes" and linked.mean() < 0.5 and not by_endings

    def _require_kind(self, role: str) -> None:
        """A lone value of another kind is a slip, and gets its line."""
        if (values := self.sheets.filled(role)) is None:
            return
        wrong = np.isinf(values) if role == "step" else (values != 0) & (abs(values - 1) > 0)
        if wrong.sum() > min(2, _RARE * len(wrong)):
            self._drop(role, noted=False)
            return
        heading, kind = self.sheets.headings[role], "a number" if role == "step" else "a flag"
        self.sheets.refuse(
            wrong,
            f"{heading} is not {kind}. If it is a feature, add --column {role}= with no name.",
        )

    def _cast_propensity(self) -> None:
        """Over a log, the inverses of true propensities average the number of actions."""
        sheets, chosen = self.sheets, self.sheets.actions.get("")
        if (values := sheets.filled("propensity")) is None:
            return
        inside = values[(values > 0) & (values <= 1 + 1e-9)]
        if len(inside) < 0.5 * len(values) or len(values) - len(inside) > max(0.1 * len(values), 2):
            self._drop("propensity")
            return
        if chosen is None or sheets.masks or {"offer", "sample_weight"} & {*sheets.plain}:
            return
        if (count := people.count_of(chosen)) > len(values) / 5:
            return
        inverses = 1 / inside[:: 1 + len(inside) // _SAMPLE]
        bounded, root = np.minimum(inverses, 5 * count), np.sqrt(len(inverses))
        if bounded.mean() - 3 * bounded.std() / root > 1.1 * count:
            self._drop("propensity")
            return
        # They fall short too where actions come and go, but an even draw among those shows itself.
        even = np.allclose(inverses, inverses.round(), rtol=0.02)
        spread = max(inverses.std(), count / 2)
        if not even and inverses.mean() + _CLEAR * spread / root < 0.8 * count:
            raise self._unclear("propensity")

    def _grouped(self, owners: Floats | None) -> tuple[NDArray[Any], Booleans]:
        """The rows in time order, each owner's together, and which are an owner's first."""
        rows = self.sheets.in_time()
        if owners is None:
            return rows, np.arange(len(rows)) == 0
        rows = rows[np.argsort(owners[rows], kind="stable")]
        return rows, np.append(True, owners[rows][1:] != owners[rows][:-1])

    def _counts_on(self, steps: Floats, firsts: Booleans) -> bool:
        """Whether each step but a first one follows a smaller one."""
        later = steps > np.nanmin(steps)
        follows = np.append(True, steps[1:] > steps[:-1]) & ~firsts
        later[0] = False
        return not later.any() or follows[later].mean() > (0.7 if self.job == "episodes" else 0.9)

    def _drop_flags_within(self, rows: NDArray[Any], firsts: Booleans) -> None:
        """An ending is not followed by more of its episode, unless ids are used again."""
        for role in self._among(*self.vague & {*_FLAGS}):
            flags = self.sheets.flags(role)[rows]
            within = np.sum(flags[:-1] & ~flags[1:] & ~firsts[1:]) > 0.25 * flags.sum()
            lasts = np.roll(firsts, -1)
            if within and not flags[lasts].mean() > max(0.8, flags[~lasts].mean() + 0.15):
                self._drop(role)

    def _marking(self) -> list[str]:
        return [r for r in _FLAGS if 0 < self.sheets.flags(r).sum() < self.sheets.count]

    @property
    def _has_states(self) -> bool:
        names = self.sheets.features
        observed = any(within_observation(name) != path_of(name) for name in names)
        return (observed or self.sheets.nested) and not self.of_clicks

    def _by_id(self) -> bool:
        """Whether a column names the episodes."""
        sheets = self.sheets
        if (ids := sheets.filled("episode")) is None:
            return False
        (rows, firsts), steps = self._grouped(ids), sheets.filled("step")
        if firsts.all() or (self.kept & {*_SEQUENCE} == {"episode"} and self.job == "episodes"):
            return True
        if steps is not None:
            ordered = rows[np.lexsort([steps[rows], firsts.cumsum()])]
            repeats = np.mean((np.diff(steps[ordered]) == 0)[~firsts[1:]])
            in_order = np.ptp(steps) and self._counts_on(steps[rows], firsts)
            if "step" in self.kept and repeats > _RARE and not in_order:
                self._drop("step")
                steps = None
            elif not repeats:
                rows = ordered
        self._drop_flags_within(rows, firsts)
        shown = self.is_named or steps is not None or self._marking() or sheets.finals
        if shown or self._has_states or self.job == "episodes" or not (self.job or self.of_clicks):
            return True
        if not self.job and np.count_nonzero(np.diff(ids[sheets.in_time()])) < firsts.sum():
            raise self._unclear("episode")
        self._drop("episode")
        return False

    def _without_id(self) -> None:
        sheets = self.sheets
        names = [sheets.unit] if sheets.unit is not None else people.units_among(sheets.units)
        unit = sheets.units.get(next(iter(names), ""))
        rows, firsts = self._grouped(unit.coded.at(slice(None)) if unit else None)
        counted = False
        if (steps := sheets.filled("step")) is not None:
            steps = steps[rows]
            if "step" in self.kept and not (sheets.finals or self._counts_on(steps, firsts)):
                self._drop("step")
            elif counted := 1 < np.sum(steps == np.nanmin(steps)) < len(steps):
                self._drop_flags_within(rows, firsts | np.append(True, steps[1:] <= steps[:-1]))
        telling = self._among(*["step"] * bool(counted), *self._marking())
        if not telling or self.is_named or sheets.finals:
            return
        if self.job == "decisions" or (self.of_clicks and not self.job):
            for role in telling:
                self._drop(role)
            return
        if not counted:
            self._cast_flags(telling, rows, firsts)
        if headings := [sheets.headings[role] for role in self._among(*telling)]:
            sheets.notes.append(f"Episodes are told by {' and '.join(headings)}.")

    def _cast_flags(self, marking: list[str], rows: NDArray[Any], firsts: Booleans) -> None:
        """Where nothing else tells episodes."""
        sheets, lasts = self.sheets, np.roll(firsts, -1)
        ends = lasts | sheets.endings()[rows]
        lengths = np.diff(np.flatnonzero(ends), prepend=-1)
        for role in (role for role in marking if role in self.vague):
            flags = sheets.flags(role)[rows]
            if not (flags & ~lasts).any():
                continue
            if role == "truncated" and len(marking) > 1:
                is_plain = np.mean(lengths[flags[ends]] == lengths.max()) > 0.8
            else:
                is_plain = self.job == "episodes" or self._has_states or len(marking) > 1
            restarts, persists = self._evidence(rows[:_SAMPLE], flags[:_SAMPLE])
            if is_plain or restarts:
                continue
            if persists or not sheets.features or self.job or flags.sum() < 10:
                raise self._unclear(role)
            self._drop(role)

    def _evidence(self, rows: NDArray[Any], flags: Booleans) -> tuple[bool, bool]:
        """Whether some feature jumps after the flags; and whether one carries on between rows."""
        restarts, persists, rng = False, False, np.random.default_rng(0)
        for column in [*self.sheets.features.values()][:32]:
            values = np.nan_to_num(column.coded.at(rows))
            near, far = (abs(np.diff(v)) for v in (values, rng.permutation(values)))
            if column.texts is not None:
                near, far = np.sign(near), np.sign(far)
            if _excess(far, near) > _CLEAR:
                persists = True
                restarts |= _excess(near[flags[:-1]], near[~flags[:-1]]) > _CLEAR
        return restarts, persists
