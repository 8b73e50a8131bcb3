"""Cliff walking (Sutton and Barto, 2018, example 6.6), numbered as in Gymnasium."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rlapps.api import Discrete, Model, Problem, Settings, model_problem
from rlapps.api.tasks import Grid
from rlapps_classic.compass import COMPASS, MOVES

ROWS, COLUMNS = 4, 12
START, GOAL = 36, 47
MAX_STEPS = 500


def problem(options: Settings, data: Sequence[Path]) -> Problem:
    count = ROWS * COLUMNS
    states, actions = np.divmod(np.arange(count * len(MOVES)), len(MOVES))
    down, right = np.array(MOVES)[actions].T
    rows = (states // COLUMNS + down).clip(0, ROWS - 1)
    reached = rows * COLUMNS + (states % COLUMNS + right).clip(0, COLUMNS - 1)
    fell = (reached > START) & (reached < GOAL)
    model = Model.from_outcomes(
        states=states,
        actions=actions,
        successors=np.where(fell, START, reached),
        probabilities=np.ones(len(states)),
        rewards=np.where(fell, -100, -1),
        ends=reached == GOAL,
        start=np.arange(count) == START,
        action_count=len(MOVES),
    )
    marks = {START: "S", GOAL: "G"} | dict.fromkeys(range(START + 1, GOAL), "C")
    grid = Grid(np.arange(count).reshape(ROWS, COLUMNS), marks, MOVES)
    return model_problem(
        model, Discrete(n=count, name="cell"), COMPASS, max_steps=MAX_STEPS, grid=grid
    )
