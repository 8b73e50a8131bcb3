"""Every expected action is that of Stable-Baselines3's own `predict`."""

import base64
import json
import pickle
import zipfile
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import ARS, QRDQN, TQC, TRPO, CrossQ, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from rlapps import UserError
from tests.importing.models import (
    IMAGE,
    PARTS,
    RANGES,
    THREE,
    VECTOR,
    Gated,
    Masked,
    Noise,
    assert_acts_as,
    convert,
    operations,
    predictor,
    small,
)  # fmt: skip

pytestmark = pytest.mark.filterwarnings("ignore")


def saved(model, folder):
    model.save(folder / "model.zip")
    return folder / "model.zip"


SDE = {"arguments": {"use_sde": True}}
LSTM = {"policy": "MlpLstmPolicy", "lstm_hidden_size": 5}
CASES = [
    (PPO, VECTOR, THREE, {"net_arch": {"pi": [8], "vf": [4, 4]}}, "mlp"),
    (PPO, VECTOR, RANGES, {"activation_fn": torch.nn.ReLU}, "mlp"),
    (PPO, VECTOR, RANGES, SDE | {"squash_output": True}, "mlp squash"),
    (A2C, spaces.Discrete(9), spaces.MultiDiscrete([3, 4]), {}, "one-hot mlp"),
    (TRPO, spaces.MultiBinary(5), spaces.MultiBinary(3), {}, "one-hot mlp"),
    (DQN, VECTOR, THREE, {}, "mlp"),
    (QRDQN, VECTOR, THREE, {"n_quantiles": 5}, "mlp"),
    (SAC, VECTOR, RANGES, {}, "mlp squash"),
    (TQC, VECTOR, RANGES, SDE | {"clip_mean": 0.5}, "mlp clip squash"),
    (CrossQ, VECTOR, RANGES, {"batch_norm_eps": 0.3}, "mlp squash"),
    (TD3, VECTOR, RANGES, {}, "mlp squash"),
    (DDPG, VECTOR, RANGES, {"activation_fn": torch.nn.Tanh}, "mlp squash"),
    (ARS, VECTOR, RANGES, {}, "mlp squash"),
    (ARS, VECTOR, RANGES, {"policy": "LinearPolicy"}, "mlp"),
    (ARS, VECTOR, THREE, {}, "mlp"),
    (MaskablePPO, VECTOR, THREE, {}, "mlp"),
    (RecurrentPPO, VECTOR, RANGES, LSTM | {"n_lstm_layers": 2}, "lstm lstm mlp"),
    (PPO, IMAGE, RANGES, {"policy": "CnnPolicy", "net_arch": [], "features_extractor_kwargs": {"features_dim": 16}}, "cnn mlp"),
]  # fmt: skip


@pytest.mark.parametrize(("algorithm", "observations", "actions", "kwargs", "stages"), CASES)
def test_a_model_and_its_zip_act_as_predict_does(
    algorithm, observations, actions, kwargs, stages, tmp_path
):
    make = partial(Masked if algorithm is MaskablePPO else Noise, observations, actions)
    model, env = small(algorithm, make(), **kwargs), make()
    live, read = convert(model, make), convert(saved(model, tmp_path), make)
    assert live.checked_steps >= 24 and algorithm.__name__ in read.about
    assert operations(live.policy) == stages.split()
    assert read.policy.to_bytes() == live.policy.to_bytes()
    assert_acts_as(read.policy, predictor(model, env), env)


def assert_acts_in(policy, model, env):
    """In the model's own stack of wrappers, with the raw observations read from inside."""
    core, state, start = env.unwrapped, None, True
    seen = model.get_env().reset()
    for _ in range(20):
        raw = {key: part[0] for key, part in core.buf_obs.items()}
        decision = policy.act(raw.get(None, raw), state=state, start=start)
        actions = model.predict(seen, deterministic=True)[0]
        np.testing.assert_allclose(decision.action, actions[0], atol=2e-4)
        seen, _, (start,), _ = model.get_env().step(actions)
        state = None if start else decision.state


FAR = spaces.Box(900, 1100, (3,), np.float32)
WRAPPED = [
    (FAR, lambda env: VecNormalize(env, clip_obs=1.0, epsilon=50.0), None),
    (FAR, lambda env: VecFrameStack(VecNormalize(env), 3), 3),
    (FAR, lambda env: VecNormalize(VecFrameStack(env, 3)), 3),
    (PARTS, lambda env: VecNormalize(env, norm_obs_keys=["z"]), None),
    (spaces.Box(0, 255, (5, 4, 2), np.uint8), lambda env: VecFrameStack(env, 2), 2),
]


@pytest.mark.parametrize(("observations", "wrap", "frames"), WRAPPED)
def test_the_wrappers_of_its_environment_come_with_it(observations, wrap, frames, tmp_path):
    make = partial(Noise, observations, RANGES)
    env = wrap(DummyVecEnv([make]))
    model = small(PPO, env, "MultiInputPolicy" if observations is PARTS else "MlpPolicy").learn(1)
    if normaliser := model.get_vec_normalize_env():
        normaliser.training = False
        normaliser.save(normaliser := tmp_path / "statistics.pkl")
    assert_acts_in(convert(model, make).policy, model, env)
    assert_acts_in(convert(saved(model, tmp_path), make, normaliser, frames).policy, model, env)
    loaded = convert(PPO.load(tmp_path / "model.zip"), make, normaliser, frames)
    assert_acts_in(loaded.policy, model, env)


@pytest.mark.parametrize("algorithm", [A2C, DQN])
def test_a_zip_that_needs_a_normaliser_is_not_imported_without(algorithm, tmp_path):
    make = partial(Noise, spaces.Box(np.float32([900, 0]), np.float32([1100, 1])))
    plain = saved(small(algorithm, make()).learn(8), tmp_path)
    assert operations(convert(plain, make).policy) == ["mlp"]
    path = saved(small(algorithm, VecNormalize(DummyVecEnv([make]))).learn(8), tmp_path)
    with pytest.raises(UserError, match=r"VecNormalize.*--normaliser FILE"):
        convert(path, make)
    assert operations(convert(path, make, "none").policy) == ["mlp"]


def rewritten(path, change=None, **files):
    with zipfile.ZipFile(path) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    if change:
        change(data := json.loads(contents["data"]))
        contents["data"] = json.dumps(data)
    with zipfile.ZipFile(other := path.with_name("other.zip"), "w") as archive:
        for name, each in (contents | {f"{k}.pth": v for k, v in files.items()}).items():
            archive.writestr(name, each)
    return other


class Touching:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_no_pickle_in_a_zip_or_a_normaliser_is_run(tmp_path):
    model, payload = small(PPO, Noise()).learn(1), Touching(tmp_path / "ran")
    path = saved(model, tmp_path)

    def plant(data):
        for field in (
            each for each in data.values() if isinstance(each, dict) and ":type:" in each
        ):
            field[":serialized:"] = base64.b64encode(pickle.dumps(payload)).decode()

    assert_acts_as(convert(rewritten(path, plant), Noise).policy, predictor(model), Noise())
    torch.save({"action_net.weight": payload}, tmp_path / "weights")
    with pytest.raises(UserError, match="holds more than tensors"):
        convert(rewritten(path, policy=(tmp_path / "weights").read_bytes()), Noise)
    (tmp_path / "statistics.pkl").write_bytes(pickle.dumps(payload))
    with pytest.raises(UserError, match="is not a saved VecNormalize"):
        convert(path, Noise, tmp_path / "statistics.pkl")
    assert not payload.path.exists()


class Contrary(ActorCriticPolicy):
    def _predict(self, observation, deterministic=False):
        return (super()._predict(observation, deterministic) + 1) % 3


def test_what_a_zip_does_not_tell_is_not_guessed(tmp_path):
    gated = small(SAC, Noise(PARTS, RANGES), "MultiInputPolicy", features_extractor_class=Gated)
    with pytest.raises(
        UserError, match=r"does not tell what the features extractor .*Gated.* FILE.py:NAME"
    ):
        convert(saved(gated, tmp_path), partial(Noise, PARTS, RANGES))
    leaky = small(PPO, Noise(), activation_fn=partial(torch.nn.LeakyReLU, 0.3))
    with pytest.raises(UserError, match="does not tell what the activation"):
        convert(saved(leaky, tmp_path), Noise)
    with pytest.raises(UserError, match="does not tell what the weights"):
        convert(saved(small(PPO, Noise(), activation_fn=torch.nn.PReLU), tmp_path), Noise)
    with pytest.raises(UserError, match="does not tell what the policy's class"):
        convert(saved(small(PPO, Noise(), Contrary), tmp_path), Noise)


def test_a_live_model_that_acts_otherwise_is_refused():
    with pytest.raises(UserError, match="would act otherwise than the model: at step 1"):
        convert(small(PPO, Noise(), Contrary), Noise)


@pytest.mark.parametrize(
    ("trained", "task", "words"),
    [
        ((VECTOR, THREE), (VECTOR, spaces.Discrete(4)), r"action is Discrete\(3\), and the task's"),
        ((VECTOR, THREE), (VECTOR, RANGES), r"action is Discrete\(3\)"),
        ((VECTOR, RANGES), (VECTOR, spaces.Box(0, 5, (2,))), "action has the lower bound -1 where the task's has 0"),
        ((VECTOR, THREE), (spaces.Box(-3, 3, (4,)), THREE), r"observation is a Box of shape \(3,\)"),
        ((VECTOR, THREE), (FAR, THREE), "observation has the lower bound -3 where the task's has 900"),
        ((spaces.Box(-3, 3, (6,)), THREE), (VECTOR, THREE), "--frame-stack 2"),
        ((VECTOR, THREE), (PARTS, THREE), "one array, and the task's is a Dict"),
    ],
)  # fmt: skip
def test_spaces_that_differ_are_named(trained, task, words, tmp_path):
    model = small(PPO, Noise(*trained))
    for given in (model, saved(model, tmp_path)):
        with pytest.raises(UserError, match=words):
            convert(given, partial(Noise, *task))


def test_a_model_that_needs_masks_is_refused_on_a_task_with_none():
    with pytest.raises(UserError, match="action_masks"):
        convert(small(MaskablePPO, Masked()), Noise)


def test_a_damaged_or_huge_zip_gets_one_message(tmp_path, monkeypatch):
    path, rng = saved(small(PPO, Noise()), tmp_path), np.random.default_rng(0)
    whole, cut = path.read_bytes(), tmp_path / "cut.zip"
    for length in (0, 1, *rng.integers(2, len(whole) - 30, 5)):
        cut.write_bytes(whole[:length])
        with pytest.raises(UserError, match="damaged"):
            convert(cut, Noise)
    for field in ("policy_class", "policy_kwargs", "observation_space", "action_space"):
        with pytest.raises(UserError, match="damaged"):
            convert(rewritten(path, lambda data, field=field: data.update({field: 3})), Noise)
    torch.save({"action_net.weight": torch.zeros(1).expand(10**6, 10**6)}, cut)
    with pytest.raises(UserError, match="larger than the limit of 1,024 MB"):
        convert(rewritten(path, policy=cut.read_bytes()), Noise)
    with pytest.raises(UserError, match="saved by torch"):
        convert(cut, Noise)
