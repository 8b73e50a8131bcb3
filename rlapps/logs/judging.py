"""Scoring policies on a log, beside what was really earned."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from rlapps.errors import UserError
from rlapps.logs import endings, estimates
from rlapps.logs.one_step import OneStep
from rlapps.logs.sequential import Sequential
from rlapps.logs.study import Study
from rlapps.policy.runtime import Policy
from rlapps.stats import off_policy
from rlapps.stats.intervals import mean_of, student
from rlapps.tasks.dataset import Dataset
from rlapps.tasks.scoring import Measurement

LOGGED = "logged"
_LEAST_SHARE = 0.02

BY_MODEL = (
    "too few logged episodes are like its own to weigh them. Fitted Q evaluation holds only if the "
    "observation has all that steered the choices and that bears on what follows; if it has, add "
    "--assume no-confounding"
)


class Judge:
    """Every policy's samples pair with those of the others, and with the log's own rewards.

    `log` is a part of the study's rows. For a learning curve it need not be `thorough`.
    """

    def __init__(self, study: Study, log: Dataset, discount: float, thorough: bool = True) -> None:
        if log.episode_count < 2:
            raise UserError("An estimate needs at least two episodes or decisions to go by.")
        # Later steps would rest on so few episodes that each stood for a tenth of all.
        self.log = log.until(int(np.sum(log.step_weights <= max(log.episode_count / 10, 4))))
        self._shortened = len(self.log) < len(log)
        self.study, self.discount, self.thorough = study, discount, thorough
        self.estimator = self._estimator(self.log, study.options.cap)
        self.names = study.options.outcomes if thorough else []

    def _estimator(self, log: Dataset, cap: float | None) -> OneStep | Sequential:
        sizes = log.actions.columns.sizes
        if log.ends is None and len(sizes) == 1 and sizes.all():
            adjusted = self.study.assumed == "no-confounding"
            return OneStep(log, cap, self.study.assignment.confounders if adjusted else None)
        return Sequential(log, self.discount, cap, self.thorough)

    @cached_property
    def _of_metrics(self) -> dict[str, OneStep | Sequential]:
        columns = {name: self.study.outcome(name).at(self.log.order) for name in self.names}
        return {n: self._estimator(replace(self.log, rewards=c), None) for n, c in columns.items()}

    @cached_property
    def _survival(self) -> OneStep | Sequential | None:
        """For the share of episodes that outlast a horizon which nobody chose."""
        log, options = self.log, self.study.options
        if not self.thorough or options.horizon or "ended" in options.assume:
            return None
        if not (self._shortened or endings.is_young(self.study.dataset)):
            return None
        undiscounted = max(self.discount ** (int(log.lengths.max()) - 1), 1e-9)
        return self._estimator(replace(log, rewards=endings.still_going(log) / undiscounted), None)

    def _unseen_future(self, policy: Policy | None, found: estimates.Estimates) -> list[str]:
        """A policy may lead only because it cashes in episodes whose rewards are still to come."""
        if not self._survival:
            return []
        earned = self.estimator.logged.samples.mean()
        more = self._survival(policy).weighted.samples - self._survival.logged.samples
        lead = found.weighted.samples.mean() - earned
        low, high = student(more)[1:]
        if abs(more.mean()) < _LEAST_SHARE or low * high <= 0 or lead * more.mean() * earned > 0:
            return []
        steps = int(self.log.lengths.max())
        return [
            f"{'more' if low > 0 else 'fewer'} of its episodes go on past the {steps} step(s) that "
            "the log has followed, and what those earn later could turn the result. Wait for a "
            f"longer log, or add --option horizon={steps} if only those steps count"
        ]

    def measure(self, policy: Policy | None) -> Measurement:
        """None is the uniform policy."""
        if policy and policy.manifest.mask == "required" and self.log.stored_masks is None:
            raise UserError(f"{policy.name} needs masks, and the log has no column named mask.")
        columns, study = self.log.actions.columns, self.study
        if policy is None and not np.isfinite(columns.high - columns.low).all():
            raise UserError("There is no uniform policy here: the log's actions have no bounds.")
        found, doubts = self.estimator(policy), study.doubts_about(policy)
        doubts = doubts or self._unseen_future(policy, found)
        trusted = "no-confounding" in study.options.assume
        if found.best == "dm" and not (trusted or study.doubts):
            doubts = doubts + [BY_MODEL] * (self.log.ends is not None or not study.assumed)
        measured = found.measurement(doubts, study.assumed == "no-confounding")
        levels = {n: off_policy.level(e(policy).weighted) for n, e in self._of_metrics.items()}
        means = {name: level.mean for name, level in levels.items()}
        return replace(measured, metrics=measured.metrics | means, intervals=levels)

    def logged(self) -> Measurement:
        earned = self.estimator.logged
        outcomes = earned.outcomes
        counts = self.log.sample_weights
        size = len(earned.samples) if counts is None else estimates.sample_size(counts)
        score = estimates.interval(outcomes.by_unit(earned.samples), size, outcomes.range)
        if outcomes.units is None and np.isin(earned.samples, (0, 1)).all():
            score = mean_of(earned.samples)
        means = {name: float(e.logged.samples.mean()) for name, e in self._of_metrics.items()}
        return Measurement(score, means, earned.samples, weighted=earned)
