import numpy as np
import pandas as pd
import pytest
import torch

import rlapps
from rlapps.agents.losses import cross_entropy_gradients, expectile_gradients
from rlapps.errors import UserError
from tests.harness import learn
from tests.logs.worlds import corridor, read, saved

SMALL = {"net_arch": [32], "batch_size": 64, "learning_rate": 0.01}


def test_the_gradients_are_autograds():
    scores, masks = (
        np.random.default_rng(0).normal(size=(2, 5)),
        np.array([[1, 1, 0, 1, 1]] * 2, bool),
    )
    actions, given = np.array([[1, 0], [0, 1]]), torch.tensor(scores, requires_grad=True)
    parts = given.masked_fill(torch.tensor(~masks), -torch.inf).split([3, 2], dim=1)
    sum(
        torch.nn.functional.cross_entropy(p, torch.tensor(a), reduction="sum")
        for p, a in zip(parts, actions.T, strict=True)
    ).backward()
    assert cross_entropy_gradients(scores, masks, actions, np.array([3, 2])) == pytest.approx(
        given.grad.numpy()
    )
    assert expectile_gradients(np.zeros(2), np.array([2.0, -2.0]), 0.9) == pytest.approx(
        [-1.8, 0.2]
    )


@pytest.mark.parametrize(
    ("agent", "settings", "expected"),
    [
        ("count-model", {}, 1),
        ("fitted-q", SMALL, 1),
        ("cql", SMALL, 1),
        ("iql", SMALL, 1),
        ("behaviour-cloning", SMALL, 0),
    ],
)
def test_all_but_cloning_do_better_than_a_poor_log(tmp_path, agent, settings, expected):
    """Going on is best everywhere, but the log mostly dawdles."""
    path = saved(corridor(3000, onward=0.35), tmp_path / "a.csv")
    policy = learn("logs/episodes", agent, 800, data=path, **settings).policy
    assert [policy.act(cell).action for cell in range(3)] == [expected] * 3


@pytest.mark.slow
@pytest.mark.parametrize(("agent", "best"), [("iql", 0.5), ("cql", 0.5), ("behaviour-cloning", 0)])
def test_continuous_doses_with_raw_features(tmp_path, agent, best):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "ward": rng.choice(["a", "b"], 3000),
            "age": rng.choice([30, 60, np.nan], 3000),
            "action": rng.uniform(0, 20, 3000),
        }
    )
    frame["reward"] = -((frame.action - np.where(frame.ward == "a", 15, 5)) ** 2)
    policy = learn(
        "logs/episodes",
        agent,
        700,
        data=saved(frame, tmp_path / "a.csv"),
        options={"one_step": True},
        **SMALL,
    ).policy
    doses = [policy.act({"ward": ward, "age": None}).action.item() for ward in "ab"]
    assert doses == pytest.approx([10 + 10 * best, 10 - 10 * best], abs=2)


def test_the_count_model_keeps_to_what_was_tried_often(tmp_path):
    rows = (
        [(0, "usual", 0.5)] * 20
        + [(0, "rare", 9.0)] * 2
        + [(0, "better", 0.7)] * 10
        + [(1, "usual", 0.0)] * 9
    )
    path = saved(pd.DataFrame(rows, columns=["state", "action", "reward"]), tmp_path / "a.csv")
    chosen = [
        learn("logs/episodes", data=path, options={"one_step": True}, min_count=n)
        .policy.act(0)
        .action
        for n in (5, 2)
    ]
    assert chosen == ["better", "rare"]


def test_an_agent_that_needs_a_simulator_says_what_fits(tmp_path):
    with pytest.raises(
        UserError, match=r"no simulator, and ppo cannot.*\n.*count-model, behaviour-cloning"
    ):
        learn("logs/episodes", "ppo", data=saved(corridor(30), tmp_path / "a.csv"))


@pytest.mark.slow
def test_sepsis_from_the_clinicians_recorded_episodes(tmp_path, home, cli):
    log = tmp_path / "clinicians.csv"
    cli("train", "therapy/sepsis", "--agent", "clinicians", "--name", "clinicians")
    cli("evaluate", "clinicians", "--record", log, "--episodes", 4000)
    assert len(read(log).starts) == 4000
    cli("train", "logs/episodes", "--data", log)
    result = cli("evaluate", "logs-episodes", "--task", "therapy/sepsis", "--json").json
    assert (
        result["exact"]
        and result["score"]["mean"] > result["baselines"]["clinicians"]["mean"] + 0.01
    )


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.jsonl"])
def test_a_recorded_log_replays_in_its_simulator(tmp_path, name):
    policy = learn("gym:Pendulum-v1", "random", options={"max_episode_steps": 6}).policy
    rlapps.evaluate(policy, episodes=20, record=tmp_path / name)
    log, rows = read(tmp_path / name), np.arange(120)
    (cosine, sine, speed), torque = log.observed(rows).T, log.taken(rows)[:, 0]
    # Gymnasium's own equations.
    assert log.rewards == pytest.approx(
        -(np.arctan2(sine, cosine) ** 2 + 0.1 * speed**2 + 0.001 * torque**2), abs=1e-4
    )
    assert log.arrivals(rows)[0][:, 2] == pytest.approx(
        speed + (15 * sine + 3 * torque) * 0.05, abs=1e-4
    )
    assert log.bootstraps.all() and log.actions == policy.actions


def test_a_recorded_log_keeps_infinite_bounds(tmp_path):
    policy = learn("gym:CartPole-v1", "random").policy
    rlapps.evaluate(policy, episodes=3, record=tmp_path / "a.csv")
    assert read(tmp_path / "a.csv").observations == policy.observations
