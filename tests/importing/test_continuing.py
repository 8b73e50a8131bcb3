import numpy as np
import pytest
from gymnasium import spaces
from sb3_contrib import RecurrentPPO
from stable_baselines3 import DQN, PPO, SAC, TD3
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import rlapps
from rlapps.policy.manifest import Provenance
from rlapps.training.own_tasks import task_of
from rlapps.training.plan import make_plan
from rlapps.training.runner import Runner
from rlapps.training.setup import set_up
from tests.importing.models import (
    IMAGE,
    PARTS,
    RANGES,
    THREE,
    VECTOR,
    Gated,
    Noise,
    assert_acts_as,
    convert,
    predictor,
    small,
)

pytestmark = pytest.mark.filterwarnings("ignore")


def planned(model, make, **settings):
    found, setup = convert(model, make), set_up(task_of(make), {}, ())
    blank = {"task": "", "options": {}, "data": (), "seed": 0, "steps": 0, "versions": {}}
    given = found.policy.amended(
        provenance=Provenance(agent="imported", settings=found.further, **blank)
    )
    return make_plan(setup, None, 100, 0, None, settings, "cpu", given), setup, given


def normalised(make):
    env = VecNormalize(DummyVecEnv([make]), clip_obs=1.0, norm_obs_keys=["z"])
    env.obs_rms["z"].update(np.array([make().reset(seed=i)[0]["z"] for i in range(9)]))
    return env


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "observations", "actions", "kwargs", "agent"),
    [
        (PPO, PARTS, RANGES, {"policy": "MultiInputPolicy"}, "ppo"),
        (DQN, VECTOR, THREE, {}, "dqn"),
        (SAC, VECTOR, RANGES, {}, "sac"),
        (TD3, VECTOR, RANGES, {}, "td3"),
        (RecurrentPPO, VECTOR, RANGES, {"policy": "MlpLstmPolicy", "lstm_hidden_size": 5}, "ppo"),
        (PPO, IMAGE, RANGES, {"policy": "CnnPolicy", "net_arch": [], "features_extractor_kwargs": {"features_dim": 8}}, "ppo"),
        (SAC, PARTS, RANGES, {"policy": "MultiInputPolicy", "features_extractor_class": Gated}, "sac"),
    ],
)  # fmt: skip
def test_an_agent_starts_out_acting_as_the_import_does(
    algorithm, observations, actions, kwargs, agent
):
    def make():
        return Noise(observations, actions)

    model = small(
        algorithm, normalised(make) if isinstance(observations, spaces.Dict) else make(), **kwargs
    )
    plan, setup, given = planned(
        model, make, **{"network": Gated} if Gated in kwargs.values() else {}
    )
    assert plan.recipe.agent == agent
    with Runner(setup, plan, given) as runner:
        learners, memory = runner.learner.policy(), [None]

    def predict(observation, start):
        decision = given.act(observation, state=None if start else memory[0], start=start)
        memory[0] = decision.state
        return decision.action

    assert_acts_as(learners, predict, make(), steps=8)
    assert_acts_as(
        given, predictor(model, normaliser=model.get_vec_normalize_env()), make(), steps=8
    )


def test_a_network_that_no_agent_has_is_refused_with_the_way_out():
    model = small(RecurrentPPO, Noise(), "MlpLstmPolicy", lstm_hidden_size=3, n_lstm_layers=2)
    with pytest.raises(rlapps.UserError, match=r"its LSTM has several layers.*--imitate"):
        planned(model, lambda: Noise())
