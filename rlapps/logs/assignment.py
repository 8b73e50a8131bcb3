"""How a log's actions were assigned: with what propensities, to which units, and by what."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from rlapps.errors import UserError
from rlapps.logs import boosting, clusters, people, screening
from rlapps.logs.balance import Balance, bins_of
from rlapps.logs.choices import Choices, sampled
from rlapps.logs.gathering import Values
from rlapps.logs.logged import Log
from rlapps.logs.options import JudgingOptions
from rlapps.logs.paths import path_of
from rlapps.spaces import Floats, Integers
from rlapps.tasks.dataset import MANY_VALUES, Coded, Dataset

_MOST_ROWS, _MOST_CELLS = 200_000, 4_000_000
_PREDICTABLE = 3.3  # Standard errors.
_STICKY = 0.3

NO_PROPENSITIES = (
    "the log has no propensities, so what was chosen may only have gone with higher rewards. Name "
    "their column with --column propensity=NAME, or say how it chose: --assume randomised, or "
    "--assume no-confounding if its features hold all that steered it"
)


def listed(names: list[str]) -> str:
    return ", ".join(names[:12])


class Assignment:
    """`doubts` bar a verdict on any policy, and `suspects` one on a policy with that feature."""

    def __init__(self, source: Log, log: Dataset, options: JudgingOptions) -> None:
        self.source, self.options, self.columns = source, options, source.known_before()
        self.doubts, self.suspects, self.notes = list[str](), dict[str, str](), list[str]()
        self.left_out: list[str] = []  # Columns that must not be features.
        self.labels: dict[str, Coded] = {}  # For units that it found.
        self.unit, self.sticky = source.unit, False
        self.logged = log.propensities is not None
        said = [a for a in options.assume if a in ("randomised", "no-confounding")]
        self.assumed = said[0] if said and not self.logged else ""
        self.stated = self.logged or self.assumed == "randomised"
        self.choices = choices = Choices(log)
        self._probs = choices.frequencies() if log.propensities is None else log.propensities
        most = max(min(_MOST_ROWS, _MOST_CELLS // max(len(self.columns), 1)), 20_000)
        self.rows = sampled(len(log), most)
        balance = self._balance_by_unit()
        steering = self._screen(balance)
        if self.logged:
            self._check_logged(balance, steering)
        elif self.stated:
            self._require_random(steering)
        elif self.assumed and log.actions.columns.sizes.all():
            self._fit_choices()
        self.doubts += [NO_PROPENSITIES] * (not self.logged and not self.assumed)
        if self.assumed and (fixed := [n for n in source.describing if screening.may_steer(n)]):
            self.doubts.append(
                f"each action has one value of {listed(fixed)}, which either decided it or only "
                f"describes it. If it only describes it, add --option ignore={fixed[0]}"
            )

    @property
    def log(self) -> Dataset:
        return self.choices.log

    @property
    def propensities(self) -> Floats | None:
        """Those that follow from what the user assumed."""
        return self._probs if self.assumed and self.log.actions.columns.sizes.all() else None

    @cached_property
    def confounders(self) -> boosting.Confounders:
        time = self.log.labels.get("time")
        return boosting.Confounders(self.columns | ({"": (Values(time), False)} if time else {}))

    def _balance(self, rows: Integers) -> Balance:
        owners = None if self.log.units is None else self.log.owners
        units = None if owners is None else np.unique(owners[rows], return_inverse=True)[1]
        return Balance(self.choices, rows, self._probs, units)

    def _balance_by_unit(self) -> Balance:
        """What was drawn by lot may be larger than the log's unit, or the log may name none."""
        log, balance = self.log, self._balance(self.rows)
        if log.ends is not None:
            return balance
        self.sticky = balance.units is not None and balance.repeats_within(balance.units) > _STICKY
        if not self.stated or self.source.is_own or self.options.columns.get("unit") == "":
            return balance
        apart = self._apart(balance)
        if name := clusters.unit_column(apart, self.columns):
            role = "cluster" if "unit" in log.labels else "unit"
            self.unit, self.labels = name, {role: self.columns[name][0].coded}
            self.left_out.append(name)
        elif found := clusters.clusters(apart, self._probs, self.columns):
            self.unit, self.labels = f"each group of {found[0]}", {"cluster": found[1]}
        else:
            return balance
        self.choices.log, self.sticky = replace(log, labels={**log.labels, **self.labels}), True
        return self._balance(self.rows)

    def _apart(self, balance: Balance) -> Balance:
        """On rows whose choices were made apart: one for each unit, if those keep to one."""
        if not self.sticky or balance.units is None:
            return balance
        return self._balance(np.sort(balance.rows[np.unique(balance.units, return_index=True)[1]]))

    def _repeating(self, balance: Balance) -> list[str]:
        """Columns of many names that predict the choice, though no one name shows it."""
        apart = self._apart(balance)
        return [
            name
            for name, (column, named) in self.columns.items()
            if named
            and people.count_of(column) > MANY_VALUES
            and clusters.keeping_to_one(apart, column.coded) > 0
        ]

    def _screen(self, balance: Balance) -> list[str]:
        """Leaves out what follows the choice. Gives all else that predicts it."""
        log, columns, stated = self.log, self.columns, self.stated
        kept = [name for name in columns if path_of(name) in map(path_of, self.options.keep)]
        if self.source.is_own:  # Each observation was really given before its choice.
            columns, kept = columns if self.assumed == "randomised" else {}, [*columns]
        found = screening.screen(log, self.rows, columns, balance if stated else None, kept)
        predictive = found.predictive
        if stated and columns:
            predictive = [*dict.fromkeys(predictive + self._repeating(balance))]
        if self.logged and not predictive and (pair := balance.predicting_pair(found.halves)):
            predictive = [name for name in pair if name in found.outcomes][:1]
            predictive = predictive or [f"{pair[0]} together with {pair[1]}"]
        after = [
            name
            for name in dict.fromkeys(predictive + found.evident)
            if name not in kept and (name in found.outcomes or self._follows(name, balance))
        ]
        for name in after:
            del self.columns[name]
            self.suspects[name] = (
                f"its feature {name} seems to have been measured after the choice. If it was "
                f"known before, add --option keep={name}"
            )
        if after:
            self.left_out += after
            self.notes.append(
                "Not features, since they seem to have been measured after the choice, which they "
                f"predict or follow: {listed(after)}."
            )
        for name in (name for name in found.revealing if name not in after):
            self.suspects[name] = (
                f"{name} gives the reward away. If it was known before the choice, add --option "
                f"keep={name}, and if not, train with --option ignore={name}"
            )
            if self.assumed == "no-confounding":  # The models would adjust for it.
                self.doubts.append(self.suspects.pop(name))
        times = log.labels.get("time") if stated else None
        by_time = times and balance.is_predicted_by(
            bins_of(times.at(log.order[self.rows]), False), 1
        )
        return [name for name in predictive if name not in after] + ["time"] * bool(by_time)

    def _follows(self, name: str, balance: Balance) -> bool:
        """Whether logged propensities can be taken at their word, that this came after the choice.

        A name, a trait of a person, or what all but settles the choice, more likely came first.
        """
        if not self.logged or name not in self.columns or name in self.source.personal:
            return False
        column, named = self.columns[name]
        settles = (
            column.is_whole and clusters.keeping_to_one(balance, column.coded) > clusters.MOSTLY
        )
        return not (named or settles or screening.is_trait(name))

    def _check_logged(self, balance: Balance, steering: list[str]) -> None:
        wrong = "the propensities seem wrong"
        if ratio := balance.misfit():
            self.doubts.append(
                f"{wrong}: an action was taken {ratio:.2f} times as often as they imply"
            )
        elif steering:
            self.doubts.append(
                f"{wrong}: {listed(steering)} predicts the action beyond them. Name what was "
                "measured after the choice with --option ignore=NAME, or what was drawn by lot "
                "with --column unit=NAME"
            )

    def _require_random(self, steering: list[str]) -> None:
        if not steering and len(self.confounders.named) > 1:
            found = boosting.predictability(self.choices, self.confounders, self._probs)
            steering = ["its features together"] * (found > _PREDICTABLE)
        if steering:
            raise UserError(
                "--assume randomised does not fit this log: the action can be predicted from "
                f"{listed(steering)}.\nLeave out what was measured after the choice, with "
                "--option ignore=NAME. If the features hold all that steered it, say --assume "
                "no-confounding."
            )

    def _fit_choices(self) -> None:
        self._probs = boosting.fitted_propensities(self.choices, self.confounders)
        if self.log.ends is None and (left := self._repeating(self._balance(self.rows))):
            self.doubts.append(
                f"the choices depend on {listed(left)}, whose values are too many to adjust for"
            )
