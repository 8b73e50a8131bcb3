"""The tasks with several objectives, or with a reward in parts."""

from rlapps.api import Baseline, Operation, Recipe, Score, Task, Tuning
from rlapps_classic.baselines import RANDOM

_HEADS = {
    "n_envs": 128,
    "gamma": 0.95,
    "exploration_final_eps": 0.005,
    "exploration_fraction": 0.05,
}

TASKS = [
    Task(
        id="classic/deep-sea-treasure",
        summary="Trade treasure against time, on a front that is concave",
        problem="rlapps_classic.deep_sea:problem",
        options="rlapps_classic.deep_sea:Options",
        tuning=Tuning(
            "pareto-q",
            {
                "pareto-q": Recipe(10_000),
                "conditioned-ppo": Recipe(300_000, {"ent_coef": 0.1, "gamma": 1.0}),
                "tabular": Recipe(1_000_000, {"epsilon": 0.9, "gamma": 1.0}),
            },
        ),
        baselines=(
            RANDOM,
            Baseline("weighted-sums", "The best policy for every weighting, by search"),
            Baseline("pareto-front", "The shortest way to each treasure, by search"),
        ),
        score=Score("hypervolume", measure="hypervolume", relative_margin=0.01),
    ),
    Task(
        id="classic/pellet-maze",
        summary="Eat a maze's pellets while ghosts give chase; each pellet and ghost is a part",
        problem="rlapps_classic.pellet_maze:problem",
        options="rlapps_classic.pellet_maze:Options",
        tuning=Tuning(
            "hybrid-reward",
            {
                "hybrid-reward": Recipe(1_000_000, _HEADS),
                "dqn": Recipe(
                    1_000_000, {"n_envs": 64, "gamma": 0.9, "target_update_interval": 1024}
                ),
                "ppo": Recipe(
                    1_000_000,
                    {
                        "n_envs": 64,
                        "n_epochs": 3,
                        "gamma": 0.95,
                        "ent_coef": 0.01,
                        "learning_rate": 2e-3,
                    },
                ),
            },
        ),
        baselines=(
            Baseline(
                "nearest-pellet",
                "Make for the nearest pellet, but keep away from ghosts",
                "rlapps_classic.pellet_maze:nearest_pellet",
            ),
            RANDOM,
        ),
        score=Score(relative_margin=0.05),
        compared=("cleared", "caught"),
        episodes=1000,
    ),
]

OPERATIONS = [Operation("nearest-pellet", 1, "rlapps_classic.pellet_rule:NearestPellet")]
