"""No result depends on the reward's unit, or on an observation's offset."""

from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

from rlapps.envs import bellman
from rlapps.policy.onnx_export import to_onnx
from tests.envs import OneStep
from tests.harness import learn, runner_for, setup_of

# Multiplying by these rounds nothing, so every step of a run must be the same.
UNITS = 2.0**-40, 2.0**30


class Corridor(gymnasium.Env):
    """Each step costs, the far end pays, and going right has a cost to limit."""

    observation_space = spaces.Discrete(5)

    def __init__(self, unit, continuous, taken):
        self.unit, self.continuous, self.taken = unit, continuous, taken
        self.action_space = spaces.Box(0, 1, ()) if continuous else spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = int(self.np_random.integers(2))
        return self.place, {}

    def step(self, action):
        self.taken.append(float(action))
        self.place = max(self.place + (1 if action > 0.5 else -1), 0)
        reward = 3.0 if self.place == 4 else -0.25
        return self.place, reward * self.unit, self.place == 4, False, {"cost": action * self.unit}


REPLAY = {"learning_starts": 50, "batch_size": 16}


@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        ("dqn", REPLAY | {"curiosity": 0.1}),
        ("rainbow", REPLAY),
        ("sac", REPLAY),
        ("td3", REPLAY),
        ("ppo", {"n_envs": 2, "n_steps": 16, "curiosity": 0.1, "cost_limit": 2}),
        ("evolution-strategy", {"population": 4}),
        ("q-learning", {"exploration": "boltzmann"}),
        ("q-learning", {"exploration": "optimistic"}),
        ("actor-critic", {"exploration": "curiosity"}),
        ("prioritized-sweeping", {"exploration": "optimistic", "threshold": 0.1}),
        ("hq-learning", {"learning_rate": 0.5}),
    ],
)
def test_an_agent_takes_the_same_actions_in_any_unit(agent, settings, interpreted):
    def actions(unit):
        taken, own = [], settings | {k: v * unit for k, v in settings.items() if k == "cost_limit"}
        make = partial(Corridor, unit, agent in ("sac", "td3"), taken)
        with runner_for(make, agent, 400, options={"max_episode_steps": 20}, **own) as runner:
            runner.learner.advance(400)
        return taken

    small, large = map(actions, UNITS)
    assert small == large and len(small) >= 400


def test_an_optimist_tries_every_arm_however_large_the_rewards():
    arms = lambda: OneStep(spaces.Discrete(1), spaces.Discrete(9), lambda o, a: 1e4 * (1 + a))  # noqa: E731
    assert learn(arms, "q-learning", 2000, exploration="optimistic").score == 9e4


def test_a_plan_is_the_same_for_tiny_rewards():
    model = setup_of("classic/cliff").problem.model
    tiny = replace(model, rewards=model.rewards * 1e-12)
    start_value = model.start @ model.pairs.highest(bellman.optimal_scores(tiny, 1.0))
    assert start_value == pytest.approx(-13e-12, rel=1e-6, abs=0)


def clock(shape=(1,)):
    """The reading is a timestamp, or 30 seconds after it."""

    class Clock(OneStep):
        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.seen = np.full(shape, 1.7e9 + 30 * self.np_random.integers(2))
            return self.seen, {}

    readings = spaces.Box(0, 2e9, shape, np.float64)
    return Clock(readings, spaces.Discrete(2), lambda o, a: a == (o.max() > 1.7e9))


@pytest.mark.parametrize(
    ("agent", "shape", "settings"),
    [
        ("ppo", (1,), {"n_steps": 8}),
        ("dqn", (1,), REPLAY | {"frame_stack": 2}),
        ("sarsa", (1,), {}),
        pytest.param("ppo", (8, 8, 1), {"n_steps": 8}, marks=pytest.mark.slow),
    ],
)
def test_a_timestamp_is_learned_and_exported(agent, shape, settings, interpreted):
    run = learn(lambda: clock(shape), agent, 1000, **settings)
    assert run.score == 1
    feed = {"observation": np.outer([1.7e9, 1.7e9 + 30], np.ones(shape))}
    if run.policy.slots:
        feed["state"] = run.policy.initial_states(2)
    graph = onnxruntime.InferenceSession(to_onnx(run.policy))
    assert graph.run(["action"], feed)[0].tolist() == [0, 1]
