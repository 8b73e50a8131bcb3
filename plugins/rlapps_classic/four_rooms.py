"""The four rooms of Sutton, Precup and Singh (1999), with a subtask to each room's two hallways."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import Field
from scipy.ndimage import binary_dilation, label

from rlapps.api import Discrete, Model, Problem, Settings, UserError, model_problem
from rlapps.api.hierarchy import Subtask, with_subtasks
from rlapps.api.tasks import Grid
from rlapps_classic.compass import COMPASS, MOVES

_PLAN = """
#############
#.....#.....#
#.....#.....#
#.....N.....#
#.....#.....#
#.....#.....#
##W####.....#
#.....###E###
#.....#.....#
#.....#.....#
#.....S.....#
#.....#.....#
#############
"""
CELLS = np.array([list(row) for row in _PLAN.split()])
_ROOMS = ("north-west", "north-east", "south-west", "south-east")  # As they are met in reading.
_HALLWAYS = {"N": "north", "W": "west", "E": "east", "S": "south"}
_SLIP, _DISCOUNT, _MAX_STEPS = 1 / 3, 0.9, 1000
_AT_THE_HALLWAY = 100.0  # Far above the goal's pay, so that a subtask is the same for any goal.


class Options(Settings):
    goal: tuple[int, int] = Field(
        (7, 9), description="Its row and column, from 0 at the top left wall; 7,9 is a hallway"
    )


def _model(goal: int) -> Model:
    floor = CELLS.ravel() != "#"
    playing = floor & (np.arange(CELLS.size) != goal)
    states, actions, headings = np.indices((CELLS.size, len(MOVES), len(MOVES))).reshape(3, -1)
    aims = states + playing[states] * np.dot(MOVES, (CELLS.shape[1], 1))[headings]
    reached = np.where(floor[aims], aims, states)
    return Model.from_outcomes(
        states=states,
        actions=actions,
        successors=reached,
        probabilities=np.where(actions == headings, 1 - _SLIP, _SLIP / 3),
        rewards=playing[states] & (reached == goal),
        ends=~playing[reached],
        start=playing / playing.sum(),
        action_count=len(MOVES),
    )


def _subtasks() -> list[Subtask]:
    """Each can start in its room or in the room's other hallway, and ends outside the room."""
    rooms, moves, subtasks = label(CELLS == ".")[0], list(range(len(MOVES))), []
    for number, name in enumerate(_ROOMS, 1):
        room = rooms == number
        around = binary_dilation(room) & (CELLS != "#")
        for mark in CELLS[around & ~room]:
            subtasks.append(
                Subtask(
                    f"{name} room to {_HALLWAYS[mark]} hallway",
                    moves,
                    ends=~room.ravel(),
                    starts=(around & (mark != CELLS)).ravel(),
                    pseudo_rewards=_AT_THE_HALLWAY * (mark == CELLS).ravel(),
                )
            )
    return [Subtask("to the goal", [*(subtask.name for subtask in subtasks), *moves]), *subtasks]


def problem(options: Options, data: Sequence[Path]) -> Problem:
    (row, column), side = options.goal, len(CELLS)
    if not (0 <= row < side and 0 <= column < side and CELLS[row, column] != "#"):
        raise UserError(
            f"The goal {row},{column} is not on the floor. Rows and columns count from 0:"
            f"{_PLAN.translate(str.maketrans('NWES', '....')).rstrip()}"
        )
    goal, cells = row * side + column, np.arange(CELLS.size).reshape(CELLS.shape)
    whole = model_problem(
        _model(goal),
        Discrete(n=CELLS.size, name="cell"),
        COMPASS,
        max_steps=_MAX_STEPS,
        discount=_DISCOUNT,
        grid=Grid(np.where(CELLS == "#", -1, cells), {goal: "G"}, MOVES),
    )
    return with_subtasks(whole, _subtasks())
