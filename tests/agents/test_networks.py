"""Each kind of network gives the same numbers in torch's own layers, in training, in numpy and in ONNX."""

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces

from rlapps.errors import UserError
from rlapps.nn import torch_layers
from rlapps.policy.onnx_export import to_onnx
from tests import envs
from tests.harness import learn, runner_for


def torch_modules(shape, layers, frames):
    """The network from torch.nn, on images that are already channels-first, one episode at a time."""

    def loaded(module, **arrays):
        module.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
        return module

    values = frames
    for i, (filters, size, stride) in enumerate(shape.convolutions):
        layer = torch.nn.Conv2d(values.shape[1], filters, size, stride)
        values = loaded(layer, weight=layers["cnn"][f"weight{i}"], bias=layers["cnn"][f"bias{i}"])(
            values
        ).relu()
    values = values.flatten(1)
    if lstm := layers.get("lstm"):
        layer = torch.nn.LSTM(values.shape[1], shape.lstm_size)
        arrays = {
            "weight_ih_l0": lstm["weight"],
            "weight_hh_l0": lstm["recurrent"],
            "bias_ih_l0": lstm["bias"],
        }
        values = loaded(layer, **arrays, bias_hh_l0=0 * lstm["bias"])(values)[0]
    for i in range(len(shape.hidden) + 1):
        weight, bias = layers["mlp"][f"weight{i}"], layers["mlp"][f"bias{i}"]
        values = loaded(torch.nn.Linear(*weight.shape), weight=weight.T, bias=bias)(
            values.tanh() if i else values
        )
    return values.detach().numpy()


@pytest.mark.parametrize(
    ("image", "network", "stack"),
    [
        ((10, 12, 3), "mlp", 1),
        ((10, 12, 3), "cnn", 2),
        ((2, 40, 44), "auto", 3),
        ((9, 9), "lstm", 2),
    ],
)
def test_torch_numpy_and_onnx_agree_over_an_episode(image, network, stack):
    def make():
        return envs.Picture(image, spaces.Box(-np.inf, np.inf, (3,)))

    with runner_for(
        make, "ppo", network=network, frame_stack=stack, n_envs=1, normalize_observations=False
    ) as runner:
        ppo, rng = runner.learner, np.random.default_rng(0)
    shape, flat = ppo.actor.shape, ppo.actor.numpy_means()
    flat += rng.normal(0, 0.03, len(flat))
    episode = rng.integers(0, 4 if network == "mlp" else 256, (5, *image), np.uint8)
    stacks = torch.tensor(
        episode[np.maximum(np.arange(5)[:, None] + np.arange(1 - stack, 1), 0)]
    ).float()
    if network != "mlp":
        stacks = (stacks.permute(0, 1, 4, 2, 3) if image[-1] == 3 else stacks).reshape(
            5, -1, *(image[:2] if image[-1] == 3 else image[-2:])
        ) / 255
    expected = torch_modules(shape, shape.unflatten(flat), stacks)
    assert np.ptp(expected, axis=0).min() > 1e-3

    inputs = torch.tensor(
        np.concatenate([ppo.inputs.see(frame.reshape(1, -1) * 1.0) for frame in episode])
    )
    trained = torch_layers.run(
        shape, torch.tensor(flat), inputs, torch.zeros(1, 2 * shape.lstm_size)
    )[0]
    assert trained.numpy() == pytest.approx(expected, abs=2e-4)

    policy = ppo.policy()
    session, state = onnxruntime.InferenceSession(to_onnx(policy)), policy.initial_state()
    memory = {"state": np.float32([state])} if state else {}
    for frame, wanted in zip(episode, expected, strict=True):
        action, _, state = policy.act(frame, state=state)
        actions, _, *following = session.run(
            None, {"observation": np.float32(frame.reshape(1, -1))} | memory
        )
        memory = dict(zip(memory, following, strict=True))
        assert action == pytest.approx(wanted, abs=2e-4)
        assert actions[0] == pytest.approx(wanted, abs=2e-4)


def test_rainbows_and_sacs_exports_are_what_their_networks_choose():
    rainbow = learn("classic/cartpole", "rainbow", 1500).learner
    rainbow.online.noise[:] = 0
    rainbow.online._add_noise()
    rows, policy = np.random.default_rng(0).normal(0, 0.1, (9, 4)), rainbow.policy()
    values = rainbow.q_values(rainbow.online, rainbow.inputs.encode(rows)).mean(axis=2)
    assert policy.scores(rows)[0] == pytest.approx(values, abs=1e-4)
    assert to_onnx(policy)  # It checks itself against the policy.
    sac = learn("robotics/pendulum", "sac", 1100).learner
    means = sac.actor.forward(sac.inputs.encode(rows[:, :3].copy()))[:, 0]
    actions = onnxruntime.InferenceSession(to_onnx(sac.policy())).run(
        None, {"observation": np.float32(rows[:, :3])}
    )[0]
    assert actions[:, 0] == pytest.approx(2 * np.tanh(means), abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "actions", "settings"),
    [
        ("ppo", None, {"n_steps": 16, "n_epochs": 3}),
        ("dqn", None, {"learning_starts": 200, "batch_size": 16, "train_freq": 2}),
        (
            "sac",
            spaces.Box(-1, 1, (1,)),
            {"learning_starts": 200, "batch_size": 16, "train_freq": 8, "ent_coef": 0.05},
        ),
    ],
)
def test_a_cnn_learns_from_pixels(agent, actions, settings):
    run = learn(lambda: envs.Picture(actions=actions), agent, 2000, **settings)
    assert run.policy.arrays_of("cnn")
    assert run.score > 0.95


@pytest.mark.parametrize(("agent", "steps"), [("ppo", 15_000), ("dqn", 5000), ("genetic", 20_000)])
def test_a_frame_stack_gives_memory_and_lives_in_the_state(agent, steps):
    settings = {"episodes": 8} if agent == "genetic" else {}
    run = learn(envs.Cue, agent, steps, frame_stack=3, **settings)
    assert run.score == 1
    assert run.policy.act([-1], start=True).state == [1, -1, -1]
    with pytest.raises(UserError, match="state is missing"):
        run.policy.act([0])
    with pytest.raises(UserError, match="does not hold earlier frames"):
        run.policy.act([0], state=[1, 5, 5])
