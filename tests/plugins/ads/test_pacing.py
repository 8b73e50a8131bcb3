import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from rlapps.api import UserError, play, seeds, stage
from rlapps.api.policies import ContinuousHead, assemble
from rlapps.api.scoring import TEST, Sample
from rlapps.evaluation.scores import measure
from rlapps.policy.onnx_export import to_onnx
from rlapps_ads.pacing import TASK, baselines, market
from tests.harness import learn, setup_of

SMALL = {"auctions": 4000, "budget": 2.0}
DAYS = Sample(TEST, 0, 100)
MORNING = {"hour": 6, "budget": 2, "budget_left": 1.8, "last_bid": 1, "last_auctions": 25}


@pytest.fixture(scope="module")
def problem():
    return setup_of(TASK.id, **SMALL).problem


@pytest.fixture(scope="module")
def trained():
    return learn(TASK.id, steps=500_000, options=SMALL).policy


def test_an_auction_is_won_at_the_second_price_unless_the_cap_cannot_pay_it():
    few = market.market_of(market.Options(**SMALL))._replace(
        clicks=np.array([0.1, 0.1, 0.4, 0.2]), prices=np.array([0.5, 2.0, 3.0, 0.25])
    )
    assert market.buy(few, 0, 4, level=1.0, bid=10.0, cap=99.0) == pytest.approx((0.7, 3.75))
    assert market.buy(few, 0, 4, level=1.0, bid=10.0, cap=3.0) == pytest.approx((0.3, 0.75))
    assert market.buy(few, 0, 4, level=3.0, bid=10.0, cap=99.0) == pytest.approx((0.2, 0.75))


@pytest.mark.filterwarnings("ignore:overflow")
def test_the_hindsight_optimum_is_that_of_a_linear_program_over_the_days_auctions(
    problem, monkeypatch
):
    days, world, rates, prices = seeds(1, 5), problem.make_env.parameters, [], []
    found = baselines.optimum(problem, days, 1.0)

    def watch(world, first, count, level, bid, cap):
        run = np.arange(first, first + count)
        rates.extend(world.clicks.take(run, mode="wrap"))
        prices.extend(world.prices.take(run, mode="wrap") * level)
        return 0.0, 0.0

    monkeypatch.setattr(market, "buy", watch)
    state, seen, rng = np.zeros(6), np.zeros(6), days.copy()
    market.reset(world, state, rng, seen, None)
    for _ in range(96):
        market.step(world, state, rng, np.zeros(2), seen, None)
    best = linprog(-np.array(rates), [prices], found.budgets, bounds=(0, 1))
    assert found.clicks[0] == pytest.approx(-best.fun, rel=1e-4)


def test_the_forecast_bid_spends_the_budget_on_a_calm_day():
    problem = setup_of(TASK.id, volatility=0).problem
    env = problem.env(20)
    env.reset(seeds(20, 0))
    bid = market.Forecast(problem.make_env.parameters).bid_for(1000)
    spent = sum(env.step(np.array([bid, 1e9])).measures[:, 0].copy() for _ in range(96))
    assert spent.mean() == pytest.approx(1000, rel=0.01)


def test_a_reckless_policy_uses_the_whole_budget_and_never_more(problem):
    huge = stage("constant", values=np.array([1e9, 1e9]))
    reckless = assemble(problem, [huge], ContinuousHead(noise=(0, 0)))
    metrics = measure(TASK, problem, reckless, DAYS).metrics
    assert (metrics["overspent"], metrics["budget_used"]) == (0, pytest.approx(1, abs=1e-3))


@given(st.floats(0, 24), st.lists(st.floats(0, 1e12), min_size=5, max_size=5))
def test_whatever_it_is_told_its_cap_and_bid_stay_within_the_limits(trained, hour, rest):
    decision = trained.act([hour, *rest], start=True)
    (bid, cap), (budget, left) = decision.action, rest[:2]
    assert 0 <= cap <= min(left, budget / 10 * (1 + 1e-12))
    assert 0 <= bid <= trained.manifest.finishing[-1].config["max_bid"]
    trained.act([hour, *rest], state=decision.state)


def test_it_bids_less_after_spending_fast_and_more_after_spending_nothing(trained):
    low, high = (trained.act(MORNING | {"last_spend": s}, start=True).action[0] for s in (0.1, 0))
    assert low < 1 < high


@pytest.mark.slow
def test_feedback_beats_a_fixed_bid_and_nobody_beats_hindsight(problem, trained):
    fixed, *paced = (
        measure(TASK, problem, policy, DAYS)
        for policy in (baselines.fixed_bid(problem), baselines.pid(problem), trained)
    )
    for result in paced:
        assert result.score.low > max(fixed.score.high, 0.95)
        assert result.samples.max() <= 1
        assert result.metrics["budget_used"] > 0.98


def test_another_currency_changes_only_the_bids(problem):
    yen = setup_of(TASK.id, auctions=4000, budget=300, cpm=450).problem
    here, there = (play(p, baselines.fixed_bid(p), seeds(8, 0)) for p in (problem, yen))
    assert there.returns == pytest.approx(here.returns)
    assert there.measures["spend"] == pytest.approx(150 * here.measures["spend"])


def test_its_onnx_graph_gives_the_same_bid_and_no_higher_cap(trained):
    import onnxruntime

    seen = np.float32([[*MORNING.values(), 0.01]])
    session = onnxruntime.InferenceSession(to_onnx(trained))
    (action,) = session.run(["action"], {"observation": seen, "state": np.zeros((1, 3), "f")})[0]
    expected = trained.act(seen[0], start=True).action
    assert (action == pytest.approx(expected, rel=1e-4)) and action[1] <= expected[1]


def test_a_budget_that_could_buy_the_whole_market_is_refused():
    with pytest.raises(UserError, match="would cost 6,000"):
        setup_of(TASK.id, budget=50_000)
