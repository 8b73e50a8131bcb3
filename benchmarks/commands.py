"""Whole commands, each beside a whole Stable-Baselines3 script. About 15 minutes.

Both sides start Python, train, score 100 episodes and save. The time is CPU time, children included.
"""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from measuring import SCRATCH, command, cpu_seconds, run_parts, spread

SEEDS = range(3)


def ours(agent: str, env_id: str, seed: int, *more: object) -> float:
    arguments = f"gym:{env_id}", "--agent", agent, "--seed", seed, *more
    return command("train", *arguments, "--json")[0]["score"]["mean"]


def theirs(agent: str, seed: int, *good_enough: float) -> float:
    line = [sys.executable, Path(__file__).with_name("peers.py"), agent, seed, *good_enough]
    return float(subprocess.check_output([*map(str, line)], cwd=SCRATCH))


def compare(what: str, *sides: Callable[[int], float]) -> None:
    """The sides take turns, so that both meet the same load."""
    seconds, scores = ([], []), ([], [])
    for seed in SEEDS:
        for side, run in enumerate(sides):
            began = cpu_seconds()
            scores[side].append(run(seed))
            seconds[side].append(cpu_seconds() - began)
    cells = [
        f"{spread(times, '.0f')} s, scoring {spread(its, '.0f')}"
        for times, its in zip(seconds, scores, strict=True)
    ]
    ratio = median(seconds[0]) / median(seconds[1])
    print(f"| {what} | {' | '.join(cells)} | {ratio:.2f} |", flush=True)


def by_default(agent: str, env_id: str, good_enough: float) -> None:
    ours(agent, env_id, 100, "--steps", 2048)  # It compiles, and creates the registry.
    compare(
        f"`{agent}` on {env_id}: our default; SB3 stops at {good_enough}",
        partial(ours, agent, env_id),
        lambda seed: theirs(agent, seed, good_enough),
    )


def auto() -> None:
    ours("auto", "CartPole-v1", 100)
    compare(
        "CartPole-v1 with no settings; SB3's PPO stops at 475",
        partial(ours, "auto", "CartPole-v1"),
        lambda seed: theirs("ppo", seed, 475),
    )


def ppo() -> None:
    ours("ppo", "CartPole-v1", 100, "--steps", 2048)
    compare(
        "`ppo` on CartPole-v1: both take the Zoo's 100,000 steps",
        lambda seed: ours("ppo", "CartPole-v1", seed, "--steps", 100_000),
        partial(theirs, "ppo"),
    )


def dqn() -> None:
    by_default("dqn", "CartPole-v1", 475)


def sac() -> None:
    by_default("sac", "Pendulum-v1", -180)


if __name__ == "__main__":
    run_parts(auto, ppo, dqn, sac)
