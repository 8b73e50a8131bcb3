"""Agents for teams, and the `pettingzoo:` tasks. This module declares them."""

from typing import Any

from rlapps.plugin.descriptors import Agent, Operation, Range, TaskFamily
from rlapps.plugin.hooks import hookimpl

RLAPPS_API = 2

_HERE, _TEAM = "rlapps.agents.teams", "several members"
_SHARED = {"shared": (True, False)}
_PPO = {
    "learning_rate": Range(1e-4, 1e-2, log=True),
    "ent_coef": Range(1e-4, 0.05, log=True),
    "gae_lambda": Range(0.5, 1.0),
    "n_epochs": Range(2, 16, log=True),
}
_DQN = {
    "learning_rate": Range(1e-4, 1e-2, log=True),
    "n_steps": (1, 3, 5),
    "target_update_interval": Range(64, 4096, log=True),
}
_Q = {"learning_rate": Range(0.01, 1.0, log=True), "epsilon": Range(0.01, 0.6, log=True)}


def _agent(
    id: str, learner: str, settings: str, ranges: dict[str, Any], summary: str, *needs: str
) -> Agent:
    return Agent(
        id=id,
        summary=summary,
        learner=f"{_HERE}.{learner}",
        settings=f"{_HERE}.settings:{settings}",
        steps=100_000,
        needs=(_TEAM, *needs),
        family="teams",
        devices=("cpu", "cuda") if learner.startswith("deep") else ("cpu",),
        handles=(_TEAM,),
        ranges=ranges | _SHARED,
        example_task="classic/matrix-game",
    )


@hookimpl
def rlapps_agents() -> list[Agent]:
    return [
        _agent(
            "mappo",
            "deep:mappo",
            "TeamPpoSettings",
            _PPO,
            "PPO for a team, whose critic sees what all the members see",
        ),
        _agent(
            "independent-ppo",
            "deep:independent_ppo",
            "TeamPpoSettings",
            _PPO,
            "PPO for each member of a team, from its own observation alone",
        ),
        _agent(
            "independent-dqn",
            "deep:independent_dqn",
            "TeamDqnSettings",
            _DQN,
            "DQN for each member of a team",
            "one discrete action",
        ),
        _agent(
            "independent-q",
            "independent_q:IndependentQ",
            "TeamQSettings",
            _Q,
            "Tabular Q-learning for each member of a team",
            "one discrete action",
            "a small observation",
        ),
    ]


@hookimpl
def rlapps_tasks() -> list[TaskFamily]:
    summary = "Any parallel PettingZoo environment, as in pettingzoo:mpe2.simple_spread_v4"
    return [TaskFamily("pettingzoo:", summary, "rlapps.evaluation.pettingzoo_tasks:task")]


@hookimpl
def rlapps_operations() -> list[Operation]:
    return [Operation("member-code", 1, f"{_HERE}.operations:MemberCode")]
