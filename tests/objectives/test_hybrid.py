import numpy as np
import pytest

from rlapps import UserError
from rlapps.agents.objectives.hybrid import next_values
from rlapps.evaluation.episodes import steps_of
from rlapps.evaluation.scores import baseline_policies, measure
from rlapps.policy.onnx_export import to_onnx
from rlapps.tasks.scoring import TEST, Sample
from tests.harness import runner_for, setup_of, stopped_and_resumed
from tests.objectives.worlds import Orchard

MAZE = "classic/pellet-maze"
NETWORK = {"heads": "network", "net_arch": [32], "learning_starts": 100, "batch_size": 32}


@pytest.mark.parametrize(
    ("target", "values"), [("mean", [2, 3]), ("max", [4, 5]), ("shared", [4, 1])]
)
def test_each_target_values_the_next_state_among_its_legal_actions(target, values):
    ahead, masks = np.array([[[4, 1], [9, 9], [0, 5.0]]]), np.array([[True, False, True]])
    judge = ahead + np.array([[0.5, 0], [0, 0], [0, 0]])
    assert next_values(target, ahead, masks, judge).tolist() == [values]


def test_the_mazes_parts_add_up_to_its_reward_and_follow_what_is_seen():
    setup = setup_of(MAZE)
    problem, endings = setup.problem, np.zeros(2)
    rule = baseline_policies(setup.task, problem)["nearest-pellet"]
    for step in steps_of(problem, rule, np.arange(40, dtype=np.uint64)):
        frame, live = step.env.frame, step.env_ids
        ended = (frame.terminated | frame.truncated)[live, None]
        after = np.where(ended, frame.final_observations[live], frame.observations[live])
        ghosts, pellets = np.split(frame.measures[live, 3:], [2], axis=1)
        met = (after[:, 1:3] == after[:, :1]).any(axis=1)
        assert np.array_equal(pellets, step.observations[:, 3:] - after[:, 3:])
        assert np.array_equal(ghosts.sum(axis=1), -20 * met)
        assert np.array_equal(frame.rewards[live], pellets.sum(axis=1) - 20 * met)
        assert np.array_equal(frame.terminated[live], met | ~after[:, 3:].any(axis=1))
        endings += frame.measures[live, 1:3].sum(axis=0)
    assert endings.all()


def test_tables_learn_to_eat_most_of_the_maze():
    with runner_for(MAZE, steps=80_000) as runner:
        runner.learner.advance(80_000)
        setup, policy = runner.setup, runner.learner.policy()
    metrics = measure(setup.task, setup.problem, policy, Sample(TEST, 0, 100)).metrics
    assert metrics["pellets"] > 23
    assert set(metrics) == {"episode_length", "timed_out", "pellets", "cleared", "caught"}
    assert to_onnx(policy)  # It is checked against the policy.


def test_the_rule_exports():
    setup = setup_of(MAZE)
    assert to_onnx(baseline_policies(setup.task, setup.problem)["nearest-pellet"])


@pytest.mark.parametrize("settings", [{}, pytest.param(NETWORK, marks=pytest.mark.slow)])
def test_each_head_learns_its_own_objective_past_a_time_limit(settings):
    settings = settings | {"gamma": 0.5, "target": "max", "exploration_final_eps": 1, "n_envs": 4}
    options = {"objective_weights": [1, 3]}
    with runner_for(
        Orchard, "hybrid-reward", 6000, 0, options, target_update_interval=200, **settings
    ) as runner:
        runner.learner.advance(6000)
        scores = runner.learner.policy().scores(np.zeros((1, 1)))[0][0]
    # Picking for ever is worth 2 apples or 6 in pears, halved for each step before it starts.
    expected = [2 + 6 / 8, 2 / 8 + 6 / 4]
    assert scores * (2 if "heads" in settings else 1) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("settings", [{}, pytest.param(NETWORK, marks=pytest.mark.slow)])
def test_it_resumes_bit_for_bit(tmp_path, settings):
    resumed, whole = stopped_and_resumed(tmp_path, Orchard, "hybrid-reward", 320, **settings)
    assert resumed == whole


def test_it_says_what_it_needs():
    with pytest.raises(UserError, match="needs reward parts, and gym:CartPole-v1 has a single"):
        runner_for("gym:CartPole-v1", "hybrid-reward")
    with pytest.raises(UserError, match="Set heads=network"):
        runner_for(MAZE, heads="tables", frame_stack=2)
