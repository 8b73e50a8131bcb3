"""Ranges, the sampler and the stopping rule, with no process and no registry."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlapps.plugin.descriptors import Range, Score
from rlapps.plugin.host import host
from rlapps.policy.assembly import random_policy
from rlapps.sweeps.planning import entries_of
from rlapps.sweeps.pruning import is_behind, median_curve
from rlapps.sweeps.ranges import checked_span, in_words
from rlapps.sweeps.records import History, Outcome, Trial
from rlapps.sweeps.results import Standings
from rlapps.sweeps.search import propose
from rlapps.tasks.dataset import LOG
from rlapps.tasks.scoring import VALIDATION, Sample
from rlapps.training.budget import Request
from rlapps.training.runner import Point
from rlapps.training.spelling import spelled, value_of
from tests.harness import ROOT, learn, setup_of
from tests.logs.worlds import clicks


def test_every_declared_range_names_a_setting_and_stays_within_what_it_allows(cli):
    untuned = {id for id, agent in host().agents.items() if not agent.ranges}
    assert not untuned & {
        "ppo",
        "dqn",
        "sac",
        "q-learning",
        "linucb",
        "iql",
        "alphazero",
        "storage-values",
    }
    for agent in host().agents.values():
        for name, declared in agent.ranges.items():
            span = checked_span(agent, name, declared)
            assert checked_span(agent, name, in_words(span)) == span, (agent.id, name)
    assert cli("describe", "ppo", "--json").json["ranges"]["learning_rate"] == "0.0001..0.01:log"


@pytest.mark.parametrize(
    ("name", "given", "span"),
    [
        ("gae_lambda", "0..1", Range(0.0, 1.0)),
        ("n_epochs", "2 .. 1e1:log", Range(2, 10, log=True)),
        ("log_std_init", "-2..-.5", Range(-2.0, -0.5)),
        ("activation", "tanh, relu", ("tanh", "relu")),
        ("net_arch", [32, [64, 64]], ([32], [64, 64])),
        ("gamma", "0.9,none", (0.9, None)),
        ("gamma", [0.9, "none"], (0.9, None)),
        ("gamma", [0.9], (0.9,)),
        ("net_arch", [[64, 64]], ([64, 64],)),
    ],
)
def test_a_range_takes_the_type_of_its_setting(name, given, span):
    ppo = host().agents["ppo"]
    assert repr(checked_span(ppo, name, given)) == repr(span)
    assert checked_span(ppo, name, in_words(span)) == span


@given(
    st.recursive(
        st.none()
        | st.booleans()
        | st.integers()
        | st.floats(allow_nan=False)
        | st.text()
        | st.sampled_from(["none", "1,2", " a", "True", "1e3"]),
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
        max_leaves=3,
    )
)
def test_any_value_can_be_typed(value):
    assert value_of(spelled(value)) == value


def searched(ranges, count, judge, seed=0, score=Score(), **settings):  # noqa: B008
    request = Request(seed=seed, settings=settings)
    setup = setup_of("classic/mountain-car")
    (entry,) = entries_of(setup, None, ["sarsa"], tuning=True, ranges=ranges, request=request)
    trials = []
    while len(trials) < count and (
        tuned := propose(score, host().agents["sarsa"], entry, trials, count)
    ):
        trials.append(
            Trial(
                number=len(trials),
                stage="search",
                entry=0,
                seed=0,
                tuned=tuned,
                outcome=judge(tuned),
            )
        )
    return entry, [trial.tuned for trial in trials]


def scored(value, **more):
    return Outcome(status="finished", validation={"validation": value, **more})


def test_the_sampler_closes_in_on_the_least_cost_that_keeps_the_limit_and_does_not_fail():
    def judge(tuned):
        x = tuned["trace_decay"]
        return Outcome(status="failed") if x < 0.2 else scored(x, beyond_limits=max(0.5 - x, 0))

    cost = replace(Score(), higher_is_better=False)
    entry, tried = searched({}, 40, judge, score=cost, epsilon=0.1, learning_rate=0.5)
    late = np.array([tuned["trace_decay"] for tuned in tried[20:]])
    assert np.mean(abs(late - 0.55) < 0.1) > 0.5  # By chance, it would be a fifth.
    assert entry.plan.recipe.settings["learning_rate_final"] is None


def test_tuning_a_rate_keeps_the_tasks_schedule_for_it():
    entry, (tuned,) = searched({}, 1, lambda tuned: scored(0))
    assert (entry.plan.recipe.settings | tuned)["learning_rate_final"] == 0.0


def test_a_small_range_is_tried_once_over_without_what_the_agent_refuses():
    ranges = {"exploration": "epsilon-greedy,boltzmann", "temperature": [1, 2]}
    _, tried = searched(
        ranges, 9, lambda tuned: scored(0), epsilon=0, learning_rate=0.5, trace_decay=0
    )
    assert sorted(tuple(tuned.values()) for tuned in tried) == [("boltzmann", 1), ("boltzmann", 2)]


def test_a_trial_is_stopped_behind_the_median_once_it_has_had_its_start():
    def curve(*scores, **more):
        return [
            Point(steps=5 * n, time=0, metrics={"validation": s, **more})
            for n, s in enumerate(scores, 1)
        ]

    rivals, score = [curve(*[level] * 20) for level in (1, 2, 9)], Score()
    assert median_curve(score, rivals[:2], 100) == {}
    medians = median_curve(score, rivals, 100)
    assert not is_behind(score, curve(*[0] * 5), 100, medians)
    assert is_behind(score, curve(*[1.9] * 6), 100, medians)
    assert not is_behind(score, curve(2, *[0] * 9), 100, medians)
    assert is_behind(score, curve(*[99] * 6, beyond_limits=0.1), 100, medians)


def standings_of(score, *validations):
    """Of as many contenders, with a seed each."""
    stored = History.model_validate_json((ROOT / "tests/sweeps/format-1.json").read_bytes())
    stored.trials = [
        Trial(number=n, stage="compare", entry=0, seed=1, found_by=n, outcome=outcome)
        for n, validation in enumerate(validations)
        for outcome in [Outcome(status="finished", validation=validation)]
    ]
    standings = Standings.of(score, stored, [])
    return [each.trials[0].number for each in standings.contenders], standings.grounds


def test_one_agents_hypervolume_is_not_ranked_against_anothers_return():
    run = learn("classic/deep-sea-treasure", "random")
    score, point = run.setup.task.score, run.standing.best.metrics
    smaller = dict.fromkeys(["validation", "merit"], point["validation"] - 1)
    assert point["weighted_return"] < smaller["merit"]
    assert standings_of(score, smaller, point) == ([1, 0], "")
    richer = {"validation": 0, "weighted_return": point["weighted_return"] + 1}
    assert standings_of(score, point, richer) == ([1, 0], ", by its return at the task's weights")


def test_a_tie_is_not_called_a_win():
    order, grounds = standings_of(Score(), {"validation": 1}, {"validation": 1})
    assert (order, grounds[:10]) == ([0, 1], ", in a tie")


def test_on_a_log_the_choice_is_made_on_rows_that_training_has_not_seen(tmp_path):
    table = clicks(1000)
    table.to_csv(tmp_path / "log.csv", index=False)
    whole = setup_of("ads/targeting", [tmp_path / "log.csv"]).problem
    tuning = whole.to_tune(whole)
    assert (len(whole.offers[LOG]), len(tuning.offers[LOG])) == (800, 640)
    policy = random_policy(tuning)
    assert len(tuning.judge(policy, Sample(VALIDATION, 0, 1)).samples) == 160
