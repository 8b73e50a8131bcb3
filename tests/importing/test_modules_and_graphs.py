from functools import partial

import numpy as np
import onnx
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import DQN, PPO, SAC
from torch import nn

from rlapps import UserError
from tests.importing.models import (
    PARTS,
    RANGES,
    THREE,
    VECTOR,
    Noise,
    assert_acts_as,
    convert,
    operations,
    predictor,
    shake,
    small,
)  # fmt: skip

pytestmark = pytest.mark.filterwarnings("ignore")


def mlp(inputs, outputs, *last):
    return shake(
        nn.Sequential(
            nn.Linear(inputs, 8),
            nn.BatchNorm1d(8),
            nn.ReLU(),
            nn.Dropout(),
            nn.Linear(8, outputs),
            *last,
        )
    )


def run(module, observation):
    return module.eval()(torch.tensor(observation).float()[None])[0].detach().numpy()


def test_a_sequential_mlp_becomes_our_own_layers():
    make, module = partial(Noise, PARTS), mlp(18, 3)
    statistics = {"z": {"mean": np.full((2, 2), 1000), "var": np.full((2, 2), 2500)}}
    policy = convert(module, make, statistics).policy
    assert operations(policy) == ["one-hot", "normalise", "mlp"] and module.training

    def predict(seen, _):
        return run(module, spaces.flatten(PARTS, seen | {"z": (seen["z"] - 1000) / 50})).argmax()

    assert_acts_as(policy, predict, make())


def test_a_tanh_is_stretched_over_the_range_only_if_the_user_says_so():
    make, module = partial(Noise, VECTOR, RANGES), mlp(3, 2, nn.Tanh())
    with pytest.raises(UserError, match="--output unit"):
        convert(module, make)
    policy = convert(module, make, output="unit").policy
    assert_acts_as(policy, lambda seen, _: [2.5, 1] + [2.5, 2] * run(module, seen), make())


@pytest.mark.parametrize(
    ("module", "words"),
    [
        (nn.Linear(4, 3), "fails on the task's observations"),
        (nn.Linear(3, 5), "gives 5 number.* needs 3 scores"),
        (nn.Linear(3, 1), "must give 3 scores or an action"),
        ({"weight": 1}, "must be a Stable-Baselines3 model"),
    ],
)
def test_a_module_that_does_not_fit_is_refused(module, words):
    with pytest.raises(UserError, match=words):
        convert(module, Noise)


class Deterministic(nn.Module):
    """As the guide of Stable-Baselines3 has it."""

    def __init__(self, policy):
        super().__init__()
        self.policy = policy

    def forward(self, observation):
        return self.policy(observation, deterministic=True)


def export(module, example, path):
    torch.onnx.export(
        module, (example,), path, opset_version=17, input_names=["input"], dynamo=False
    )
    return path


@pytest.mark.parametrize(
    ("algorithm", "actions", "activation", "stages"),
    [
        (PPO, THREE, nn.Tanh, "mlp"),
        (PPO, RANGES, nn.Tanh, "mlp"),
        (PPO, RANGES, nn.ELU, "onnx mlp"),
        (PPO, spaces.MultiDiscrete([3, 4]), nn.Tanh, "onnx one-hot"),
        (DQN, THREE, nn.ELU, "onnx"),
        (SAC, RANGES, nn.ReLU, "mlp squash"),
    ],
)
def test_an_onnx_file_from_sb3_acts_as_predict_does(
    algorithm, actions, activation, stages, tmp_path
):
    make = partial(Noise, VECTOR, actions)
    model = small(algorithm, make(), activation_fn=activation)
    module = Deterministic(model.policy.actor if algorithm is SAC else model.policy)
    policy = convert(export(module, torch.ones(1, 3), tmp_path / "m.onnx"), make).policy
    assert operations(policy) == stages.split()
    assert all(getattr(operation, "any_batch", True) for operation in policy.operations)
    assert_acts_as(policy, predictor(model), make())


@pytest.mark.slow
def test_a_module_with_its_own_forward_is_read_from_its_graph():
    model = small(PPO, Noise())
    policy = convert(Deterministic(model.policy), Noise).policy
    assert operations(policy) == ["mlp"]
    assert_acts_as(policy, predictor(model), Noise())


def test_a_graph_may_keep_weights_only_in_its_own_data_file(tmp_path):
    module = mlp(3, 3)
    path = export(module, torch.ones(1, 3), tmp_path / "m.onnx")
    outside = {"save_as_external_data": True, "size_threshold": 0}
    onnx.save(onnx.load(path), tmp_path / "other.onnx", location="notes.txt", **outside)
    with pytest.raises(UserError, match="keeps its weights in another file"):
        convert(tmp_path / "other.onnx", Noise)
    onnx.save(onnx.load(path), path, location="m.onnx.data", **outside)
    assert_acts_as(convert(path, Noise).policy, lambda seen, _: run(module, seen).argmax(), Noise())


def test_a_graph_that_is_cut_short_or_for_another_task_is_refused(tmp_path):
    path = export(mlp(4, 3), torch.ones(1, 4), tmp_path / "m.onnx")
    with pytest.raises(
        UserError, match=r"takes \{'input': \(4,\)\}, and the task's observation is"
    ):
        convert(path, Noise)
    whole = path.read_bytes()
    for length in range(0, len(whole) - 10, 97):
        path.write_bytes(whole[:length])
        with pytest.raises(UserError, match="damaged"):
            convert(path, Noise)
