"""Stable-Baselines3, at the tuned settings of its RL Zoo.

As a script it does the job of `rlapps train`: peers.py AGENT SEED [SCORE AT WHICH TO STOP]
"""

import sys
import time
from typing import Any

from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.callbacks import EvalCallback, StopTrainingOnRewardThreshold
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


# The environment, the Zoo's budget, and the steps between two looks at the score.
JOBS = {
    "ppo": (tuned_ppo, "CartPole-v1", 100_000, 2048),
    "dqn": (tuned_dqn, "CartPole-v1", 50_000, 2500),
    "sac": (tuned_sac, "Pendulum-v1", 20_000, 500),
}


def train_score_and_save(agent: str, seed: str, good_enough: str | None = None) -> None:
    tuned, env_id, budget, every = JOBS[agent]
    model, callback = tuned(int(seed)), None
    if good_enough is not None:
        stop = StopTrainingOnRewardThreshold(float(good_enough))
        envs = make_vec_env(env_id, 25, seed=999)
        callback = EvalCallback(envs, stop, None, 25, every // model.n_envs, verbose=0)
    model.learn(budget, callback)
    print(evaluate_policy(model, make_vec_env(env_id, 100, seed=2000), 100)[0])
    model.save(agent)


if __name__ == "__main__":
    train_score_and_save(*sys.argv[1:])
