"""The `gym:` family of tasks, which this module declares like any plugin, and users' own."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlapps.plugin.descriptors import Baseline, Recipe, Score, Task, TaskFamily, Tuning, load
from rlapps.plugin.hooks import hookimpl

if TYPE_CHECKING:
    from rlapps.plugin.user_code import UserCode
    from rlapps.policy.runtime import Policy
    from rlapps.tasks.problem import Problem

RLAPPS_API = 2

GYM_PREFIX = "gym:"
# Undiscounted plans dawdle until an environment's time limit cuts them off.
_PLANNING_GAMMA = 0.99


@hookimpl
def rlapps_tasks() -> list[TaskFamily]:
    return [TaskFamily(GYM_PREFIX, "Any Gymnasium environment, as in gym:CartPole-v1", gym_task)]


def _problem(
    builder: str, source: Any, wrappers: Sequence["UserCode"], options: Any, data: Sequence[Path]
) -> "Problem":
    problem: Problem = load(f"rlapps.tasks.simulator:{builder}")(source, wrappers, options)
    return problem


def _plan(problem: "Problem") -> "Policy | None":
    from rlapps.evaluation.baselines import optimal_policy

    return optimal_policy(problem, _PLANNING_GAMMA)


def _tuning(problem: "Problem") -> Tuning:
    sizes = problem.observations.columns.sizes
    fits = not any(map(problem.lacks, ("one discrete action", "a small observation")))
    # A table shares nothing between states, so each needs many visits of its own.
    small = fits and sizes.all() and sizes.prod() <= 5000
    annealed = {"epsilon": 0.3, "epsilon_final": 0.05, "learning_rate_final": 0.005}
    continuous = not problem.lacks("continuous actions")
    agent = "q-learning" if small else "ppo"
    if problem.objectives and not problem.weights:
        from rlapps.evaluation.probing import is_small_and_deterministic

        agent = "pareto-q" if is_small_and_deterministic(problem) else "conditioned-ppo"
    return Tuning(
        agent,
        {
            "tabular": Recipe(10_000_000 if problem.model else 500_000, annealed),
            "monte-carlo": Recipe(settings={"epsilon": 0.1}),
            "planning": Recipe(settings={"gamma": _PLANNING_GAMMA}),
            "ppo": Recipe(500_000 if continuous else 300_000),
            "conditioned-ppo": Recipe(settings={"ent_coef": 0.0} if continuous else {}),
        },
        untuned=not (problem.model or problem.objectives),
    )


def gym_task(id: str, wrappers: Sequence["UserCode"] = ()) -> Task:
    env_id = id.removeprefix(GYM_PREFIX)
    return Task(
        id=id,
        summary=f"The Gymnasium environment {env_id}",
        problem=partial(_problem, "from_id", env_id, wrappers),
        options="rlapps.tasks.simulator:SimulatorOptions",
        tuning=_tuning,
        baselines=(
            Baseline("random", "Any legal action", "rlapps.policy.assembly:random_policy"),
            Baseline("plan", "Value iteration on its own table, at discount 0.99", _plan),
        ),
        score=Score(relative_margin=0.05),
        runs_user_code=":" in env_id,
    )


def own_task(
    id: str, simulator: "UserCode | None" = None, wrappers: Sequence["UserCode"] = ()
) -> Task:
    """For a user's own Gymnasium environment. With no `simulator`, it is only a description."""
    return replace(
        gym_task(GYM_PREFIX),
        id=id,
        summary="A Gymnasium environment of your own",
        problem=partial(_problem, "from_code", simulator, wrappers),
        runs_user_code=True,
    )
