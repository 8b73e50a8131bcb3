from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from scipy import stats

from rlapps.compiled.rng import seeds
from rlapps.evaluation import gate
from rlapps.evaluation.episodes import play
from rlapps.evaluation.scores import measure
from rlapps.plugin.descriptors import Limit, Score
from rlapps.policy.assembly import random_policy
from rlapps.stats.intervals import mean_of
from rlapps.tasks.scoring import TEST, Measurement, Sample
from tests.harness import learn, setup_of


def test_intervals_match_scipy():
    samples = np.random.default_rng(0).normal(size=12)
    assert mean_of(samples)[1:] == pytest.approx(
        stats.ttest_1samp(samples, 0).confidence_interval()
    )
    for wins in (0, 3, 10):
        expected = stats.binomtest(wins, 10).proportion_ci()
        assert mean_of((np.arange(10) < wins) * 1.0)[1:] == pytest.approx(expected)


def test_the_exact_score_is_what_gymnasium_itself_pays_within_its_time_limit():
    run, env, wins = (
        learn("gym:FrozenLake-v1", "value-iteration"),
        gymnasium.make("FrozenLake-v1"),
        0,
    )
    actions = [run.policy.act(state).action for state in range(16)]
    for episode in range(3000):
        state, done = env.reset(seed=episode)[0], False
        while not done:
            state, reward, terminated, truncated, _ = env.step(actions[state])
            wins, done = wins + reward, terminated or truncated
    interval = stats.binomtest(int(wins), 3000).proportion_ci(0.999)
    assert interval.low < run.score < interval.high < 14 / 17  # Which it would be with no limit.


def test_exact_and_sampled_scores_agree_for_a_mixed_policy_with_a_discount():
    setup = setup_of("classic/maze", size=5, discount=0.9)
    policy = random_policy(setup.problem)
    exact = measure(setup.task, setup.problem, policy, Sample(TEST, 0, 1))
    played = play(setup.problem, policy, seeds(20_000, 1))
    assert stats.ttest_1samp(played.returns, exact.score.mean).pvalue > 0.001
    assert stats.ttest_1samp(played.lengths, exact.metrics["episode_length"]).pvalue > 0.001


def test_an_episode_depends_on_its_seed_alone():
    run = learn("classic/mountain-car", "momentum")
    together = play(run.setup.problem, run.policy, seeds(10, 5)).returns
    in_waves = play(replace(run.setup.problem, batch_limit=3), run.policy, seeds(10, 5)).returns
    assert len(set(together)) > 1
    assert together.tolist() == in_waves.tolist()


def measured(samples, **metrics):
    return Measurement(mean_of(samples), metrics, samples)


@pytest.mark.parametrize("higher_is_better", [True, False])
@pytest.mark.parametrize(
    ("gain", "noise", "count", "verdict"),
    [
        (0.5, 0.1, 50, ""),
        (-0.1, 1, 50, ""),
        (-0.5, 0.1, 50, "worse"),
        (-2, 0.1, 50, "worse"),
        (0, 20, 50, "inconclusive"),
        (5, 0, 5, "at least 30"),
    ],
)
def test_the_gate_passes_only_when_a_loss_beyond_the_margin_is_ruled_out(
    higher_is_better, gain, noise, count, verdict
):
    task = replace(
        setup_of("classic/cliff").task, score=Score(higher_is_better=higher_is_better, margin=1)
    )
    # The scenarios differ far more than the policies do: only pairing can tell them apart.
    scenarios, luck = np.random.default_rng(0).normal(size=(2, count)) * [[100], [noise]]
    sign = 1 if higher_is_better else -1
    faults = gate.score_faults(
        task, measured(scenarios + sign * gain + luck - luck.mean()), measured(scenarios), "old"
    )
    assert len(faults) == bool(verdict)
    assert verdict in "".join(faults)


def test_a_broken_or_unmeasured_limit_is_a_fault():
    task = replace(setup_of("classic/cliff").task, limits=(Limit("lows", at_most=0.02),))
    assert gate.limit_faults(task, measured(np.ones(3), lows=0.02)) == []
    assert (
        "0.03 breaks the limit of 0.02"
        in gate.limit_faults(task, measured(np.ones(3), lows=0.03))[0]
    )
    assert "not measured" in gate.limit_faults(task, measured(np.ones(3)))[0]
