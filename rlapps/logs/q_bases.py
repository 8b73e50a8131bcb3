"""The features of fitted Q evaluation: a table where one will do, or else smooth ones."""

from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np
from scipy.sparse import csr_array, vstack

from rlapps.agents.vocabulary import vocabulary_of
from rlapps.logs.replaying import Replayed
from rlapps.spaces import Floats, Integers
from rlapps.tasks.dataset import Dataset

_MOST_ACTIONS = 1024
_WAVES = 384
_CENSUS_ROWS = 20_000


class Basis(Protocol):
    is_table: bool

    def logged(self, rows: Integers) -> Any:
        """The features of each row's observation and logged action."""

    def set_policy(self, pieces: Iterable[Replayed]) -> Floats:
        """Take a policy. Gives its probability, at each row, of an action that was not tried."""

    def intended(self, rows: Integers) -> Any:
        """As `logged`, for what that policy would do."""


class Table:
    """One feature for each pair that was logged. An untried action counts as the logged mix."""

    is_table = True

    def __init__(self, log: Dataset, states: Integers, fitted: Integers) -> None:
        self.states, self.width = states, int(log.actions.columns.sizes[0])
        self.keys = states * self.width + log.taken(slice(None))[:, 0].astype(np.int64)
        self.pairs, counts = np.unique(self.keys[fitted], return_counts=True)
        owners = self.pairs // self.width
        shares = counts / np.bincount(owners, counts)[owners]
        self.mix = csr_array(
            (shares, (owners, np.arange(len(counts)))), (states.max() + 1, len(counts))
        )
        self.shares: Any = None

    def _spread(
        self, rows: Integers, places: Integers, keys: Integers, shares: Floats
    ) -> tuple[Any, Any]:
        found = np.searchsorted(self.pairs, keys).clip(max=len(self.pairs) - 1)
        known = self.pairs[found] == keys
        untried = np.bincount(places[~known], shares[~known], len(rows))
        direct = csr_array(
            (shares[known], (places[known], found[known])), (len(rows), len(self.pairs))
        )
        lacking = np.flatnonzero(untried)
        rest = csr_array(
            (untried[lacking], (lacking, self.states[rows[lacking]])),
            (len(rows), self.mix.shape[0]),
        )
        return direct + rest @ self.mix, untried

    def logged(self, rows: Integers) -> Any:
        return self._spread(rows, np.arange(len(rows)), self.keys[rows], np.ones(len(rows)))[0]

    def set_policy(self, pieces: Any) -> Floats:
        parts = []
        for rows, probs, _ in pieces:
            places, actions = np.nonzero(probs)
            keys = self.states[rows[places]] * self.width + actions
            parts.append((rows, *self._spread(rows, places, keys, probs[places, actions])))
        order = np.argsort(np.concatenate([part[0] for part in parts]))
        self.shares = vstack([part[1] for part in parts], "csr")[order]
        result: Floats = np.concatenate([part[2] for part in parts])[order]
        return result

    def intended(self, rows: Integers) -> Any:
        return self.shares[rows]


class RandomFourierFeatures:
    """Random Fourier features (Rahimi and Recht, 2007) of several widths, beside linear ones."""

    is_table = False

    def __init__(self, log: Dataset, clock: Floats) -> None:
        self.log, self.clock, sample = log, clock, slice(None, None, -(-len(log) // _CENSUS_ROWS))
        self.seen = vocabulary_of(log.observations, log.observed(sample), 256).encode
        self.done = vocabulary_of(log.actions, log.taken(sample), 256).encode
        self.actions: Floats = np.zeros(0)
        rng, widths = np.random.default_rng(0), [len(self.seen.sources), len(self.done.sources), 1]
        columns = [len(space.columns.sizes) for space in (log.observations, log.actions)]
        reach = np.repeat(1 / np.sqrt(np.maximum([*columns, 1], 1)), widths)[:, None]
        slopes = rng.standard_normal((sum(widths), _WAVES)) * reach * np.geomspace(0.3, 2, _WAVES)
        self.slopes = slopes.astype(np.float32)
        self.phases = rng.uniform(0, 2 * np.pi, _WAVES).astype(np.float32)

    def _features(self, rows: Integers, actions: Floats) -> Any:
        parts = self.seen(self.log.observed(rows)), self.done(actions), self.clock[rows, None]
        inputs = np.hstack(parts, dtype=np.float32)
        linear = np.tanh(inputs[:, :_WAVES] / 3)
        return np.hstack(
            [
                np.full((len(rows), 1), 3, np.float32),
                linear,
                np.cos(inputs @ self.slopes + self.phases),
            ]
        )

    def logged(self, rows: Integers) -> Any:
        return self._features(rows, self.log.taken(rows))

    def set_policy(self, pieces: Any) -> Floats:
        taken = self.log.taken(slice(None))
        self.actions = np.zeros(taken.shape)
        for rows, _, actions in pieces:
            self.actions[rows] = actions
        least, most, sizes = taken.min(axis=0), taken.max(axis=0), self.log.actions.columns.sizes
        outside = abs(self.actions - (least + most) / 2) > 0.55 * (most - least) + 1e-9
        for column in np.flatnonzero(sizes):
            outside[:, column] = ~np.isin(self.actions[:, column], taken[:, column])
        result: Floats = outside.any(axis=1).astype(np.float64)
        return result

    def intended(self, rows: Integers) -> Any:
        return self._features(rows, self.actions[rows])


def basis_for(log: Dataset, steps: Integers, timed: bool, fitted: Integers) -> Basis:
    """If `timed`, the step's number is part of the state."""
    observed, acted = log.observations.columns.sizes, log.actions.columns.sizes
    if len(observed) and observed.all() and len(acted) == 1 and 0 < acted[0] <= _MOST_ACTIONS:
        states = steps * timed
        for column, size in zip(log.stored_observations.columns, observed, strict=True):
            keys = states * size + column.at(log.order).astype(np.int64)
            states = np.unique(keys, return_inverse=True)[1]
        if len(observed) == 1 or 5 * states.max() < len(log):
            return Table(log, states, fitted)
    return RandomFourierFeatures(log, timed * (3.0 * steps / max(steps.max(), 1) - 1.5))
