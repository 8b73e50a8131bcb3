"""The bandits' reward model: Bayesian linear regression with shared and per-choice weights.

With x the encoded observation and z a candidate's encoded features, each after a 1,

    reward = beta . (products of z and x) + theta[id] . x + noise

as in hybrid LinUCB (Li et al., 2010). A new id has the prior's theta, so the shared weights speak
for it, and it is uncertain enough to be tried. A policy stores the sums from which all of this
follows, so it can go on learning exactly where it stopped.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.policy.encoding import Encode
from rlapps.problems.spaces import Floats, Integers

_CELLS_AT_ONCE = 2_000_000


class Sums(NamedTuple):
    """Over the rounds so far. Those by id have a last, empty entry for any other id."""

    own: Floats  # x x', by id, over the first columns of x.
    cross: Floats  # x s', by id, where s is the shared products.
    own_rewards: Floats  # x r, by id.
    shared: Floats  # s s'
    shared_rewards: Floats  # s r
    squares: Floats  # r r, alone in its array.

    @property
    def rounds(self) -> float:
        return float(self.shared[0, 0])


class Posterior(NamedTuple):
    """theta is `base - pull @ beta`. Covariances are in units of the noise's variance."""

    own_covariance: Floats  # Given beta.
    pull: Floats
    base: Floats
    covariance: Floats
    beta: Floats
    noise: float


def solve(sums: Sums, own_ridge: Floats, shared_ridge: Floats) -> Posterior:
    own: Any = np.linalg.inv(sums.own + np.diag(own_ridge))
    pull, base = own @ sums.cross, (own @ sums.own_rewards[..., None])[..., 0]
    cross = sums.cross.reshape(-1, len(shared_ridge)).T
    covariance: Any = np.linalg.inv(
        sums.shared + np.diag(shared_ridge) - cross @ pull.reshape(cross.T.shape)
    )
    rest = sums.shared_rewards - cross @ base.ravel()
    beta = covariance @ rest
    unexplained = sums.squares[0] - base.ravel() @ sums.own_rewards.ravel() - beta @ rest
    least = 1e-12 * (sums.squares[0] / max(sums.rounds, 1) or 1)
    noise = max(unexplained / (sums.rounds - 1), least) if sums.rounds > 2 else 1.0
    return Posterior(own, pull, base, covariance, beta, float(noise))


class HybridLinear:
    """Each choice's mean and deviation. `each` is 0 for fixed actions, whose ids count from 1.

    `pairs` holds the index into z, and into x, of each shared product. Arrays named `x_*` and `z_*`
    are those of the two encodings.
    """

    def __init__(
        self,
        observed: int,
        each: int,
        deviations: bool,
        ids: Floats,
        pairs: Integers,
        own_ridge: Floats,
        shared_ridge: Floats,
        **arrays: NDArray[Any],
    ) -> None:
        self.observed, self.each, self.deviations = observed, each, deviations
        self.ids, self.pairs = ids, pairs
        self.context, self.traits = (
            Encode(*(arrays[f"{side}_{name}"] for name in Encode.ARRAYS)) for side in "xz"
        )
        sums = Sums(*(arrays[name] for name in Sums._fields))
        self.posterior = solve(sums, own_ridge, shared_ridge)
        self._ids = np.append(ids, -1.0)

    def places(self, ids: Floats) -> Integers:
        found = np.searchsorted(self.ids, ids)
        return np.where(self._ids[found] == ids, found, len(self.ids))

    def products(self, x: Floats, z: Floats) -> Floats:
        result: Floats = z[..., self.pairs[0]] * x[..., self.pairs[1]]
        return result

    def means(self, x: Floats, candidates: Floats, slots: NDArray[Any]) -> Floats:
        """`slots` has rows of `candidates` for each row of x, or one such row for all."""
        posterior, places = self.posterior, self.places(candidates[:, 0])
        z = self.traits.with_one(candidates)
        grid = np.zeros((z.shape[1], x.shape[1]))
        grid[self.pairs[0], self.pairs[1]] = posterior.beta
        used, spread = np.unique(places, return_inverse=True)
        weights = z @ grid
        theta = posterior.base[used] - posterior.pull[used] @ posterior.beta
        weights[:, : theta.shape[1]] += theta[spread]
        result: Floats
        if len(slots) == 1:
            result = x @ weights[slots[0]].T
        elif len(candidates) <= 16 * slots.shape[1]:
            result = np.take_along_axis(x @ weights.T, slots, axis=1)
        else:
            result = np.einsum("nd,nkd->nk", x, weights[slots])
        return result

    def variances(self, x: Floats, candidates: Floats, slots: NDArray[Any]) -> Floats:
        """Less the doubt that all of a row's candidates share, which is no reason to try one."""
        posterior = self.posterior
        own = x[:, : posterior.base.shape[1]]
        places, z = self.places(candidates[:, 0]), self.traits.with_one(candidates)
        slots = np.broadcast_to(slots, (len(x), slots.shape[1]))
        total = np.empty(slots.shape)
        left = self.products(x[:, None], z[slots])
        order = np.argsort(places[slots], axis=None)
        cuts = np.flatnonzero(np.diff(places[slots].ravel()[order])) + 1
        for cells in np.split(order, cuts):
            rows, columns = np.divmod(cells, slots.shape[1])
            place, its = places[slots[rows[0], columns[0]]], own[rows]
            total[rows, columns] = (its @ posterior.own_covariance[place] * its).sum(axis=1)
            left[rows, columns] -= its @ posterior.pull[place]
        there = candidates[slots, :1] > 0
        left -= (left * there).sum(axis=1, keepdims=True) / there.sum(axis=1, keepdims=True)
        flat = left.reshape(-1, left.shape[2])
        total += (flat @ posterior.covariance * flat).sum(axis=1).reshape(total.shape)
        return np.maximum(total, 0) * posterior.noise

    def offered(self, rows: Floats) -> tuple[Floats, NDArray[Any]]:
        """A batch's distinct candidates, and its slots."""
        if not self.each:
            return self.ids[:, None], np.arange(len(self.ids))[None]
        cells = np.ascontiguousarray(rows[:, self.observed :])
        if (cells.view(np.int64) == cells[0].view(np.int64)).all():
            candidates = cells[0].reshape(-1, self.each)
            return candidates, np.arange(len(candidates))[None]
        listed = cells.reshape(-1, self.each)
        keys = listed.view(np.dtype((np.void, 8 * self.each))).ravel()
        _, firsts, slots = np.unique(keys, return_index=True, return_inverse=True)
        return listed[firsts], slots.reshape(len(rows), -1)

    def __call__(self, rows: Floats) -> Floats:
        if rows.ndim == 1:
            result: Floats = self(rows[None])[0]
            return result
        x, (candidates, slots) = self.context.with_one(rows), self.offered(rows)
        scores = np.zeros((len(rows), slots.shape[1], 2))
        scores[..., 0] = np.where(
            candidates[slots, 0] > 0, self.means(x, candidates, slots), -np.inf
        )
        step = max(1, _CELLS_AT_ONCE // (slots.shape[1] * self.pairs.shape[1]))
        for first in range(0, len(rows) * self.deviations, step):
            part = slice(first, first + step)
            its = slots if len(slots) == 1 else slots[part]
            scores[part, :, 1] = np.sqrt(self.variances(x[part], candidates, its))
        return scores
