"""--from with --freeze, and --from a log."""

import json
from dataclasses import replace

import gymnasium
import numpy as np
import pandas as pd
import pytest

import rlapps
from rlapps.compiled.rng import seeds
from rlapps.logs.recording import write_log
from rlapps.policy.assembly import random_policy
from rlapps.training.origins import names_a_log, set_up_from
from rlapps.training.own_tasks import task_of
from tests.harness import learn, runner_for, setup_of, stopped_and_resumed
from tests.training.test_runs import interrupted

REPLAY = {"learning_starts": 50, "batch_size": 16}
ROLLOUTS = {"n_envs": 4, "n_steps": 25, "n_epochs": 2}


def recorded(path, task, episodes):
    problem = setup_of(task).problem
    write_log(problem, random_policy(problem), seeds(episodes, 7), path)
    return path


@pytest.fixture(scope="module")
def pole():
    return learn("classic/cartpole", "ppo", 500, net_arch=(6, 5)).policy


@pytest.fixture(scope="module")
def pole_log(tmp_path_factory):
    return recorded(tmp_path_factory.mktemp("logs") / "pole.csv", "classic/cartpole", 9)


@pytest.fixture(scope="module")
def cliff_log(tmp_path_factory):
    return recorded(tmp_path_factory.mktemp("logs") / "cliff.parquet", "classic/cliff", 200)


@pytest.mark.parametrize("freeze", [False, True])
def test_a_task_can_hold_out_what_a_policy_to_start_from_has_not_seen(freeze):
    setup = setup_of("classic/cliff")
    unseen, policy = replace(setup.problem), random_policy(setup.problem)
    task = replace(setup.task, problem_from=lambda options, data, origin: unseen)
    assert set_up_from(task, {}, (), policy, freeze)[0].problem is unseen


def assert_frozen(origin, runner, layers):
    after, before = runner.learner.policy(), origin.arrays_of("mlp")
    for name in (f"{kind}{i}" for i in range(layers) for kind in ("weight", "bias")):
        assert after.arrays_of("mlp")[name].tobytes() == before[name].tobytes()
    for name, array in origin.arrays_of("normalise").items():
        assert after.arrays_of("normalise")[name].tobytes() == array.tobytes()


@pytest.mark.parametrize("update", ["fused", "torch"])
@pytest.mark.parametrize(("agent", "settings"), [("ppo", ROLLOUTS), ("rainbow", REPLAY)])
def test_frozen_layers_stay_as_they_were_while_a_deeper_head_learns(pole, agent, settings, update):
    given = {"origin": pole, "freeze": True, "net_arch": (6, 5, 4), "update": update} | settings
    with runner_for("classic/cartpole", agent, 300, **given) as runner:
        head = runner.learner.policy().arrays_of("mlp")
        runner.learner.advance(300)
    assert_frozen(pole, runner, 2)
    learned = runner.learner.policy().arrays_of("mlp")
    assert all((learned[name] != head[name]).any() for name in ("weight2", "weight3"))
    assert runner.recipe.transfer == "representation"


def test_a_representation_moves_to_other_actions_but_all_weights_do_not():
    origin = learn("classic/mountain-car", "ppo", 100, net_arch=(5,), **ROLLOUTS).policy
    smooth = "gym:MountainCarContinuous-v0"
    with pytest.raises(rlapps.UserError, match=r"its actions are .* Add --freeze"):
        runner_for(smooth, "sac", origin=origin)
    with runner_for(smooth, "sac", 80, origin=origin, freeze=True, **REPLAY) as runner:
        runner.learner.advance(80)
    assert_frozen(origin, runner, 1)


@pytest.mark.parametrize(
    ("task", "agent", "settings", "cause"),
    [
        ("classic/mountain-car", "ppo", {}, "needs the same observations"),
        ("classic/cartpole", "ppo", {"net_arch": (6, 9)}, "tanh layers and a net_arch of 6,5"),
        ("classic/cartpole", "dqn", {"activation": "relu"}, "activation unset"),
        ("classic/cartpole", "ppo", {"frame_stack": 2}, "frame_stack"),
        ("classic/cartpole", "ppo", {"network": "lstm"}, "does not begin as that one"),
        ("classic/cartpole", "ppo", {"net_arch": ()}, "hidden layer"),
        ("classic/cartpole", "genetic", {}, "genetic cannot build on .* such as ppo"),
    ],
)
def test_a_representation_that_does_not_fit_is_refused(pole, task, agent, settings, cause):
    with pytest.raises(rlapps.UserError, match=cause):
        runner_for(task, agent, origin=pole, freeze=True, **settings)


def test_freezing_needs_a_policy(pole_log):
    for origin, cause in ((None, "Add --from POLICY"), (pole_log, "Leave --freeze out")):
        with pytest.raises(rlapps.UserError, match=cause):
            runner_for("classic/cartpole", "dqn", origin=origin, freeze=True)


def test_the_replay_gives_back_exactly_the_logged_steps(pole_log):
    rows = pd.read_csv(pole_log, float_precision="round_trip")
    seen = [tuple(np.float32(json.loads(cell))) for cell in rows.observation]
    logged = {
        here: (action, 0.0 if over else 0.5, None if over else there)
        for here, there, action, over in zip(
            seen, [*seen[1:], None], rows.action, rows.terminated, strict=True
        )
    }
    given = {"origin": pole_log, "n_steps": 1, "gamma": 0.5, "batch_size": 4096}
    with runner_for("classic/cartpole", "dqn", 10, **given) as runner:
        runner.learner.sample()
    batch = runner.learner.samples
    drawn = {
        tuple(np.float32(here)): (
            action[0],
            discount,
            tuple(np.float32(there)) if discount else None,
        )
        for here, action, discount, there in zip(
            batch.observations, batch.actions, batch.discounts, batch.next_observations, strict=True
        )
    }
    assert drawn == logged
    assert runner.learner.inputs.moments.mean == pytest.approx(np.mean(seen, axis=0), abs=1e-6)


def test_logged_torques_reach_the_replay_on_its_own_scale(tmp_path):
    path = tmp_path / "torques.jsonl"
    steps = [{"episode": 0, "observation": [1, 0, 0], "action": [a], "reward": 0} for a in (-2, 1)]
    path.write_text("".join(json.dumps(step) + "\n" for step in steps))
    with runner_for("gym:Pendulum-v1", "td3", 10, origin=path) as runner:
        buffer = runner.learner.buffer
    assert buffer.actions[buffer.live, 0].tolist() == [-1, 0.5]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "settings"),
    [("q-learning", {"replay_steps": 4000, "learning_rate": 1}), ("prioritized-sweeping", {})],
)
def test_a_random_walks_log_teaches_the_cliff_in_a_few_steps(cliff_log, agent, settings):
    assert learn("classic/cliff", agent, 100, origin=cliff_log, **settings).score == -13
    assert learn("classic/cliff", agent, 100, **settings).score < -13


def test_a_users_table_is_read_by_its_own_headings(tmp_path, caplog):
    path = tmp_path / "walks.csv"
    path.write_text(
        "Walk;Cell;Step taken;Reward;next_Cell;done;timeout\n"
        "a;36;Up;-1;24;0;0\na;24;right;-1;25;0;1\nb;35;down;-1;47;1;0\n"
    )
    columns = {"columns": {"episode": "Walk", "action": "Step taken"}}
    given = {"origin": path, "options": columns, "gamma": 0.9}
    with runner_for("classic/cliff", "q-learning", 5, **given) as runner:
        store = runner.learner.train_state.store
    assert store.observations[:3, 0].tolist() == [36, 24, 35]
    assert store.actions[:3].tolist() == [0, 1, 2]
    assert store.discounts[:3].tolist() == [0.9, 0.9, 0]  # A time limit is no ending.
    assert store.next_observations[:2, 0].tolist() == [24, 25]
    with runner_for("classic/cliff", "q-learning", 5, buffer_size=2, **given) as runner:
        assert runner.learner.train_state.store.observations[:, 0].tolist() == [24, 35]
    assert "latest 2 of the log's 3 steps" in caplog.text


@pytest.mark.parametrize(
    ("task", "agent", "settings", "cause"),
    [
        ("classic/maze", "q-learning", {}, "0 to 47, not .* 399. Give a log of this task"),
        ("classic/cliff", "ppo", {}, "no replay to fill. Use one that has"),
        ("classic/cliff", "monte-carlo", {}, "no replay to fill"),
        ("classic/cliff", "sarsa", {"replay_steps": 0}, "would never be read"),
    ],
)
def test_a_log_that_cannot_be_replayed_is_refused(cliff_log, task, agent, settings, cause):
    with pytest.raises(rlapps.UserError, match=cause):
        runner_for(task, agent, origin=cliff_log, **settings)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cell,action,reward\n36,0,-1\n24,1,-1\n", "--column episode=NAME"),
        ("episode,cell,action,reward\n1,36,0,-1\n1,99,1,-1\n", "line 3.*from 0 to 47"),
        ('episode,observation,action,reward\n1,"[3, 4]",0,-1\n', "have 2 values, not 1"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(tmp_path, text, cause):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(rlapps.UserError, match=cause):
        runner_for("classic/cliff", "q-learning", origin=tmp_path / "log.csv")


def replayed(path, text, task, **options):
    path.write_text(text)
    return set_up_from(task_of(task), options, (), path)[1].steps


@pytest.mark.parametrize(("last_reward", "endings"), [(-1, [0, 0, 0, 1]), (50, [0, 0, 1, 0, 1])])
def test_an_episode_as_long_as_the_time_limit_ends_only_if_it_pays_out(
    tmp_path, last_reward, endings
):
    text = "episode,cell,action,reward,done\n"
    text += f"a,0,0,-1,0\na,1,0,-1,0\na,2,0,{last_reward},1\nb,3,0,-1,0\nb,4,0,-1,1\n"
    steps = replayed(tmp_path / "a.csv", text, "gym:CliffWalking-v1", max_episode_steps=3)
    assert steps.terminated.tolist() == endings
    assert steps.next_observations[:2, 0].tolist() == [1, 2]


def test_a_table_of_transitions_needs_no_episodes_if_it_says_that_none_ended(tmp_path):
    text = "cell,action,reward,next_cell,done\n1,3,-1,0,0\n30,1,-1,31,0\n31,1,-1,32,0\n"
    steps = replayed(tmp_path / "a.csv", text, "classic/cliff")
    assert steps.next_observations[:, 0].tolist() == [0, 31, 32]
    assert (steps.terminated.tolist(), steps.breaks.tolist()) == ([0, 0, 0], [1, 0, 1])


def test_a_step_is_left_out_if_the_actions_that_could_follow_it_are_unknown(tmp_path):
    def masked():
        env = gymnasium.make("Taxi-v4")
        return gymnasium.wrappers.TransformReward(env, float)  # So that its table is not used.

    step = {"episode": 0, "action": 0, "reward": -1, "mask": [1] * 6}
    steps = [{"observation": 1}, {"observation": 2, "truncated": True, "final_observation": 3}]
    text = "".join(json.dumps(step | more) + "\n" for more in steps)
    assert replayed(tmp_path / "a.jsonl", text, masked).observations.tolist() == [[1]]


def test_what_named_a_policy_still_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pole").mkdir()
    for name in ("saved", "steps.CSV"):
        (tmp_path / name).touch()
    assert not any(map(names_a_log, ["log:3", "log", "pole", "saved", "a.csv", "x.safetensors"]))
    assert all(map(names_a_log, ["log:pole", "steps.CSV", "gone/steps.parquet"]))


def test_both_kinds_resume_bit_for_bit(tmp_path, pole, pole_log):
    for agent, given in (
        ("ppo", {"origin": pole, "freeze": True} | ROLLOUTS),
        ("rainbow", {"origin": pole, "freeze": True, "n_quantiles": 3} | REPLAY),
        ("dqn", {"origin": pole_log, "net_arch": (4,)} | REPLAY),
    ):
        resumed, whole = stopped_and_resumed(tmp_path, "classic/cartpole", agent, 600, **given)
        assert resumed == whole


@pytest.mark.slow
def test_a_run_records_its_log_and_resumes_without_it(cli, home, tmp_path):
    log = recorded(tmp_path / "walks.csv", "classic/cliff", 3)
    whole = cli("train", "classic/cliff", "--steps", 5000, "--from", log, "--json").json
    run = interrupted(cli, "classic/cliff", steps=5000, start_from=log)
    log.unlink()
    resumed = rlapps.load_policy(rlapps.resume(run).policy)
    assert resumed.to_bytes() == rlapps.load_policy(whole["policy"]).to_bytes()
    trained = resumed.manifest.provenance
    assert (trained.origin.name, trained.transfer) == ("walks.csv", "experience")
