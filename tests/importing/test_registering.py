import gymnasium as gym
import pytest
import torch
from stable_baselines3 import PPO

import rlapps

pytestmark = pytest.mark.filterwarnings("ignore")


def balancing():
    """It pushes the cart the way that the pole is falling, which lasts all 60 steps."""
    model = PPO("MlpPolicy", gym.make("CartPole-v1"), policy_kwargs={"net_arch": []})
    model.policy.action_net.weight.data = torch.tensor([[0.0, 0, 0, 0], [0, 10, 200, 50]])
    return model


def test_an_import_is_scored_promoted_reported_and_exported(home, cli, tmp_path):
    balancing().save(path := tmp_path / "pole.zip")
    task = "--task", "gym:CartPole-v1", "--option", "max_episode_steps=60"
    result = cli("import", path, *task, "--name", "pole", "--json").json
    assert (result["policy"], result["score"]["mean"], result["continues_with"]) == (
        "pole:1",
        60,
        "ppo",
    )
    assert 15 < result["baselines"]["random"]["mean"] < 30
    cli("promote", "pole:1", "--to", "production", "--episodes", 30)
    policy = rlapps.load_policy("pole@production")
    assert (
        policy.act([0, 0, 0.1, 0]).action == 1 and str(tmp_path).encode() not in policy.to_bytes()
    )
    cli("export", "pole", "-o", tmp_path / "pole.onnx")
    assert "--frame-stack" not in (
        refusal := cli("import", path, "--task", "gym:Acrobot-v1", ok=False).err
    )
    assert "The model's action is Discrete(2)" in refusal
    assert len(cli("runs", "--json").json) == 1
    cli("report", "pole", "--output", tmp_path / "report.html")
    assert "rlapps import pole.zip" in (tmp_path / "report.html").read_text()
