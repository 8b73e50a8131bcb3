"""How a problem and its policies are shown to a person."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rlapps.envs.env import MakeEnv
from rlapps.policy.runtime import Policy
from rlapps.spaces import Integers
from rlapps.tasks.scoring import Sample

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Grid:
    """How to draw a problem whose states are cells."""

    states: Integers  # By row and column; -1 is a wall.
    marks: Mapping[int, str]  # A letter for each special state.
    moves: tuple[tuple[int, int], ...]  # Each action's step, as (down, right).


@dataclass(frozen=True)
class Renderer:
    """An environment that can draw itself."""

    make_env: MakeEnv
    steps_per_second: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Presentation:
    notes: tuple[str, ...] = ()  # Sentences to print with every result.
    explain: Callable[[Policy], str] | None = None  # The policy in words.
    pictures: Callable[[Policy, Sample], Mapping[str, "Figure"]] | None = None  # By file stem.
    grid: Grid | None = None
    renderer: Renderer | None = None
