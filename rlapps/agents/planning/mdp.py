"""Value iteration and policy iteration (Puterman, 1994, sections 6.3 and 6.4)."""

import logging

import numpy as np

from rlapps.agents.learner import Job, Learner, Progress
from rlapps.agents.planning.settings import Planning
from rlapps.envs import bellman
from rlapps.envs.state import State
from rlapps.policy.assembly import model_policy
from rlapps.policy.runtime import Policy
from rlapps.spaces import Floats

log = logging.getLogger(__name__)


class Planner(Learner):
    """The loop that planners share: rounds until one says that nothing is left to gain."""

    def __init__(self, job: Job, settings: Planning) -> None:
        assert job.problem.model is not None
        self.job, self.model = job, job.problem.model
        self.fineness = bellman.fineness(self.model)
        self.tolerance = settings.tolerance * self.fineness
        self.gamma = job.problem.discount if settings.gamma is None else settings.gamma
        self.values = np.zeros(len(self.model.start))
        self.rounds = np.zeros(1, np.int64)

    def improve(self) -> bool:
        """One round. True once it has converged."""
        raise NotImplementedError

    def start_value(self) -> float:
        return float(self.model.start @ self.values)

    def advance(self, steps: int) -> Progress:
        converged = False
        for _ in range(steps):
            self.rounds += 1
            if converged := self.improve():
                break
        if not converged and self.rounds[0] >= self.job.steps:
            if self.gamma == 1 and self.rounds[0] >= bellman.MAX_SWEEPS:
                raise bellman.unbounded()
            log.warning("The plan had not converged when its budget ended. Raise --steps.")
        return Progress(int(self.rounds[0]), {"start_value": self.start_value()}, converged)

    def scores(self) -> Floats:
        return bellman.ranked(self.model, self.gamma, self.values)

    def policy(self) -> Policy:
        return model_policy(self.job.problem, self.scores())

    def state(self) -> State:
        return {"values": self.values, "rounds": self.rounds}


class ValueIteration(Planner):
    def __init__(self, job: Job, settings: Planning) -> None:
        super().__init__(job, settings)
        table = bellman.backups(self.model, self.gamma)
        self.solver = bellman.Solver(table, self.gamma, self.tolerance, self.values)

    def improve(self) -> bool:
        converged = self.solver.sweep()
        if converged:
            self.model.solutions[self.gamma] = self.values
        return converged

    def state(self) -> State:
        return super().state() | {"last_change": self.solver.last_change}


class PolicyIteration(Planner):
    def __init__(self, job: Job, settings: Planning) -> None:
        super().__init__(job, settings)
        # A policy whose episodes end has finite values even when nothing is discounted.
        self.actions = self.model.pairs.actions[bellman.towards_an_ending(self.model)].astype(int)

    def improve(self) -> bool:
        model, pairs = self.model, self.model.pairs
        followed = np.flatnonzero(pairs.actions == self.actions[pairs.states])
        table = bellman.backups(model, self.gamma, followed)
        bellman.Solver(table, self.gamma, self.tolerance / 100, self.values).solve()
        scores = bellman.action_values(model, self.gamma, self.values)
        # Switching on a gain within the evaluation's own error could go round for ever.
        least = max(self.tolerance / 20, 1e-12 * abs(self.values).max())
        best = pairs.best(scores)
        better = scores[best] > scores[followed] + least
        self.actions[better] = pairs.actions[best[better]]
        if self.gamma == 1 and not better.any() and (self.values < 0).any():
            # Going round for ever at no cost can beat every ending, and no one switch shows that.
            whole = bellman.backups(model, 1.0)
            self.values[:] = bellman.Solver(whole, 1.0, self.tolerance, 0 * self.values).solve()
        return not better.any()

    def state(self) -> State:
        return super().state() | {"actions": self.actions}
