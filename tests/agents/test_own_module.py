"""The user's own torch module as the feature extractor."""

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from rlapps.agents.inputs import Inputs
from rlapps.agents.on_policy_settings import PpoSettings
from rlapps.envs.gym_spaces import flattener, from_gymnasium
from rlapps.errors import UserError
from rlapps.plugin.settings import checked
from rlapps.policy.onnx_export import to_onnx
from tests.agents.test_structured_observations import POINT, REPLAY, Sampled, trained
from tests.harness import runner_for

SEEN = spaces.Dict(
    at=spaces.Box(90, 110, (2, 3)),
    flags=spaces.MultiBinary(3),
    gear=spaces.Discrete(4),
    photo=spaces.Box(0, 255, (6, 7, 3), np.uint8),
)


class ForSb3(BaseFeaturesExtractor):
    def __init__(self, observation_space, features_dim=5):
        super().__init__(observation_space, features_dim)
        self.conv = nn.Conv2d(observation_space["photo"].shape[0], 2, 3)
        self.out = nn.LazyLinear(features_dim)

    def forward(self, seen):
        parts = self.conv(seen["photo"]), seen["at"][:, 1] / 100, seen["flags"], seen["gear"]
        return self.out(torch.cat([part.flatten(1) for part in parts], dim=1))


class Noisy(nn.Sequential):
    def __init__(self, n_inputs):
        fixed = nn.Linear(n_inputs, 6).requires_grad_(False)
        super().__init__(fixed, nn.Dropout(0.3), nn.Linear(6, 6), nn.BatchNorm1d(6, momentum=None))


class Branching(nn.Module):
    def forward(self, rows):
        return rows if rows.sum() > 0 else -rows


class TooWide(nn.Linear):
    def __init__(self):
        super().__init__(3, 4)


def weights_of(policy):
    arrays = policy.arrays_of("onnx").items()
    return {k.removeprefix("weight.module."): torch.tensor(v) for k, v in arrays if k != "graph"}


def test_a_module_sees_what_stable_baselines3_would_give_it():
    policy = trained(SEEN, network=ForSb3).policy()
    told = spaces.Dict(dict(SEEN) | {"photo": spaces.Box(0, 255, (3, 6, 7), np.uint8)})
    module, dense = ForSb3(told), policy.arrays_of("mlp")
    module.load_state_dict(weights_of(policy))
    SEEN.seed(0)
    value = SEEN.sample()
    batch = {key: torch.tensor(item)[None] for key, item in value.items()}
    batch["photo"] = batch["photo"].permute(0, 3, 1, 2)
    features = module(preprocess_obs(batch, told)).detach().numpy()[0]
    hidden = np.tanh(features @ dense["weight0"] + dense["bias0"])
    expected = hidden @ dense["weight1"] + dense["bias1"]
    assert policy.act(value).action == pytest.approx(expected, abs=1e-5)
    feed = {"observation": np.float32([flattener(SEEN)(value)])}
    exported = onnxruntime.InferenceSession(to_onnx(policy)).run(None, feed)[0]
    assert exported[0] == pytest.approx(expected, abs=1e-5)
    assert __file__.encode() not in policy.to_bytes()


def test_dropout_and_batch_norm_train_resume_and_warm_start():
    def runner(seed=0, **more):
        given = REPLAY | {"network": f"{__file__}:Noisy"} | more
        return runner_for(lambda: Sampled(POINT), "sac", 40, seed, **given)

    with runner() as first:
        before = weights_of(first.learner.policy())
        first.learner.advance(20)
        saved = {name: array.copy() for name, array in first.learner.state().items()}
        batch = first.learner.sample()
        first.learner.update(batch, 0.01)
        policy = first.learner.policy()
        first.learner.restore(saved, False)
        torch.manual_seed(123)
        first.learner.update(first.learner.sample(), 0.01)
        assert first.learner.policy().to_bytes() == policy.to_bytes()
    after = weights_of(policy)
    assert torch.equal(before["0.weight"], after["0.weight"])
    assert not torch.equal(before["2.weight"], after["2.weight"])
    assert not torch.equal(before["3.running_mean"], after["3.running_mean"])
    with runner(1, origin=policy) as second:
        assert second.learner.policy().to_bytes() == policy.to_bytes()


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (Branching, "Branching cannot be exported"),
        (TooWide, r"TooWide fails on the input \[batch, 2\].*cannot be multiplied"),
        (dict, "dict is not one"),
    ],
)
def test_a_module_that_cannot_serve_is_refused_before_training(network, message):
    settings = PpoSettings(network=network)
    with pytest.raises(UserError, match=message):
        Inputs(from_gymnasium(POINT), settings, settings.network, 1)


def test_a_policy_cannot_pass_on_code_to_import():
    inherited = PpoSettings.from_policy({"network": "nets.py:Mine"})
    with pytest.raises(UserError, match="Name it again"):
        checked(PpoSettings, inherited, "setting", "ppo")
    assert PpoSettings.from_policy({"network": "lstm"})["network"] == "lstm"
