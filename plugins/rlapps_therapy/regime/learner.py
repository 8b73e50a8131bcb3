"""The agent regime-q. It fits the plan at once, and its steps are the bootstrap's resamples."""

import numpy as np
from pydantic import Field

from rlapps.api import Floats, Job, Policy, Problem, Progress, Settings, UserError, stage
from rlapps.api.agents import State
from rlapps.api.errors import unknown
from rlapps.api.policies import DiscreteHead, assemble
from rlapps_therapy import SEQUENTIAL_TRIAL
from rlapps_therapy.regime.columns import Names, name_for
from rlapps_therapy.regime.design import Design
from rlapps_therapy.regime.fitting import FittedQ

RULE = "therapy-regime-rule"
LEAST_RESAMPLES, MOST_RESAMPLES = 100, 20_000


class RegimeSettings(Settings):
    tailoring: Names | None = Field(
        None, description="The variables that may change which treatment is best; by default all"
    )


def plan_policy(problem: Problem, design: Design, weights: Floats, **more: Floats) -> Policy:
    rule = stage(RULE, design=design.model_dump(mode="json"), weights=weights, **more)
    return assemble(problem, [rule], DiscreteHead(scores="values"))


class RegimeQ:
    """The intervals are basic bootstrap ones, over participants.

    Before the last stage the outcome holds a maximum, which makes the plain bootstrap too narrow
    where later choices are close. So those stages resample fewer participants, the more so the
    more choices are close: the m-out-of-n bootstrap.
    """

    def __init__(self, job: Job, settings: RegimeSettings) -> None:
        if job.steps > MOST_RESAMPLES:
            raise UserError(
                f"regime-q's steps are bootstrap resamples: give at most {MOST_RESAMPLES:,}."
            )
        study, training = job.problem.offers[SEQUENTIAL_TRIAL]
        self.job, self.design = job, study.design
        names = tailoring = [variable.name for variable in self.design.variables]
        if settings.tailoring is not None:
            tailoring = [*map(name_for, settings.tailoring)]
        for name in (name for name in tailoring if name not in names):
            raise unknown("variable", name, names)
        self.model = FittedQ(study, training, tailoring)
        self.weights, values = self.model.fit()
        self.participants = np.flatnonzero(training)
        self.is_last = np.array([s.stage == self.design.stages for s in self.design.situations])

        close = np.zeros(self.design.stages)
        for regression in self.model.regressions:
            if (at := regression.situation.stage) > 1:
                close[at - 1] += regression.close_calls(values[at]) / len(training)
        self.fewer = round(len(self.participants) ** (1 - 0.1 * close.max() / 1.1))
        self.draws: list[Floats] = []

    def _resampled(self, size: int, rng: np.random.Generator) -> Floats:
        counts = np.bincount(rng.choice(self.participants, size), minlength=len(self.model.among))
        return self.model.fit(counts.astype(np.float64))[0]

    def advance(self, steps: int) -> Progress:
        for _ in range(steps):
            rng = np.random.default_rng([*self.job.rng(), len(self.draws)])
            weights = self._resampled(len(self.participants), rng)
            if not self.is_last.all():
                weights[~self.is_last] = self._resampled(self.fewer, rng)[~self.is_last]
            self.draws.append(weights)
        return Progress(len(self.draws), {})

    def policy(self) -> Policy:
        about = {}
        if len(self.draws) >= LEAST_RESAMPLES:
            about["bounds"] = 2 * self.weights - np.percentile(self.draws, [97.5, 2.5], axis=0)
        return plan_policy(self.job.problem, self.design, self.weights, **about)

    def state(self) -> State:
        return {"draws": np.reshape(self.draws, (-1, *self.weights.shape))}

    def restore(self, state: State, restarted: bool) -> None:
        self.draws = list(state["draws"])
