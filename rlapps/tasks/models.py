"""A known model as a problem."""

import math
from functools import cache

from rlapps.envs.env import Env
from rlapps.envs.model import Model
from rlapps.envs.model_env import dynamics_of
from rlapps.envs.spec import EnvSpec
from rlapps.errors import UserError
from rlapps.spaces import Discrete
from rlapps.tasks.presentation import Grid
from rlapps.tasks.problem import Problem


def horizon(discount: float, tolerance: float = 1e-10) -> int:
    """The steps after which rewards weigh less than `tolerance`."""
    return math.ceil(math.log(tolerance) / math.log(discount)) if discount > 0 else 1


def model_problem(
    model: Model,
    observations: Discrete,
    actions: Discrete,
    *,
    max_steps: int,
    discount: float = 1.0,
    grid: Grid | None = None,
) -> Problem:
    """The problem that a model describes. With emissions, one more observation means "start"."""
    states, moves = model.pairs.shape
    *emitters, signals = (moves, states, 0) if model.emissions is None else model.emissions.shape
    expected = (signals + 1 if signals else states, moves)
    if (observations.n, actions.n) != expected or emitters != [moves, states]:
        raise UserError("The spaces and the model's arrays do not have the same sizes.")

    dynamics = cache(lambda: dynamics_of(model))  # Planners never simulate, and need no tables.

    def make_env(problem: EnvSpec, n_envs: int, steps: int) -> Env:
        return dynamics()(problem, n_envs, steps)

    masked = not model.pairs.full
    return Problem(observations, actions, make_env, max_steps, discount, masked, model, grid=grid)
