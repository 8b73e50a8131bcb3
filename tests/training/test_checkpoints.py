"""A run that is stopped, saved and restored ends with the bytes of one that never was."""

import pytest

from rlapps.errors import UserError
from rlapps.plugin.host import host
from rlapps.tasks.matching import fitting
from tests import envs
from tests.harness import finish, runner_for, setup_of, stopped_and_resumed
from tests.logs.worlds import clicks, corridor, saved

# Every agent is tested on the first of these that it fits, so a new one needs no entry here.
TASKS = ["gym:FrozenLake8x8-v1", "classic/tiger", "robotics/pendulum", "ads/targeting"]
# An agent for one domain is tested with that domain.
GENERAL = [
    agent for agent in host().agents.values() if host().owner("agent", agent.id).id == "agents"
]
DISTURBED = {"randomisation": 0.2, "action_delay": 2, "sensor_noise": 0.01}
SHORT = {"max_episode_steps": 30}
BUDGETS = {"steps": 6000, "sweeps": 40, "rounds": 40, "updates": 40}


@pytest.mark.slow
@pytest.mark.parametrize("agent", GENERAL, ids=lambda agent: agent.id)
def test_every_agent_resumes_bit_for_bit(agent, tmp_path):
    log = saved(corridor(200), tmp_path / "log.csv")
    tasks = [*((task, ()) for task in TASKS), ("logs/episodes", log)]
    task, data = next(pair for pair in tasks if fitting(setup_of(*pair).problem, [agent]))
    budget = BUDGETS[agent.step_unit] * {"evolution": 10, "bandit": 0.1}.get(agent.family, 1)
    early = {}
    if agent.id in ("dqn", "rainbow", "sac", "tqc", "td3"):  # It has long been learning by then.
        budget, early = 1200, {"learning_starts": 100, "batch_size": 16}
    resumed, expected = stopped_and_resumed(tmp_path, task, agent.id, budget, data=data, **early)
    assert resumed == expected


def test_a_bandit_resumes_on_a_log_too(tmp_path):
    log = saved(clicks(500), tmp_path / "log.csv")
    resumed, expected = stopped_and_resumed(tmp_path, "ads/targeting", data=log, half_life=100)
    assert resumed == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "agent", "settings"),
    [
        (
            "classic/cliff",
            "q-learning",
            {"replay_steps": 2, "buffer_size": 300, "epsilon_final": 0},
        ),
        ("classic/maze", "q-learning", {"exploration": "curiosity"}),
        ("classic/mountain-car", "sarsa", {}),
        ("classic/cartpole", "ppo", {"update": "torch"}),
        ("classic/t-maze", "ppo", {"n_envs": 4, "n_steps": 30, "curiosity": 0.1, "frame_stack": 2}),
        ("classic/cartpole", "rainbow", {"update": "torch", "buffer_size": 500, "train_freq": 8}),
        ("gym:CartPole-v1", "dqn", {"curiosity": 0.1, "frame_stack": 3, "buffer_size": 500}),
        (envs.Speeding, "ppo", {"cost_limit": 1, "n_envs": 2, "n_steps": 33}),
        (envs.Goal, "td3", {"train_freq": 8}),
        ("robotics/reacher", "ppo", {"n_envs": 2, "n_steps": 70, "options": DISTURBED}),
        ("gym:CartPole-v1", "sarsa", {}),
        ("gym:Pendulum-v1", "ppo", {"n_envs": 3, "n_steps": 70, "options": SHORT}),
    ],
)
def test_schedules_buffers_and_outside_environments_resume_too(task, agent, settings, tmp_path):
    resumed, expected = stopped_and_resumed(tmp_path, task, agent, 4000, **settings)
    assert resumed == expected


@pytest.mark.parametrize("agent", ["ppo", "sarsa", "dqn"])
def test_an_environment_that_cannot_be_saved_restarts_and_says_so(agent, tmp_path, caplog):
    settings = {"ppo": {"n_envs": 2, "n_steps": 8}, "dqn": {"learning_starts": 100}}.get(agent, {})
    resumed, expected = stopped_and_resumed(tmp_path, envs.Unrepeatable, agent, 800, **settings)
    assert "cannot be saved, so its open episodes restart" in caplog.text
    assert resumed[2][-1][0] == expected[2][-1][0]


def test_the_seed_decides_the_weights():
    def weights(seed):
        with runner_for("classic/cartpole", steps=2000, seed=seed) as runner:
            finish(runner)
            return runner.learner.optimiser.adam.parameters.tobytes()

    assert weights(1) == weights(1) != weights(2)


def test_the_best_policy_on_validation_is_kept_not_the_last():
    with runner_for("gym:FrozenLake-v1", "q-learning", 200_000, learning_rate=1) as runner:
        finish(runner)
    scores = [point.metrics["validation"] for point in runner.standing.curve]
    assert runner.standing.best.metrics["validation"] == max(scores) > scores[-1]


def test_a_damaged_checkpoint_is_refused(tmp_path):
    with runner_for("classic/cliff") as runner:
        runner.save(tmp_path / "checkpoint")
        (tmp_path / "checkpoint").write_bytes((tmp_path / "checkpoint").read_bytes()[:-1] + b"?")
        with pytest.raises(UserError, match="damaged"):
            runner.restore(tmp_path / "checkpoint")
