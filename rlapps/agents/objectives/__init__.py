"""Agents for several objectives, or for a reward in parts. This module declares them."""

from rlapps.plugin.descriptors import Agent, Operation, Range
from rlapps.plugin.hooks import hookimpl

RLAPPS_API = 2

_HERE = "rlapps.agents.objectives"


@hookimpl
def rlapps_agents() -> list[Agent]:
    return [
        Agent(
            id="pareto-q",
            summary="Learns every undominated policy of a small, deterministic problem",
            learner=f"{_HERE}.pareto_q:ParetoQ",
            settings=f"{_HERE}.settings:ParetoSettings",
            steps=100_000,
            needs=("several objectives", "one discrete action", "whole-number observations"),
            reports=("states", "surprises"),
            uses_view=False,
            ranges={"epsilon": Range(0.0, 0.5), "points": Range(16, 256, log=True)},
            example_task="classic/deep-sea-treasure",
        ),
        Agent(
            id="conditioned-ppo",
            summary="One network for every weighting of the objectives, for any actions",
            learner=f"{_HERE}.conditioned:ConditionedPpo",
            settings=f"{_HERE}.settings:ConditionedSettings",
            steps=1_000_000,
            needs=("several objectives",),
            family="deep",
            devices=("cpu", "cuda"),
            ranges={
                "learning_rate": Range(1e-4, 1e-2, log=True),
                "ent_coef": Range(1e-4, 0.1, log=True),
                "gae_lambda": Range(0.8, 1.0),
                "n_epochs": Range(2, 10),
                "concentration": Range(0.2, 2.0, log=True),
            },
            example_task="classic/deep-sea-treasure",
        ),
        Agent(
            id="hybrid-reward",
            summary="Learns action values for each part of the reward, and acts on their sum",
            learner=f"{_HERE}.hybrid:hybrid_reward",
            settings=f"{_HERE}.settings:HybridSettings",
            steps=200_000,
            needs=("reward parts", "one discrete action"),
            ranges={
                "target": ("mean", "max", "shared"),
                "gamma": Range(0.7, 0.99),
                "exploration_final_eps": Range(0.01, 0.3, log=True),
            },
            example_task="classic/pellet-maze",
        ),
    ]


@hookimpl
def rlapps_operations() -> list[Operation]:
    builds = {
        "with-weights": "WithWeights",
        "track-point": "TrackPoint",
        "part-tables": "PartTables",
    }
    return [Operation(id, 1, f"{_HERE}.operations:{build}") for id, build in builds.items()]
