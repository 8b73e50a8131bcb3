"""How a game's positions look to a network: planes over a grid, with symmetries and regions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from rlapps.spaces.columns import Integers

Region = tuple[int, ...]


class Symmetry(NamedTuple):
    """Cell i of the image is cell `cells[i]` of the position, and so for the slots of moves."""

    cells: Integers
    slots: Integers


@dataclass(frozen=True, eq=False)
class Board:
    """A row of features: the `planes` of each cell in turn, then `extras`, then zeros as padding.

    They show a position as the side to move sees it. A network multiplies them by `scale`.
    """

    height: int
    width: int
    planes: int
    pieces: int  # So many planes, the first, say what stands on a cell. The last one set counts.
    extras: int = 0
    dtype: type = np.int8  # Or np.float32.
    scale: float = 1.0
    symmetries: Sequence[Symmetry] = ()  # All of them, or none; the identity comes first.
    regions: Sequence[Region] = ()  # Cells that matter together; by default lines and squares.

    @property
    def cells(self) -> int:
        return self.height * self.width

    @cached_property
    def size(self) -> int:
        """A whole number of machine words, by which rows are compared."""
        return -(-(self.cells * self.planes + self.extras) // 8) * 8

    @cached_property
    def feature_orders(self) -> list[Integers]:
        """For each symmetry, the columns of a position's features that make its image's."""
        rest = np.arange(self.cells * self.planes, self.size)
        return [
            np.append(symmetry.cells[:, None] * self.planes + np.arange(self.planes), rest)
            for symmetry in self.symmetries
        ] or [np.arange(self.size)]

    def areas(self) -> list[Region]:
        return list(self.regions) or [
            *lines(self.height, self.width),
            *rectangles(self.height, self.width, min(self.height, 3), min(self.width, 3)),
        ]


def lines(height: int, width: int, shortest: int = 3) -> list[Region]:
    """Whole rows, columns and diagonals."""
    grid = np.arange(height * width).reshape(height, width)
    slants = [g.diagonal(k) for g in (grid, grid[:, ::-1]) for k in range(1 - height, width)]
    return [tuple(line.tolist()) for line in (*grid, *grid.T, *slants) if len(line) >= shortest]


def rectangles(height: int, width: int, rows: int, columns: int) -> list[Region]:
    """The cells of each block of `rows` by `columns` on a board."""
    grid = np.arange(height * width).reshape(height, width)
    return [
        tuple(grid[top : top + rows, left : left + columns].ravel().tolist())
        for top, left in product(range(height - rows + 1), range(width - columns + 1))
    ]


def square_symmetries(side: int, slots_of: Callable[[Integers], Integers]) -> list[Symmetry]:
    """The four turns and their mirror images. `slots_of` gives the slots' order from the cells'."""
    grid = np.arange(side * side).reshape(side, side)
    orders = [np.rot90(g, turns).ravel() for g in (grid, grid.T) for turns in range(4)]
    return [Symmetry(cells, slots_of(cells)) for cells in orders]
