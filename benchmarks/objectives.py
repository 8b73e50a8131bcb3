"""Several objectives, and rewards in parts. Name parts to run only those: sea home maze

`home` also draws docs/pictures/power-home-front.png.
"""

import time
from pathlib import Path
from typing import Any

from measuring import SCRATCH, SEEDS, report, run_parts, spread  # isort: skip

import numpy as np

from rlapps.evaluation.front_plot import front_picture
from rlapps.evaluation.scores import Evaluation, difference, measure, rivals_of
from rlapps.policy.reading import read_policy
from rlapps.stats.intervals import student
from rlapps.tasks.scoring import TEST, Measurement, Sample
from rlapps.training.own_tasks import task_of
from rlapps.training.plan import make_plan
from rlapps.training.runner import Runner
from rlapps.training.setup import Setup, set_up

PICTURES = Path(__file__).parent.parent / "docs/pictures"
WEAR_PRICES = (0.0, 0.1, 0.2, 0.3)


def held_out(setup: Setup) -> Sample:
    return Sample(TEST, 0, setup.task.episodes)


def scored(
    setup: Setup, agent: str, seed: int, steps: int | None = None, **settings: Any
) -> tuple[Measurement, float]:
    """The kept policy's test, and the run's CPU seconds, validation included."""
    began = time.process_time()
    with Runner(setup, make_plan(setup, agent, steps, seed, None, settings, "cpu")) as runner:
        for _ in runner.slices():
            pass
    seconds = time.process_time() - began
    (path := SCRATCH / "policy.safetensors").write_bytes(runner.best_file)
    return measure(setup.task, setup.problem, read_policy(path), held_out(setup)), seconds


def sea() -> None:
    setup = set_up(task_of("classic/deep-sea-treasure"), {}, ())
    rivals = dict(rivals_of(setup.task, setup.problem, held_out(setup)))
    true = {*map(tuple, rivals["pareto-front"].front.points)}
    for agent, target in (("pareto-q", "1155; 10 points"), ("conditioned-ppo", "")):
        results, seconds = zip(*(scored(setup, agent, seed) for seed in SEEDS), strict=True)
        found = spread(len(true & {*map(tuple, m.front.points)}) for m in results)
        volume = spread(m.score.mean for m in results)
        report(f"`{agent}`", f"{volume}; {found} points; {spread(seconds, '.1f')} s", target)
    for name, rival in rivals.items():
        report(f"`{name}`", f"{rival.score.mean:.4g}")


def home() -> None:
    setup = set_up(task_of("power/home"), {}, ())
    results = dict(rivals_of(setup.task, setup.problem, held_out(setup), steerable=True))
    del results["perfect-foresight"]
    for agent in ("conditioned-ppo", "storage-front"):
        results[agent], seconds = scored(setup, agent, 0)
        report(f"Training `{agent}`", f"{seconds:.0f} s")
    for name, result in results.items():
        front = result.front
        gap = student(front.samples - results["steered-mpc"].front.samples)
        gains = (front.points @ [np.ones(len(WEAR_PRICES)), WEAR_PRICES]).max(axis=0)
        figures = (
            f"{front.hypervolume.mean:,.0f}; lead {gap.mean:.0f} ({gap.low:.0f} to {gap.high:.0f})"
        )
        report(f"`{name}`", f"{figures}; best gain at {WEAR_PRICES}: {gains.round(2)}")
    ours = results.pop("storage-front")
    del results["mpc"]
    evaluation = Evaluation(setup.task, held_out(setup), ours, results)
    front_picture(evaluation, "storage-front").savefig(PICTURES / "power-home-front.png", dpi=90)


def maze() -> None:
    setup = set_up(task_of("classic/pellet-maze"), {}, ())
    rivals = dict(rivals_of(setup.task, setup.problem, held_out(setup)))
    like_dqn = {
        "n_envs": 64,
        "gamma": 0.9,
        "exploration_final_eps": 0.05,
        "exploration_fraction": 0.2,
    }
    for agent, steps, settings in (
        ("hybrid-reward", 1_000_000, {}),
        ("hybrid-reward", 500_000, {}),
        ("hybrid-reward", 500_000, {"heads": "network", **like_dqn}),
        ("dqn", 500_000, {}),
        ("ppo", 500_000, {}),
    ):
        seeds = SEEDS if steps == 1_000_000 else SEEDS[:3]
        runs = (scored(setup, agent, seed, steps, **settings) for seed in seeds)
        results, seconds = zip(*sorted(runs, key=lambda run: run[0].score), strict=True)
        gap = difference(results[len(results) // 2], rivals["nearest-pellet"])
        figures = [spread((m.score.mean for m in results), ".1f")]
        figures += [
            spread((m.metrics[name] for m in results), ".2f") for name in ("pellets", "cleared")
        ]
        figures += [
            f"lead {gap.mean:.1f} ({gap.low:.1f} to {gap.high:.1f})",
            f"{spread(seconds, '.0f')} s",
        ]
        report(f"`{agent}` {settings.get('heads', '')}, {steps:,} steps", "; ".join(figures))
    for name, rival in rivals.items():
        report(f"`{name}`", f"{rival.score.mean:.1f}; {rival.metrics}")


if __name__ == "__main__":
    run_parts(sea, home, maze)
