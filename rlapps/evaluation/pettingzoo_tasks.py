"""The `pettingzoo:` family of tasks."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlapps.plugin.descriptors import Baseline, Recipe, Score, Task, Tuning

if TYPE_CHECKING:
    from rlapps.tasks.problem import Problem

_PREFIX = "pettingzoo:"
# As with Gymnasium's own environments, naming one of these runs no code of the namer's choosing.
_PUBLISHED = re.compile(r"(mpe2|pettingzoo\.(atari|butterfly|classic|sisl))\.[a-z_]+_v\d+")
_LARGEST_FOR_MAPPO = 20_000  # Columns that the members observe together.
_SHORT_EPISODE = 50
_PPO = {"gae_lambda": 0.8, "learning_rate": 2e-3, "n_epochs": 8, "ent_coef": 0.01}
_DQN = {"n_envs": 8, "n_steps": 1, "learning_rate": 1e-3, "target_update_interval": 1500}
_FOR_SHORT_EPISODES = {  # Tuned on simple_spread.
    "teams": Recipe(60_000, {"gamma": 0.92}),
    "mappo": Recipe(settings=_PPO),
    "independent-ppo": Recipe(settings=_PPO),
    "independent-dqn": Recipe(settings=_DQN | {"gamma": 0.85}),
}


def _problem(module: str, options: Any, data: Sequence[Path]) -> "Problem":
    from rlapps.evaluation.sides import scored_by
    from rlapps.tasks.pettingzoo import from_module

    return scored_by(from_module(module, options, not _PUBLISHED.fullmatch(module)), options.side)


def _tuning(problem: "Problem") -> Tuning:
    columns = len(problem.observations.columns.sizes)
    annealed = {"epsilon": 0.3, "epsilon_final": 0.02, "learning_rate_final": 0.005}
    recipes = {"teams": Recipe(200_000), "independent-q": Recipe(settings=annealed)}
    if problem.max_steps <= _SHORT_EPISODE:
        recipes |= _FOR_SHORT_EPISODES
    return Tuning("mappo" if columns <= _LARGEST_FOR_MAPPO else "independent-ppo", recipes)


def task(id: str) -> Task:
    module = id.removeprefix(_PREFIX)
    return Task(
        id=id,
        summary=f"The parallel PettingZoo environment {module}",
        problem=partial(_problem, module),
        options="rlapps.tasks.pettingzoo:Options",
        tuning=_tuning,
        baselines=(
            Baseline("random", "Any legal actions", "rlapps.policy.assembly:random_policy"),
        ),
        score=Score("mean_return", relative_margin=0.05),
        runs_user_code=not _PUBLISHED.fullmatch(module),
    )
