"""Everyday habits of Gymnasium code: global generators, normalisers, masks and success."""

import random

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces, wrappers

from rlapps.compiled.rng import seeds
from rlapps.errors import UserError
from rlapps.evaluation.episodes import play
from rlapps.policy.assembly import assemble, random_policy
from rlapps.policy.manifest import DiscreteHead
from rlapps.policy.onnx_export import to_onnx
from rlapps.policy.spec import stage
from rlapps.tasks.gym import gym_problem
from rlapps.tasks.pettingzoo import parallel_problem
from tests.harness import learn, stopped_and_resumed


def always(problem, *scores):
    constant = stage("constant", values=np.array(scores, float))
    return assemble(problem, [constant], DiscreteHead(scores="values"))


class Noisy(gymnasium.Env):
    """Action 1 pays 1 more than action 0, beside whatever `noise` adds."""

    observation_space, action_space = spaces.Box(-99, 99, (1,), np.float64), spaces.Discrete(2)

    def __init__(self, noise, at_reset=lambda seed: None, length=5):
        self.noise, self.at_reset, self.length, self.level = noise, at_reset, length, noise(0)

    def reset(self, *, seed=None, options=None):
        self.at_reset(seed)
        self.time = 0
        return np.array([self.noise(0)]), {}

    def step(self, action):
        self.time += 1
        noise = self.level + self.noise(self.time)
        return np.array([noise]), action + noise, self.time == self.length, False, {}


DRAWING = {
    "numpy": lambda: Noisy(lambda _: np.random.randn()),
    "python": lambda: Noisy(lambda _: random.gauss(0, 1)),
    "seeded at reset": lambda: Noisy(lambda _: np.random.randn(), np.random.seed),
    "only late": lambda: Noisy(lambda t: random.random() if t == 50 else 0.0, length=50),
}


@pytest.mark.parametrize("make", DRAWING.values(), ids=DRAWING)
def test_global_draws_are_paired_and_leave_the_callers_alone(make):
    def callers_next(between):
        np.random.seed(3), random.seed(3), np.random.randn(), random.gauss(0, 1)
        return between(), (np.random.randn(2).tolist(), random.gauss(0, 1), random.random())

    def played():
        problem = gym_problem(make)
        return [play(problem, always(problem, 0, a), seeds(20, 0)) for a in (-1, 1)]

    (low, high), after = callers_next(played)
    assert after == callers_next(lambda: None)[1]
    assert high.returns - low.returns == pytest.approx(low.lengths)
    assert len(set(low.returns)) == 20


@pytest.mark.parametrize("kind", ["numpy", "python", "seeded at reset"])
def test_global_draws_resume_exactly(kind, tmp_path):
    resumed, whole = stopped_and_resumed(tmp_path, DRAWING[kind], "ppo", 600, n_envs=3, n_steps=7)
    assert resumed == whole


def test_global_draws_are_the_same_in_a_worker(monkeypatch):
    def rewards(workers):
        monkeypatch.setenv("RLAPPS_WORKERS", str(workers))
        problem = gym_problem(lambda: Noisy(lambda _: np.random.randn() + random.random()))
        env = problem.env(2, steps=1)
        assert len(env.workers) == workers - 1
        env.reset(seeds(2, 0))
        earned = [env.step(np.zeros((2, 1))).rewards.tolist() for _ in range(12)]
        env.close()
        return earned

    assert rewards(1) == rewards(2)


def test_a_fixed_global_seed_gives_the_numbers_that_it_gives_outside():
    problem = gym_problem(
        lambda: Noisy(lambda t: t and np.random.randn(), lambda _: np.random.seed(7))
    )
    returns = play(problem, always(problem, 1, 0), seeds(3, 0)).returns
    assert returns == pytest.approx([np.random.RandomState(7).randn(5).sum()] * 3)


def test_only_an_environment_that_uses_random_pays_for_copying_it():
    own = random.Random(0)
    assert not gym_problem(lambda: Noisy(lambda _: own.random())).make_env.habits.python


def test_days_that_come_in_order_are_each_played_in_turn():
    class Days(Noisy):
        day = -1

        def reset(self, **_):
            self.day += 1
            self.level = self.day % 4
            return super().reset()

    problem = gym_problem(lambda: Days(lambda _: 0.0, length=1))
    returns = play(problem, always(problem, 1, 0), seeds(8, 0)).returns
    assert returns.tolist() == [0, 1, 2, 3] * 2


def test_a_teams_global_draws_follow_the_seed():
    class Solo:
        possible_agents = ("a",)
        observation_space = action_space = staticmethod(lambda _: spaces.Discrete(2))

        def reset(self, seed=None):
            self.agents = ["a"]
            return {"a": 0}, {}

        def step(self, actions):
            self.agents = []
            return {"a": 0}, {"a": random.random() + np.random.rand()}, {"a": True}, {}, {}

        def close(self):
            pass

    problem = parallel_problem(Solo)
    first, second = (play(problem, random_policy(problem), seeds(9, 0)).returns for _ in "ab")
    assert first.tolist() == second.tolist() and len(set(first)) == 9


class Thermostat(gymnasium.Env):
    """Pays 50 for saying on which side of 1,000 the reading is. The second reading is a decoy."""

    observation_space, action_space = spaces.Box(990, 1010, (2,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = np.float32(1000 + self.np_random.choice([-5, 5], 2))
        return self.seen, {}

    def step(self, action):
        return self.seen, 50.0 * (action == (self.seen[0] > 1000)), True, False, {}


def test_a_normalised_and_clipped_environment_is_scored_and_served_raw():
    class Subclass(wrappers.NormalizeObservation):
        pass

    def make():
        env = Subclass(wrappers.TransformReward(Thermostat(), lambda r: 2 * r))
        env = wrappers.TransformObservation(env, lambda o: o.clip(-10, 10), env.observation_space)
        env = wrappers.NormalizeReward(wrappers.RecordEpisodeStatistics(env))
        return wrappers.TransformReward(env, lambda r: np.clip(r, -10, 10))

    run = learn(make, "ppo", 2000, n_steps=16)
    assert run.score == 100
    assert [run.policy.act([x, 1005]).action for x in (995, 1005)] == [0, 1]
    assert "Subclass and TransformObservation" in run.setup.problem.notes[0]


def test_a_wrapper_that_hides_a_reading_stays_outside_a_normaliser():
    def make():
        env = wrappers.NormalizeObservation(Thermostat())
        return wrappers.TransformObservation(env, lambda o: o * [0, 1], env.observation_space)

    hidden, shown = gym_problem(make).env(1).reset(seeds(1, 0)).observations[0]
    assert hidden == 0 and shown in (995, 1005)


def test_a_peeled_clip_leaves_no_bounds_behind():
    def make():
        env, bounds = wrappers.NormalizeObservation(Thermostat()), spaces.Box(-5, 5, (2,))
        env = wrappers.TransformObservation(env, lambda o: o.clip(-5, 5), bounds)
        return wrappers.FrameStackObservation(env, 2)

    assert always(gym_problem(make), 0, 1).act(np.full((2, 2), 1005)).action == 1


class Shelves(gymnasium.Env):
    """A higher choice pays more, for each of two hands. One choice is barred for each."""

    action_space = spaces.MultiDiscrete([3, 3])

    def __init__(self, observed):
        self.observed, self.observation_space = observed, spaces.Box(0, 1, (1,))
        if observed:
            self.observation_space = spaces.Dict(
                a=spaces.Discrete(1), action_mask=spaces.MultiBinary(6)
            )
        else:
            self.action_masks = lambda: self.legal.ravel().tolist()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.legal = np.arange(3) != self.np_random.integers(3, size=(2, 1))
        self.seen = {"a": 0, "action_mask": self.legal.ravel()} if self.observed else np.zeros(1)
        return self.seen, {}

    def step(self, action):
        assert self.legal[[0, 1], action].all()
        return self.seen, float(action.sum()), True, False, {}


@pytest.mark.parametrize(
    "make",
    [
        lambda: wrappers.TimeLimit(Shelves(observed=False), 5),
        lambda: wrappers.FlattenObservation(Shelves(observed=True)),
    ],
)
def test_a_mask_from_inside_wrappers_holds_and_is_required(make):
    policy = learn(make, "ppo", 300).policy
    row = np.zeros(policy.observations.shape)
    assert policy.act(row, [0, 1, 0, 1, 0, 0]).action.tolist() == [1, 0]
    with pytest.raises(UserError, match="mask is missing"):
        policy.act(row)


def test_a_mask_in_the_observation_needs_nothing_more():
    policy, mask = learn(lambda: Shelves(observed=True), "ppo", 300).policy, [0, 1, 0, 1, 0, 0]
    for explore in [False, *[True] * 10]:
        assert policy.act({"a": 0, "action_mask": mask}, explore=explore).action.tolist() == [1, 0]
    with pytest.raises(UserError, match="allows no action"):
        policy.act({"a": 0, "action_mask": [1, 1, 1, 0, 0, 0]})
    rows = np.float32([[0, *mask], [0, 1, 1, 1, 0, 0, 0]])
    actions, valid = onnxruntime.InferenceSession(to_onnx(policy)).run(None, {"observation": rows})
    assert (actions[0].tolist(), valid.tolist()) == ([1, 0], [True, False])


@pytest.mark.parametrize("told_at", [100, 60])
def test_success_counts_even_if_only_a_late_step_of_a_good_episode_tells_it(told_at):
    class Late(Noisy):
        def step(self, action):
            told = {"is_success": True, "cost": 3} if action and self.time + 1 == told_at else {}
            return *super().step(action)[:4], told

    problem = gym_problem(lambda: Late(lambda _: 0.0, length=100))
    good, bad = (play(problem, always(problem, 0, a), seeds(3, 0)).measures for a in (1, -1))
    assert (good["success"].tolist(), bad["success"].tolist()) == ([1, 1, 1], [0, 0, 0])
    assert (good["cost"].tolist(), bad["cost"].tolist()) == ([3, 3, 3], [0, 0, 0])
