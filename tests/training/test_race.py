"""auto, time limits, stopping early, and what a run tells of itself."""

import signal
import tomllib
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rlapps
from rlapps.training.signals import Interrupted
from tests.training.shop import Shop, order_one

TASK = f"{Path(__file__).with_name('shop.py')}:Shop"


def contents(result):
    return rlapps.load_policy(result.policy).to_bytes()


def repeated(result, task):
    return rlapps.train(task, **tomllib.loads(result.config.read_text()))


def test_one_seed_gives_one_file_through_an_interruption_and_through_its_config(home, monkeypatch):
    monkeypatch.setattr("rlapps.training.budget._FIRST_RUNG_STEPS", 2000)
    runs = []

    def interrupt(progress):
        runs.append(progress.run)
        if len(runs) == 2:
            signal.raise_signal(signal.SIGINT)

    whole = rlapps.train(TASK, steps=20_000, validation_episodes=20)
    assert sum(bool(each["steps"]) for each in whole.race["entrants"]) > 1
    with pytest.raises(Interrupted):
        rlapps.train(TASK, steps=20_000, validation_episodes=20, callback=interrupt)
    assert contents(rlapps.resume(runs[0])) == contents(whole) == contents(repeated(whole, TASK))


def test_a_timed_run_can_be_repeated_without_its_clock(home):
    timed = rlapps.train(Shop, "ppo", seconds=4)
    assert contents(timed) == contents(repeated(timed, Shop))


def test_a_run_ends_at_the_environments_threshold_or_at_the_score_that_was_asked(home):
    easy = type("Easy", (Shop,), {"reward_threshold": 8})  # The best is 15, and random play 0.
    result = rlapps.train(easy)
    assert result.steps < 50_000 and result.score.mean > 8
    assert "threshold" in result.race["ended"] and not result.advice
    assert rlapps.load_policy(result.policy).act([0.0]).state is None
    assert rlapps.train(Shop, "q-learning", steps=200_000, stop_at=8).steps < 100_000


class Recall(Shop):
    """It pays for the parity of the day before's observation, which chance gets half the time."""

    action_space = gymnasium.spaces.Discrete(2)
    reward_threshold = 4.5

    def reset(self, *, seed=None, options=None):
        self.shown = [0, 0]
        return super().reset(seed=seed)

    def step(self, action):
        self.shown.append(self.np_random.integers(2))
        paid, over = float(action == self.shown[-3]), len(self.shown) == 7
        return np.float32(self.shown[-1:]), paid, over, False, {}


def test_auto_takes_memory_where_it_is_needed(home, monkeypatch):
    monkeypatch.setattr("rlapps.training.budget._FIRST_RUNG_STEPS", 6000)
    result = rlapps.train(Recall, validation_episodes=20)
    assert result.score.mean == 5
    assert rlapps.load_policy(result.policy).act([0.0], start=True).state is not None


def test_a_callback_sees_each_validation_and_may_stop_the_run(home, tmp_path):
    seen = []

    def watch(progress):
        seen.append(progress)
        return len(seen) < 2

    result = rlapps.train(
        Shop, "ppo", steps=40_960, baseline=lambda _: 4, callback=watch, tensorboard=tmp_path
    )
    assert [each.steps for each in seen] == result.curves.steps.tolist() == [2048, 4096]
    assert isinstance(seen[0], rlapps.TrainProgress)
    events = EventAccumulator(str(next(tmp_path.glob("*/ppo")))).Reload()
    written = [event.value for event in events.Scalars("eval/mean_reward")]
    assert written == pytest.approx([each.score for each in seen])
    assert "<td>baseline</td>" in result._repr_html_() and result.advice


def test_an_imitator_starts_with_its_teachers_score(home):
    result = rlapps.train(Shop, "ppo", steps=16, baseline=order_one, imitate=500, metrics="order")
    assert result.curves["validation/order"][0] == 1
