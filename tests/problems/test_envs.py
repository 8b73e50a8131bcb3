import threading

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from scipy import stats

from rlapps.compiled.rng import seeds
from rlapps.envs.gym_env import Gym
from rlapps.envs.model import Model
from rlapps.errors import UserError
from rlapps.spaces import Discrete
from rlapps.tasks.gym import gym_problem
from rlapps.tasks.models import model_problem
from tests.envs import Counter, OneStep
from tests.harness import learn, setup_of


def started(problem, n_envs=1):
    env = problem.env(n_envs)
    env.reset(seeds(n_envs, 0))
    return env


def test_two_episodes_of_three_steps_are_six_transitions():
    env, seen = started(gym_problem(Counter)), []
    for _ in range(6):
        frame = env.step(np.zeros((1, 1)))
        seen.append((frame.observations[0, 0], frame.rewards[0], frame.terminated[0]))
    assert seen == [(1, 1, False), (2, 1, False), (0, 1, True)] * 2
    assert frame.final_observations[0, 0] == 3
    assert env.episode_metrics() == {"episode_return": 3, "episode_length": 3}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Counter(nan_at=2), "a reward of NaN"),
        (lambda: Counter(nan_at=2, nan_in="observation"), r"NaN as its observation \[0\]"),
        (lambda: Counter(nan_at=3, nan_in="observation"), "NaN as its observation"),
        (
            lambda: OneStep(spaces.Discrete(2), spaces.Discrete(2), max, lambda _: np.zeros(2)),
            "allows nothing",
        ),
        (
            lambda: OneStep(spaces.Discrete(2), spaces.Discrete(2), max, lambda _: np.ones(3)),
            "3 entries, for 2",
        ),
        (
            lambda: OneStep(spaces.Discrete(2), spaces.Discrete(2), lambda *_: 1 / 0),
            "ZeroDivisionError.*line",
        ),
        (lambda: OneStep(spaces.Space(), spaces.Discrete(2), max), "does not know"),
    ],
)
def test_a_faulty_environment_gets_one_message(make, cause):
    with pytest.raises(UserError, match=cause):
        env = started(gym_problem(make))
        for _ in range(3):
            env.step(np.zeros((1, 1)))


def test_a_state_outside_a_discrete_space_never_reaches_a_table():
    class Overflowing(Counter):
        observation_space = spaces.Discrete(2)

        def reset(self, **keywords):
            return int(super().reset(**keywords)[0][0]), {}

        def step(self, action):
            return 2, 0.0, False, False, {}

    with pytest.raises(UserError, match="outside its discrete space"):
        started(gym_problem(Overflowing)).step(np.zeros((1, 1)))


def test_a_function_must_make_a_new_environment_each_time():
    shared = Counter()
    with pytest.raises(UserError, match="new environment"):
        gym_problem(lambda: shared).env(2)


def test_only_an_unchanged_toy_text_environment_is_replaced_by_its_table():
    assert setup_of("gym:Taxi-v4").problem.model
    assert setup_of("gym:FrozenLake-v1", is_slippery=False).problem.model.probabilities.min() == 1
    assert not setup_of("gym:Taxi-v4", fickle_passenger=True).problem.model
    doubled = lambda: gymnasium.wrappers.TransformReward(gymnasium.make("Taxi-v4"), lambda r: 2 * r)  # noqa: E731
    assert not gym_problem(doubled).model


@pytest.mark.slow
def test_workers_change_no_result_and_leave_no_process(monkeypatch, caplog):
    def weights(workers):
        monkeypatch.setenv("RLAPPS_WORKERS", str(workers))
        run = learn(lambda: gymnasium.make("Pendulum-v1"), "ppo", 1500, n_envs=5, n_steps=100)
        return run.learner.optimiser.adam.parameters.tobytes()

    assert weights(1) == weights(3)
    env = gym_problem(lambda: Counter(nan_at=15)).env(3, steps=1)
    processes = [worker.process for worker in env.workers]
    env.reset(seeds(3, 0))
    with pytest.raises(UserError, match="a reward of NaN"):
        for _ in range(5):
            env.step(np.zeros((3, 1)), np.array([False, False, True]))
    processes[0].kill()
    with pytest.raises(UserError, match="has died"):
        env.step(np.zeros((3, 1)))
    env.close()
    assert [process.poll() for process in processes] == [-9, 0]
    assert not caplog.text


def test_only_long_runs_on_slow_environments_get_workers(monkeypatch):
    monkeypatch.delenv("RLAPPS_WORKERS", raising=False)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(4), raising=False)
    slow, quick = Gym(Counter, step_seconds=1e-3), Gym(Counter, step_seconds=1e-5)
    assert [slow.processes(16, 10**6), slow.processes(2, 10**6), slow.processes(16, 100)] == [
        4,
        2,
        1,
    ]
    assert quick.processes(16, 10**8) == 1


def test_an_environment_that_cannot_go_to_a_worker_steps_here(monkeypatch, caplog):
    monkeypatch.setenv("RLAPPS_WORKERS", "2")
    lock = threading.Lock()
    env = gym_problem(lambda: lock and Counter()).env(2, steps=1)
    env.reset(seeds(2, 0))
    assert env.step(np.zeros((2, 1))).rewards.tolist() == [1, 1]
    assert "steps here" in caplog.text


def test_a_worker_that_would_build_another_environment_is_not_used(monkeypatch, caplog):
    monkeypatch.setenv("RLAPPS_WORKERS", "2")
    monkeypatch.setattr(Counter.__init__, "__defaults__", (2, True, None, "reward"))  # Only here.
    env = gym_problem(Counter).env(2, steps=1)
    assert (env.workers, "behaves differently" in caplog.text) == ([], True)


def one_state_model(probabilities, **changes):
    count = len(probabilities)
    zeros = np.zeros(count, int)
    outcomes = {"states": zeros, "actions": zeros, "successors": zeros, "ends": zeros}
    outcomes |= {"probabilities": probabilities, "rewards": np.arange(count), "start": [1]}
    return Model.from_outcomes(**outcomes | changes, action_count=1)


@pytest.mark.parametrize("seed", range(5))
def test_a_model_is_simulated_with_its_own_probabilities(seed):
    probs = np.random.default_rng(seed).dirichlet(np.ones(3 + 4 * seed))
    problem = model_problem(one_state_model(probs), Discrete(n=1), Discrete(n=1), max_steps=9)
    drawn = started(problem, 200_000).step(np.zeros((200_000, 1))).rewards.astype(int)
    assert (
        stats.chisquare(np.bincount(drawn, minlength=len(probs)), probs * len(drawn)).pvalue > 1e-3
    )


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"probabilities": [0.5, 0.4]}, "add up to 0.9"),
        ({"successors": [0, 1]}, "next state outside"),
        ({"rewards": [0, np.nan]}, "not finite"),
        ({"start": [0.5]}, "start probabilities"),
    ],
)
def test_a_plugins_model_is_checked_before_compiled_code_reads_it(changes, cause):
    with pytest.raises(UserError, match=cause):
        one_state_model(**{"probabilities": [0.5, 0.5]} | changes)
