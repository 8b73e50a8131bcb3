import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.signal import lfilter

from rlapps.api import Job, random_policy, seeds
from rlapps.api.scoring import TEST, VALIDATION, Sample, measurement, steps_of
from rlapps_trading import TRAIT
from rlapps_trading.backtest import backtest, on_test
from rlapps_trading.baselines import buy_and_hold, volatility_target
from rlapps_trading.fitting import BUY_AND_HOLD, excess_returns, loss, past_of
from rlapps_trading.options import Options, WalkForwardSettings
from rlapps_trading.problem import problem
from rlapps_trading.walk_forward import WalkForward

SAMPLE = Sample(TEST, 0, 1)


def returns_with(momentum, seed=0, count=1600):
    return 3e-4 + lfilter([1], [1, -momentum], np.random.default_rng(seed).normal(0, 0.01, count))


def lead(built, policy):
    ours, theirs = (built.judge(p, SAMPLE).samples for p in (policy, buy_and_hold(built)))
    return measurement(ours - theirs, {}).score


def test_it_learns_a_planted_signal(trained):
    built, policy = trained(returns_with(0.25))
    assert lead(built, policy).low > 0
    assert "cannot tell" not in built.explain(policy)
    newest = policy.arrays_of("trading-folds")["models"][-1]
    assert newest[0] == abs(newest[:-2]).max()  # The weight of the last return.
    lines = built.pictures(policy, SAMPLE)["equity"].axes[0].lines
    assert lines[0].get_ydata()[-1] > lines[1].get_ydata()[-1]


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_nothing_in_a_random_walk_and_says_so(trained, seed):
    built, policy = trained(returns_with(0, seed))
    assert lead(built, policy).low <= 0
    words = built.explain(policy)
    assert "cannot tell the policy from buy-and-hold" in words or "test, the policy is buy" in words


def test_another_future_changes_no_earlier_decision_or_model(trained):
    returns = returns_with(0.25)
    built, policy = trained(returns)
    market, folds = built.offers[TRAIT], policy.arrays_of("trading-folds")
    # The very next return after a refit is the one that an error of one would let in.
    change = int(np.searchsorted(market.prices.days, folds["starts"][-3]))
    other, changed = trained(np.append(returns[:change], -2 * returns[change:]))
    models = changed.arrays_of("trading-folds")["models"]
    assert (models[:-2] == folds["models"][:-2]).all() and (models[-3] != BUY_AND_HOLD).any()
    assert (models[-2] != folds["models"][-2]).any()
    ours, theirs = (
        on_test(market, policy).exposures,
        on_test(other.offers[TRAIT], changed).exposures,
    )
    same = change - market.test + 1
    assert same > 200 and (ours[:same] == theirs[:same]).all() and (ours != theirs).any()


def test_other_agents_train_and_validate_only_before_the_test(export):
    returns = returns_with(0, count=600)
    built = problem(Options(), [export(returns)])
    other = problem(Options(), [export(np.append(returns[:300], -returns[300:]))])
    validation = Sample(VALIDATION, 0, 1)
    ours, theirs = (p.judge(volatility_target(p), validation) for p in (built, other))
    assert ours.score == theirs.score
    market = built.offers[TRAIT]
    for step in steps_of(built, random_policy(built), seeds(500, 0)):
        arrived = step.env.frame.final_observations[:, 0].max()
    assert arrived == market.prices.days[market.validation] < market.prices.days[300]


def test_fitting_follows_the_true_gradient_of_what_the_policy_earns(trained):
    built, policy = trained(
        returns_with(0.25, count=800), cost_bp=20, cash_rate=0.03, min_exposure=-1
    )
    market, model = built.offers[TRAIT], np.array([0.3, -0.2, 0.1, 0.2, 0, 0.1, -0.1, 0.4, 0.15])
    past = past_of(market, 800)
    numeric = approx_fprime(model, lambda x: loss(x, past, 2.0, 261)[0], 1e-8)
    assert loss(model, past, 2.0, 261)[1] == pytest.approx(numeric, abs=1e-4)
    policy.arrays_of("trading-folds")["models"][:] = model
    traded = backtest(market, policy, market.warm_up, 800)
    assert excess_returns(past, model) == pytest.approx(traded.excess)


def test_a_restored_learner_ends_with_the_same_bytes(trained):
    built, expected = trained(returns_with(0.25))
    first, second = (WalkForward(Job(built, 100, 0), WalkForwardSettings()) for _ in range(2))
    assert not first.advance(3).finished
    second.restore(first.state(), restarted=False)
    second.advance(100)
    assert second.policy().to_bytes() == expected.to_bytes()
