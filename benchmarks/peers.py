"""Stable-Baselines3, at the tuned settings of its RL Zoo."""

import time
from typing import Any

from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

PPO_CARTPOLE = {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gae_lambda": 0.8, "gamma": 0.98}


def tuned_ppo(seed: int) -> PPO:
    schedules = {"learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left}
    envs = make_vec_env("CartPole-v1", 8, seed=seed)
    return PPO("MlpPolicy", envs, **PPO_CARTPOLE, **schedules, seed=seed, device="cpu")


def steps_per_second(model: Any, steps: int, warm_up: int = 512) -> float:
    model.learn(warm_up)
    began, before = time.perf_counter(), model.num_timesteps
    model.learn(steps, reset_num_timesteps=False)
    return (model.num_timesteps - before) / (time.perf_counter() - began)


class _UntilScore(BaseCallback):
    def __init__(self, env_id: str, score: float, every: int, episodes: int) -> None:
        super().__init__()
        self.env_id, self.score, self.every, self.episodes = env_id, score, every, episodes
        self.evaluating, self.reached = 0.0, False

    def _on_step(self) -> bool:
        if self.num_timesteps % self.every == 0:
            began, envs = time.perf_counter(), make_vec_env(self.env_id, self.episodes, seed=999)
            self.reached = evaluate_policy(self.model, envs, self.episodes)[0] >= self.score
            self.evaluating += time.perf_counter() - began
        return not self.reached


def seconds_to_reach(
    model: Any, env_id: str, score: float, budget: int, every: int, episodes: int = 25
) -> tuple[float, bool]:
    """Training time, without evaluation, until the greedy policy first has the score."""
    watch, began = _UntilScore(env_id, score, every, episodes), time.perf_counter()
    model.learn(budget, callback=watch)
    return time.perf_counter() - began - watch.evaluating, watch.reached
