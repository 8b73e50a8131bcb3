import numpy as np
import pytest
from scipy.signal import lfilter

import rlapps
from rlapps.api import UserError
from rlapps.api.scoring import TEST, Sample, measurement
from rlapps_trading import TRAIT
from rlapps_trading.backtest import on_test
from rlapps_trading.baselines import buy_and_hold, volatility_target
from rlapps_trading.market import settle
from rlapps_trading.options import Options
from rlapps_trading.problem import problem
from rlapps_trading.sharpe import sharpe_samples

SAMPLE = Sample(TEST, 0, 1)


def test_a_position_drifts_with_the_price():
    # Of 100, 20 are sold for a fee of 0.2. Half of the rest gains 10%, and half 1%.
    earned, held = settle(0.7, 0.5, 0.1, 0.01, 0.01)
    assert (earned, held) == pytest.approx((49.9 * (1.1 + 1.01) / 100 - 1, 1.1 / 2.11))


def test_an_application_that_keeps_shares_and_cash_gets_the_backtests_result(export):
    options = Options(cost_bp=30, cash_rate=0.05, max_exposure=2, target_volatility=0.2)
    built = problem(options, [export(np.random.default_rng(0).standard_t(4, 400) / 100)])
    market, policy = built.offers[TRAIT], volatility_target(built)
    shares, cash, state, worth, last = 0.0, 1.0, policy.initial_state(), [], None
    for i, (day, price) in enumerate(zip(*market.prices[:2], strict=True)):
        cash *= 1.05 ** ((day - last) / 365.25) if i > 200 else 1
        total, last = cash + shares * price, day
        observation = {"day": day, "price": price, "exposure": shares * price / total}
        (exposure,), _, state = policy.act(observation, state=state)
        if i >= 200:
            worth.append(total)
            total -= 0.003 * abs(exposure * total - shares * price)
            shares, cash = exposure * total / price, (1 - exposure) * total
    assert on_test(market, policy).equity == pytest.approx(worth)
    deepest = max(1 - value / max(worth[: i + 1]) for i, value in enumerate(worth))
    assert built.judge(policy, SAMPLE).metrics["max_drawdown"] == pytest.approx(deepest)


def test_the_baselines_do_what_their_names_say(export):
    returns = np.random.default_rng(0).normal(0, 0.25 / 261**0.5, 800)
    built = problem(Options(cost_bp=0), [export(returns)])
    held, tested = built.judge(buy_and_hold(built), SAMPLE), returns[400:]
    assert held.score.mean == pytest.approx(tested.mean() / tested.std() * 261**0.5, rel=1e-3)
    assert held.metrics["turnover"] == pytest.approx(261 / 400, rel=1e-3)  # It buys once.
    targeted = built.judge(volatility_target(built), SAMPLE)
    assert targeted.metrics["volatility"] == pytest.approx(0.1, rel=0.06)


def test_a_day_that_is_sent_twice_counts_once(export):
    policy = volatility_target(problem(Options(), [export(np.full(400, 0.001))]))
    state = policy.act([100, 50, 0], state=policy.act([99, 49, 0], start=True).state).state
    assert policy.act([100, 50, 0.5], state=state).state == state
    with pytest.raises(UserError, match="day"):
        policy.act([20200101, 50, 0], state=state)


def test_the_interval_covers_the_true_ratio_despite_dependence_and_fat_tails():
    rng, count = np.random.default_rng(0), 1764
    excess = 0.1 + lfilter([1], [1, -0.4], rng.standard_t(5, (600, count)), axis=1)
    true = 0.1 / (5 / 3 / (1 - 0.4**2)) ** 0.5 * 252**0.5
    scores = np.array([measurement(sharpe_samples(run, 252), {}).score for run in excess])
    assert 0.92 <= np.mean((scores[:, 1] <= true) & (true <= scores[:, 2])) <= 0.975
    # The usual formula for independent normal returns is far too narrow here.
    assert np.mean(abs(scores[:, 0] - true) <= 1.96 * (252 / count) ** 0.5) < 0.85


def test_a_policy_is_tested_only_on_days_that_it_has_not_learned_from(export, trained):
    returns = np.random.default_rng(0).normal(0, 0.01, 600)
    _, policy = trained(returns, test_start="2011-06-01")

    def scored(path):
        return rlapps.evaluate(policy, "trading/exposure", data=path, stress=False).as_json()

    assert "runs from 2011-06-01" in " ".join(scored(export(-returns))["notes"])
    assert "runs from 2015-04-06" in " ".join(scored(export(returns[:200], "2015-01-05"))["notes"])
    with pytest.raises(UserError, match="starts on 2011-06-01, with 201 prices before it and 0"):
        scored(export(returns[:200]))
    with pytest.raises(UserError, match="261 prices a year, and these are 52"):
        scored(export(returns, step=5))
    earlier = problem(Options(test_start="2011-01-03"), [export(returns)])
    assert "up to 2011-06-01" in earlier.judge(policy, SAMPLE).doubts[0]
