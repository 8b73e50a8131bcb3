"""A simulator in the user's own file, with their baselines, metrics, limits and wrappers."""

import hashlib
import json
import shutil
import threading
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv

import rlapps
from rlapps.errors import UserError
from rlapps.evaluation.scores import rivals_of
from rlapps.evaluation.survey import survey_of
from rlapps.tasks.scoring import TEST, Sample
from rlapps.training.own_tasks import task_of
from rlapps.training.setup import set_up
from rlapps.training.spelling import with_shorthands
from tests.training.shop import Rising, Shop, order_one

SOURCE = Path(__file__).with_name("shop.py")
TASK, ONE = "shop.py:Shop", "shop.py:order_one"


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path(shutil.copy(SOURCE, tmp_path))


def played(task, baseline, episodes=20, wrappers=(), options=None, **asked):
    setup = set_up(task_of(task, baseline, wrappers), with_shorthands(options, **asked), ())
    return next(rivals_of(setup.task, setup.problem, Sample(TEST, 0, episodes)))[1]


def test_a_key_of_info_is_reported_as_its_mean_its_sum_or_its_last_value():
    asked = ["order", "order:sum", "clock.day:last", "opening"]
    metrics = played(Shop, Rising, metrics=asked).metrics
    assert [metrics[k] for k in ("order", "order_sum", "clock.day", "opening")] == [3, 15, 5, 7]


def test_an_environment_goes_by_its_class_however_it_is_given():
    given = Shop, Shop(), partial(Shop, price=4), gymnasium.wrappers.TimeLimit(Shop(), 3)
    assert {task_of(each).id for each in given} == {"function:Shop"}


def broken(**methods):
    return type("Broken", (Shop,), methods)


def ending_after(steps, reward=None):
    def step(self, action):
        self.day += 1
        paid = action if reward is None else reward
        return np.float32([self.day % 2]), paid, False, self.day == steps, {}

    return broken(step=step)


@pytest.mark.parametrize(
    ("task", "warning"),
    [
        (ending_after(1200), ""),
        (ending_after(-1), "no episode ended in 2,500 random steps"),
        (ending_after(5, reward=0), "reward was 0 in all of 10,000"),
        (ending_after(5, reward=1), "same whatever the action"),
    ],
)
def test_random_play_shows_a_likely_fault_and_no_other(task, warning):
    warnings = survey_of(set_up(task_of(task), {}, ()).problem, 10_000).warnings
    assert [warning in each for each in warnings] == [True] * bool(warning)


def test_whatever_a_baseline_remembers_is_of_one_episode():
    orders = []

    def in_a_closure(observation):
        orders[:] = [*orders, 1] if observation[0] else [1]
        return len(orders)

    for baseline in (Rising, Rising(), in_a_closure):
        assert played(Shop, baseline, metrics="order").metrics["order"] == 3


def test_the_test_has_its_own_options_and_a_constructor_keeps_the_name_limit():
    free = played(Shop, lambda _: 9, options={"limit": 2}, eval_options={"price": 0})
    assert free.score.mean == -3 * 2 * 5


@pytest.mark.parametrize(
    "make", [lambda: Shop(price=0), lambda: SyncVectorEnv([lambda: Shop(price=0)] * 3)]
)
def test_an_environment_that_exists_already_keeps_what_it_was_made_with(make):
    assert played(make(), order_one).score.mean == -15


def test_every_member_of_a_vector_gets_episodes():
    members = SyncVectorEnv([lambda: Shop(0, limit=1), lambda: Shop(0, limit=2)])
    assert set(played(members, lambda _: 9).samples) == {-15, -30}


def test_a_natively_batched_vector_plays_as_its_single_form_does():
    vector = gymnasium.make_vec("CartPole-v1", 4, vectorization_mode="vector_entry_point")
    assert set(played(vector, lambda _: 0).samples) <= {8, 9, 10, 11}  # Pushed one way, it falls.


class Branches(gymnasium.vector.VectorEnv):
    """Natively batched: branch n earns n in its one day."""

    num_envs = 3
    single_observation_space = single_action_space = gymnasium.spaces.Discrete(3)
    observation_space = action_space = gymnasium.spaces.MultiDiscrete([3] * 3)

    def reset(self, *, seed=None, options=None):
        return np.arange(3), {}

    def step(self, actions):
        ended, branch = np.ones(3, bool), np.arange(3)
        return branch, branch * 1.0, ended, ~ended, {"branch": branch, "_branch": ended}


def test_every_lane_of_a_natively_batched_vector_gets_episodes():
    measured = played(Branches(), lambda _: 0, metrics="branch")
    assert set(measured.samples) == {0, 1, 2}
    assert measured.metrics["branch"] == measured.score.mean


def locked():
    env = Shop()
    env.lock = threading.Lock()
    return env


@pytest.mark.parametrize(
    ("task", "baseline", "asked", "message"),
    [
        (broken(reset=lambda self: 0), (), {}, "reset takes no seed"),
        (broken(reset=lambda self, **_: np.zeros(1)), (), {}, r"pair, \(observation, info\)"),
        (broken(step=lambda *_: ([0], 0, False, {})), (), {}, "returned 4 value.*Split done"),
        (
            broken(step=lambda *_: ([0, 0], 0, False, False, {})),
            (),
            {},
            r"shape \(2,\), not \(1,\)",
        ),
        (broken(step=lambda *_: ([0], None, False, False, {})), (), {}, "reward is None"),
        (broken(action_space=None), (), {}, "no action_space"),
        (broken(__init__=lambda self, city: None), (), {}, "--option city=VALUE"),
        (locked(), (), {}, "cannot be copied"),
        (Shop(), (), {"options": {"price": 1}}, "exists already"),
        (Shop, (), {"metrics": "orders"}, "Did you mean order"),
        (Shop, (), {"metrics": "order:median"}, "KEY:mean"),
        (Shop, (), {"metrics": "clock"}, "must be one number"),
        (Shop, (), {"limits": "order=3"}, "NAME<=NUMBER"),
        (Shop, lambda _: 10, {}, "action of baseline is 10"),
        (Shop, lambda seen: seen["stock"], {}, "The baseline baseline raised IndexError"),
        ("classic/cliff", (), {"limits": "order<=3"}, "--limit does not apply"),
    ],
)
def test_a_mistake_is_named(task, baseline, asked, message):
    with pytest.raises(UserError, match=message):
        played(task, baseline, **asked)


def test_a_learner_gives_up_profit_to_keep_a_limit_and_a_promotion_holds_it_to_that(home, shop):
    result = rlapps.train(TASK, "ppo", steps=30_000, baseline=ONE, limits="served>=0.62")
    # An order of q serves (q + 1) / 10 of the days. Free of the limit, the best is 3 or 4.
    assert 5.2 <= rlapps.evaluate("shop", TASK, metrics="order").metrics["order"] <= 7
    assert result.metrics["served"] >= 0.62 and not result.broken_limits
    with pytest.raises(UserError, match=r"served of 0\.\d+ breaks the limit of 0\.99"):
        rlapps.promote("shop", "production", TASK, limits="served>=0.99")


def test_a_run_records_its_code_and_only_the_user_can_have_it_loaded(cli, shop):
    Path("rules.py").write_text("def four(observation):\n    return 4\n")
    flags = "--wrapper shop.py:in_cents --baseline rules.py:four --agent random --json"
    result = cli("train", TASK, *flags.split()).json
    assert result["difference"]["baseline"] == "four"
    assert result["baselines"]["four"]["low"] < 100 * 5 * 3.0 < result["baselines"]["four"]["high"]
    recorded = rlapps.load_policy("shop").manifest.provenance.options["user_code"]
    assert hashlib.sha256(shop.read_bytes()).hexdigest() in [each["sha256"] for each in recorded]
    assert str(shop.parent) not in json.dumps(recorded)

    with pytest.raises(UserError, match=f"--task {TASK}"):
        rlapps.evaluate("shop")
    again = rlapps.evaluate("shop", TASK)  # Its wrapper is in that file, and its baseline is not.
    assert (again.score.mean, list(again.baselines)) == (result["score"]["mean"], ["random"])
    with pytest.raises(UserError, match=r"rules\.py:four, which is not at hand"):
        rlapps.promote("shop", "production", TASK)
    with pytest.raises(UserError, match="worse than four"):
        rlapps.promote("shop", "production", TASK, baseline="rules.py:four")
    assert "worse than four" in repr(rlapps.report("shop"))
    assert "than order_one" in repr(rlapps.report("shop", task=TASK, baseline=ONE))
    assert rlapps.evaluate("shop", TASK, baseline="shop:1").evaluation.lead[1].mean == 0
