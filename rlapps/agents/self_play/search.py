"""One tree search for playouts and for networks. It grows many trees side by side."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from rlapps.agents.self_play import tree
from rlapps.agents.self_play.settings import MAX_SIMULATIONS
from rlapps.agents.self_play.tree import EDGES, NODES, Records
from rlapps.compiled.jit import compiled, kernel
from rlapps.compiled.rng import Rng
from rlapps.envs.game import OVER, Game, Moves, States, Status
from rlapps.errors import UserError
from rlapps.policy.players import Weighed
from rlapps.spaces import Floats, Integers

# From positions, and the number of the search's round, to each move's prior and each position's
# value for side 0. For an outcome of chance, the prior is its probability.
Evaluator = Callable[[States, Status, Moves, int], tuple[Floats, Floats]]

_NODES_AT_ONCE = 200_000


@kernel
def _descend_all(
    rule: Any,
    nodes: Records,
    edges: Records,
    simulations: int,
    exploration: float,
    noisy: Floats,
    schedule: Integers,
    value_scale: float,
    rngs: Rng,
    found: Integers,
) -> int:
    """Find each unfinished tree's next leaf, as a parent and an edge. It returns how many."""
    count = 0
    for root in range(len(rngs)):
        while nodes[root].visits <= simulations:
            via, done = -1, nodes[root].visits - 1
            if len(noisy):
                visits = schedule[min(nodes[root].count, len(schedule)) - 1, done]
                via = tree.by_halving(nodes[root], edges, noisy, visits, value_scale)
            parent, via = tree.descend(rule, nodes, edges, root, via, exploration, rngs[root:])
            if via >= 0:
                found[0, count], found[1, count], found[2, count] = parent, via, edges[via].code
                count += 1
                break
    return count


@kernel
def _attach_all(
    nodes: Records,
    edges: Records,
    used: Integers,
    found: Integers,
    phases: Integers,
    sides: Integers,
    values: Floats,
    codes: Integers,
    priors: Floats,
    starts: Integers,
) -> None:
    for i in range(len(phases)):
        ours, theirs = codes[starts[i] : starts[i + 1]], priors[starts[i] : starts[i + 1]]
        parent, via = found[0, i], found[1, i]
        tree.attach(nodes, edges, used, parent, via, phases[i], sides[i], values[i], ours, theirs)


@cache
def halving_schedule(considered: int, simulations: int) -> Integers:
    """Sequential halving (Karnin et al., 2013): the visits that each simulation's move has had.

    Row i is for a root with i + 1 moves.
    """
    rows = []
    for moves in range(1, considered + 1):
        phases, left, visits, row = max((moves - 1).bit_length(), 1), moves, 0, list[int]()
        while len(row) < simulations:
            for _ in range(max(1, simulations // (phases * left))):
                row += [visits] * left
                visits += 1
            left = max(min(moves, 2), left // 2)
        rows.append(row[:simulations])
    return np.array(rows)


def distinct_moves(game: Game, states: States) -> Moves:
    """The legal moves, less those that mirror another in a position that is its own image."""
    moves, board = game.legal(states), game.board
    if len(board.symmetries) < 2 or moves.codes.max() >= game.slots:
        return moves
    features, owners = game.encode(states), moves.owners
    legal, kept = np.zeros((len(states), game.slots), bool), np.ones(len(owners), bool)
    legal[owners, moves.codes] = True
    for symmetry, order in zip(board.symmetries[1:], board.feature_orders[1:], strict=True):
        same, images = (features[:, order] == features).all(axis=1), symmetry.slots[moves.codes]
        kept &= ~(same[owners] & (images < moves.codes) & legal[owners, images])
    return moves.only(kept)


class Search:
    """Trees for positions in which a player is to move. `moves` are those of the roots."""

    def __init__(
        self,
        game: Game,
        roots: States,
        simulations: int,
        evaluate: Evaluator,
        rng: np.random.Generator,
    ) -> None:
        if not 1 <= simulations <= MAX_SIMULATIONS:
            raise UserError(f"A search takes from 1 to {MAX_SIMULATIONS:,} simulations.")
        self.game, self.simulations, self.evaluate = game, simulations, evaluate
        self.moves, size = distinct_moves(game, roots), len(roots) * (simulations + 1)
        self.states = np.empty((size, *roots.shape[1:]), roots.dtype)
        self.nodes, self.edges = np.empty(size, tree.NODE), np.empty(8 * size, tree.EDGE)
        self.used, self.rngs = np.zeros(2, np.int64), rng.bit_generator.random_raw(len(roots))
        self._found, self._round = np.full((3, len(roots)), -1), 0
        self._attach(roots, self.moves)

    def make_room(self, edges: int) -> None:
        if (used := self.used[EDGES]) + edges > len(self.edges):
            self.edges, old = np.empty(2 * (used + edges), tree.EDGE), self.edges
            self.edges.view(np.uint8)[: old.nbytes] = old.view(np.uint8)

    def _attach(self, leaves: States, moves: Moves) -> None:
        game, status = self.game, self.game.status(leaves)
        priors, values = self.evaluate(leaves, status, moves, self._round)
        values = np.where(status.phases == OVER, status.outcomes / game.stakes, values)
        self.make_room(len(priors))
        self.states[self.used[NODES] : self.used[NODES] + len(leaves)] = leaves
        arrays = self.nodes, self.edges, self.used, self._found, status.phases, status.sides
        compiled(_attach_all)(*arrays, values, moves.codes, priors, moves.starts)
        self._round += 1

    def run(
        self,
        rule: Any,
        exploration: float,
        noisy: Floats | None = None,
        considered: int = 1,
        value_scale: float = 0.0,
    ) -> None:
        """With `noisy` logits, the roots share their simulations by sequential halving."""
        schedule = halving_schedule(considered, 1 if noisy is None else self.simulations)
        halving = np.zeros(0) if noisy is None else noisy, schedule, value_scale
        descend, found = compiled(_descend_all, rule), self._found
        while count := descend(
            self.nodes, self.edges, self.simulations, exploration, *halving, self.rngs, found
        ):
            leaves = self.game.play(self.states[found[0, :count]], found[2, :count])
            self._attach(leaves, self.game.legal(leaves))

    @property
    def roots(self) -> Records:
        return self.nodes[: len(self.rngs)]

    @property
    def root_edges(self) -> Records:
        return self.edges[: len(self.moves.codes)]

    def means(self) -> Floats:
        """Each root move's value for its mover; 0 if it was not tried."""
        edges, signs = self.root_edges, self.roots["sign"][self.moves.owners]
        result: Floats = signs * edges["total"].astype(np.float64) / np.maximum(edges["visits"], 1)
        return result

    def weighed(self) -> Weighed:
        """By visits, and among equals by value."""
        visits, means = self.root_edges["visits"].astype(np.int64), self.means()
        values = np.where(visits > 0, means * self.game.stakes, np.nan)
        scores = visits + 1e-3 * (1 + means) * (visits > 0)
        return Weighed(self.moves, scores, {"value": values, "visits": visits})


def in_parts(weigh: Callable[[States], Weighed], states: States, simulations: int) -> Weighed:
    """So that memory does not grow with a batch."""
    size = max(1, _NODES_AT_ONCE // simulations)
    parts = [weigh(states[first : first + size]) for first in range(0, len(states), size)]
    counts = np.concatenate([np.diff(part.moves.starts) for part in parts])
    codes, scores = zip(*((part.moves.codes, part.scores) for part in parts), strict=True)
    moves = Moves(np.concatenate(codes), np.ones(counts.sum()), np.append(0, counts.cumsum()))
    details = {k: np.concatenate([part.details[k] for part in parts]) for k in parts[0].details}
    return Weighed(moves, np.concatenate(scores), details)
