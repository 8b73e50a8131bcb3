"""Mazes in which a bump into a wall costs 1 and the exit pays 100."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import Field
from scipy.ndimage import label

from rlapps.api import (
    Booleans,
    Discrete,
    Model,
    Problem,
    Recipe,
    Settings,
    Tuning,
    UserError,
    model_problem,
)
from rlapps.api.tables import fault_at
from rlapps.api.tasks import Grid, horizon
from rlapps_classic.compass import COMPASS, MOVES
from rlapps_classic.maze_drawing import EXIT, FLOOR, NOISE, START, WALL, Cells, read_drawing

WALL_COST, EXIT_PAY, NOISE_SIZE = 1.0, 100.0, 1.0


class Options(Settings):
    size: int = Field(20, ge=2, le=2000, description="Cells along each side of a random maze")
    walls: float = Field(0.2, ge=0, le=0.35, description="Share of its cells that are walls")
    layout: int = Field(0, ge=0, description="The seed of the random maze")
    noise_cells: int = Field(0, ge=0, description="Its cells that pay +1 or -1 at random")
    slip: float | None = Field(
        None, ge=0, le=1, description="Chance of moving sideways; by default 0.1, or 0 in a drawing"
    )
    discount: float = Field(0.99, gt=0, le=0.9999, description="Of the score")


def _connected_to(cells: Cells, mark: int) -> Booleans:
    regions = label(cells != WALL)[0]
    return np.isin(regions, regions[cells == mark])


def random_maze(options: Options) -> Cells:
    """From one corner to the other. Pockets that cannot be reached are filled in."""
    rng = np.random.default_rng(options.layout)
    while True:
        cells = np.where(rng.random((options.size,) * 2) < options.walls, WALL, FLOOR).astype(
            np.uint8
        )
        cells[0, 0], cells[-1, -1] = START, EXIT
        reachable = _connected_to(cells, START)
        if reachable[-1, -1]:
            break
    cells[~reachable] = WALL
    floor = np.flatnonzero(cells == FLOOR)
    if options.noise_cells > len(floor):
        raise UserError(f"This maze has room for only {len(floor)} noise_cells.")
    cells.flat[rng.choice(floor, options.noise_cells, replace=False)] = NOISE
    return cells


def _drawn_maze(path: Path) -> Cells:
    cells, lines = read_drawing(path)
    for row, column in np.argwhere((cells == START) & ~_connected_to(cells, EXIT)):
        raise fault_at(
            path, lines[row], f"no exit can be reached from the start in column {column + 1}."
        )
    return cells


def maze_model(cells: Cells, slip: float) -> Model:
    """A state is row * width + column."""
    flat, walled = cells.ravel(), np.pad(cells == WALL, 1, constant_values=True)
    here = np.flatnonzero((flat != WALL) & (flat != EXIT)).astype(np.int32)
    rows, columns = np.divmod(here, cells.shape[1])
    down, right = np.array(MOVES, np.int32).T
    bumps = walled[rows[:, None] + 1 + down, columns[:, None] + 1 + right]
    reached = here[:, None] + ~bumps * (down * cells.shape[1] + right)

    turns, probs = ([0, -1, 1], [1 - slip, slip / 2, slip / 2]) if slip else ([0], [1.0])
    headings = ((np.arange(len(MOVES))[:, None] + turns) % len(MOVES)).ravel()
    successors = reached[:, headings].ravel()
    outcomes = {
        "states": here.repeat(len(headings)),
        "actions": np.tile(np.arange(len(MOVES), dtype=np.int8).repeat(len(turns)), len(here)),
        "successors": successors,
        "probabilities": np.tile(probs, len(here) * len(MOVES)),
        "rewards": np.where(
            flat[successors] == EXIT, EXIT_PAY, -WALL_COST * bumps[:, headings].ravel()
        ),
        "ends": flat[successors] == EXIT,
    }
    if len(noisy := np.flatnonzero(flat[successors] == NOISE)):
        outcomes["probabilities"][noisy] /= 2
        outcomes = {name: np.append(column, column[noisy]) for name, column in outcomes.items()}
        outcomes["rewards"][noisy] += NOISE_SIZE
        outcomes["rewards"][len(successors) :] -= NOISE_SIZE
    start = (flat == START) / (flat == START).sum()
    return Model.from_outcomes(**outcomes, start=start, action_count=len(MOVES), emissions=None)


def problem(options: Options, data: Sequence[Path]) -> Problem:
    cells = _drawn_maze(data[0]) if data else random_maze(options)
    slip = (0.0 if data else 0.1) if options.slip is None else options.slip
    special = np.flatnonzero((cells != WALL) & (cells != FLOOR)).tolist()
    states = np.where(cells == WALL, -1, np.arange(cells.size).reshape(cells.shape))
    return model_problem(
        maze_model(cells, slip),
        Discrete(n=cells.size, name="cell"),
        COMPASS,
        max_steps=horizon(options.discount),
        discount=options.discount,
        grid=Grid(states, {state: chr(cells.flat[state]) for state in special}, MOVES),
    )


def read(options: Options, data: Sequence[Path]) -> list[str]:
    cells = _drawn_maze(data[0])
    walls, starts, exits, noisy = ((cells == mark).sum() for mark in (WALL, START, EXIT, NOISE))
    return [
        f"A maze of {len(cells):,} rows and {cells.shape[1]:,} columns, with {walls:,} wall(s), "
        f"{starts:,} start(s), {exits:,} exit(s) and {noisy:,} noisy cell(s)."
    ]


def tuning(problem: Problem) -> Tuning:
    cells = int(problem.observations.columns.sizes[0])
    annealed = {
        "epsilon": 0.5,
        "epsilon_final": 0.05,
        "learning_rate": 0.3,
        "learning_rate_final": 0.01,
    }
    return Tuning(
        "value-iteration", {"tabular": Recipe(int(np.clip(10_000 * cells, 1e6, 1e9)), annealed)}
    )
