"""The taxi of Dietterich (2000), numbered as Gymnasium's Taxi-v4, with the paper's subtasks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import Field

from rlapps.api import Discrete, Integers, Model, Problem, Recipe, Settings, Tuning, model_problem
from rlapps.api.hierarchy import Call, Subtask, with_subtasks

ACTIONS = Discrete(
    n=6, name="action", labels=("south", "north", "east", "west", "pick up", "drop off")
)
SIDE, MAX_STEPS = 5, 200
STANDS = {"red": 0, "green": 4, "yellow": 20, "blue": 23}  # A cell is row * 5 + column.
_WALLED_TO_THE_EAST = (1, 6, 15, 17, 20, 22)
_SOUTH, _NORTH, _EAST, _WEST, _PICK_UP, _DROP_OFF = range(6)
_ASIDE = {
    _SOUTH: (_EAST, _WEST),
    _NORTH: (_EAST, _WEST),
    _EAST: (_SOUTH, _NORTH),
    _WEST: (_SOUTH, _NORTH),
}
_IN_TAXI = len(STANDS)
_STEP, _BLUNDER, _FARE, _SKID = -1.0, -10.0, 20.0, 0.1

_SHAPE = (SIDE * SIDE, len(STANDS) + 1, len(STANDS))
_CELL, _PASSENGER, _DESTINATION = np.indices(_SHAPE).reshape(3, -1)
# The stand that the taxi is at, or -1.
_STAND = sum((cell == _CELL) * (1 + stand) for stand, cell in enumerate(STANDS.values())) - 1
_CAN_BOARD, _CAN_LEAVE = _STAND == _PASSENGER, (_PASSENGER == _IN_TAXI) & (_STAND >= 0)
_ARRIVED = _CAN_LEAVE & (_STAND == _DESTINATION)


class Options(Settings):
    rainy: bool = Field(False, description="One move in five skids to the side")


def _driven(move: int) -> Integers:
    row, column = np.divmod(_CELL, SIDE)
    free = {
        _SOUTH: row < SIDE - 1,
        _NORTH: row > 0,
        _EAST: (column < SIDE - 1) & ~np.isin(_CELL, _WALLED_TO_THE_EAST),
        _WEST: (column > 0) & ~np.isin(_CELL - 1, _WALLED_TO_THE_EAST),
    }
    cells: Integers = _CELL + free[move] * (SIDE, -SIDE, 1, -1)[move]
    return cells


def _model(rainy: bool) -> Model:
    fares = np.select([_ARRIVED, _CAN_LEAVE], [_FARE, _STEP], _BLUNDER)
    boarded = np.where(_CAN_BOARD, _IN_TAXI, _PASSENGER)
    left = np.where(_CAN_LEAVE, _STAND, _PASSENGER)
    # An action, and then its outcome's cell, passenger, chance, reward and ending.
    outcomes = [
        np.broadcast_arrays(
            _PICK_UP, _CELL, boarded, 1.0, np.where(_CAN_BOARD, _STEP, _BLUNDER), False
        ),
        np.broadcast_arrays(_DROP_OFF, _CELL, left, 1.0, fares, _ARRIVED),
    ]
    for move, sides in _ASIDE.items():
        skid = _SKID * rainy * (_driven(move) != _CELL)  # A taxi that faces a wall does not skid.
        for heading, prob in ((move, 1 - 2 * skid), *((side, skid) for side in sides)):
            outcomes.append(
                np.broadcast_arrays(move, _driven(heading), _PASSENGER, prob, _STEP, False)
            )
    actions, cells, passengers, probs, rewards, ends = map(np.hstack, zip(*outcomes, strict=True))
    destinations = np.tile(_DESTINATION, len(outcomes))
    waiting = (_PASSENGER != _IN_TAXI) & (_PASSENGER != _DESTINATION)
    return Model.from_outcomes(
        states=np.tile(np.arange(len(_CELL)), len(outcomes)),
        actions=actions,
        successors=np.ravel_multi_index((cells, passengers, destinations), _SHAPE),
        probabilities=probs,
        rewards=rewards,
        ends=ends,
        start=waiting / waiting.sum(),
        action_count=ACTIONS.n,
    )


def _subtasks() -> list[Subtask]:
    """The paper's graph. A drive ends in one place, so what follows is alike from any start."""
    aboard, trip = _PASSENGER == _IN_TAXI, _PASSENGER * len(STANDS) + _DESTINATION

    def drives(target: Integers) -> list[Call]:
        return [
            Call(f"to {name}", where=target == stand, alike=0) for stand, name in enumerate(STANDS)
        ]

    return [
        Subtask("deliver", [Call("get", alike=trip), Call("put", alike=0)]),
        Subtask(
            "get",
            [*drives(_PASSENGER), _PICK_UP],
            ends=aboard,
            alike=_CELL * len(STANDS) + _PASSENGER % len(STANDS),
        ),
        Subtask(
            "put",
            [*drives(_DESTINATION), _DROP_OFF],
            ends=~aboard,
            pseudo_rewards=np.where(_PASSENGER == _DESTINATION, 0, -100),
            alike=_CELL * len(STANDS) + _DESTINATION,
        ),
        *(
            Subtask(f"to {name}", list(_ASIDE), ends=cell == _CELL, alike=_CELL)
            for name, cell in STANDS.items()
        ),
    ]


def problem(options: Options, data: Sequence[Path]) -> Problem:
    states = Discrete(n=len(_CELL), name="state")
    whole = model_problem(_model(options.rainy), states, ACTIONS, max_steps=MAX_STEPS)
    alike = {_PICK_UP: _CAN_BOARD, _DROP_OFF: 2 * _CAN_LEAVE + _ARRIVED}
    return with_subtasks(whole, _subtasks(), dict.fromkeys(_ASIDE, 0) | alike)


def tuning(problem: Problem) -> Tuning:
    assert problem.model is not None
    if problem.model.probabilities.min() < 1:  # In the rain, values must be averaged.
        settled = {"gamma": 1.0, "learning_rate": 0.2, "learning_rate_final": 0.0}
        return Tuning("maxq", dict.fromkeys(("subtasks", "tabular"), Recipe(1_000_000, settled)))

    def recipe(steps: int, rate: float, start: float, epsilon: float, gamma: float = 1) -> Recipe:
        settings = {"learning_rate": rate, "initial_value": start, "epsilon": epsilon}
        return Recipe(steps, settings | {"gamma": gamma})

    recipes = {
        "maxq": recipe(50_000, 0.8, -2, 0.1),
        "options": recipe(100_000, 1, 5, 0),
        "tabular": recipe(200_000, 0.7, 2, 0.02, 0.8),
    }
    return Tuning("maxq", recipes)
