"""Small environments with any spaces, and Stable-Baselines3 models whose weights all matter."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from rlapps.importing.conversion import imported, source_of, wrapping_of
from rlapps.policy.reading import policy_from_bytes
from rlapps.training.own_tasks import task_of
from rlapps.training.setup import set_up

VECTOR = spaces.Box(-3, 3, (3,), np.float32)
IMAGE = spaces.Box(0, 255, (36, 40, 2), np.uint8)
THREE = spaces.Discrete(3)
RANGES = spaces.Box(np.float32([0, -1]), np.float32([5, 3]))
PARTS = spaces.Dict(
    z=spaces.Box(900, 1100, (2, 2), np.float32),
    day=spaces.Discrete(7),
    flags=spaces.MultiBinary(2),
    grades=spaces.MultiDiscrete([2, 3]),
)


class Noise(gym.Env):
    def __init__(self, observations=VECTOR, actions=THREE):
        self.observation_space, self.action_space = observations, actions

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**30)))
        self.left = 6
        return self.observation_space.sample(), {}

    def step(self, action):
        self.left -= 1
        return self.observation_space.sample(), 1.0, not self.left, False, {}


class Masked(Noise):
    def action_masks(self):
        return np.arange(3) != self.left % 3


class Gated(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 8)
        self.gate, self.days = torch.nn.Linear(4, 8), torch.nn.Linear(7, 8)

    def forward(self, parts):
        return torch.sigmoid(self.gate(parts["z"].flatten(1))) * self.days(parts["day"].flatten(1))


def small(algorithm, env, policy="MlpPolicy", arguments=None, **kwargs):
    arguments = dict(arguments or {})
    if hasattr(algorithm, "load_replay_buffer"):
        arguments["buffer_size"] = 50
    elif algorithm.__name__ != "ARS":
        arguments["n_steps"], kwargs["ortho_init"] = 16, False
    if policy != "LinearPolicy":
        kwargs.setdefault("net_arch", [8, 6])
    model = algorithm(policy, env, policy_kwargs=kwargs, seed=0, device="cpu", **arguments)
    shake(model.policy)
    return model


def shake(module):
    """A new network has biases of 0, and actions that hardly vary."""
    generator = torch.Generator().manual_seed(0)
    for name, tensor in module.state_dict().items():
        if name.endswith("_var"):
            tensor += torch.rand(tensor.shape, generator=generator)
        elif tensor.is_floating_point():
            spread = 2 / tensor[0].numel() ** 0.5 if tensor.ndim > 1 else 0.2
            tensor.copy_(
                spread * torch.randn(tensor.shape, generator=generator) + ("scale" in name)
            )
    return module


def convert(model, make_env, normaliser=None, frame_stack=None, output=None):
    """With the policy as it is read from its file."""
    problem = set_up(task_of(lambda: make_env()), {}, ()).problem
    found = imported(source_of(model), problem, wrapping_of(normaliser, frame_stack), output)
    return found._replace(policy=policy_from_bytes(found.policy.to_bytes()))


def operations(policy):
    return [call.id for call in policy.manifest.operations]


def assert_acts_as(policy, predict, env, steps=14):
    """`predict` takes an observation, and whether it is an episode's first."""
    start, state, taken = True, None, set()
    for step in range(steps):
        if start:
            observation, state = env.reset(seed=step)[0], None
        mask = env.action_masks() if isinstance(env, Masked) else None
        decision = policy.act(observation, mask, state, start=start)
        np.testing.assert_allclose(decision.action, predict(observation, start), atol=2e-4)
        taken.add(str(decision.action))
        (observation, _, start, *_), state = env.step(decision.action), decision.state
    assert len(taken) > 1


def predictor(model, env=None, normaliser=None):
    memory = [None]

    def predict(observation, start):
        observation = normaliser.normalize_obs(observation) if normaliser else observation
        masks = {"action_masks": env.action_masks()} if isinstance(env, Masked) else {}
        action, memory[0] = model.predict(observation, memory[0], np.array([start]), True, **masks)
        return action

    return predict
