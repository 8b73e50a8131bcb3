import math

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import rlapps
from rlapps.cli.scores import evidence_in_words, print_scores
from rlapps.evaluation.gate import score_faults
from rlapps.evaluation.scores import evaluation_of, measure
from rlapps.policy.assembly import random_policy, table_policy
from rlapps.reports.parts import parts_of
from rlapps.reports.subjects import Scoring, subject_of
from rlapps.tasks.gym import gym_problem
from rlapps.tasks.scoring import TEST, Sample
from rlapps.training.own_tasks import task_of

PRICES = (3.0, -1.0, 4.0, -1.0, -5.0, 9.0)
FORESIGHT = [price > 0 for price in PRICES]  # It earns 16.


class Series(gymnasium.Env):
    """Action 1 earns the day's price, plus whatever `luck` adds."""

    observation_space, action_space = spaces.Discrete(len(PRICES)), spaces.Discrete(2)

    def __init__(self, luck=lambda env, action: 0.0):
        self.luck, self.resets = luck, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day, self.earned, self.resets = 0, 0.0, self.resets + 1
        return 0, {}

    def step(self, action):
        reward = action * PRICES[self.day] + self.luck(self, action)
        self.day, self.earned = self.day + 1, self.earned + reward
        return self.day % len(PRICES), reward, self.day == len(PRICES), False, {}


def plan(problem, actions):
    return table_policy(problem, np.eye(2)[np.array(actions, int)])


def evaluated(make, actions=FORESIGHT):
    problem = gym_problem(make)
    return evaluation_of(task_of(make), problem, plan(problem, actions), Sample(TEST, 0, 40))


def test_a_replayed_series_has_no_interval_even_for_random_play():
    result = evaluated(Series).as_json()
    assert result["one_scenario"] and "one scenario" in result["notes"][0]
    assert result["score"]["mean"] == 16
    assert result["baselines"]["random"]["mean"] == pytest.approx(sum(PRICES) / 2, abs=2.5)
    for estimate in (result["score"], result["baselines"]["random"], result["difference"]):
        assert (estimate["low"], estimate["high"]) == (-math.inf, math.inf)


@pytest.mark.parametrize(
    "luck",
    [
        pytest.param(lambda env, a: env.np_random.normal(), id="only the start is fixed"),
        pytest.param(lambda env, a: env.np_random.random() < 0.005, id="a rare event"),
        pytest.param(lambda env, a: (env.day == a == 1) * env.np_random.random(), id="avoided"),
        pytest.param(lambda env, a: (env.earned == 7) * env.np_random.random(), id="late"),
        pytest.param(lambda env, a: env.resets, id="it moves on by itself"),
    ],
)
def test_any_chance_in_the_simulator_makes_it_many_scenarios(luck):
    evaluation = evaluated(lambda: Series(luck))
    assert not evaluation.one_scenario and math.isfinite(evaluation.lead[1].low)


def test_returns_that_tie_are_not_one_scenario():
    problem = gym_problem(make := lambda: gymnasium.make("CartPole-v1", max_episode_steps=5))
    measured = measure(task_of(make), problem, random_policy(problem), Sample(TEST, 0, 30))
    assert measured.score == (5, 5, 5) and not measured.one_scenario


def test_the_gate_compares_single_returns_but_not_a_single_lucky_draw():
    problem, task = gym_problem(Series), task_of(Series)
    policies = plan(problem, FORESIGHT), plan(problem, [1] * 6), random_policy(problem)
    best, always, random = (measure(task, problem, p, Sample(TEST, 0, 1)) for p in policies)
    assert score_faults(task, best, always, "always") == []
    (fault,) = score_faults(task, always, best, "best")
    assert "worse than best by 7" in fault and "one scenario" in fault
    assert "inconclusive" in score_faults(task, random, always, "always")[0]


def test_nothing_says_that_one_scenario_is_held_out(home, capsys, tmp_path):
    result = rlapps.train(Series, "q-learning", steps=3000, name="series")
    print_scores(result)
    evidence = rlapps.promote("series:1", "production", Series).evidence
    verdict = parts_of([subject_of("series:1", Scoring())])[0].verdict
    assert verdict.headline == "series:1 is better than random on one scenario."
    assert evidence["score"]["low"] in (None, -math.inf)
    for words in (capsys.readouterr().out, evidence_in_words(evidence), str(verdict)):
        assert "one scenario" in words and "held" not in words and "95%" not in words
    rlapps.report("series:1", output=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "one scenario" in page and "held-out" not in page and "unknown" not in page
