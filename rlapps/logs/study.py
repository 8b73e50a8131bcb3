"""A log that is ready to judge policies: its propensities settled, and its columns screened."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rlapps.errors import UserError
from rlapps.logs import endings
from rlapps.logs.assignment import Assignment
from rlapps.logs.logged import open_log
from rlapps.logs.options import JudgingOptions
from rlapps.logs.paths import path_of
from rlapps.logs.sheets import Spaces
from rlapps.policy.runtime import Policy
from rlapps.spaces.features import Features
from rlapps.stats.outliers import sane_range
from rlapps.tasks.dataset import Coded, Dataset
from rlapps.tasks.problem import Problem


def spaces_of(owner: Policy | Problem) -> Spaces:
    return Spaces(observations=owner.observations, actions=owner.actions)


def unused_by(policy: Policy) -> list[str]:
    """Features that its clients send, and that it learned nothing from."""
    return list(policy.manifest.facts.get("log_unused", ()))


def _remembering(options: JudgingOptions, policy: Policy) -> JudgingOptions:
    """With what was said of its training log's columns, unless the options now say otherwise."""
    facts, said = policy.manifest.facts, {*map(path_of, (*options.keep, *options.ignore))}
    update = {
        name: (
            *getattr(options, name),
            *(c for c in facts.get(f"log_{name}", ()) if path_of(c) not in said),
        )
        for name in ("keep", "ignore")
    }
    return options.model_copy(update=update)


class Study:
    """In the spaces of the first of the `policies`, or else in `spaces`, or else in the log's own.

    `doubts` bar a verdict on any policy.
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
        self.options = options = _remembering(options, policies[0]) if policies else options
        self.log = log = open_log(paths, options, policies)
        self.default_reward, given = default_reward, spaces_of(policies[0]) if policies else spaces
        first = self._read(given or log.spaces(candidates))
        self.assignment = found = Assignment(log, first, options)
        self.doubts, self.sticky, self.assumed = found.doubts, found.sticky, found.assumed
        if given is None and found.left_out:
            first = self._read(log.spaces(candidates, found.left_out))
        names = [*map(path_of, first.observations.columns.names)]
        # Clients may go on sending those, and named features can do without any.
        optional = names if isinstance(first.observations, Features) else ()
        self.unused = [n for n in (*found.left_out, *log.personal) if path_of(n) in optional]
        withheld = tuple(names.index(path_of(name)) for name in self.unused)
        self.dataset = replace(self._settled(first), withheld=withheld)
        self._check_endings()

    def _read(self, spaces: Spaces) -> Dataset:
        dataset, cap = self.log.dataset(spaces, self.default_reward), self.options.cap
        dataset = dataset.until(self.options.horizon or len(dataset))
        self._capped = int((abs(dataset.rewards) > cap).sum()) if cap else 0
        return replace(dataset, rewards=dataset.rewards.clip(-cap, cap)) if cap else dataset

    def _settled(self, dataset: Dataset) -> Dataset:
        if (assumed := self.assignment.propensities) is not None:
            dataset = replace(dataset, propensities=assumed)
        return replace(dataset, labels={**dataset.labels, **self.assignment.labels})

    def in_spaces(self, spaces: Spaces) -> Dataset:
        """The same rows, whatever the spaces."""
        return self._settled(self._read(spaces))

    def _absurd(self) -> Iterator[str]:
        order, found = self.dataset.order, self.assignment
        for name, (column, named) in found.columns.items():
            if named or name in self.log.personal:
                continue
            low, high = sane_range(column.coded.at(order[found.rows]))
            if np.isfinite([low, high]).any():
                values = column.coded.at(order)
                absurd = values[(values < low) | (values > high)]
                digits = 7 if abs(absurd[0]) < 1e7 else 2  # A longer one may be a telephone's.
                yield (
                    f"{name or 'The observation'} has {len(absurd):,} absurd value(s), such as "
                    f"{absurd[0]:.{digits}g}. They do not set its scale, and count as extreme."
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
        suspects = {
            name: f"it has the outcome {name} as a feature" for name in self.options.outcomes
        }
        suspects |= self.assignment.suspects
        doubts = [doubt for name, doubt in suspects.items() if path_of(name) in used]
        longest, planned = int(log.lengths.max()), facts.get("log_horizon", 0)
        if longest < planned and not self.options.horizon and "ended" not in self.options.assume:
            is_open = log.marks_endings or log.censored.any() or endings.is_young(log)
            weight = 1 if log.ends is None else log.step_weights[-1]
            going = endings.still_going(log).sum() * weight / log.episode_count
            doubts += [
                f"the log follows episodes for {longest} steps, and it was made for {planned}. To "
                f"judge it on those, add --option horizon={longest}"
            ] * bool(going > 0.05 and is_open)
        return self.doubts + doubts

    @property
    def notes(self) -> list[str]:
        log, dataset = self.log, self.dataset
        notes = [f"Left out: {count:,} decision(s) {why}." for why, count in log.left_out.items()]
        if dataset.units is not None:
            count = dataset.units.max() + 1
            notes.append(f"The unit is {self.assignment.unit}. Intervals go by those {count:,}.")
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
        return [*log.notes, *self.assignment.notes, *self._absurd(), *notes]
