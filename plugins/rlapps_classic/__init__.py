"""Textbook problems, and your own MDP, POMDP or maze from a file."""

from rlapps.api import (
    Agent,
    Baseline,
    DataFiles,
    Limit,
    Operation,
    Recipe,
    Score,
    Task,
    Tuning,
    hookimpl,
)
from rlapps_classic import hierarchical, matrix_game, objective_tasks
from rlapps_classic.baselines import OPTIMUM, RANDOM

RLAPPS_API = 2

_QMDP = Baseline(
    "qmdp", "Acts on its belief, but never pays for information", "rlapps.api.policies:qmdp_policy"
)
_RETURN = Score(relative_margin=0.05)
_DISCOUNTED = Score("discounted_return", relative_margin=0.05)
_ANNEALED = {
    "epsilon": 0.5,
    "epsilon_final": 0.02,
    "learning_rate": 0.2,
    "learning_rate_final": 0.002,
}
_CARTPOLE_PPO = {
    "n_envs": 32,
    "n_steps": 16,
    "batch_size": 128,
    "n_epochs": 4,
    "learning_rate": 3e-3,
    "gae_lambda": 0.9,
    "net_arch": (32, 32),
}
_T_MAZE_PPO = {
    "network": "lstm",
    "lstm_size": 32,
    "net_arch": (32,),
    "n_envs": 64,
    "n_steps": 48,
    "batch_size": 1536,
    "n_epochs": 4,
    "learning_rate": 5e-3,
    "gamma": 0.98,
    "ent_coef": 0.02,
}


def _pomdp(id: str, summary: str, problem: str, data: DataFiles) -> Task:
    return Task(
        id=id,
        summary=summary,
        problem=f"rlapps_classic.pomdp:{problem}",
        data=data,
        tuning=Tuning("perseus"),
        baselines=(_QMDP, RANDOM),
        score=_DISCOUNTED,
        episodes=10_000,
    )


@hookimpl
def rlapps_tasks() -> list[Task]:
    return [
        Task(
            id="classic/cliff",
            summary="Walk along a cliff, where SARSA and Q-learning part ways",
            problem="rlapps_classic.cliff:problem",
            tuning=Tuning("q-learning", {"tabular": Recipe(1_000_000)}),
            baselines=(RANDOM, OPTIMUM),
            score=_RETURN,
            limits=(Limit("timed_out", at_most=0.01),),
        ),
        Task(
            id="classic/cartpole",
            summary="Balance a pole on a cart; a compiled CartPole-v1",
            problem="rlapps_classic.cartpole:problem",
            tuning=Tuning(
                "ppo",
                {"ppo": Recipe(60_000, _CARTPOLE_PPO)},
            ),
            baselines=(
                Baseline(
                    "controller", "A linear feedback rule", "rlapps_classic.cartpole:controller"
                ),
                RANDOM,
            ),
            score=_RETURN,
        ),
        Task(
            id="classic/mountain-car",
            summary="Rock a weak car up a hill; a compiled MountainCar-v0",
            problem="rlapps_classic.mountain_car:problem",
            tuning=Tuning(
                "sarsa",
                {
                    "tabular": Recipe(
                        2_000_000,
                        {
                            "gamma": 1.0,
                            "epsilon": 0.0,
                            "trace_decay": 0.9,
                            "learning_rate_final": 0.0,
                        },
                    )
                },
            ),
            baselines=(
                Baseline(
                    "momentum",
                    "Push the way that the car is moving",
                    "rlapps_classic.mountain_car:momentum",
                ),
                RANDOM,
            ),
            score=_RETURN,
            episodes=1000,
        ),
        Task(
            id="classic/maze",
            summary="Find the exit of a random, slippery maze, or of one that you draw",
            problem="rlapps_classic.maze:problem",
            options="rlapps_classic.maze:Options",
            data=DataFiles(
                "a drawing, with # wall, . floor, S start, G exit and ? noise",
                read="rlapps_classic.maze:read",
            ),
            tuning="rlapps_classic.maze:tuning",
            baselines=(RANDOM, OPTIMUM),
            score=_DISCOUNTED,
        ),
        Task(
            id="classic/t-maze",
            summary="Remember a sign along a corridor, and turn the way that it said",
            problem="rlapps_classic.t_maze:problem",
            options="rlapps_classic.t_maze:Options",
            tuning=Tuning("ppo", {"ppo": Recipe(300_000, _T_MAZE_PPO)}),
            baselines=(RANDOM,),
            score=Score("success", measure="success", margin=0.05),
            episodes=400,
        ),
        Task(
            id="classic/mdp",
            summary="Your own MDP, from a table of transitions",
            problem="rlapps_classic.mdp_table:problem",
            options="rlapps_classic.mdp_table:Options",
            data=DataFiles(
                "a table of state, action, next state, probability and reward",
                at_least=1,
                read="rlapps_classic.mdp_table:read",
            ),
            tuning=Tuning("value-iteration", {"tabular": Recipe(10_000_000, _ANNEALED)}),
            baselines=(RANDOM, OPTIMUM),
            score=_DISCOUNTED,
        ),
        _pomdp(
            "classic/tiger",
            "Listen, then open the door with no tiger behind it",
            "tiger",
            DataFiles("", at_most=0),
        ),
        _pomdp(
            "classic/pomdp",
            "Your own POMDP, from a file in Cassandra's format",
            "from_file",
            DataFiles("a .pomdp file", at_least=1, read="rlapps_classic.pomdp:read"),
        ),
        *hierarchical.TASKS,
        matrix_game.TASK,
        *objective_tasks.TASKS,
    ]


@hookimpl
def rlapps_agents() -> list[Agent]:
    return [*matrix_game.AGENTS]


@hookimpl
def rlapps_operations() -> list[Operation]:
    return [*objective_tasks.OPERATIONS]
