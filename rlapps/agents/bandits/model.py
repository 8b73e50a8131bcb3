"""Fitting the hybrid linear model: its layout, its sums, and how strong its priors are."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from rlapps.agents.learner import require_memory
from rlapps.agents.vocabulary import Vocabulary
from rlapps.envs.state import State
from rlapps.policy.hybrid import HybridLinear, Sums, solve
from rlapps.spaces import Floats, Integers, Space
from rlapps.spaces.features import Candidates
from rlapps.tasks.dataset import Dataset

MOST_CATEGORIES = 128  # Of the observation, and again of the candidates.
_MOST_PRODUCTS = 512
_MOST_OWN_NUMBERS = 8_000_000
_CENSUS_ROWS = 200_000
_COSTLY, _BLOCK_WIDTH = 400_000_000, 64
_CELLS_AT_ONCE = 2_000_000
# A weight's prior variance is the noise's, over its group's ridge. The groups are: the intercept,
# the observation's effects, the candidate's, their products, each id's level, and its slopes.
_FIRST_RIDGES = (1e-3, 1e4, 100.0, 400.0, 10.0, 10.0)
_TRUST_IN_THOSE = 4.0  # In weights' worth of evidence.


class Rounds(NamedTuple):
    observations: Floats
    chosen: Floats  # The candidate's columns, or the action's number plus 1.
    rewards: Floats
    weights: Floats | None = None  # For how many rounds each stands.


def _described(log: Dataset, chosen: Any) -> Floats:
    result: Floats = chosen[:, None] + 1.0 if log.offers is None else log.offers.catalogue[chosen]
    return result


def rounds_of(log: Dataset, rows: Any) -> Rounds:
    described = _described(log, log.chosen(rows))
    weights = None if log.sample_weights is None else log.sample_weights[rows]
    return Rounds(log.observed(rows), described, log.rewards[rows], weights)


def _no_sums(ids: int, own: int, products: int) -> Sums:
    shapes = (own, own), (own, products), (own,)
    by_id = (np.zeros((ids + 1, *shape)) for shape in shapes)
    return Sums._make([*by_id, np.zeros((products, products)), np.zeros(products), np.zeros(1)])


class _Block(NamedTuple):
    sums: Sums
    own: Integers  # Each weight's group.
    shared: Integers


def _evidence(block: _Block, ridges: Floats) -> Floats:
    """By group, how many weights the data settle, and the weights' squares over the noise."""
    sums, own, shared = block
    fit, tried = solve(sums, ridges[own], ridges[shared]), sums.own[:, 0, 0] > 0
    groups, pull = np.append(np.tile(own, tried.sum()), shared), fit.pull[tried]
    variances = fit.own_covariance.diagonal(0, 1, 2)[tried]
    variances = variances + np.einsum("idk,idk->id", pull @ fit.covariance, pull)
    variances = np.append(variances, fit.covariance.diagonal())
    weights = np.append(fit.base[tried] - pull @ fit.beta, fit.beta)
    terms = 1 - ridges[groups] * variances, weights**2 / fit.noise
    return np.array([np.bincount(groups, term, len(ridges)) for term in terms])


@dataclass(frozen=True, eq=False)
class RewardModel:
    observations: Space
    actions: Space
    contextual: bool
    x: Vocabulary
    z: Vocabulary
    ids: Floats
    pairs: Integers
    sums: Sums
    ridges: Floats

    @classmethod
    def empty(cls, observations: Space, actions: Space, contextual: bool = True) -> Self:
        each = len(actions.features.names) if isinstance(actions, Candidates) else 0
        ids = np.arange(1.0, 1 + actions.columns.sizes[0] * (not each))
        x, z = Vocabulary.empty(len(observations.columns.sizes)), Vocabulary.empty(each or 1)
        pairs, ridges = np.zeros((2, 1), np.int64), np.array(_FIRST_RIDGES)
        return cls(
            observations, actions, contextual, x, z, ids, pairs, _no_sums(len(ids), 1, 1), ridges
        )

    def prepared_for(self, log: Dataset) -> Self:
        """Grown by an even sample of the log, and by every id that it chose."""
        chosen = _described(log, log.chosen(slice(None, None, -(-len(log) // _CENSUS_ROWS))))
        ids = self.ids if log.offers is None else log.offers.catalogue[log.times_chosen > 0, 0]
        return self.grown(Rounds(log.census(_CENSUS_ROWS), chosen, np.zeros(0)), ids)

    def grown(self, rounds: Rounds, ids: Floats, shared: bool = True) -> Self:
        """With room for the categories of `rounds` and for `ids`, and all that it had learned."""
        x, z = self.x, self.z
        if self.contextual:
            x = x.grown(self.observations, rounds.observations, MOST_CATEGORIES)
        if self.contextual and isinstance(self.actions, Candidates):
            z = z.grown(self.actions.features, rounds.chosen, MOST_CATEGORIES, first=1)
        pairs = self._pairs_for(1 + len(z.sources), 1 + len(x.sources)) if shared else self.pairs
        count = pairs.shape[1]
        require_memory(64 * count**2, "A linear model of so many features", "Try ppo or dqn.")
        room = max(_MOST_OWN_NUMBERS // count - len(self.ids), 0)
        ids = np.union1d(self.ids, np.setdiff1d(ids, self.ids)[:room])
        old, to_x = self.sums, x.map_from(self.x)
        # An id's slopes can be given up for room, but one that was never summed cannot be had.
        own = len(to_x) if old.own.shape[1] == to_x.shape[1] else old.own.shape[1]
        own = max(1, min(own, _MOST_OWN_NUMBERS // ((len(ids) + 1) * (count + own))))
        to_own = to_x[:own, : old.own.shape[1]]
        to_shared = z.map_from(self.z)[np.ix_(pairs[0], self.pairs[0])]
        to_shared *= to_x[np.ix_(pairs[1], self.pairs[1])]
        sums, places = _no_sums(len(ids), own, count), np.searchsorted(ids, self.ids)
        sums.own[places] = to_own @ old.own[:-1] @ to_own.T
        sums.cross[places] = to_own @ old.cross[:-1] @ to_shared.T
        sums.own_rewards[places] = old.own_rewards[:-1] @ to_own.T
        sums.shared[:] = to_shared @ old.shared @ to_shared.T
        sums.shared_rewards[:], sums.squares[:] = to_shared @ old.shared_rewards, old.squares
        return replace(self, x=x, z=z, ids=ids, pairs=pairs, sums=sums)

    def _pairs_for(self, traits: int, contexts: int) -> Integers:
        """Each new output alone, and then products with a new factor while there is room."""
        before = np.array([[len(self.z.sources)], [len(self.x.sources)]])
        grid = np.indices((traits, contexts)).reshape(2, -1)
        new = grid[:, (grid > before).any(axis=0)]
        alone = np.hstack([self.pairs, new[:, (new == 0).any(axis=0)]])
        products = new[:, new.all(axis=0)]
        first = np.argsort(products.prod(axis=0), kind="stable")
        return np.hstack([alone, products[:, first[: max(_MOST_PRODUCTS - alone.shape[1], 0)]]])

    @property
    def effort(self) -> int:
        """About how many multiplications it takes to solve for the weights."""
        ids, own, shared = self.sums.cross.shape
        return int(ids * own * (own + shared) ** 2 + shared**3)

    @property
    def rows_at_once(self) -> int:
        return max(_CELLS_AT_ONCE // (len(self.x.sources) + self.pairs.shape[1]), 1024)

    def no_sums(self) -> Sums:
        return _no_sums(len(self.ids), *self.sums.cross.shape[1:])

    def sums_of(self, rounds: Rounds, onto: Sums | None = None) -> Sums:
        """They are added `onto` others in place, if those are given."""
        sums, own = onto or self.no_sums(), self.sums.own.shape[1]
        order = np.argsort(rounds.chosen[:, 0], kind="stable")
        observations, chosen, rewards = (array[order] for array in rounds[:3])
        x = self.x.encode.with_one(observations)
        if rounds.weights is not None:  # Every sum is of products of two such factors.
            roots = np.sqrt(rounds.weights[order])
            x, rewards = x * roots[:, None], rewards * roots
        shared = self.z.encode.with_one(chosen)[:, self.pairs[0]] * x[:, self.pairs[1]]
        sums.shared[:] += shared.T @ shared
        sums.shared_rewards[:] += rewards @ shared
        sums.squares[:] += rewards @ rewards
        firsts, lasts = (
            np.searchsorted(chosen[:, 0], self.ids, side) for side in ("left", "right")
        )
        for place in np.flatnonzero(lasts > firsts):
            rows = slice(firsts[place], lasts[place])
            its = x[rows, :own].T
            sums.own[place] += its @ its.T
            sums.cross[place] += its @ shared[rows]
            sums.own_rewards[place] += its @ rewards[rows]
        return sums

    def plus(self, more: Sums, kept: float = 1.0) -> Self:
        return replace(
            self, sums=Sums._make(kept * a + b for a, b in zip(self.sums, more, strict=True))
        )

    @property
    def _groups(self) -> tuple[Integers, Integers]:
        own = 4 + (np.arange(self.sums.own.shape[1]) > 0)
        return own, 2 * (self.pairs[0] > 0) + (self.pairs[1] > 0)

    def _blocks(self) -> list[_Block]:
        """Narrow models, among which the observation's features are dealt out."""
        count, blocks = 1 + len(self.x.sources) // _BLOCK_WIDTH, []
        for number in range(count):
            own, shared = (
                np.flatnonzero((features % count == number) | (features == 0))
                for features in (np.arange(self.sums.own.shape[1]), self.pairs[1])
            )
            sums = Sums(
                self.sums.own[:, own[:, None], own],
                self.sums.cross[:, own[:, None], shared],
                self.sums.own_rewards[:, own],
                self.sums.shared[shared[:, None], shared],
                self.sums.shared_rewards[shared],
                self.sums.squares,
            )
            blocks.append(_Block(sums, self._groups[0][own], self._groups[1][shared]))
        return blocks

    def tuned(self, passes: int = 10, afresh: bool = True, exact: int = 2) -> Self:
        """The ridges that the data make likeliest, by MacKay's (1992) fixed point.

        In a costly model, all but the last `exact` passes pool the evidence of narrow ones.
        """
        first, whole = np.array(_FIRST_RIDGES), [_Block(self.sums, *self._groups)]
        ridges = first if afresh else self.ridges
        narrow = self._blocks() if self.effort > _COSTLY and passes > exact else whole
        for left in range(passes, 0, -1):
            blocks = narrow if left > exact else whole
            evidence: Any = sum(_evidence(block, ridges) for block in blocks)
            evidence[:, ::2] /= len(blocks)  # Those without the observation are in every block.
            settled, squares = evidence
            likeliest = (settled.clip(0) + 1e-9) / (squares + 1e-9 / first)
            ridges = first * (likeliest / first) ** (settled / (settled + _TRUST_IN_THOSE))
            ridges = np.append(first[0], ridges[1:].clip(0.01, 1e9))
        return replace(self, ridges=ridges)

    def arrays(self) -> State:
        own, shared = self._groups
        ridges = {"own_ridge": self.ridges[own], "shared_ridge": self.ridges[shared]}
        sides = {f"{s}_{k}": v for s in "xz" for k, v in getattr(self, s)._asdict().items()}
        layout = {"ids": self.ids, "pairs": self.pairs, "ridges": self.ridges}
        layout["contextual"] = np.array([self.contextual])
        return layout | ridges | sides | self.sums._asdict()

    def holding(self, arrays: State) -> Self:
        """The inverse of `arrays`."""
        x, z = (Vocabulary._make(arrays[f"{s}_{k}"] for k in Vocabulary._fields) for s in "xz")
        sums = Sums._make(arrays[name] for name in Sums._fields)
        layout: dict[str, Any] = {name: arrays[name] for name in ("ids", "pairs", "ridges")}
        return replace(self, x=x, z=z, sums=sums, **layout)

    def arguments(self, deviations: bool) -> dict[str, Any]:
        each = len(self.z.moments) if isinstance(self.actions, Candidates) else 0
        layout = {"observed": len(self.x.moments), "each": each, "deviations": deviations}
        return layout | self.arrays()

    def operation(self, deviations: bool = False) -> HybridLinear:
        return HybridLinear(**self.arguments(deviations))
