import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from rlapps.agents.learner import Job
from rlapps.agents.tabular.learner import TabularLearner
from rlapps.agents.tabular.settings import Sarsa
from rlapps.errors import UserError
from rlapps.plugin.host import host
from rlapps.tasks.gym import gym_problem
from tests import envs
from tests.harness import learn, runner_for, setup_of

TABULAR = [agent.id for agent in host().agents.values() if agent.family == "tabular"]
METHODS = ["epsilon-greedy", "boltzmann", "optimistic", "count-based", "error-based", "curiosity"]
slow = pytest.mark.slow


@slow
@pytest.mark.parametrize("agent", TABULAR)
def test_every_agent_solves_the_taxi_by_default(agent):
    assert learn("gym:Taxi-v4", agent).score >= 7.5


@pytest.mark.parametrize("agent", TABULAR)
@pytest.mark.parametrize(("ends", "value"), [(True, 1), (False, 10)])
@pytest.mark.slow
def test_a_time_limit_is_not_an_ending(agent, ends, value, interpreted):
    class Loop(envs.Counter):
        observation_space, action_space = spaces.Discrete(1), spaces.Discrete(1)

        def reset(self, **keywords):
            return 0, {}

        def step(self, action):
            return 0, 1.0, ends, not ends, {}

    # A reward of 1 and a final observation worth 10: the target is 10 if cut, and 1 if ended.
    weights = learn(Loop, agent, 600, gamma=0.9, initial_value=10).learner.train_state.weights
    assert weights[0, -1] == pytest.approx(value, abs=0.01)


@pytest.mark.slow
def test_q_learning_takes_the_cliffs_edge_and_sarsa_earns_more_while_learning():
    bold, careful = (
        learn("classic/cliff", agent, epsilon=0.1) for agent in ("q-learning", "sarsa")
    )
    assert bold.score == -13
    assert -19 <= careful.score <= -15
    assert careful.metrics["training_return"] > bold.metrics["training_return"] + 15


def test_the_compiled_loop_and_the_python_loop_give_the_same_table():
    wrapped = lambda: gymnasium.Wrapper(gymnasium.make("CliffWalking-v1", max_episode_steps=500))  # noqa: E731
    tables = []
    for problem in (setup_of("classic/cliff").problem, gym_problem(wrapped)):
        learner = TabularLearner(Job(problem, 5000, seed=3), Sarsa(trace_decay=0.7))
        learner.advance(5000)
        tables.append(learner.train_state.weights)
    assert tables[0].any()
    assert np.array_equal(*tables)


def test_masks_and_offsets_hold_on_a_python_environment():
    policy = learn(envs.offset, "q-learning", 2000).policy
    assert [policy.act(seen).action for seen in (-1, 0, 1)] == [2, 3, 4]
    assert learn(envs.masked, "sarsa", 3000).policy.act(0, [1, 1, 1, 0]).action == 2


def test_a_tuple_of_discrete_parts_is_one_table():
    policy = learn("gym:Blackjack-v1", steps=30_000).policy
    assert policy.manifest.provenance.agent == "q-learning"
    assert policy.act((20, 6, 0)).action == 0  # Stick.


@slow
@pytest.mark.parametrize("method", METHODS)
def test_every_exploration_method_finds_a_small_mazes_exit(method):
    small = {"options": {"size": 6}}
    best = learn("classic/maze", **small).score
    assert (
        learn("classic/maze", "q-learning", 200_000, exploration=method, **small).score
        > 0.97 * best
    )


@slow
def test_noise_traps_error_based_exploration_and_not_curiosity(tmp_path):
    (tmp_path / "maze.txt").write_text(
        "?S" + "." * 20 + "\n" + ("." * 22 + "\n") * 8 + "." * 21 + "G"
    )
    shares = {}
    for method in ("error-based", "curiosity"):
        run = learn(
            "classic/maze",
            "q-learning",
            400_000,
            data=tmp_path / "maze.txt",
            exploration=method,
            epsilon=0.05,
        )
        shares[method] = run.learner.train_state.visits[0].sum() / 400_000
    assert shares["error-based"] > 0.3
    assert shares["curiosity"] < shares["error-based"] / 10
    assert run.score > 70  # The shortest path has 29 steps, worth 75.5.


@slow
@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        ("q-learning", {"replay_steps": 10}),
        ("dyna-q", {"planning_steps": 10}),
        ("prioritized-sweeping", {}),
    ],
)
def test_replay_and_models_need_fewer_steps_than_q_learning(agent, settings):
    assert learn("classic/cliff", "q-learning", 4000).score < -100
    assert learn("classic/cliff", agent, 4000, **settings).score == -13


@slow
def test_sweeping_finds_the_values_of_a_stochastic_model():
    run = learn("gym:FrozenLake-v1", "prioritized-sweeping", 2_000_000, epsilon=0.5, threshold=1e-6)
    assert run.learner.train_state.weights[0].max() == pytest.approx(0.542026, abs=0.02)


@slow
@pytest.mark.parametrize(("features", "least"), [("tiles", -110), ("rbf", -135)])
def test_sarsa_with_traces_and_features_climbs_the_mountain(features, least):
    assert learn("classic/mountain-car", steps=500_000, features=features).score > least


@pytest.mark.parametrize("features", ["tiles", "rbf"])
def test_training_and_serving_compute_the_same_features(features, interpreted):
    with runner_for("classic/mountain-car", "sarsa", features=features) as runner:
        learner = runner.learner
        learner.train_state.weights[:] = np.random.default_rng(0).normal(
            size=learner.train_state.weights.shape
        )
        learner._begin()
        served, _ = learner.policy().scores(learner.env.frame.observations)
        assert served[0] == pytest.approx(learner.train_state.encoded.values[0])


@slow
def test_unbounded_axes_take_their_range_from_a_random_walk():
    assert learn("gym:CartPole-v1", "sarsa", 60_000, trace_decay=0.8).score > 100


def test_an_action_that_was_never_tried_is_not_exported_as_the_best(interpreted):
    learner = TabularLearner(Job(setup_of("classic/cliff").problem, 1, 0), Sarsa())
    learner.train_state.weights[5], learner.train_state.visits[5] = [0, -7, -3, 0], [0, 4, 4, 0]
    assert learner.policy().act(5).action == 2


@pytest.mark.parametrize(
    ("task", "agent", "settings", "cause"),
    [
        ("classic/cliff", "sarsa", {"features": "tiles"}, "does not fit discrete"),
        ("classic/cartpole", "sarsa", {"features": "table"}, "does not fit continuous"),
        ("classic/cartpole", "sarsa", {"resolution": 500}, "limit"),
        ("classic/mountain-car", "dyna-q", {"features": "rbf"}, "distinct states"),
        ("classic/cliff", "actor-critic", {"temperature": 0}, "temperature 0"),
        ("classic/cliff", "sarsa", {"temperature": 0.5}, "no effect without exploration=boltzmann"),
        ("classic/cliff", "double-q", {"trace_decay": 0.5}, "Unknown setting"),
    ],
)
def test_settings_that_cannot_work_are_refused(task, agent, settings, cause):
    with pytest.raises(UserError, match=cause):
        runner_for(task, agent, **settings)
