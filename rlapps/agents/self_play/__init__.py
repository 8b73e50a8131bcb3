"""Agents for two-player games. This module declares them and their operations."""

from rlapps.plugin.descriptors import Agent, Operation, Range
from rlapps.plugin.hooks import hookimpl

RLAPPS_API = 2

_HERE = "rlapps.agents.self_play"
_RANGES = {
    "td-self-play": {
        "learning_rate": Range(1e-3, 0.1, log=True),
        "td_lambda": Range(0.0, 0.95),
        "epsilon": Range(0.0, 0.3),
    },
    "mcts": {"exploration": Range(0.3, 3.0, log=True)},
    "alphazero": {
        "learning_rate": Range(3e-4, 1e-2, log=True),
        "td_lambda": Range(0.5, 1.0),
        "replays": Range(2.0, 12.0, log=True),
        "value_scale": Range(0.05, 1.0, log=True),
    },
}


@hookimpl
def rlapps_agents() -> list[Agent]:
    def agent(
        id: str, learner: str, settings: str, steps: int, unit: str, summary: str, *devices: str
    ) -> Agent:
        return Agent(
            id=id,
            summary=summary,
            learner=f"{_HERE}.{learner}",
            settings=f"{_HERE}.settings:{settings}Settings",
            steps=steps,
            needs=("a two-player game",),
            family="self-play",
            step_unit=unit,
            devices=("cpu", *devices),
            improves_steadily=True,  # So the referee has no say in which policy is kept.
            handles=("no simulator",),
            uses_view=False,
            ranges=_RANGES[id],
        )

    return [
        agent(
            "td-self-play",
            "td:TdSelfPlay",
            "Td",
            20_000,
            "games",
            "TD(lambda) on the positions after moves, as in TD-Gammon",
        ),
        agent(
            "mcts",
            "uct:Mcts",
            "Mcts",
            1,
            "steps",
            "Tree search with random playouts (UCT); it needs no training",
        ),
        agent(
            "alphazero",
            "alphazero:AlphaZero",
            "AlphaZero",
            200_000,
            "moves",
            "Tree search with a network that learns from the search, in self-play",
            "cuda",
        ),
    ]


@hookimpl
def rlapps_operations() -> list[Operation]:
    return [
        Operation("game-choice", 1, "rlapps.policy.players:Chooses"),
        Operation("game-value-network", 1, f"{_HERE}.value_network:ValueNetwork"),
        Operation("game-n-tuples", 1, f"{_HERE}.n_tuples:NTuples"),
        Operation("game-lookahead", 1, f"{_HERE}.lookahead:LooksAhead"),
        Operation("residual-tower", 1, f"{_HERE}.residual:ResidualTower"),
        Operation("game-uct", 1, f"{_HERE}.uct:Uct"),
        Operation("game-puct", 1, f"{_HERE}.guided:Puct"),
    ]
