"""Stable-Baselines3, at the tuned settings of its RL Zoo."""

import time
from collections.abc import Callable
from typing import Any

from stable_baselines3 import DQN, PPO, SAC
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


class _Until(BaseCallback):
    def __init__(self, good_enough: Callable[[Any], bool], every: int) -> None:
        super().__init__()
        self.good_enough, self.every, self.evaluating, self.reached = good_enough, every, 0.0, False

    def _on_step(self) -> bool:
        if self.num_timesteps % self.every == 0:
            began = time.perf_counter()
            self.reached = self.good_enough(self.model)
            self.evaluating += time.perf_counter() - began
        return not self.reached


def mean_return(policy: Any, env_id: str) -> float:
    """Of anything with SB3's `predict`, on the same 25 starts."""
    return evaluate_policy(policy, make_vec_env(env_id, 25, seed=999), 25)[0]


def seconds_to_reach(
    model: Any, env_id: str, score: float, budget: int, every: int
) -> tuple[float, bool]:
    """Training time, without evaluation, until the greedy policy first has the score."""
    watch, began = _Until(lambda now: mean_return(now, env_id) >= score, every), time.perf_counter()
    model.learn(budget, callback=watch)
    return time.perf_counter() - began - watch.evaluating, watch.reached


DQN_CARTPOLE = {
    "learning_rate": 2.3e-3,
    "batch_size": 64,
    "buffer_size": 100_000,
    "learning_starts": 1000,
    "gamma": 0.99,
    "target_update_interval": 10,
    "train_freq": 256,
    "gradient_steps": 128,
    "exploration_fraction": 0.16,
    "exploration_final_eps": 0.04,
}
SAC_PENDULUM = {"learning_rate": 1e-3, "batch_size": 256, "learning_starts": 100, "tau": 0.005}
NET_ARCH = [256, 256]


def tuned_dqn(seed: int) -> DQN:
    return DQN(
        "MlpPolicy",
        "CartPole-v1",
        **DQN_CARTPOLE,
        policy_kwargs={"net_arch": NET_ARCH},
        seed=seed,
        device="cpu",
    )


def tuned_sac(seed: int) -> SAC:
    return SAC("MlpPolicy", "Pendulum-v1", **SAC_PENDULUM, seed=seed, device="cpu")
