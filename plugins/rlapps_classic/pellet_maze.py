"""A maze of pellets and ghosts, after the Ms. Pac-Man of van Seijen et al. (2017).

The reward has a part for each pellet and each ghost, and each depends on two columns alone.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import Field
from scipy.sparse.csgraph import shortest_path

from rlapps.api import (
    Booleans,
    Composite,
    Discrete,
    Dynamics,
    Floats,
    Integers,
    MultiDiscrete,
    Policy,
    Problem,
    Settings,
    integer,
    kernel,
    stage,
    uniform,
)
from rlapps.api.kernels import Rng
from rlapps.api.policies import DiscreteHead, assemble
from rlapps_classic.compass import COMPASS, MOVES

_PLAN = """
###########
#....#....#
#.##...##.#
#....#....#
##.#...#.##
#....#....#
#.##...##.#
#....#....#
###########
"""
_CATCH = -20.0
_HEAD_START = 5  # Steps between the player and each ghost, at the start.
_EATEN, _CATCHER, _LEFT = -3, -2, -1  # The state is the observation, and then these.


class Options(Settings):
    ghosts: int = Field(2, ge=1, le=8, description="Each moves as fast as the player")
    chase: float = Field(
        0.5, ge=0, le=1, description="Chance that a ghost steps towards the player, not at random"
    )


class Maze(NamedTuple):
    moves: Integers  # By cell and action. A move into a wall stays where it is.
    distances: Integers
    ghosts: int
    chase: float


def layout() -> tuple[Integers, Integers]:
    """The moves and the distances of the open cells, which are numbered row by row."""
    rows, columns = np.nonzero(np.array([[*line] for line in _PLAN.split()]) == ".")
    cells = {place: cell for cell, place in enumerate(zip(rows, columns, strict=True))}
    moves = np.array(
        [
            [cells.get((r + down, c + right), cell) for down, right in MOVES]
            for (r, c), cell in cells.items()
        ]
    )
    linked = (moves[:, :, None] == np.arange(len(moves))).any(axis=1)
    return moves, shortest_path(linked, unweighted=True).astype(np.int64)


@kernel
def _observe(state: Floats, observation: Floats) -> None:
    for i in range(len(observation)):
        observation[i] = state[i]


@kernel
def reset(maze: Maze, state: Floats, rng: Rng, observation: Floats, mask: Booleans) -> None:
    cells = len(maze.moves)
    state[0] = player = integer(rng, cells)
    for ghost in range(1, 1 + maze.ghosts):
        state[ghost] = player
        while maze.distances[player, int(state[ghost])] < _HEAD_START:
            state[ghost] = integer(rng, cells)
    for cell in range(cells):
        state[1 + maze.ghosts + cell] = cell != player
    state[_LEFT] = cells - 1
    _observe(state, observation)


@kernel
def _ghost_step(maze: Maze, cell: int, player: int, rng: Rng) -> int:
    chases = uniform(rng) < maze.chase
    while True:
        after = int(maze.moves[cell, integer(rng, 4)])
        nearer = maze.distances[after, player] < maze.distances[cell, player]
        if nearer or (after != cell and not chases):
            return after


@kernel
def step(
    maze: Maze, state: Floats, rng: Rng, action: Floats, observation: Floats, mask: Booleans
) -> tuple[float, bool]:
    """The player moves and eats. Unless that cleared the maze, the ghosts move."""
    state[0] = player = maze.moves[int(state[0]), int(action[0])]
    pellet = 1 + maze.ghosts + player
    state[_EATEN], state[_CATCHER] = state[pellet], 0
    state[pellet] = 0
    state[_LEFT] -= state[_EATEN]
    for ghost in range(1, 1 + maze.ghosts):
        if state[ghost] != player and state[_LEFT]:
            state[ghost] = _ghost_step(maze, int(state[ghost]), player, rng)
        if state[ghost] == player:
            state[_CATCHER] = ghost
    _observe(state, observation)
    caught = state[_CATCHER] > 0
    return state[_EATEN] + _CATCH * caught, caught or state[_LEFT] == 0


@kernel
def measure(maze: Maze, state: Floats, measures: Floats) -> None:
    for i in range(len(measures)):
        measures[i] = 0
    caught = state[_CATCHER] > 0
    measures[0], measures[1], measures[2] = state[_EATEN], state[_LEFT] == 0 and not caught, caught
    measures[3 + maze.ghosts + int(state[0])] = state[_EATEN]
    if caught:
        measures[2 + int(state[_CATCHER])] = _CATCH


def problem(options: Options, data: Sequence[Path]) -> Problem:
    maze = Maze(*layout(), options.ghosts, options.chase)
    cells, ghosts = len(maze.moves), options.ghosts
    spaces = {
        "player": Discrete(n=cells),
        "ghosts": MultiDiscrete(shape=(ghosts,), sizes=(cells,) * ghosts, start=(0,) * ghosts),
        "pellets": MultiDiscrete(shape=(cells,), sizes=(2,) * cells, start=(0,) * cells),
    }
    names = [*(f"ghost {i}" for i in range(ghosts)), *(f"pellet {i}" for i in range(cells))]
    return Problem(
        Composite(parts=tuple(spaces.values()), keys=tuple(spaces)),
        COMPASS,
        Dynamics(reset, step, maze, state_size=1 + len(names) + 3, measure=measure),
        max_steps=300,
        measures=("pellets", "cleared", "caught", *names),
        parts={name: (0, column) for column, name in enumerate(names, 1)},
    )


def nearest_pellet(problem: Problem, room: int = 8, fear: float = 1.0) -> Policy:
    moves, distances = layout()
    rule = stage("nearest-pellet", moves=moves, distances=distances, room=room, fear=fear)
    return assemble(problem, [rule], DiscreteHead(scores="values"))
