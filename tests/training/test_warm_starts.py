import pytest

import rlapps
from tests.harness import learn, runner_for
from tests.training.test_runs import interrupted


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "agent", "settings"),
    [
        ("classic/cartpole", "ppo", {"net_arch": (7,), "frame_stack": 2}),
        ("classic/cartpole", "rainbow", {"n_quantiles": 5}),
        ("classic/cartpole", "genetic", {}),
        ("robotics/pendulum", "td3", {}),
        ("classic/mountain-car", "sarsa", {"resolution": 5}),
        ("classic/cliff", "double-q", {}),
    ],
)
def test_a_run_begins_as_exactly_the_policy_that_it_starts_from(task, agent, settings):
    origin = learn(task, agent, 1500, **settings).policy
    with runner_for(task, seed=9, origin=origin) as runner:
        assert runner.agent.id == agent
        begun = runner.learner.policy()
    assert {k: v.tolist() for k, v in begun.tensors.items()} == {
        k: v.tolist() for k, v in origin.tensors.items()
    }


def test_another_agent_can_take_over_and_never_ends_below_its_start():
    rule = learn("classic/cartpole", "controller").policy
    assert (
        learn("classic/cartpole", "ppo", 2000, origin=rule, net_arch=(), learning_rate=30).score
        == 500
    )
    assert (
        learn("classic/cliff", "sarsa", 10, origin=learn("classic/cliff", "optimum").policy).score
        == -13
    )


@pytest.mark.parametrize(
    ("task", "agent", "settings", "cause"),
    [
        ("classic/mountain-car", "ppo", {}, "its observations are"),
        (
            "classic/cartpole",
            "ppo",
            {"net_arch": 8},
            "weights 4x32, 32x32, 32x2, and this agent's has 4x8, 8x2",
        ),
        ("classic/cartpole", "ppo", {"activation": "relu"}, "activation"),
        ("classic/cartpole", "sarsa", {}, "this agent's features"),
        ("classic/cartpole", "controller", {}, "does not start from"),
    ],
)
def test_a_policy_that_does_not_fit_is_refused(task, agent, settings, cause):
    with pytest.raises(rlapps.UserError, match=cause):
        runner_for(task, agent, origin=learn("classic/cartpole", steps=500).policy, **settings)


def test_the_origin_is_recorded_and_a_resume_does_not_need_it_again(cli, home):
    cli("train", "classic/cartpole", "--steps", 1000)
    whole = cli(
        "train", "classic/cartpole", "--steps", 5000, "--from", "classic-cartpole:1", "--json"
    ).json
    run = interrupted(cli, "classic/cartpole", steps=5000, start_from="classic-cartpole:1")
    cli("delete", "classic-cartpole:1")
    resumed = rlapps.load_policy(rlapps.resume(run).policy)
    assert resumed.to_bytes() == rlapps.load_policy(whole["policy"]).to_bytes()
    assert resumed.manifest.provenance.origin.name == "classic-cartpole:1"
