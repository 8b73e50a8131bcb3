import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlapps
from rlapps.agents.learner import Job
from rlapps.agents.planning.mdp import PolicyIteration, ValueIteration
from rlapps.agents.planning.settings import Planning
from rlapps.envs.model import Model
from rlapps.errors import UserError
from rlapps.spaces import Discrete
from rlapps.tasks.models import model_problem
from tests.harness import learn

PLANNERS = ["value-iteration", "policy-iteration"]


@pytest.mark.parametrize("agent", PLANNERS)
@pytest.mark.parametrize(
    ("task", "gamma", "value"),
    [
        ("classic/cliff", 1, -13),
        ("gym:CliffWalking-v1", 1, -13),
        ("gym:Taxi-v4", 1, 7.93),
        ("gym:Taxi-v4", 0.99, 6.327464),
        ("gym:FrozenLake-v1", 0.99, 0.542026),
        ("gym:FrozenLake-v1", 1, 14 / 17),
        ("gym:FrozenLake8x8-v1", 0.99, 0.414640),
    ],
)
def test_planners_find_the_known_optimum(agent, task, gamma, value):
    assert learn(task, agent, gamma=gamma).metrics["start_value"] == pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize("agent", PLANNERS)
def test_an_undiscounted_plan_does_not_go_round_in_circles(agent):
    assert learn("gym:FrozenLake-v1", agent, gamma=1, options={"is_slippery": False}).score == 1


@given(st.integers(0, 9999), st.sampled_from([0.0, 0.5, 0.9, 0.999]))
def test_planners_match_the_best_of_all_policies_on_random_models(seed, gamma):
    rng, count = np.random.default_rng(seed), 4
    probs = rng.dirichlet(np.full(count, 0.3), (count, 2))
    rewards, ends = rng.normal(size=probs.shape), rng.random(probs.shape) < 0.1
    states, actions, successors = np.indices(probs.shape).reshape(3, -1)
    model = Model.from_outcomes(
        states=states,
        actions=actions,
        successors=successors,
        probabilities=probs.ravel(),
        rewards=rewards.ravel(),
        ends=ends.ravel(),
        start=np.eye(count)[0],
        action_count=2,
    )
    best = -np.inf
    for policy in itertools.product(range(2), repeat=count):
        taken = np.arange(count), policy
        going_on = np.eye(count) - gamma * (probs * ~ends)[taken]
        best = max(best, np.linalg.solve(going_on, (probs * rewards)[taken].sum(axis=1))[0])
    problem = model_problem(model, Discrete(n=count), Discrete(n=2), max_steps=9, discount=gamma)
    for planner in (ValueIteration, PolicyIteration):
        progress = planner(Job(problem, 10**5, 0), Planning()).advance(10**5)
        assert progress.finished
        assert progress.metrics["start_value"] == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize("agent", PLANNERS)
def test_rewards_that_add_up_for_ever_are_reported(agent, tmp_path):
    (tmp_path / "m.csv").write_text("state,action,next,p,reward\na,stay,a,1,1\n")
    with pytest.raises(UserError, match="discount below 1"):
        learn("classic/mdp", agent, data=tmp_path / "m.csv", options={"discount": 1})


def test_perseus_finds_the_tigers_value_and_qmdp_bounds_it():
    perseus = learn("classic/tiger", "perseus")
    assert perseus.metrics["start_value"] == pytest.approx(19.371368, abs=1e-3)
    assert perseus.score == pytest.approx(19.37, abs=1)  # Three standard errors.
    # Listen once, then earn 10 a step for ever: -1 + 0.95 * 10 / 0.05.
    assert learn("classic/tiger", "qmdp").metrics["start_value"] == pytest.approx(189)


def test_perseus_pays_for_information_that_qmdp_never_asks_for(tmp_path):
    (tmp_path / "peek.pomdp").write_text(
        """discount: 0.9  states: l r  actions: idle peek left right  observations: none l r
        T: idle identity  T: peek identity  T: left uniform  T: right uniform
        O: * : * : none 1  O: peek  0 1 0  0 0 1
        R: peek : * : * : * -1
        R: left : * : * : * -20  R: left : l : * : * 10
        R: right : * : * : * -20  R: right : r : * : * 10"""
    )
    scores = [
        learn("classic/pomdp", agent, data=tmp_path / "peek.pomdp").score
        for agent in ("qmdp", "perseus")
    ]
    assert scores == pytest.approx([0, (-1 + 0.9 * 10) / (1 - 0.9**2)], abs=1e-3)


@pytest.mark.parametrize("agent", PLANNERS)
def test_waiting_for_ever_beats_an_ending_that_costs(agent, tmp_path):
    (tmp_path / "m.csv").write_text("state,action,next,p,reward\na,wait,a,1,0\na,go,end,1,-1\n")
    run = learn("classic/mdp", agent, data=tmp_path / "m.csv", options={"discount": 1})
    assert (run.metrics["start_value"], run.score) == (0, 0)


def test_a_learner_is_still_scored_where_no_plan_settles(tmp_path, caplog):
    (tmp_path / "m.csv").write_text("state,action,next,p,reward\na,stay,a,1,1\n")
    run = learn(
        "classic/mdp",
        "sarsa",
        100,
        data=tmp_path / "m.csv",
        options={"discount": 1, "max_steps": 50},
    )
    result = rlapps.evaluate(run.policy, data=tmp_path / "m.csv")
    assert (result.score.mean, list(result.baselines)) == (50, ["random"])
    assert "no optimum baseline" in caplog.text
