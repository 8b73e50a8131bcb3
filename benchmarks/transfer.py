"""The figures of docs/transfer.md. About 3 minutes."""

import math
from pathlib import Path
from typing import Any

from measuring import SCRATCH, SEEDS, run_parts, spread  # isort: skip

from curves import curve, optimum, spelled

from rlapps.compiled.rng import seeds
from rlapps.logs.recording import write_log
from rlapps.policy.runtime import Policy
from rlapps.tasks.scoring import RECORDED
from rlapps.training.own_tasks import task_of
from rlapps.training.setup import set_up

SOURCE_SEED = 100


def source(task: str, agent: str, steps: int) -> Policy:
    return curve(task, agent, SOURCE_SEED, math.inf, max(steps // 10, 1), steps=steps).policy


def log_of(task: str, policy: Policy, episodes: int) -> Path:
    path = SCRATCH / f"{len(list(SCRATCH.glob('*.parquet')))}.parquet"
    problem = set_up(task_of(task), {}, ()).problem
    write_log(problem, policy, seeds(episodes, RECORDED, SOURCE_SEED), path, explore=True)
    return path


def compare(task: str, agent: str, starts: dict[str, Any], threshold: float, **given: Any) -> None:
    print(f"{task} {given.get('options', '')}, to {threshold:.4g} within {given['steps']:,} steps")
    for name, start in ({"Nothing": None} | starts).items():
        how = given | {"start_from": start, "freeze": "frozen" in name}
        runs = [curve(task, agent, seed, threshold, **how) for seed in SEEDS]
        reached, scores = spelled(r.reached for r in runs), spread((r.score for r in runs), ".3g")
        print(f"| `{agent}` | {name} | {reached} | {scores} |", flush=True)


def rooms() -> None:
    task, moved = "classic/four-rooms", {"goal": (10, 2)}
    given = {"options": moved, "steps": 50_000, "every": 1000}
    threshold, skilled = 0.9 * optimum(task, **moved), source(task, "options", 1_000_000)
    compare(
        task, "options", {"Parameters": skilled, "Subtasks, frozen": skilled}, threshold, **given
    )
    flat = source(task, "q-learning", 1_000_000)
    compare(task, "q-learning", {"Parameters": flat}, threshold, **given)


def taxi() -> None:
    task, rainy = "classic/taxi", {"rainy": True}
    dry, threshold = source(task, "maxq", 50_000), optimum(task, **rainy) - 0.5
    starts = {"Parameters": dry, "Subtasks, frozen": dry}
    compare(task, "maxq", starts, threshold, options=rainy, steps=40_000, every=1000)
    logs = {"A random policy's log": log_of(task, source(task, "random", 1), 100)}
    replaying = {"replay_steps": 16, "learning_rate": 1, "initial_value": 20, "epsilon": 0}
    compare(task, "q-learning", logs, 7.9, steps=20_000, every=500, settings=replaying)


def cartpole() -> None:
    task = "classic/cartpole"
    teacher = source(task, "ppo", 60_000)
    starts = {
        "PPO's layers, frozen": teacher,
        "PPO's log": log_of(task, teacher, 20),
        "A random policy's log": log_of(task, source(task, "random", 1), 450),
    }
    compare(task, "dqn", starts, 475, steps=30_000, every=2000)


def pendulum() -> None:
    task = "robotics/pendulum"
    plain = source(task, "sac", 10_000)
    starts = {"Parameters": plain, "Layers, frozen": plain, "Its log": log_of(task, plain, 50)}
    compare(task, "sac", starts, -250, options={"randomisation": 0.3}, steps=6000, every=500)


if __name__ == "__main__":
    run_parts(rooms, taxi, cartpole, pendulum)
