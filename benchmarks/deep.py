"""DQN and SAC beside Stable-Baselines3, memory, and replay. About 8 minutes."""

import os
from statistics import median
from typing import Any

from measuring import SEEDS, report, run_parts, spread  # isort: skip

import gymnasium
import numpy as np
import peers

import rlapps

# Ours, with everything that SB3 lacks turned off.
AS_SB3 = {"net_arch": peers.NET_ARCH, "n_envs": 1, "n_steps": 1, "learning_rate_final": None}


def speed() -> None:
    for agent, env_id, peer, settings, steps, start, target in (
        (
            "dqn",
            "CartPole-v1",
            peers.tuned_dqn,
            peers.DQN_CARTPOLE | {"double": False},
            3072,
            1024,
            "2.5x",
        ),
        ("sac", "Pendulum-v1", peers.tuned_sac, peers.SAC_PENDULUM, 300, 128, "1.6x"),
    ):
        ours, theirs = [], []
        for seed in SEEDS:
            theirs.append(peers.steps_per_second(peer(seed), steps, warm_up=start))
            # Ours learns from its first step, so that its warm-up is no shortcut either.
            equal = settings | AS_SB3 | {"learning_starts": 0}
            result = rlapps.train(f"gym:{env_id}", agent, steps=steps, seed=seed, settings=equal)
            ours.append(result.steps / result.train_seconds)
        measured = f"{spread(ours, ',.0f')} against {spread(theirs, ',.0f')}: {median(ours) / median(theirs):.1f}x"
        report(f"`{agent}` on {env_id} at SB3's tuned settings, steps a second", measured, target)


def _by_default(agent: str, env_id: str, good: float) -> None:
    scores = [rlapps.train(f"gym:{env_id}", agent, seed=seed).score.mean for seed in SEEDS]
    measured = f"{spread(scores, '.0f')}; {sum(s >= good for s in scores)} of 5 at {good}"
    report(f"`{agent}` on {env_id} by default", measured, "4 of 5")


def dqn() -> None:
    _by_default("dqn", "CartPole-v1", 475)


def sac() -> None:
    _by_default("sac", "Pendulum-v1", -180)


def t_maze() -> None:
    for network, target in (("lstm", "solved on 4 of 5"), ("mlp", "chance")):
        runs = [
            rlapps.train("classic/t-maze", seed=seed, settings={"network": network})
            for seed in SEEDS
        ]
        scores = ", ".join(f"{run.score.mean:.2f}" for run in runs)
        report(f"`ppo` with an {network.upper()} on a T-maze of length 20", scores, target)


class Screen(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(1, 255, (84, 84), np.uint8)
    action_space = gymnasium.spaces.Discrete(6)

    def reset(self, *, seed: int | None = None, options: None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        return np.ones((84, 84), np.uint8), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict]:
        return (
            np.full((84, 84), 1 + action, np.uint8),
            0.0,
            self.np_random.random() < 0.02,
            False,
            {},
        )


def image_replay() -> None:
    def resident_mb() -> float:
        with open("/proc/self/statm") as file:  # noqa: PTH123
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6

    seen = []
    settings = {"frame_stack": 4, "buffer_size": 100_000, "learning_starts": 10**9, "n_envs": 16}
    rlapps.train(
        Screen, "dqn", steps=105_000, settings=settings, watch=lambda *_: seen.append(resident_mb())
    )
    report(
        "Memory gained by storing 100,000 steps of 84x84 frames, stacked by 4",
        f"{max(seen) - seen[0]:.0f} MB",
        "1 GB",
    )


if __name__ == "__main__":
    run_parts(speed, dqn, sac, t_maze, image_replay)
