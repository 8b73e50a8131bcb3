"""Stable-Baselines3 with its default settings, for so many CPU seconds on one core.

sb3_defaults.py SIMULATOR AGENT SECONDS prints the returns of the final model as JSON, on the test
episodes of `rlapps train --seed 0`. It is played greedily and by sampling, and the better counts.
"""

import json
import sys
import time

import numpy as np
import simulators
import stable_baselines3
import torch
from gymnasium import Env, spaces
from stable_baselines3.common.base_class import BaseAlgorithm

from rlapps.compiled.rng import seeds
from rlapps.tasks.scoring import TEST

EPISODES = 100


def agents_for(env: Env) -> list[str]:
    """Those that take its actions."""
    kinds = {"DQN": spaces.Discrete, "SAC": spaces.Box}
    return ["PPO", *(name for name, kind in kinds.items() if isinstance(env.action_space, kind))]


def trained(env: Env, agent: str, seconds: float) -> BaseAlgorithm:
    policy = "MultiInputPolicy" if isinstance(env.observation_space, spaces.Dict) else "MlpPolicy"
    model = getattr(stable_baselines3, agent)(policy, env, seed=0, device="cpu")
    began = time.process_time()

    def keep_time(*_: object) -> None:  # So that DQN's exploration follows the budget.
        model._current_progress_remaining = 1 - (time.process_time() - began) / seconds

    model._update_current_progress_remaining = keep_time
    return model.learn(10**12, callback=lambda *_: time.process_time() - began < seconds)


def returns(model: BaseAlgorithm, env: Env, deterministic: bool) -> list[float]:
    totals = []
    for seed in (seeds(EPISODES, TEST, 0) % 2**31).tolist():
        observation, total, ended = env.reset(seed=seed)[0], 0.0, False
        while not ended:
            action = model.predict(observation, deterministic=deterministic)[0]
            observation, reward, *endings, _ = env.step(action if action.ndim else int(action))
            total, ended = total + float(reward), any(endings)
        totals.append(total)
    return totals


if __name__ == "__main__":
    torch.set_num_threads(1)
    make = getattr(simulators, sys.argv[1])
    model = trained(make(), sys.argv[2], float(sys.argv[3]))
    best = max((returns(model, make(), greedy) for greedy in (True, False)), key=np.mean)
    run = {"simulator": sys.argv[1], "agent": sys.argv[2], "steps": model.num_timesteps}
    print(json.dumps(run | {"returns": np.round(best, 3).tolist()}))
