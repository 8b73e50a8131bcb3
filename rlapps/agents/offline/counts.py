"""Planning on the model that a log's counts give, among the actions that it supports."""

import numpy as np
from scipy.sparse import csr_array

from rlapps.agents.learner import Job, Learner, Progress
from rlapps.agents.offline.settings import CountSettings
from rlapps.envs.state import State
from rlapps.errors import UserError
from rlapps.policy.assembly import table_policy
from rlapps.policy.linear import strides_of
from rlapps.policy.runtime import Policy
from rlapps.spaces import Floats
from rlapps.tasks.dataset import LOG

_TOLERANCE = 1e-9


class CountModel(Learner):
    """An action's value is shrunk towards its state's mean, and then lowered by its standard error.

    One that was tried too seldom is never chosen, as in Laroche, Trichelair and Tachet des Combes
    (2019). A state that has none to trust keeps its commonest action.
    """

    def __init__(self, job: Job, settings: CountSettings) -> None:
        problem, log = job.problem, job.problem.offers[LOG]
        self.job, self.settings, rows = job, settings, log.complete
        if not len(rows):
            raise UserError("No step of the log says where it led.")
        usual = problem.discount if problem.discount < 1 else 0.999
        self.gamma = usual if settings.gamma is None else settings.gamma
        sizes, actions = problem.observations.columns.sizes, int(problem.actions.columns.sizes[0])
        self.shape, strides = (int(sizes.prod()), actions), strides_of(sizes)
        reached, _, going = log.arrivals(rows)
        keys = (log.observed(rows) @ strides * actions + log.taken(rows)[:, 0]).astype(np.int64)
        self.pairs, pair, self.counts = np.unique(keys, return_inverse=True, return_counts=True)
        self.states, self.firsts, self.owners = np.unique(self.pairs // actions, True, True)
        # A state that is only ever arrived at has the last place, and the mean value of the rest.
        following = (reached @ strides).astype(np.int64)
        places = np.searchsorted(self.states, following)
        places[np.append(self.states, -1)[places] != following] = len(self.states)
        weights = np.ones(len(rows)) if log.complete_weights is None else log.complete_weights
        shares, rewards = weights / np.bincount(pair, weights)[pair], log.rewards[rows]
        shape = len(self.pairs), len(self.states) + 1
        self.moves = csr_array((shares * going * self.gamma, (pair, places)), shape)
        self.paid_moves = csr_array((shares * going * self.gamma * rewards, (pair, places)), shape)
        self.rewards, self.squares = (np.bincount(pair, shares * r) for r in (rewards, rewards**2))
        self.visits = np.add.reduceat(self.counts, self.firsts)
        most = np.maximum.reduceat(self.counts, self.firsts)[self.owners]
        self.supported = self.counts >= np.minimum(settings.min_count, most)
        self.values, self.sweeps = np.zeros(len(self.states) + 1), np.zeros(1, np.int64)

    def _pooled(self, by_pair: Floats) -> Floats:
        result: Floats = (np.add.reduceat(self.counts * by_pair, self.firsts) / self.visits)[
            self.owners
        ]
        return result

    def _action_values(self) -> Floats:
        values, settings = self.values, self.settings
        means = self.rewards + self.moves @ values
        squares = (
            self.squares + 2 * self.paid_moves @ values + self.gamma * (self.moves @ values**2)
        )
        usual, weight = self._pooled(means), self.counts + settings.prior_count
        spread = np.maximum(self._pooled(squares - means**2), 0)
        expected = usual + (means - usual) * self.counts / weight
        bounds = expected - settings.pessimism * np.sqrt(spread / weight)
        return np.where(self.supported, bounds, -np.inf)

    def advance(self, steps: int) -> Progress:
        settled = False
        for _ in range(steps):
            best = np.maximum.reduceat(self._action_values(), self.firsts)
            change = abs(best - self.values[:-1]).max()
            self.values[:] = np.append(best, best @ self.visits / self.visits.sum())
            self.sweeps += 1
            if settled := bool(change <= _TOLERANCE * abs(best).max()):
                break
        return Progress(int(self.sweeps[0]), {}, finished=settled)

    def policy(self) -> Policy:
        """Where a mask rules out all that is supported, the commoner action goes first."""
        bounds, actions = self._action_values(), self.shape[1]
        unit = abs(bounds[self.supported]).max() or 1.0
        floor = bounds[self.supported].min() - unit
        overall = np.bincount(self.pairs % actions, self.counts, actions) / self.counts.sum()
        table = np.tile(floor + unit * (overall - 2), (self.shape[0], 1))
        rarer = floor + unit * (self.counts / self.visits[self.owners] - 1)
        table.ravel()[self.pairs] = np.where(self.supported, bounds, rarer)
        return table_policy(self.job.problem, table)

    def state(self) -> State:
        return {"values": self.values, "sweeps": self.sweeps}
