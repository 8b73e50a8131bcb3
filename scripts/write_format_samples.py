"""Write samples of today's stored formats, which every later version must still open.

Run it from the project's root when a format changes, with a new folder:
python scripts/write_format_samples.py tests/formats/2
"""

import json
import os
import shutil
import signal
import sqlite3
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

import rlapps
from rlapps.problems.spaces import example_row, plain
from rlapps.training.runner import Runner

SMALL = {"net_arch": [4]}
REPLAY = SMALL | {"buffer_size": 50, "learning_starts": 20, "batch_size": 4}
# Between them, these use every operation and every kind of learner.
RUNS: dict[str, tuple[Any, str, int, dict[str, Any]]] = {
    "table": ("classic/cliff", "q-learning", 2000, {"replay_steps": 1, "buffer_size": 20}),
    "tiles": ("classic/mountain-car", "sarsa", 2000, {"resolution": 2, "tilings": 2}),
    "rbf": ("classic/mountain-car", "sarsa", 2000, {"features": "rbf", "resolution": 2}),
    "plan": ("gym:FrozenLake-v1", "value-iteration", 40, {}),
    "belief": ("classic/tiger", "perseus", 40, {}),
    "lstm": ("classic/t-maze", "ppo", 400, SMALL | {"lstm_size": 2, "n_envs": 2, "n_steps": 10}),
    "rainbow": ("gym:CartPole-v1", "rainbow", 400, REPLAY | {"n_quantiles": 3, "frame_stack": 2}),
    "sac": ("robotics/pendulum", "sac", 200, REPLAY),
    "genetic": ("classic/cartpole", "genetic", 3000, SMALL | {"population": 4}),
}


def tiny_screen() -> gymnasium.Env[Any, Any]:
    pixels = gymnasium.spaces.Box(0, 255, (5, 5), np.uint8)
    env = gymnasium.make("CartPole-v1")
    return gymnasium.wrappers.TransformObservation(env, lambda _: np.eye(5, dtype=np.uint8), pixels)


def stop_half_way(run: str, runner: Runner) -> None:
    if runner.standing.steps >= runner.job.steps / 2:
        signal.raise_signal(signal.SIGINT)


def main(folder: Path, home: Path) -> None:
    os.environ.update(RLAPPS_HOME=str(home), RLAPPS_USER="sample")
    folder.mkdir(parents=True)
    for name, (task, agent, steps, settings) in RUNS.items():
        with suppress(KeyboardInterrupt):
            rlapps.train(
                task, agent, steps=steps, settings=settings, name=name, watch=stop_half_way
            )
        (run,) = home.glob("runs/*")
        shutil.copy(run / "plan.json", folder / f"{name}.plan.json")
        shutil.copy(run / "checkpoint.safetensors", folder / f"{name}.checkpoint")
        shutil.rmtree(run)
        rlapps.train(task, agent, steps=steps, settings=settings, name=name)
    rlapps.train(tiny_screen, steps=64, settings=SMALL | {"network": "cnn"}, name="cnn")
    rlapps.train("classic/cliff", "random", name="constant")

    expected = {}
    for name in [*RUNS, "cnn", "constant"]:
        policy = rlapps.load_policy(name)
        policy.save(folder / f"{name}.safetensors")
        seen = plain(policy.observations.decode(example_row(policy.observations)))
        row = policy.observations.encode(seen)
        scores = policy.scores(row[None], policy.initial_states(1))[0][0].tolist()
        expected[name] = {"observation": seen, "scores": scores}
    (folder / "policies.json").write_text(json.dumps(expected) + "\n")

    rlapps.promote("plan", "production")
    with closing(sqlite3.connect(home / "rlapps.db")) as database:
        (folder / "rlapps.sql").write_text("\n".join(database.iterdump()) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
