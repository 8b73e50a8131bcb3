"""The taxi, the four rooms and the key-and-door maze, and the agents that are made for them."""

from collections import Counter
from functools import cache

import gymnasium
import numpy as np
import pytest
from scipy import stats

import rlapps
from rlapps.api import play, random_policy, seeds, stage, table_policy
from rlapps.api.policies import DiscreteHead, assemble
from rlapps.evaluation import exact
from rlapps.evaluation.scores import measure
from rlapps.policy.onnx_export import to_onnx
from rlapps.serving.replies import reply_to
from rlapps.tasks.scoring import TEST, Sample
from rlapps_classic import key_and_door
from tests.harness import learn, runner_for, setup_of, stopped_and_resumed

TAXI, ROOMS, MAZE = "classic/taxi", "classic/four-rooms", "classic/key-and-door"


@cache
def trained(task, agent, steps=None):
    return learn(task, agent, steps)


@pytest.mark.parametrize("rainy", [False, True])
def test_the_taxi_is_gymnasiums(rainy):
    env, problem = gymnasium.make("Taxi-v4", is_rainy=rainy), setup_of(TAXI, rainy=rainy).problem
    model, theirs, ours = problem.model, Counter(), Counter()
    for state, action in np.ndindex(500, 6):
        for prob, *outcome in env.unwrapped.P[state][action]:
            theirs[state, action, *outcome] += prob
        for i in range(*model.offsets[6 * state + action :][:2]):
            outcome = model.successors[i], model.rewards[i], model.ends[i]
            ours[state, action, *outcome] += model.probabilities[i]
    assert ours == pytest.approx(theirs)
    assert model.start == pytest.approx(env.unwrapped.initial_state_distrib)
    assert problem.max_steps == env.spec.max_episode_steps


def test_the_rooms_are_the_papers():
    problem = setup_of(ROOMS, goal=(9, 9)).problem
    assert np.count_nonzero(problem.model.start) == 104 - 1
    up_from_the_corner = problem.model.transitions[[problem.model.pairs.offsets[13 + 1]]].toarray()[
        0
    ]
    assert up_from_the_corner[[14, 15, 27]] == pytest.approx([2 / 3 + 1 / 9, 1 / 9, 1 / 9])
    hallways = problem.offers["subtasks"].subtasks[1:]
    assert sorted(int(s.starts.sum()) for s in hallways) == [21, 21, 26, 26, 26, 26, 31, 31]
    with pytest.raises(rlapps.UserError, match="goal 6,6 is not on the floor"):
        setup_of(ROOMS, goal=(6, 6))


def can_finish(model, state, sight, rule, seen=frozenset()):
    """Whether any way to complete `rule`, which maps sights to moves, reaches the goal."""
    if (state, sight) in seen:
        return False
    for move in [rule[sight]] if sight in rule else range(4):
        there = model.successors[4 * state + move]
        following = model.emissions[move, there].argmax(), rule | {sight: move}
        if model.ends[4 * state + move] or can_finish(
            model, there, *following, seen | {(state, sight)}
        ):
            return True
    return False


def test_no_rule_from_sights_to_moves_gets_through_the_maze():
    model = setup_of(MAZE).problem.model
    assert not can_finish(model, model.start.argmax(), 16, {})
    with_the_key = model.start.argmax() + len(model.start) // 2
    assert can_finish(model, with_the_key, 16, {})


def test_the_door_needs_the_key():
    assert "".join(key_and_door.CELLS[5, 3:9]) == "S....D"
    # To the key in 14 moves, back to the door in 11, and on to the goal in 13.
    assert learn(MAZE, "optimum").score == pytest.approx(500 - 0.1 * (14 + 11 + 13 - 1))


def test_maxq_is_optimal_on_the_taxi_long_before_flat_q_learning():
    assert trained(TAXI, "maxq", 15_000).score == pytest.approx(7.93)
    assert learn(TAXI, "q-learning", 15_000).score < 0


def test_options_come_near_the_optimum():
    assert trained(TAXI, "options").score == pytest.approx(7.93)
    best = learn(ROOMS, "optimum").score
    assert trained(ROOMS, "options", 200_000).score > 0.97 * best
    assert learn(ROOMS, "options", 200_000, learning="smdp").score > 0.9 * best


@pytest.mark.slow
def test_hq_learning_gets_through_the_maze():
    solved = next(run for seed in range(4) if (run := learn(MAZE, None, 8_000_000, seed)).score > 0)
    assert solved.score > 495
    with runner_for(MAZE, origin=solved.policy) as runner:
        assert runner.learner.policy().tensors["0.successors"].tolist() == (
            solved.policy.tensors["0.successors"].tolist()
        )


@pytest.mark.parametrize("explores", [False, True])
def test_a_hierarchys_exact_score_is_what_playing_it_gives(explores):
    policy, setup = trained(TAXI, "maxq", 15_000).policy, setup_of(TAXI, rainy=True)
    policy = policy.amended(explores=explores)
    measured = measure(setup.task, setup.problem, policy, Sample(TEST, 0, 1))
    played = play(setup.problem, policy, seeds(4000, 1))
    assert measured.samples is None
    assert stats.ttest_1samp(played.returns, measured.score.mean).pvalue > 0.001
    assert stats.ttest_1samp(played.lengths, measured.metrics["episode_length"]).pvalue > 0.001


def test_a_hidden_state_is_scored_exactly_unless_the_memory_has_no_bound(monkeypatch):
    tiger = setup_of("classic/tiger").problem
    listen_then_open = table_policy(tiger, np.eye(3)[[2, 1, 0]])
    # It listens once, opens the door that is right 85% of the time, and then opens blindly.
    expected = -1 + 0.95 * (0.85 * 10 - 0.15 * 100) + 0.95**2 * -45 / (1 - 0.95)
    earned = exact.expectations(tiger, exact.chain_of(tiger, listen_then_open))[0]
    assert earned == pytest.approx(expected, rel=1e-4)
    stacked = [stage("frame-stack", frames=2, width=1), stage("constant", values=np.zeros(3))]
    assert exact.chain_of(tiger, assemble(tiger, stacked, DiscreteHead(scores="values"))) is None
    monkeypatch.setattr(exact, "_MOST_LINKS", 20)
    assert exact.chain_of(tiger, random_policy(tiger)) is None


def test_a_served_policy_keeps_and_names_its_subtask():
    policy, env = trained(TAXI, "maxq", 15_000).policy, gymnasium.make("Taxi-v4")
    env.reset(seed=0)
    observation = env.unwrapped.s = env.unwrapped.encode(2, 2, 0, 3)  # From red to blue.
    request, named, over = {"start": True}, [], False
    while not over:
        reply = reply_to(policy, request | {"observation": int(observation)})
        observation, _, over, _, _ = env.step(reply["action"])
        request = {"state": reply["state"]}
        named.append(reply["info"]["subtask"].removeprefix("deliver/"))
    assert named == [*["get/to red"] * 4, "get", *["put/to blue"] * 7, "put"]
    for state in ([11], [0.5], [-1]):
        with pytest.raises(rlapps.UserError, match="state does not name a subtask"):
            policy.act(0, state=state)
    assert to_onnx(policy)  # It checks the graph's actions and states against the policy's.


def test_an_option_under_way_is_followed_where_a_fresh_choice_would_differ():
    policy = trained(ROOMS, "options", 200_000).policy
    names = policy.manifest.operations[0].config["names"]
    state = [names.index("to the goal/north-west room to west hallway")]
    assert policy.act(3 * 13 + 5, state=state).action in (2, 3)
    assert policy.act(3 * 13 + 5, start=True).action == 1
    assert policy.act(6 * 13 + 2, state=state).state != state


@pytest.mark.parametrize(
    ("task", "agent"), [(TAXI, "maxq"), (ROOMS, "options"), (MAZE, "hq-learning")]
)
def test_a_run_resumes_bit_for_bit(tmp_path, task, agent):
    resumed, whole = stopped_and_resumed(tmp_path, task, agent, 3000)
    assert resumed == whole


def test_a_run_begins_as_the_hierarchy_that_it_starts_from():
    origin = trained(TAXI, "maxq", 15_000).policy
    with runner_for(TAXI, origin=origin, options={"rainy": True}) as runner:
        begun = runner.learner.policy()
    assert all(np.array_equal(begun.tensors[name], v) for name, v in origin.tensors.items())
    for agent, cause in (("options", "Add --freeze"), ("hq-learning", "not a chain of 8")):
        with pytest.raises(rlapps.UserError, match=cause):
            runner_for(TAXI, agent, origin=origin)
    with pytest.raises(rlapps.UserError, match="none of this task's lowest"):
        runner_for(TAXI, "maxq", origin=learn(TAXI, "optimum").policy, freeze=True)


@pytest.mark.parametrize("agent", ["options", "maxq"])
def test_frozen_subtasks_serve_a_new_goal(agent):
    origin, moved = trained(ROOMS, "options", 200_000).policy, {"goal": (10, 2)}
    run = learn(ROOMS, agent, 100_000, options=moved, origin=origin, freeze=True)
    assert run.policy.tensors["0.scores"][1:].tobytes() == origin.tensors["0.scores"][1:].tobytes()
    assert run.score > 0.8 * learn(ROOMS, "optimum", options=moved).score


def test_hq_learning_starts_afresh_and_resumes_across_that(tmp_path):
    with runner_for(MAZE, steps=5000, restart_steps=2000) as runner:
        assert runner.learner.advance(2000).steps == 2000
        assert runner.learner.policy().tensors["0.scores"].any()
        assert runner.learner.advance(1).steps == 2001
        assert not runner.learner.policy().tensors["0.scores"].any()
    resumed, whole = stopped_and_resumed(tmp_path, MAZE, None, 9000, restart_steps=2500)
    assert resumed == whole
