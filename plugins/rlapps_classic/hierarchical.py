"""The tasks for hierarchical agents. Like the plugin's own module, this one only declares."""

from rlapps.api import Baseline, Limit, Recipe, Score, Task, Tuning
from rlapps_classic.baselines import OPTIMUM, RANDOM

_FINISHES = (Limit("timed_out", at_most=0.01),)
_SLIPPERY = {"learning_rate": 0.25, "learning_rate_final": 0.0, "epsilon": 0.3}
_FOUR_TRIES = {"gamma": 0.997, "restart_steps": 10_000_000}

TASKS = [
    Task(
        id="classic/taxi",
        summary="Fetch a passenger and deliver them; Taxi-v4, with its subtasks",
        problem="rlapps_classic.taxi:problem",
        options="rlapps_classic.taxi:Options",
        tuning="rlapps_classic.taxi:tuning",
        baselines=(RANDOM, OPTIMUM),
        score=Score(relative_margin=0.05),
        limits=_FINISHES,
    ),
    Task(
        id="classic/four-rooms",
        summary="Cross slippery rooms to a goal, with a subtask for each way out of a room",
        problem="rlapps_classic.four_rooms:problem",
        options="rlapps_classic.four_rooms:Options",
        tuning=Tuning(
            "options", dict.fromkeys(("subtasks", "tabular"), Recipe(1_000_000, _SLIPPERY))
        ),
        baselines=(RANDOM, OPTIMUM),
        score=Score("discounted_return", relative_margin=0.05),
    ),
    Task(
        id="classic/key-and-door",
        summary="Fetch a key and pass a door, sensing only the walls around you",
        problem="rlapps_classic.key_and_door:problem",
        tuning=Tuning("hq-learning", {"hq-learning": Recipe(40_000_000, _FOUR_TRIES)}),
        baselines=(
            RANDOM,
            Baseline(
                "optimum", "Knows the map, and where it starts", "rlapps.api.policies:qmdp_policy"
            ),
        ),
        score=Score(margin=1.0),
        limits=_FINISHES,
    ),
]
