"""Tune the insulin and propofol controllers on the learners' own reward, and write their gains.

About four minutes, or name some: tune_therapy_baselines.py unannounced announced propofol
The search is an evolution strategy, on seeds that no score uses.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from rlapps.api import Floats, Policy, Problem
from rlapps.api import random_policy as guarded
from rlapps.api.agents import search
from rlapps_therapy.insulin import problem as insulin
from rlapps_therapy.insulin.operations import Pd
from rlapps_therapy.insulin.patients import names
from rlapps_therapy.propofol import problem as propofol
from rlapps_therapy.propofol.operations import Pid

DATA = Path(__file__).parent.parent / "plugins/rlapps_therapy/data"


class PdOfEachRow(Pd):
    def gains_for(self, rows: Floats) -> Floats:
        return self.gains


def returns(problem: Problem, guard: Policy, controller: Any, seeds: Any) -> Floats:
    env, totals = problem.env(len(seeds)), np.zeros(len(seeds))
    frame, states = env.reset(seeds), np.tile(controller.initial_state, (len(seeds), 1))
    for _ in range(problem.max_steps):
        scores, states = controller.step(frame.observations, states)
        doses = guard.head.greedy(scores, None)
        env.step(guard.commit(doses, frame.observations, frame.observations, None))
        totals += frame.rewards
    return totals


def tuned_gains(
    problem: Problem, build: Any, start: Any, spread: Any, groups: int, episodes: int, rounds: int
) -> Floats:
    """Gains for each group of episodes. A seed, modulo `groups`, is its group."""
    guard = guarded(problem)

    def fitness(logs: Floats, rng: np.random.Generator) -> Floats:
        seeds = rng.integers(2**50, size=(episodes, groups)) * groups + np.arange(groups)
        seeds = seeds.ravel().astype(np.uint64)
        together = max(1, 1500 // len(seeds))  # A batch that stays in the processor's cache.
        scores = []
        for batch in np.array_split(logs, len(logs) // together):
            gains = np.exp(np.repeat(batch, episodes, axis=0)).reshape(-1, len(start))
            played = returns(problem, guard, build(gains), np.tile(seeds, len(batch)))
            scores += list(played.reshape(len(batch), episodes, groups).mean(axis=1))
        print(f"{np.mean(scores):.1f}", end=" ", flush=True)
        return np.array(scores)

    logs = np.tile(np.log(start), (groups, 1))
    return np.exp(search(fitness, logs, spread, pairs=12, generations=rounds, seed=2024))


def rounded(gains: Floats) -> list[float]:
    return [float(f"{gain:.4g}") for gain in gains]


def tune_insulin(mode: str) -> None:
    problem = insulin.problem(insulin.Options(announced=mode == "announced"), ())
    start = (
        [110, 0.02, 0.1, 0.05, 1.5, 1.5, 1]
        if mode == "announced"
        else [80, 0.035, 0.6, 0.12, 1.5, 1.5, 1]
    )
    spread = [0.15, 0.7, 0.7, 0.7, 0.7, 0.7, 0.4 if mode == "announced" else 0]
    gains = tuned_gains(
        problem, lambda g: PdOfEachRow(np.ones((1, 6)), g), start, spread, 30, 8, 24
    )
    path = DATA / "insulin_gains.json"
    tuned = json.loads(path.read_text()) if path.exists() else {}
    tuned[mode] = dict(zip(names(), map(rounded, gains), strict=True))
    path.write_text(json.dumps(tuned).replace("], ", "],\n ").replace("}, ", "},\n") + "\n")


def tune_propofol() -> None:
    problem = propofol.problem(propofol.Options(), ())
    start = [1.5, 0.008, 4, 50, 0.3, 0.4, 0.5, 0.4, 0.5, 0.03, 0.02, 7]
    spread = [0.25, 0.5, 0.5, 0.03, *[0.5] * 5, 0.7, 1, 0.4]
    (gains,) = tuned_gains(problem, Pid, start, spread, 1, 120, 60)
    tuned = dict(zip(Pid.GAINS, rounded(gains), strict=True))
    (DATA / "propofol_gains.json").write_text(json.dumps(tuned, indent=1) + "\n")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("unannounced", "announced", "propofol"):
        tune_propofol() if part == "propofol" else tune_insulin(part)
