"""Search trees in two arrays of records, and the kernels that walk and grow them.

Values are those of side 0, from -1 to 1. The first nodes are the roots, one for each tree.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlapps.compiled.jit import kernel
from rlapps.compiled.rng import Rng, integer, uniform
from rlapps.envs.game import CHANCE, OVER
from rlapps.spaces import Floats, Integers

Records = NDArray[Any]

NODE = np.dtype(
    [
        *((name, np.int32) for name in ("parent", "via", "first", "count", "visits")),
        ("phase", np.int16),
        ("sign", np.int16),  # 1 where side 0 is to move, and -1 where side 1 is.
        ("value", np.float32),  # Before any search below it.
        ("total", np.float32),
    ]
)
EDGE = np.dtype(
    [("code", np.int64), ("child", np.int32), ("visits", np.int32)]
    + [(name, np.float32) for name in ("prior", "total")]
)
NODES, EDGES = range(2)  # What `used` counts.

_UNTRIED_PENALTY = 0.1  # An untried move counts as a little worse than its position.


@kernel
def by_uct(node: Any, edges: Records, exploration: float, rng: Rng) -> int:
    """UCB1 (Kocsis and Szepesvari, 2006), once each move has been tried, in a random order."""
    untried = node.count - (node.visits - 1)
    if untried > 0:
        skipped = integer(rng, untried)
        for index in range(node.first, node.first + node.count):
            skipped -= edges[index].visits == 0
            if skipped < 0:
                return index
    best, highest, width = 0, -math.inf, exploration * math.sqrt(math.log(node.visits))
    for index in range(node.first, node.first + node.count):
        edge = edges[index]
        score = node.sign * edge.total / edge.visits + width / math.sqrt(edge.visits)
        if score > highest:
            best, highest = index, score
    return best


@kernel
def by_puct(node: Any, edges: Records, exploration: float, rng: Rng) -> int:
    """AlphaZero's rule (Silver et al., 2018)."""
    best, highest, width = node.first + 0, -math.inf, exploration * math.sqrt(node.visits)
    untried = node.sign * node.total / node.visits - _UNTRIED_PENALTY
    for index in range(node.first, node.first + node.count):
        edge = edges[index]
        mean = node.sign * edge.total / edge.visits if edge.visits else untried
        score = mean + width * edge.prior / (1 + edge.visits)
        if score > highest:
            best, highest = index, score
    return int(best)


@kernel
def by_halving(node: Any, edges: Records, noisy: Floats, visits: int, value_scale: float) -> int:
    """Of a root's moves with so many visits, the best by Gumbel noise, logit and value."""
    best, highest, most = node.first + 0, -math.inf, 0
    for index in range(node.first, node.first + node.count):
        most = max(most, edges[index].visits)
    for index in range(node.first, node.first + node.count):
        if edges[index].visits == visits:
            mean = node.sign * edges[index].total / max(visits, 1)
            score = noisy[index] + value_weight(most, value_scale) * mean
            if score > highest:
                best, highest = index, score
    return int(best)


@kernel
def value_weight(most_visits: Any, value_scale: float) -> Any:
    """What a value counts beside a logit (Danihelka et al., 2022, equation 8)."""
    return (50 + most_visits) * value_scale


@kernel
def _by_chance(node: Any, edges: Records, rng: Rng) -> int:
    left = uniform(rng)
    for index in range(node.first, node.first + node.count - 1):
        left -= edges[index].prior
        if left < 0:
            return index
    return int(node.first + node.count - 1)


@kernel
def back_up(nodes: Records, edges: Records, at: int) -> None:
    value = nodes[at].value
    while at >= 0:
        node = nodes[at]
        node.visits += 1
        node.total += value
        at = node.parent
        if at >= 0:
            edges[node.via].visits += 1
            edges[node.via].total += value


@kernel
def descend(
    rule: Any, nodes: Records, edges: Records, at: int, via: int, exploration: float, rng: Rng
) -> tuple[int, int]:
    """From node `at`, by the edge `via` unless it is -1, to a node and its edge that has no child.

    A walk that meets the end of the game is backed up, and gives the edge -1.
    """
    while nodes[at].phase != OVER:
        if via < 0:
            chance = nodes[at].phase == CHANCE
            node = nodes[at]
            via = _by_chance(node, edges, rng) if chance else rule(node, edges, exploration, rng)
        if edges[via].child < 0:
            return at, via
        at, via = edges[via].child, -1
    back_up(nodes, edges, at)
    return at, -1


@kernel
def attach(
    nodes: Records,
    edges: Records,
    used: Integers,
    parent: int,
    via: int,
    phase: int,
    side: int,
    value: float,
    codes: Integers,
    priors: Floats,
) -> None:
    """Add a node with an edge for each of the `codes`, and back its value up."""
    node = nodes[used[NODES]]
    node.parent, node.via, node.first, node.count = parent, via, used[EDGES], len(codes)
    node.phase, node.sign, node.value, node.total, node.visits = phase, 1 - 2 * side, value, 0, 0
    for i in range(len(codes)):
        edge = edges[used[EDGES] + i]
        edge.code, edge.prior, edge.child, edge.visits, edge.total = codes[i], priors[i], -1, 0, 0
    if parent >= 0:
        edges[via].child = used[NODES]
    back_up(nodes, edges, used[NODES])
    used[NODES] += 1
    used[EDGES] += len(codes)
