"""The pictures and tables of docs/exploration.md. About 2 minutes."""

import shutil
from pathlib import Path

from measuring import SEEDS, run_parts  # isort: skip

import numpy as np
from matplotlib.figure import Figure

import rlapps
from rlapps.loading import registry
from rlapps.training.results import TrainResult

PICTURES = Path(__file__).parent.parent / "docs/pictures"
METHODS = ["epsilon-greedy", "boltzmann", "optimistic", "count-based", "error-based", "curiosity"]
MAZES = 10


def curve(result: TrainResult, metric: str) -> np.ndarray:
    with registry() as store:
        history = store.mlflow.get_metric_history(result.run, metric)
    return np.array(sorted((point.step, point.value) for point in history)).T


def cliff() -> None:
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    for agent in ("q-learning", "sarsa"):
        runs = [rlapps.train("classic/cliff", agent, steps=100_000, seed=seed) for seed in SEEDS]
        steps, returns = np.median([curve(run, "episode_return") for run in runs], axis=0)
        axes.plot(steps, returns, label=agent)
        score, earned = (
            np.median(values)
            for values in zip(
                *((r.score.mean, r.metrics["training_return"]) for r in runs), strict=True
            )
        )
        print(f"| `{agent}` | {score:.0f} | {earned:.1f} |")
        with registry() as store:
            picture = store.mlflow.download_artifacts(runs[0].run, "values_and_policy.png")
        shutil.copy(picture, PICTURES / f"cliff-{agent}.png")
    axes.set(xlabel="steps", ylabel="return while exploring", ylim=(-100, 0))
    axes.legend()
    figure.savefig(PICTURES / "cliff-learning.png")


def mazes() -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for method in METHODS:
        cells = []
        for axes, noise_cells in zip(panels, (0, 3), strict=True):
            shares, lingering = [], []
            for layout in range(MAZES):
                learners = {}
                result = rlapps.train(
                    "classic/maze",
                    "q-learning",
                    steps=400_000,
                    seed=layout,
                    settings={"exploration": method, "epsilon": 0.1},
                    options={"layout": layout, "noise_cells": noise_cells},
                    watch=learners.__setitem__,
                )
                steps, scores = curve(result, "validation")
                shares.append(np.maximum.accumulate(scores) / result.baselines["optimum"].mean)
                runner = learners[result.run]
                noisy = [s for s, mark in runner.setup.problem.grid.marks.items() if mark == "?"]
                lingering.append(runner.learner.train_state.visits[noisy].sum() / result.steps)
            axes.plot(steps, np.mean(shares, axis=0), label=method)
            axes.set(title=f"{noise_cells} noise cells", xlabel="steps")
            cells.append(f"{np.mean(shares, axis=0)[-1]:.2f}")
        print(f"| `{method}` | {' | '.join(cells)} | {np.mean(lingering):.1%} |", flush=True)
    panels[0].set_ylabel("best policy so far, as a share of the optimum")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(PICTURES / "maze-exploration.png")


if __name__ == "__main__":
    PICTURES.mkdir(parents=True, exist_ok=True)
    run_parts(cliff, mazes)
