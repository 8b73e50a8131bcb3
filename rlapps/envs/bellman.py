"""Solving a Model's Bellman equations on its sparse arrays. Action values are by legal pair."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from rlapps.compiled.jit import compiled, kernel
from rlapps.envs.model import Model
from rlapps.errors import UserError
from rlapps.spaces import Booleans, Floats, Integers

MAX_SWEEPS = 100_000
TOLERANCE = 1e-7


class Backups(NamedTuple):
    """Row r backs up to rewards[r] + probs . values. A state has the rows up to the next's."""

    first_row: NDArray[np.uint32]
    first_entry: NDArray[np.uint32]
    successors: NDArray[np.uint32]
    probs: Floats
    rewards: Floats


def backups(model: Model, gamma: float, pairs: Integers | None = None) -> Backups:
    """Of all pairs, or of some in rising order, with at least one for each state."""
    rows = slice(None) if pairs is None else pairs
    matrix = model.transitions if pairs is None else model.transitions[pairs]
    states = model.pairs.states[rows]
    sources = np.repeat(states, np.diff(matrix.indptr))
    # Solving each row for its own state at once makes staying put converge in one sweep.
    own = np.flatnonzero(sources == matrix.indices)
    owner = np.searchsorted(matrix.indptr, own, side="right") - 1
    leaving = 1 - gamma * np.bincount(owner, matrix.data[own], len(states))
    stuck = leaving < 1e-12
    probs = matrix.data * np.repeat(gamma / np.where(stuck, 1, leaving), np.diff(matrix.indptr))
    probs[own[~stuck[owner]]] = 0
    return Backups(
        np.append(0, np.bincount(states).cumsum()).astype(np.uint32),
        matrix.indptr.astype(np.uint32),
        matrix.indices.astype(np.uint32),
        probs,
        model.expected_rewards[rows] / np.where(stuck, 1, leaving),
    )


@kernel
def _sweep(table: Backups, values: Floats, backwards: bool) -> None:
    count = len(values)
    for i in range(count):
        state = count - 1 - i if backwards else i
        best = -math.inf
        for row in range(table.first_row[state], table.first_row[state + 1]):
            value = table.rewards[row]
            for entry in range(table.first_entry[row], table.first_entry[row + np.uint32(1)]):
                value += table.probs[entry] * values[table.successors[entry]]
            best = max(best, value)
        values[state] = best


class Solver:
    """Gauss-Seidel sweeps, there and back, so that values spread in either order of the states."""

    def __init__(self, table: Backups, gamma: float, tolerance: float, values: Floats) -> None:
        self.table, self.gamma, self.tolerance, self.values = table, gamma, tolerance, values
        self.last_change = np.zeros(len(values))

    def sweep(self) -> bool:
        """One sweep each way. True once the values are within the tolerance of their limit."""
        before = self.values.copy()
        for backwards in (True, False):
            compiled(_sweep)(self.table, self.values, backwards)
        change, last = self.values - before, self.last_change
        overlap, size, last_size = change.dot(last), change.dot(change), last.dot(last)
        self.last_change = change
        # A discounted sweep contracts by at least gamma. Undiscounted, there is no such bound.
        shrink = self.gamma**2 if self.gamma < 1 else 0.999
        rounding = 1e-14 * float(abs(self.values).max())
        if abs(change).max() <= max(self.tolerance * (1 - shrink), rounding):
            return True
        if (
            self.gamma < 1
            and 0 < overlap < last_size
            and overlap**2 > (1 - 1e-5) * size * last_size
        ):
            # The changes now form a geometric series: add the rest of it (Aitken, 1926).
            ratio = min(overlap / last_size, shrink)
            self.values += change * ratio / (1 - ratio)
            self.last_change = np.zeros(len(change))
        return False

    def solve(self) -> Floats:
        for _ in range(MAX_SWEEPS):
            if self.sweep():
                return self.values
        raise unbounded()


class UnboundedError(UserError):
    pass


def unbounded() -> UserError:
    return UnboundedError(
        "The values do not settle: some episodes never end, and their rewards keep adding up. "
        "Use a discount below 1."
    )


def fineness(model: Model) -> float:
    """What a tolerance is multiplied by, so that it never swallows rewards that are all small."""
    return min(1.0, float(abs(model.rewards).max(initial=0)) or 1.0)


def action_values(model: Model, gamma: float, values: Floats) -> Floats:
    ahead: Floats = np.asarray(model.transitions @ values)
    return model.expected_rewards + gamma * ahead


def towards_an_ending(model: Model) -> Integers:
    """For each state, a pair that can lead closer to an ending, if one can be reached."""
    count = len(model.start)
    sources = np.repeat(model.pairs.states, np.diff(model.offsets))
    targets = np.where(model.ends, np.int32(count), model.successors)
    backwards = csr_array((np.ones(len(sources)), (targets, sources)), (count + 1, count + 1))
    steps = dijkstra(backwards, indices=[count], unweighted=True, min_only=True)
    distances = np.minimum(steps, count + 1.0)
    # Of the actions that can get closest, the one that stays closest on average.
    closest = np.minimum.reduceat(distances[targets], model.offsets[:-1])
    return model.pairs.best(-closest - model.expected(distances[targets]) / (count + 2))


def _soonest_ending(model: Model, allowed: Booleans) -> Integers:
    """For each state, the allowed pair that ends the episode in the fewest steps on average."""
    timed = replace(model, rewards=np.full(len(model.rewards), -1.0))
    gamma = 1 - 1e-4  # Keeps the count finite where an episode cannot end.
    table = backups(timed, gamma, np.flatnonzero(allowed))
    values = Solver(table, gamma, 1e-2, np.zeros(len(model.start))).solve()
    return model.pairs.best(np.where(allowed, action_values(timed, gamma, values), -np.inf))


def ranked(model: Model, gamma: float, values: Floats) -> Floats:
    """Action values whose greedy policy earns `values`."""
    scores = action_values(model, gamma, values)
    if gamma == 1:
        # Undiscounted, going round in circles can tie with finishing, and never pays.
        top = model.pairs.highest(scores)
        slack = 1e-9 * (fineness(model) + abs(top))
        chosen = _soonest_ending(model, scores >= (top - slack)[model.pairs.states])
        scores[chosen] = top + slack / 100
    return scores


def optimal_scores(model: Model, gamma: float) -> Floats:
    start = model.solutions.get(gamma, np.zeros(len(model.start))).copy()
    solver = Solver(backups(model, gamma), gamma, TOLERANCE * fineness(model), start)
    return ranked(model, gamma, solver.solve())
