"""Images beside numbers, lists of entities and whole numbers, from the environment to ONNX."""

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces

from rlapps.agents.inputs import Inputs
from rlapps.agents.on_policy_settings import PpoSettings
from rlapps.envs.gym_spaces import flattener, from_gymnasium, with_room
from rlapps.errors import UserError
from rlapps.nn.backends import new_actor_critic
from rlapps.policy.onnx_export import to_onnx
from rlapps.serving.replies import reply_to
from rlapps.spaces import Discrete, example_row, plain
from tests.harness import runner_for

POINT = spaces.Box(-5, 5, (2,))
JOB = spaces.Dict(kind=spaces.Discrete(7, start=1), size=spaces.Box(100, 200, (1,)))
MIXED = spaces.Dict(
    a=spaces.Box(90, 110, (3,)),
    depth=spaces.Box(0, 1000, (1, 9, 8)),
    jobs=spaces.Sequence(JOB),
    photo=spaces.Box(0, 255, (9, 11, 3), np.uint8),
    stock=spaces.Discrete(20),
)
ROLLOUTS = {"n_envs": 2, "n_steps": 8, "n_epochs": 2, "net_arch": (8,)}
REPLAY = {"learning_starts": 8, "batch_size": 4, "net_arch": (8,), "buffer_size": 50}


class Sampled(gymnasium.Env):
    def __init__(self, observations, actions=None):
        self.observation_space = observations
        self.action_space = actions or spaces.Box(-1, 1, (2,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._sample(), {}

    def _sample(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample()

    def step(self, action):
        self.steps += 1
        return self._sample(), float(np.sum(action)), False, self.steps == 5, {}


def trained(space, agent="ppo", actions=None, steps=32, **settings):
    usual = ROLLOUTS if agent == "ppo" else REPLAY
    with runner_for(lambda: Sampled(space, actions), agent, steps, **usual | settings) as runner:
        runner.learner.advance(steps)
    return runner.learner


@pytest.mark.parametrize(
    "space",
    [
        spaces.Sequence(POINT),
        spaces.Sequence(POINT, stack=True),
        spaces.Sequence(spaces.Discrete(3, start=2), stack=True),
        spaces.Sequence(JOB, stack=True),
        spaces.Tuple((spaces.Text(4, min_length=0), spaces.Sequence(JOB))),
        spaces.OneOf((spaces.Discrete(3, start=1), spaces.Box(1, 2, (2,)))),
    ],
    ids=str,
)
def test_a_value_has_one_row_from_the_environment_and_from_json(space):
    ours = from_gymnasium(space)
    space.seed(0)
    for value in (space.sample() for _ in range(10)):
        row = flattener(space)(value)
        sent = plain(ours.decode(row))
        assert np.array_equal(ours.encode(value), row)
        assert np.array_equal(ours.encode(sent), row)
        assert ((ours.columns.low <= row) & (row <= ours.columns.high)).all()
    ours.encode(ours.decode(example_row(ours)))


def test_a_list_is_flagged_slots_and_one_that_is_too_long_is_refused():
    space = with_room(spaces.Dict(at=spaces.Sequence(POINT)), 3)
    ours = from_gymnasium(space)
    assert ours.encode({"at": [[1, 2], [3, 4]]}).tolist() == [1, 1, 2, 1, 3, 4, 0, 0, 0]
    assert ours.encode({"at": []}).tolist() == [0] * 9
    listed = ours.json_schema()["properties"]["at"]
    assert (listed["type"], listed["maxItems"], listed["items"]["maxItems"]) == ("array", 3, 2)
    with pytest.raises(UserError, match=r"observation\.at has 4 items.*at most 3"):
        ours.encode({"at": [[0, 0]] * 4})
    with pytest.raises(UserError, match=r"observation\.at\[1\]\[0\] is 9, outside"):
        ours.encode({"at": [[0, 0], [9, 0]]})
    with pytest.raises(UserError, match=r"4 items.*max_observed_entities"):
        flattener(space)({"at": np.zeros((4, 2))})


def test_minigrids_mission_is_a_choice_among_its_sentences():
    import minigrid  # noqa: F401

    env = gymnasium.make("MiniGrid-GoToDoor-5x5-v0")
    ours, seen = from_gymnasium(env.observation_space), env.reset(seed=0)[0]
    assert ours.decode(flattener(env.observation_space)(seen))["mission"] == seen["mission"]


def test_empty_slots_stay_out_of_the_normaliser():
    space = from_gymnasium(spaces.Sequence(spaces.Box(0, 200, (1,))))
    inputs = Inputs(space, PpoSettings(), "auto", 3)
    inputs.see(np.array([space.encode(its) for its in ([[100], [104]], [], [[102]])]))
    assert inputs.moments.mean[1] == 102
    assert 1 / inputs.moments.scale[1] == pytest.approx(np.std([100, 104, 102]))


@pytest.mark.parametrize(
    ("space", "agent", "settings"),
    [
        (MIXED, "ppo", {"frame_stack": 2}),
        (MIXED, "sac", {"network": "cnn"}),
        (spaces.Sequence(JOB), "td3", {}),
        (spaces.Sequence(JOB), "ppo", {"network": "mlp"}),
    ],
)
def test_training_serving_and_onnx_agree(space, agent, settings):
    learner = trained(space, agent, **settings)
    learner.actor.means += learner.actor.optimiser.asarray(
        np.random.default_rng(0).normal(0, 0.02, learner.actor.shape.size).astype(np.float32)
    )
    policy, inputs, outputs = learner.policy(), learner.inputs, []
    session = onnxruntime.InferenceSession(to_onnx(policy))
    space.seed(1)
    for value in (space.sample() for _ in range(4)):
        row = flattener(space)(value)[None]
        means = learner.actor.forward(inputs.encode(np.tile(row, inputs.settings.frame_stack)))
        expected = np.clip(means[0], -1, 1) if agent == "ppo" else np.tanh(means[0, :2])
        request = {"observation": plain(policy.observations.decode(row[0])), "start": True}
        assert reply_to(policy, request)["action"] == pytest.approx(expected, abs=1e-4)
        feed = {"state": np.float32([policy.first_state])} if policy.slots else {}
        actions = session.run(None, {"observation": np.float32(row)} | feed)[0]
        assert actions[0] == pytest.approx(expected, abs=1e-4)
        outputs.append(expected)
    assert np.ptp(outputs, axis=0).min() > 1e-3


def test_a_set_has_no_order_and_may_be_empty():
    policy = trained(spaces.Sequence(POINT)).policy()
    points = [[1, 2], [-3, 0.5], [4, 4]]
    assert policy.act(points).action == pytest.approx(policy.act(points[::-1]).action)
    assert policy.act(points).action != pytest.approx(policy.act(points[:2]).action)
    together = policy.act_batch([[], points])
    assert together[0].action == pytest.approx(policy.act([]).action)


def test_pixels_stay_bytes_in_a_rollout_and_a_warm_start_takes_every_part():
    first = trained(MIXED)
    assert first.buffer.inputs.dtype == np.uint8
    policy = first.policy()
    with runner_for(lambda: Sampled(MIXED), "ppo", 32, 1, origin=policy, **ROLLOUTS) as runner:
        assert runner.learner.policy().to_bytes() == policy.to_bytes()


def test_a_shared_torso_gets_the_gradients_of_both_heads():
    space = from_gymnasium(spaces.Box(0, 255, (9, 9, 2), np.uint8))
    shape = Inputs(space, PpoSettings(net_arch=()), "auto", 0).architecture(2)
    rng, none = np.random.default_rng(0), np.zeros(0, np.float32)
    optimiser, actor, critic, _ = new_actor_critic(shape, shape, none, rng, "auto", "cpu", 3, 1e-8)
    images = rng.integers(0, 256, (3, 162), np.uint8)
    outputs = actor.forward(images, training=True), critic.forward(images, training=True)
    actor.backward_together((actor, critic), outputs)

    flat = optimiser.adam.parameters.clone().requires_grad_()
    w0, b0, w1, b1, *heads = flat.split([288, 16, 4608, 32, 1600, 2, 1600, 2])
    values = torch.tensor(images).view(3, 9, 9, 2).permute(0, 3, 1, 2) / 255
    values = torch.conv2d(values, w0.view(16, 2, 3, 3), b0).relu()
    values = torch.conv2d(values, w1.view(32, 16, 3, 3), b1).relu().flatten(1)
    both = [values @ w.view(800, 2) + b for w, b in (heads[:2], heads[2:])]
    (torch.cat(both).square().sum() / 2).backward()
    assert optimiser.adam.gradients.numpy() == pytest.approx(flat.grad.numpy(), abs=1e-4)


def test_a_whole_number_is_also_a_quantity_unless_it_is_a_name():
    def seen(space, **settings):
        inputs = Inputs(space, PpoSettings(**settings), "auto", 3)
        return inputs.see(np.array([[0.0], [4], [8]]))

    ordered = seen(Discrete(n=9))
    assert np.array_equal(ordered[:, :9], np.eye(9)[[0, 4, 8]])
    assert ordered[:, 9] == pytest.approx([-(1.5**0.5), 0, 1.5**0.5])
    assert seen(Discrete(n=9, values=tuple("abcdefghi"))).shape == (3, 9)
    assert seen(Discrete(n=9), **PpoSettings.from_stored({})).shape == (3, 9)
