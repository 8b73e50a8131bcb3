import json
import os

import gymnasium
import numpy as np
import onnxruntime
import pandas as pd
import pytest

import rlapps
from rlapps import UserError
from rlapps.data import data_path
from rlapps.evaluation.front_plot import front_picture
from rlapps.evaluation.scores import evaluation_of, measure
from rlapps.policy.onnx_export import to_onnx
from rlapps.tasks.scoring import TEST, VALIDATION, Sample
from tests.harness import learn, runner_for, serving, setup_of, stopped_and_resumed
from tests.objectives.worlds import Orchard, Web

SEA, THEIRS = "classic/deep-sea-treasure", "mo_gymnasium:deep-sea-treasure-concave-v0"
# From Vamplew et al. (2011).
TREASURES, TIMES = (1, 2, 3, 5, 8, 16, 24, 50, 74, 124), (1, 3, 5, 7, 8, 9, 13, 14, 17, 19)
FRONT = [(treasure, -time) for treasure, time in zip(TREASURES, TIMES, strict=True)]
BRIEF = {"max_episode_steps": 30}

pytestmark = pytest.mark.filterwarnings("ignore:.*precision lowered")


@pytest.fixture(scope="module")
def run():
    return learn(SEA, steps=4000)


def dive(decide):
    """`decide(step, observation, state)` gives an action and a state, on MO-Gymnasium's sea."""
    env = gymnasium.make(THEIRS, disable_env_checker=True)
    seen, total, state = env.reset()[0], np.zeros(2), None
    for step in range(100):
        action, state = decide(step, seen.tolist(), state)
        seen, reward, ended, *_ = env.step(action)
        total += reward
        if ended:
            break
    return tuple(total)


def asking(policy, options):
    def decide(step, seen, state):
        return policy.act(seen, state=state, start=not step, options=options(step))[::2]

    return dive(decide)


def front_after(steps, world, options=None, **settings):
    with runner_for(world, "pareto-q", steps, options=options, **settings) as runner:
        runner.learner.advance(steps)
        setup, policy = runner.setup, runner.learner.policy()
    revised = measure(setup.task, setup.problem, policy, Sample(VALIDATION, 0, 2)).revised
    assert to_onnx(revised)  # It is checked against the policy.
    return [point.values for point in revised.manifest.trade_off.front]


def test_the_sea_is_mo_gymnasiums_step_for_step():
    envs = [setup_of(task).problem.env(8) for task in (SEA, f"gym:{THEIRS}")]
    ours, theirs = (env.reset(np.arange(8, dtype=np.uint64)) for env in envs)
    rng, found = np.random.default_rng(0), set()
    for step in range(1500):
        probs = [0.1, 0.3, 0.1, 0.5] if step % 300 > 110 else [0.4, 0.1, 0.1, 0.4]
        actions = rng.choice(4, (8, 1), p=probs).astype(float)
        for env in envs:
            env.step(actions)
        assert all(map(np.array_equal, ours, theirs))
        found |= set(ours.measures[:, 0])
    assert found == {0, *TREASURES}


def test_it_finds_all_ten_treasures(run):
    result = evaluation_of(run.setup.task, run.setup.problem, run.policy, Sample(TEST, 0, 30))
    told = result.as_json()
    assert told["one_scenario"] and told["score"]["mean"] == 1155
    assert [*map(tuple, told["front"]["points"])] == FRONT
    assert told["baselines"]["weighted-sums"]["mean"] == 1 * 24 + 123 * 6
    assert front_picture(result, "it").axes[0].lines[0].get_xdata().tolist() == [*TREASURES]


@pytest.mark.parametrize(
    ("options", "point"),
    [
        *(({"point": place}, point) for place, point in enumerate(FRONT)),
        ({"point": {"time": -14, "treasure": 48}}, (50, -14)),
        ({"weights": [1, 10]}, (1, -1)),
        ({"weights": {"time": 1, "treasure": 1}}, (124, -19)),
        ({}, (124, -19)),
    ],
)
def test_a_request_gets_the_point_that_it_asks_for(run, options, point):
    assert asking(run.policy, lambda step: options) == point


def test_a_point_that_changes_on_the_way_counts_from_the_episodes_start(run):
    assert asking(run.policy, lambda step: {"point": 9 if step < 3 else 7}) == (50, -14)


def test_it_makes_up_for_an_action_that_it_did_not_choose(run):
    policy = run.policy.with_options({"point": 2})
    _, states = policy.scores(np.zeros((1, 2)), policy.initial_states(1))
    policy.remember(states, np.array([[1.0]]))  # Down, to the first treasure.
    assert policy.scores(np.zeros((1, 2)), states)[1][0, :2].tolist() == [1, -1]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"options": {"weights": [1]}}, "a finite number for each of treasure, time"),
        ({"options": {"weights": [1, np.nan]}}, "a finite number"),
        ({"options": {"weights": [True, 1]}}, "a finite number"),
        ({"options": {"weights": [1, -1]}}, "no weight may be negative"),
        ({"options": {"weights": [0, 0]}}, "one must be above 0"),
        ({"options": {"weights": {"tresure": 1, "time": 1}}}, "Did you mean treasure"),
        ({"options": {"weights": {"time": 1}}}, "lacks treasure"),
        ({"options": {"point": 10}}, "from 0 to 9"),
        ({"options": {"point": True}}, "from 0 to 9"),
        ({"options": {"point": 1, "weights": [1, 1]}}, "exclude each other"),
        ({"options": {"weight": [1, 1]}}, "Did you mean weights"),
        ({"options": [1, 1]}, "must be an object"),
        ({"state": [0, 0, 1, 10**6], "start": False}, "last reply's state"),
    ],
)
def test_a_bad_request_names_its_fault(run, request_, message):
    with pytest.raises(UserError, match=message):
        run.policy.act([0, 0], **{"start": True} | request_)


def test_an_export_follows_the_point_that_it_was_given(run, cli, tmp_path):
    run.policy.save(tmp_path / "all.safetensors")
    cli(
        "export",
        tmp_path / "all.safetensors",
        "-o",
        tmp_path / "1.safetensors",
        "--option",
        "point=6",
    )
    fixed = rlapps.load_policy(tmp_path / "1.safetensors")
    session = onnxruntime.InferenceSession(to_onnx(fixed))

    def decide(step, seen, state):
        feed = {
            "observation": np.float32([seen]),
            "state": state if step else np.zeros((1, 4), "f4"),
        }
        action, _, state = session.run(None, feed)
        return int(action[0]), state

    assert dive(decide) == asking(fixed, lambda step: None) == (24, -13)


def test_a_recorded_log_is_of_the_trade_off_that_is_scored(run, tmp_path):
    hurried, path = {"objective_weights": [1, 10]}, tmp_path / "dives.csv"
    result = rlapps.evaluate(run.policy, episodes=2, options=hurried, record=path)
    assert result.metrics["treasure"] == 1
    assert pd.read_csv(path)["reward"].tolist() == [1 - 10] * 2


@pytest.mark.parametrize("layout", range(6))
def test_it_finds_every_undominated_way_through_a_web(layout):
    totals = np.array([*Web(layout).totals()])
    best = [tuple(t) for t in totals if (totals >= t).all(axis=1).sum() == 1]
    assert front_after(400, Web, {"layout": layout} | BRIEF) == sorted(best)


def test_a_thinned_front_keeps_each_objectives_best():
    front, totals = front_after(400, Web, BRIEF, points=3), np.array([*Web().totals()])
    assert len(front) <= 3
    assert np.max(front, axis=0).tolist() == totals.max(axis=0).tolist()


def test_it_plans_up_to_a_time_limit_where_nothing_ends_an_episode():
    assert front_after(200, Orchard) == [(0, 3), (1, 2), (2, 1), (5, 0)]


def test_it_says_when_moves_or_starts_are_uncertain_or_states_too_many(caplog):
    front_after(200, Orchard, {"slip": 0.2})
    assert "conditioned-ppo allows for chance" in caplog.text
    assert "begun with different" not in caplog.text
    front_after(200, Orchard, {"starts": 2})
    assert "begun with different" in caplog.text
    with pytest.raises(UserError, match="over 2 different observations"):
        front_after(200, Orchard, max_states=2)


def test_it_resumes_bit_for_bit(tmp_path):
    resumed, whole = stopped_and_resumed(tmp_path, SEA, steps=200)
    assert resumed == whole


@pytest.mark.slow
def test_a_server_lists_the_front_follows_a_point_and_logs_it(run, home, tmp_path):
    run.policy.save(path := tmp_path / "sea.safetensors")
    with serving(path, "--log-decisions", env=os.environ) as client:
        told = client.get("/v1/policies/sea").json()
        assert [tuple(point["values"]) for point in told["trade_off"]["front"]] == FRONT

        def decide(step, seen, state):
            body = {"observation": seen, "state": state, "start": not step, "options": {"point": 4}}
            reply = client.post("/v1/policies/sea/act", json=body).json()
            return reply["action"], reply["state"]

        assert dive(decide) == (8, -8)
        batch = {"observations": [[0, 0]], "start": True, "options": {"weights": [0, 1]}}
        assert client.post("/v1/policies/sea/act", json=batch).json()["actions"] == [1]
        assert client.post("/v1/policies/sea/act", json=told["example"]).is_success
        assert '"point"' in client.get("/openapi.json").text
    logged = [*map(json.loads, pd.read_parquet(data_path("log:sea"))["options"])]
    assert logged == [{"point": 4}] * 8 + [batch["options"], told["example"]["options"]]
