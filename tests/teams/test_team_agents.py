from dataclasses import replace

import numpy as np
import pytest

from rlapps.agents.teams.per_agent_env import PerAgentEnv, groups_of, step_team
from rlapps.api import Box, Discrete, Operation, UserError, random_policy, stage
from rlapps.api.teams import Member, team_problem
from rlapps.compiled.rng import seeds
from rlapps.evaluation.episodes import play
from rlapps.plugin.host import host
from tests.harness import learn, runner_for, setup_of, stopped_and_resumed
from tests.teams.shifts import BEST

SHIFTS = "pettingzoo:tests.teams.shifts"
PPO = {"n_envs": 4, "n_steps": 10, "n_epochs": 4, "learning_rate": 0.01, "net_arch": (16, 16)}
DQN = {"learning_starts": 100, "gamma": 0.0, "batch_size": 32, "net_arch": (32,)}


@pytest.fixture(autouse=True)
def _few_validations(monkeypatch):
    monkeypatch.setattr("rlapps.training.runner.VALIDATIONS", 1)


def returns(runner):
    played = play(runner.setup.problem, runner.policy, seeds(16, 9))
    return {name: played.measures[f"return/{name}"].mean() for name in BEST}


def test_each_member_has_its_own_start_and_its_own_kind_of_ending():
    problem = setup_of(SHIFTS).problem
    env = problem.env(1)
    env.reset(seeds(1, 0))
    members, story = PerAgentEnv(env, [0, 1, 2, 3]), []
    members.observe()
    for _ in range(6):
        cues = members.frame.observations.copy()
        members.step(cues)  # The right answer for all but weary.
        step_team(env, [members])
        frame = members.frame
        marks = np.select([~members.acted, frame.terminated, frame.truncated], list(".DT"), "a")
        story.append("".join(marks))
        assert frame.rewards.tolist() == (members.acted * [1, 0, 1, 1]).tolist()
    assert story == ["aa.a", "Da.a", ".Taa", "..Da", "...T", "aa.a"]


def test_a_member_that_ran_out_of_time_is_valued_beyond_it_and_one_that_ended_is_not():
    settings = {"gamma": 0.5, "epsilon": 0.3, "learning_rate": 0.1, "learning_rate_final": 0.0}
    runner = learn(SHIFTS, "independent-q", 2500, **settings)
    assert returns(runner) == BEST
    last = runner.learner.policy()
    value = {name: last.member(name).arrays_of("table")["values"].max(1).mean() for name in BEST}
    # Going on for ever is worth 1 / (1 - 0.5). Ending after every other step, 1 / (1 - 0.25).
    expected = {"early": 4 / 3, "weary": 2, "late": 4 / 3, "steady": 2}
    assert value == pytest.approx(expected, abs=0.1)


def test_a_members_guard_holds_in_training_as_it_does_in_its_policy(monkeypatch):
    echo = Operation("constant", 2, lambda: lambda actions, observations, features: observations)
    monkeypatch.setitem(host().operations, echo.id, echo)
    monkeypatch.setattr(type(host()), "owner", lambda self, *_: self.plugins[0])
    plain = setup_of(SHIFTS).problem
    guarded = replace(plain.members["steady"], guards=(stage("constant", 2),))
    problem = replace(plain, members=plain.members | {"steady": guarded})
    env = problem.env(8)
    env.reset(seeds(8, 0))
    members = PerAgentEnv(env, [0, 3])
    members.observe()
    members.step((members.frame.observations + 1) % 3)  # Wrong, unless the guard puts the cue back.
    step_team(env, [members])
    assert members.frame.rewards.tolist() == [0, 1] * 8
    assert (play(problem, random_policy(problem), seeds(8, 0)).measures["return/steady"] == 5).all()


def test_a_shared_table_is_one_table():
    runner = learn(SHIFTS, "independent-q", 300, shared=True)
    assert len(runner.policy.manifest.operations) == 1
    visits = runner.learner.learners[0].train_state.visits
    assert visits.sum() == 300 / 5 * sum(BEST.values())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "options", "settings"),
    [
        ("mappo", {"masks": "observation", "continuous": True}, PPO | {"gamma": 0.0}),
        ("independent-ppo", {"masks": "info"}, PPO | {"shared": False, "frame_stack": 2}),
        ("independent-dqn", {"masks": "info"}, DQN | {"prioritized": True}),
    ],
)
def test_every_member_learns_its_own_answer(agent, options, settings):
    runner = learn(SHIFTS, agent, 2400, options=options, **settings)
    assert returns(runner) == pytest.approx(BEST, abs=0.5 if "continuous" in options else 0.1)
    networks = [call.id for call in runner.policy.manifest.operations].count("mlp")
    assert networks == {"mappo": 2, "independent-ppo": 4, "independent-dqn": 1}[agent]


@pytest.mark.slow
def test_only_a_central_critic_foresees_what_the_state_alone_tells():
    settings = PPO | {"gamma": 0.0, "normalize_rewards": False, "options": {"luck": 2.0}}
    errors = {
        agent: learn(SHIFTS, agent, 1200, **settings).metrics["value_loss"]
        for agent in ("mappo", "independent-ppo")
    }
    assert errors["mappo"] < 0.4
    assert errors["independent-ppo"] == pytest.approx(2.0**2, rel=0.25)


@pytest.mark.slow
def test_the_fused_central_update_is_autograds():
    def weights(update):
        with runner_for(SHIFTS, "mappo", 40, update=update, **PPO) as runner:
            before = runner.learner.state()["0/adam/parameters"].copy()
            runner.learner.advance(40)
            return runner.learner.state()["0/adam/parameters"] - before

    fused = weights("fused")
    assert abs(fused).max() > 0.01
    assert fused == pytest.approx(weights("torch"), abs=2e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        ("mappo", PPO | {"frame_stack": 2, "n_steps": 7}),
        ("independent-dqn", DQN | {"shared": False}),
        ("independent-q", {"shared": True}),
    ],
)
def test_a_stopped_team_resumes_bit_for_bit(tmp_path, monkeypatch, agent, settings):
    monkeypatch.setattr("rlapps.training.runner.VALIDATIONS", 5)
    options = {"masks": "info"}
    resumed, whole = stopped_and_resumed(tmp_path, SHIFTS, agent, 301, options=options, **settings)
    assert resumed == whole


@pytest.mark.slow
def test_a_team_goes_on_from_an_earlier_one():
    first = learn(SHIFTS, "mappo", 400, shared=False, **PPO).policy
    with runner_for(SHIFTS, "independent-ppo", 40, origin=first) as runner:
        start = runner.learner.policy()
    assert start.tensors.keys() == first.tensors.keys()
    assert all((start.tensors[name] == array).all() for name, array in first.tensors.items())


def test_members_share_only_with_those_whose_rows_are_alike():
    def member(name, actions):
        return Member(Box(shape=(1,), names=(name,)), Discrete(n=actions))

    problem = team_problem({"a": member("x", 2), "b": member("y", 3), "c": member("z", 2)}, None, 1)
    assert groups_of(problem, shared=True) == [[0, 2], [1]]
    assert groups_of(problem, shared=False) == [[0], [1], [2]]


@pytest.mark.parametrize(
    ("task", "agent", "options", "message"),
    [
        (SHIFTS, "ppo", {}, "has several members, and ppo cannot"),
        (SHIFTS, "independent-dqn", {"continuous": True}, "has continuous ones"),
        ("classic/cliff", "mappo", {}, "mappo needs several members"),
    ],
)
def test_an_agent_that_does_not_fit_is_told_why(task, agent, options, message):
    with pytest.raises(UserError, match=message):
        runner_for(task, agent, options=options)
