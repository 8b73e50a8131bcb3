"""A log that is ready to judge policies: its propensities settled, and its columns screened."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from rlapps.errors import UserError
from rlapps.logs import boosting, clusters, endings
from rlapps.logs.balance import Balance, bins_of
from rlapps.logs.choices import Choices, sampled
from rlapps.logs.gathering import Values
from rlapps.logs.logged import open_log
from rlapps.logs.options import JudgingOptions
from rlapps.logs.reading import Spaces
from rlapps.logs.roles import path_of
from rlapps.logs.screening import Screened, screen
from rlapps.policy.runtime import Policy
from rlapps.problems.dataset import Coded, Dataset
from rlapps.problems.features import Features
from rlapps.problems.outliers import sane_range
from rlapps.problems.problem import Problem
from rlapps.problems.spaces import Floats

_MOST_ROWS, _MOST_CELLS = 200_000, 4_000_000
_PREDICTABLE = 3.3  # Standard errors.

NO_PROPENSITIES = (
    "the log has no propensities, so what was chosen may only have gone with higher rewards. Name "
    "their column with --column propensity=NAME, or say how it chose: --assume randomised, or "
    "--assume no-confounding if its features hold all that steered it"
)


def spaces_of(owner: Policy | Problem) -> Spaces:
    return Spaces(observations=owner.observations, actions=owner.actions)


def unused_by(policy: Policy) -> list[str]:
    """Features that its clients send, and that it learned nothing from."""
    return list(policy.manifest.facts.get("log_unused", ()))


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:12])


class Study:
    """In the spaces of the first of the `policies`, or else in `spaces`, or else in the log's own.

    `doubts` bar a verdict on any policy, and `suspects` one on a policy with that feature.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        options: JudgingOptions,
        policies: Sequence[Policy] = (),
        spaces: Spaces | None = None,
        candidates: bool = False,
        default_reward: float | None = None,
    ) -> None:
        self.options, self.default_reward = options, default_reward
        self.log = log = open_log(paths, options, policies)
        self.doubts, self.suspects, self._notes = list[str](), dict[str, str](), list[str]()
        remembered = [name for p in policies[:1] for name in p.manifest.facts.get("log_kept", ())]
        self.kept = [*dict.fromkeys([*remembered, *options.keep])]
        given = spaces_of(policies[0]) if policies else spaces
        self._propensities: Floats | None = None
        self._labels: dict[str, Coded] = {}
        self.dataset = self.in_spaces(given or log.spaces(candidates))
        self.columns = log.known_before()
        self.sticky, self.assumed, self._unit = False, "", log.unit
        left_out = self._examine()
        if given is None and left_out:
            self.dataset = self.in_spaces(log.spaces(candidates, left_out))
        names = [*map(path_of, self.dataset.observations.columns.names)]
        # Clients may go on sending those, and named features can do without any.
        optional = names if isinstance(self.dataset.observations, Features) else ()
        self.unused = [name for name in (*left_out, *log.personal) if path_of(name) in optional]
        self.dataset = replace(
            self.dataset, withheld=tuple(names.index(path_of(name)) for name in self.unused)
        )
        for name in options.outcomes:
            self.suspects[name] = f"it has the outcome {name} as a feature"
        self._check_endings()

    def in_spaces(self, spaces: Spaces) -> Dataset:
        """The same rows, whatever the spaces."""
        dataset, cap = self.log.dataset(spaces, self.default_reward), self.options.cap
        dataset = dataset.until(self.options.horizon or len(dataset))
        self._capped = int((abs(dataset.rewards) > cap).sum()) if cap else 0
        if cap:
            dataset = replace(dataset, rewards=dataset.rewards.clip(-cap, cap))
        if self._propensities is not None and dataset.actions.columns.sizes.all():
            dataset = replace(dataset, propensities=self._propensities)
        return replace(dataset, labels={**dataset.labels, **self._labels})

    @cached_property
    def confounders(self) -> boosting.Confounders:
        time = self.dataset.labels.get("time")
        return boosting.Confounders(self.columns | ({"": (Values(time), False)} if time else {}))

    def _examine(self) -> list[str]:
        """Settles the propensities. Gives the columns that must not be features."""
        log, assume = self.dataset, self.options.assume
        choices, logged = Choices(log), log.propensities is not None
        if not logged:
            self.assumed = next((a for a in assume if a in ("randomised", "no-confounding")), "")
        stated = logged or self.assumed == "randomised"
        chances = choices.frequencies() if log.propensities is None else log.propensities
        width = max(len(self.columns), 1)
        self.rows = rows = sampled(len(log), max(min(_MOST_ROWS, _MOST_CELLS // width), 20_000))
        balance = Balance(choices, rows, chances, None)
        left_out = self._find_unit(choices, chances, balance) if stated else []
        log = choices.log = self.dataset
        if log.units is not None and log.owners is not None:
            balance.units = np.unique(log.owners[rows], return_inverse=True)[1]
            self.sticky = log.ends is None and balance.repeats_within(balance.units) > 0
        kept = [name for name in self.columns if path_of(name) in map(path_of, self.kept)]
        found = Screened([], [], [], [])
        if not self.log.is_own:
            found = screen(log, rows, self.columns, balance if stated else None, kept)
        elif self.assumed == "randomised":
            found = screen(log, rows, self.columns, balance, self.columns)
        times = log.labels.get("time")
        by_time = bool(
            stated
            and times
            and balance.is_predicted_by(bins_of(times.at(log.order[rows]), False), 1)
        )
        after = [name for name in found.predictive if logged or name in found.outcomes]
        after = [name for name in dict.fromkeys(after + found.evident) if name not in kept]
        self._note_absurd(after)
        self._leave_out(after, found)
        steering = [name for name in found.predictive if name not in after] + ["time"] * by_time
        if logged:
            self._check_logged(balance, steering)
        elif self.assumed == "randomised":
            self._require_random(choices, chances, steering)
        elif self.assumed and log.actions.columns.sizes.all():
            chances = boosting.fitted_propensities(choices, self.confounders)
        elif not self.assumed:
            self.doubts.append(NO_PROPENSITIES)
        if self.assumed and log.actions.columns.sizes.all():
            self._propensities, self.dataset = chances, replace(log, propensities=chances)
        return left_out + after

    def _find_unit(self, choices: Choices, chances: Floats, balance: Balance) -> list[str]:
        """Where the log names none. Gives its column, if it has one."""
        log, unwanted = self.dataset, self.options.columns.get("unit") == ""
        if unwanted or self.log.is_own or "unit" in log.labels or log.ends is not None:
            return []
        if name := clusters.unit_column(log, self.rows, self.columns, balance):
            self._unit, self._labels = name, {"unit": self.columns[name][0].coded}
        elif found := clusters.clusters(choices, chances, self.rows, self.columns, balance):
            self._unit, self._labels = f"each group of {found[0]}", {"cluster": found[1]}
        self.dataset = replace(log, labels={**log.labels, **self._labels})
        return [name] * bool(name)

    def _leave_out(self, after: list[str], found: Screened) -> None:
        for name in after:
            del self.columns[name]
            self.suspects[name] = (
                f"its feature {name} seems to have been measured after the choice. If it was "
                f"known before, add --option keep={name}"
            )
        if after:
            self._notes.append(
                f"Not features, since they seem to have been measured after the choice, which "
                f"they predict or follow: {_listed(after)}."
            )
        for name in (name for name in found.revealing if name not in after):
            self.suspects[name] = (
                f"{name} gives the reward away. If it was known before the choice, add --option "
                f"keep={name}, and if not, train with --option ignore={name}"
            )
            if self.assumed == "no-confounding":  # The models would adjust for it.
                self.doubts.append(self.suspects.pop(name))

    def _check_logged(self, balance: Balance, steering: list[str]) -> None:
        if ratio := balance.misfit():
            self.doubts.append(
                f"the propensities seem wrong: an action was taken {ratio:.2f} times as often as "
                "they imply"
            )
        elif steering:
            self.doubts.append(
                f"the propensities seem wrong: {_listed(steering)} predicts the action beyond them"
            )

    def _require_random(self, choices: Choices, chances: Floats, steering: list[str]) -> None:
        if not steering and len(self.confounders.named) > 1:
            together = boosting.predictability(choices, self.confounders, chances) > _PREDICTABLE
            steering = ["its features together"] * together
        if steering:
            raise UserError(
                "--assume randomised does not fit this log: the action can be predicted from "
                f"{_listed(steering)}.\nLeave out what was measured after the choice, with "
                "--option ignore=NAME. If the features hold all that steered it, say --assume "
                "no-confounding."
            )

    def _note_absurd(self, after: list[str]) -> None:
        for name, (column, named) in self.columns.items():
            if named or name in after:
                continue
            low, high = sane_range(column.coded.at(self.dataset.order[self.rows]))
            if np.isfinite([low, high]).any():
                values = column.coded.at(self.dataset.order)
                absurd = values[(values < low) | (values > high)]
                self._notes.append(
                    f"{name or 'The observation'} has {len(absurd):,} absurd value(s), such as "
                    f"{absurd[0]:g}. They do not set its scale, and count as merely extreme."
                )

    def _check_endings(self) -> None:
        log = self.dataset
        if log.marks_endings or "time" in log.labels or "ended" in self.options.assume:
            return
        question = "nothing in the log tells episodes that ended from those still open at export"
        if (unclear := endings.unclear(log)) == "outcomes":
            raise UserError(
                f"Are all endings real? Some have no outcome, and {question}. {endings.ASK}"
            )
        self.doubts += [f"{question}. {endings.ASK.rstrip('.')}"] * bool(unclear)

    def outcome(self, name: str) -> Coded:
        """One of the options' `outcomes`, by stored row."""
        values, codes = self.log.outcomes[name].coded
        return Coded(np.nan_to_num(values), codes)

    def doubts_about(self, policy: Policy | None) -> list[str]:
        if policy is None:
            return self.doubts
        facts, log = policy.manifest.facts, self.dataset
        used = {*map(path_of, policy.observations.columns.names)}
        used -= {*map(path_of, unused_by(policy))}
        doubts = [doubt for name, doubt in self.suspects.items() if path_of(name) in used]
        longest, planned = int(log.lengths.max()), facts.get("log_horizon", 0)
        if longest < planned and not self.options.horizon and log.censored.any():
            going = np.sum(log.lengths == longest) * log.step_weights[-1] / len(log.starts)
            doubts += [
                f"the log follows episodes for {longest} steps, and it was made for {planned}. To "
                f"judge it on those, add --option horizon={longest}"
            ] * bool(going > 0.05)
        return self.doubts + doubts

    @property
    def notes(self) -> list[str]:
        log, dataset = self.log, self.dataset
        notes = [f"Left out: {count:,} decision(s) {why}." for why, count in log.left_out.items()]
        if dataset.units is not None:
            count = dataset.units.max() + 1
            notes.append(f"The unit is {self._unit}. Intervals go by those {count:,}.")
        if count := dataset.censored.sum():
            notes.append(
                f"{count:,} episode(s) were still open, and count as censored: those that went on "
                f"stand in for them. A return is over up to {dataset.lengths.max():,} steps."
            )
        if self.options.cap:
            notes.append(
                f"Rewards are capped at {self.options.cap:g}, which cuts {self._capped:,}."
            )
        for name, column in log.outcomes.items():
            if count := np.isnan(column.coded.at(dataset.order)).sum():
                notes.append(f"{name} is empty in {count:,} row(s), where it counts as 0.")
        if self.assumed:
            notes.append(f"The log has no propensities. This rests on --assume {self.assumed}.")
        return log.notes + self._notes + notes
