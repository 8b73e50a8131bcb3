"""The bandits' reward model: Bayesian linear regression with shared and per-choice weights.

With x the encoded observation and z a candidate's encoded features, each after a 1,

    reward = beta . (products of z and x) + theta[id] . x + noise

as in hybrid LinUCB (Li et al., 2010). A new id has the prior's theta, so the shared weights speak
for it, and it is uncertain enough to be tried. A policy stores the sums from which all of this
follows, so it can go on learning exactly where it stopped.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.policy.encoding import Encode
from rlapps.spaces import Floats, Integers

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


class Means(NamedTuple):
    """All that the mean rewards need, which is far less than the posterior."""

    context: Encode
    traits: Encode
    ids: Floats
    theta: Floats
    beta: Floats  # By index into z, and into x.

    def places(self, ids: Floats) -> Integers:
        found = np.searchsorted(self.ids, ids)
        return np.where(np.append(self.ids, -1.0)[found] == ids, found, len(self.ids))

    def weights(self, candidates: Floats) -> Floats:
        """Each one's, on x."""
        weights = self.traits.with_one(candidates) @ self.beta
        weights[:, : self.theta.shape[1]] += self.theta[self.places(candidates[:, 0])]
        return weights


def means_of(x: Floats, weights: Floats, slots: NDArray[Any] | None = None) -> Floats:
    """`slots` has rows of `weights` for each row of x. Without them, each row has all."""
    if slots is None:  # numpy is far quicker where an array's longer side is contiguous.
        return (weights @ x.T).T if len(x) > len(weights) else x @ weights.T
    if len(weights) <= 16 * slots.shape[1]:
        return np.take_along_axis(x @ weights.T, slots, axis=1)
    result: Floats = np.einsum("nd,nkd->nk", x, weights[slots])
    return result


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
        self.posterior = fit = solve(sums, own_ridge, shared_ridge)
        beta = np.zeros((1 + len(self.traits.sources), 1 + len(self.context.sources)))
        beta[pairs[0], pairs[1]] = fit.beta
        self.means = Means(self.context, self.traits, ids, fit.base - fit.pull @ fit.beta, beta)

    def products(self, x: Floats, z: Floats) -> Floats:
        result: Floats = z[..., self.pairs[0]] * x[..., self.pairs[1]]
        return result

    def variances(self, x: Floats, candidates: Floats, slots: NDArray[Any]) -> Floats:
        """Less the doubt that all of a row's candidates share, which is no reason to try one."""
        posterior = self.posterior
        own = x[:, : posterior.base.shape[1]]
        places, z = self.means.places(candidates[:, 0]), self.traits.with_one(candidates)
        left = self.products(x[:, None], z[slots])
        if len(slots) == 1:
            its = places[slots[0]]
            total = np.einsum("knd,nd->nk", own @ posterior.own_covariance[its], own)
            left -= (own @ posterior.pull[its]).swapaxes(0, 1)
        else:
            total, order = np.empty(slots.shape), np.argsort(places[slots], axis=None)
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
        variances: Floats = np.maximum(total, 0) * posterior.noise
        return variances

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
        return self.scorer(*self.offered(rows))(rows)

    def scorer(self, candidates: Floats, slots: NDArray[Any]) -> Callable[[Floats], Floats]:
        """For observations alone. `slots` has rows of `candidates` for each, or one row for all."""
        weights = self.means.weights(candidates[slots[0]] if len(slots) == 1 else candidates)
        return partial(self._scores, candidates, slots, weights)

    def _scores(
        self, candidates: Floats, slots: NDArray[Any], weights: Floats, rows: Floats
    ) -> Floats:
        x, there = self.context.with_one(rows), candidates[slots, 0] > 0
        means = means_of(x, weights, None if len(slots) == 1 else slots)
        if np.isfortran(means):
            scores: Floats = np.empty((*means.shape, 2), order="F")
        else:
            scores = np.empty((2, *means.shape)).transpose(1, 2, 0)
        scores[..., 0], scores[..., 1] = (
            means if there.all() else np.where(there, means, -np.inf),
            0,
        )
        step = max(1, _CELLS_AT_ONCE // (slots.shape[1] * self.pairs.shape[1]))
        for first in range(0, len(rows) * self.deviations, step):
            part = slice(first, first + step)
            its = slots if len(slots) == 1 else slots[part]
            scores[part, :, 1] = np.sqrt(self.variances(x[part], candidates, its))
        return scores
