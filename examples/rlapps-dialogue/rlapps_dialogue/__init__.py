"""Dialogue: booking a venue with a caller who is often misheard."""

from rlapps.api import Baseline, DataFiles, Operation, Recipe, Score, Task, Tuning, hookimpl

RLAPPS_API = 2
TRAIT = "a booking desk"
TURNS = 1_000_000  # The budget of the default agent, and of tuning the rules.

_PPO = {"n_envs": 512, "n_steps": 8, "batch_size": 512, "n_epochs": 4, "gamma": 1.0}
_PPO |= {"gae_lambda": 0.4, "learning_rate": 3e-3, "ent_coef": 0.02}


@hookimpl
def rlapps_tasks() -> list[Task]:
    return [
        Task(
            id="dialogue/booking",
            summary="Ask, confirm and offer, until a misheard caller has the right venue",
            problem="rlapps_dialogue.problem:problem",
            options="rlapps_dialogue.options:Options",
            data=DataFiles(
                "a table of venues: a name, and columns that a caller may care about",
                read="rlapps_dialogue.venues:read",
            ),
            tuning=Tuning("ppo", {"ppo": Recipe(TURNS, _PPO)}),
            baselines=(
                Baseline(
                    "tuned-rules",
                    "Thresholds on the same beliefs, tuned for this table and these options",
                    "rlapps_dialogue.rules:tuned_rules",
                ),
            ),
            score=Score("reward", "20 for a booking, -1 a turn", sample="call", margin=0.1),
            compared=("success", "turns", "wrong_offers"),
            episodes=40_000,
            stresses={"mishearing": (0.4, 0.5)},
            explores=False,
        )
    ]


@hookimpl
def rlapps_operations() -> list[Operation]:
    return [
        Operation("dialogue-beliefs", 1, "rlapps_dialogue.beliefs:Beliefs"),
        Operation("dialogue-rules", 1, "rlapps_dialogue.acts:Rules"),
        Operation("dialogue-acts", 1, "rlapps_dialogue.acts:Acts"),
    ]
