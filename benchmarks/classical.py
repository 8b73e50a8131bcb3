"""Planning and tabular learning. About 5 minutes.

For Hallway, give the path of Hallway.pomdp (Littman, Cassandra and Kaelbling, 1995), which is
among the examples of github.com/AdaCompNUS/sarsop.
"""

import sys
from statistics import median

from measuring import SEEDS, command, report, run_parts, spread

import rlapps
from rlapps.plugin.host import host

ONE_STEP = ["q-learning", "double-q", "sarsa", "expected-sarsa", "qv-learning", "actor-critic"]
EXACT = [
    ("classic/cliff", 1, -13),
    ("gym:Taxi-v4", 1, 7.93),
    ("gym:Taxi-v4", 0.99, 6.327464),
    ("gym:FrozenLake-v1", 0.99, 0.542026),
    ("gym:FrozenLake8x8-v1", 0.99, 0.414640),
]


def exact_values() -> None:
    errors = [
        abs(rlapps.train(task, agent, settings={"gamma": gamma}).metrics["start_value"] - value)
        for task, gamma, value in EXACT
        for agent in ("value-iteration", "policy-iteration")
    ]
    report(
        "Both MDP planners on the cliff, Taxi and FrozenLake: worst error",
        f"{max(errors):.0e}",
        "1e-6",
    )
    value = rlapps.train("classic/tiger").metrics["start_value"]
    report("`perseus` on the tiger: start value", f"{value:.5f}", "19.371368, to 0.001")


def hallway() -> None:
    for path in (argument for argument in sys.argv if argument.endswith(".pomdp")):
        runs = [rlapps.train("classic/pomdp", data=path, seed=seed) for seed in SEEDS]
        seconds = median(run.train_seconds for run in runs)
        report(
            "`perseus` on Hallway",
            f"{spread((r.score.mean for r in runs), '.3f')}, in {seconds:.0f} s",
            "0.96",
        )


def taxi() -> None:
    for agent in (agent.id for agent in host().agents.values() if agent.family == "tabular"):
        scores = [rlapps.train("gym:Taxi-v4", agent, seed=seed).score.mean for seed in SEEDS]
        report(f"`{agent}` on `gym:Taxi-v4`", spread(scores, ".2f"), "7.5")


def speed() -> None:
    for task in ("classic/cliff", "classic/maze", "gym:Taxi-v4", "therapy/sepsis"):
        rates = {
            agent: 5 / rlapps.train(task, agent, steps=5_000_000).train_seconds
            for agent in ONE_STEP
        }
        slowest = min(rates, key=rates.get)
        measured = f"`q-learning` {rates['q-learning']:.1f}; the slowest, `{slowest}`, {rates[slowest]:.1f}"
        report(f"Million steps a second on `{task}`", measured, "10")


def mountain_car() -> None:
    runs = [rlapps.train("classic/mountain-car", seed=seed) for seed in SEEDS]
    seconds = median(run.train_seconds for run in runs)
    report(
        "`sarsa` with traces and tiles on the mountain car",
        f"{spread((r.score.mean for r in runs), '.1f')}, in {seconds:.1f} s",
        "-110 in 5 s",
    )


def million_states() -> None:
    command("train", "classic/maze")
    result, seconds, peak = command("train", "classic/maze", "--option", "size=1120", "--json")
    measured = f"{result['train_seconds']:.0f} s; the whole command {seconds:.0f} s and {peak / 1024:.1f} GB"
    report("`value-iteration` on a maze of 1,001,425 open cells", measured, "30 s, 2 GB")


if __name__ == "__main__":
    run_parts(exact_values, hallway, taxi, speed, mountain_car, million_states)
