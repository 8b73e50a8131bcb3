import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlapps
from rlapps import UserError
from rlapps.evaluation.scores import baseline_policies, evaluation_of, mismatch
from rlapps.policy.assembly import random_policy
from rlapps.policy.onnx_export import to_onnx
from rlapps.tasks.scoring import TEST, Sample
from rlapps.training.plan import make_plan
from rlapps.training.runner import Runner
from rlapps.training.setup import set_up
from rlapps_power.battery.accounts import battery_problem, run_policy, run_schedule
from rlapps_power.battery.physics import Battery, Site
from rlapps_power.home.homes import citylearn_homes
from rlapps_power.home.options import Options as HomeOptions
from tests.harness import learn, serving, setup_of
from tests.plugins.power.exports import entsoe, hours, household, plain, price_curve
from tests.plugins.power.test_battery import referee

SAMPLE = Sample(TEST, 0, 100)
TIMES = hours("2024-01-01", 56)
TARIFF = {"tariff": "16:00=0.5,21:00=0.2", "export_price": 0.05, "test_share": 0.5}
OPTIONS = {
    "arbitrage": {"test_share": 0.5},
    "home": TARIFF | {"peak_charge": 3, "wear_per_kwh": 0.01},
}


def write_data(name, path, changed_from=None, times=TIMES):
    change = 1 + 2 * (np.arange(len(times)) >= (changed_from or len(times)))
    if name == "arbitrage":
        return entsoe(path, times, price_curve(times) * change)
    load, solar = household(times)
    return plain(path, times, load_kw=load * change, solar_kw=solar / change)


@pytest.fixture(scope="module", params=OPTIONS)
def run(request, tmp_path_factory):
    name = request.param
    path = write_data(name, tmp_path_factory.mktemp(name) / "data.csv")
    run = learn(f"power/{name}", steps=120_000, options=OPTIONS[name], data=[path], variations=2)
    task, run.problem, run.name = run.setup.task, run.setup.problem, name
    general = run.problem.enclose(random_policy(run.problem.viewed))
    run.policies = {"learned": run.policy, "random": general} | baseline_policies(task, run.problem)
    return run


@pytest.mark.slow
def test_learning_beats_the_simplest_rule_and_nothing_beats_hindsight(run):
    result = evaluation_of(run.setup.task, run.problem, run.policy, SAMPLE)
    rivals = {name: rival.score.mean for name, rival in result.rivals.items()}
    main, simplest = {
        "arbitrage": ("forecast-lp", "mean-day-lp"),
        "home": ("time-of-use", "self-consumption"),
    }[run.name]
    assert rivals[simplest] < run.score < 1
    assert all(0.3 < share <= 1 + 1e-9 for share in rivals.values())
    assert (result.lead[0], result.count, rivals["perfect-foresight"]) == (main, 3, 1)


@pytest.mark.slow
def test_changing_future_values_changes_no_present_action(run, tmp_path):
    moment, judge = 45 * 24 + 13, run.problem.judge
    other = setup_of(
        run.setup.task.id, [write_data(run.name, tmp_path / "d.csv", moment)], **OPTIONS[run.name]
    )
    assert other.problem.facts == run.problem.facts  # Nothing was fitted to the test period.
    timelines = [j.held_out(SAMPLE).timeline for j in (judge, other.problem.judge)]
    present = moment - judge.periods.test[0].first
    for name, policy in run.policies.items():
        before, after = (run_policy(judge.plant, t, policy).power[t.steps] for t in timelines)
        assert (before[:present] == after[:present]).all(), name
        assert name in ("clock", "random") or (before[present:] != after[present:]).any(), name


@pytest.mark.slow
def test_days_that_were_learned_from_give_no_verdict(run):
    def doubts(origin=None, **options):
        options = OPTIONS[run.name] | options
        problem = set_up(run.setup.task, options, run.setup.paths, origin=origin).problem
        return problem.judge(run.policy, SAMPLE).doubts

    assert "seen" not in run.policy.manifest.facts and not doubts()
    assert "days that score it" in doubts(test_share=0.72)[0]
    assert not doubts(run.policy, test_share=0.72)


def test_known_hours_reveal_that_many_prices_and_make_the_lp_the_rival(tmp_path):
    path = write_data("arbitrage", tmp_path / "p.csv")
    run = learn("power/arbitrage", "day-ahead-lp", options={"known_hours": 12}, data=[path])
    problem, prices = run.setup.problem, price_curve(TIMES)
    judge = problem.judge
    timeline, now = judge.held_out(SAMPLE).timeline, judge.periods.test[0].first + 5
    seen = problem.observations.decode(timeline.observed(judge.plant, timeline.steps[5:6])[0])
    assert [*seen["past_prices"], seen["price"], *seen["coming_prices"]] == pytest.approx(
        prices[now - 168 : now + 13]
    )
    assert (seen["hour"], seen["weekday"]) == (TIMES[now].hour, TIMES[now].weekday())
    assert run.score > 0.99
    assert evaluation_of(run.setup.task, problem, run.policy, SAMPLE).lead[0] == "day-ahead-lp"


@pytest.mark.parametrize(("market", "known"), [(True, 11), (False, 24)])
def test_a_home_knows_a_tariff_but_only_published_market_prices(tmp_path, market, known):
    times = TIMES[: 18 * 24]
    prices = price_curve(times) if market else 100.0 + times.day // 2 + 200 * (times.hour > 17)
    path = plain(tmp_path / "h.csv", times, load_kw=household(times)[0], price_eur_mwh=prices)
    problem = setup_of("power/home", [path]).problem
    judge, now = problem.judge, problem.judge.periods.test[0].first
    timeline = judge.held_out(SAMPLE).timeline
    seen = problem.observations.decode(timeline.observed(judge.plant, timeline.steps[:1])[0])
    expected = [*prices[now : now + known], *prices[now + known - 24 : now]]
    assert 1000 * np.array(seen["prices"]) == pytest.approx(expected)


def test_replaying_the_lps_schedule_gives_its_profit(tmp_path):
    prices = price_curve(TIMES[:480]) - 30 * (np.arange(480) % 50 < 3) * 8  # Some far below zero.
    judge = setup_of(
        "power/arbitrage", [entsoe(tmp_path / "p.csv", TIMES[:480], prices)], test_share=0.7
    ).problem.judge
    held, (_, first, last) = judge.held_out(SAMPLE), judge.periods.test[0]
    assert len(held.timeline.weeks) == 2
    profit = -referee(Battery(2, 1, 0.95, 1), Site(prices[first:last], prices[first:last], 10.0))
    replayed = run_schedule(judge.plant, held.timeline, held.best.power)
    assert held.gain(replayed).sum() == pytest.approx(profit, abs=1e-6)


def test_weeks_side_by_side_equal_one_long_run(run):
    judge = run.problem.judge
    timeline = judge.held_out(SAMPLE).timeline
    whole = timeline._replace(weeks=timeline.stretches)
    problem = battery_problem(judge.plant, whole, np.zeros((1, 2)))
    env, policy, sums = replace(problem, max_steps=10**6).env(1), run.policy, 0
    frame = env.reset(np.zeros(1, np.uint64))
    for _ in timeline.steps:
        sums += env.step(policy.decide(frame.observations, None, None, None).actions).measures[0]
    accounts = run_policy(judge.plant, timeline, policy)
    assert [part.sum() for part in accounts[:3]] == pytest.approx(sums)


def test_the_bill_adds_up_by_hand(tmp_path):
    options = OPTIONS["home"]
    setup = setup_of(
        "power/home", [write_data("home", tmp_path / "h.csv")], **options | {"test_share": 0.6}
    )
    judge, policy = (
        setup.problem.judge,
        baseline_policies(setup.task, setup.problem)["self-consumption"],
    )
    _, first, last = judge.periods.test[0]
    charge, bill, worn, peaks = 0.0, 0.0, 0.0, {}
    for time, load, solar in list(zip(TIMES, *household(TIMES), strict=True))[first:last]:
        out = min(max(load - solar, 0), 5, charge * 0.95)
        into = min(max(solar - load, 0), 5, (6.4 - charge) / 0.95)
        charge, grid = charge + into * 0.95 - out / 0.95, load - solar + into - out
        bill += grid * (0.05 if grid < 0 else 0.5 if 16 <= time.hour < 21 else 0.2)
        worn, peaks[time.month] = worn + 0.01 * out, max(peaks.get(time.month, 0), grid)
    metrics = judge(policy, SAMPLE).metrics
    assert len(peaks) == 2
    assert (metrics["bill"], metrics["wear"]) == pytest.approx(
        (bill + 3 * sum(peaks.values()), worn)
    )


@settings(max_examples=25)
@given(fill=st.floats(0, 1), size=st.floats(-4, 3), seed=st.integers(0, 99), explore=st.booleans())
def test_no_served_action_exceeds_what_the_battery_can_do(run, fill, size, seed, explore):
    rng, columns = np.random.default_rng(seed), run.problem.observations.columns
    capacity, power = (2, 1) if run.name == "arbitrage" else (6.4, 5)
    row = (rng.normal(size=len(columns.low)) * 10**size).clip(columns.low, columns.high)
    row[0] = charge = fill * capacity
    for policy in run.policies.values():
        action = policy.act(policy.observations.decode(row), explore=explore, rng=rng).action
        assert (
            -min(power, (capacity - charge) / 0.95) - 1e-12
            <= action
            <= min(power, charge * 0.95) + 1e-12
        )


def test_another_file_is_all_held_out_but_for_what_was_seen(run, tmp_path):
    def scored(times, changed_from=None):
        path = write_data(run.name, tmp_path / "other.csv", changed_from, times)
        problem = set_up(run.setup.task, run.setup.options, [path], run.policy).problem
        assert not mismatch(problem, run.policy)
        return sum(stretch.days for stretch in problem.judge.periods.test), " ".join(problem.notes)

    assert scored(hours("2025-01-01", 21, step="15min"))[0] == 14
    days, notes = scored(TIMES, changed_from=1)  # Other values, on the days of training.
    assert (days, "Left out" in notes) == (49, False)
    (tmp_path / "cut.csv").write_text(
        "".join(run.setup.paths[0].read_text().splitlines(True)[: 1 + 50 * 24])
    )
    problem = set_up(run.setup.task, run.setup.options, [tmp_path / "cut.csv"], run.policy).problem
    assert [(s.first / 24, s.last / 24) for s in problem.judge.periods.test] == [(35, 50)]
    assert "Left out 28 day(s) that the policy was trained or chosen on." in problem.notes


def test_serving_loads_no_compiler(run, tmp_path):
    run.policy.save(tmp_path / "p.safetensors")
    code = "import sys, rlapps; rlapps.load_policy(sys.argv[1]); assert not {'numba', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code, tmp_path / "p.safetensors"], check=True)


def test_onnx_agrees_with_every_policy(run):
    for policy in run.policies.values():
        assert to_onnx(policy)  # It refuses a graph that disagrees.


def test_a_resumed_run_ends_with_the_same_weights(run, tmp_path):
    plan = make_plan(run.setup, None, 30_000, 0, None, {"variations": 1}, "cpu")
    with Runner(run.setup, plan) as whole, Runner(run.setup, plan) as resumed:
        slices = whole.slices()
        next(slices)
        whole.save(tmp_path / "checkpoint")
        list(slices)
        resumed.restore(tmp_path / "checkpoint")
        assert 0 < resumed.standing.steps < 30_000
        list(resumed.slices())
    assert resumed.best_file == whole.best_file


def test_the_week_is_plotted(run):
    figure = run.problem.pictures(run.policy, SAMPLE)["week"]
    labels = [axes.get_ylabel() for axes in figure.axes]
    assert (
        labels
        == {
            "arbitrage": ["price (EUR/MWh)", "discharge (MW)", "charge (MWh)"],
            "home": ["price (money/kWh)", "power (kW)", "discharge (kW)", "charge (kWh)"],
        }[run.name]
    )
    assert len(figure.axes[0].patches[0].get_data().values) == (24 if run.name == "home" else 168)


def test_flat_prices_get_a_message(tmp_path):
    path = entsoe(tmp_path / "p.csv", TIMES, [50] * len(TIMES))
    with pytest.raises(UserError, match="gains nothing in the validation period"):
        learn("power/arbitrage", "clock", data=[path])


def test_the_built_in_homes_are_citylearns():
    periods = citylearn_homes(HomeOptions())
    first = periods.training[0].series
    # From Building_1.csv and pricing.csv, for the hours ending 01:00 and 16:00 on 1 August.
    assert first.values["load"][0] == 0.851
    assert first.values["price"][[0, 15]].tolist() == [0.22, 0.54]
    assert [len(part) for part in periods] == [8, 2, 7]
    assert "measured homes" in first.notes[0]


@pytest.mark.slow
def test_an_lp_is_trained_registered_and_served(cli, home):
    result = cli("train", "power/arbitrage", "--agent", "forecast-lp", "--json").json
    assert "synthetic" in result["notes"][0]
    assert result["score"]["mean"] == result["baselines"]["forecast-lp"]["mean"]
    past = [100.0 if hour % 24 == 0 else 20.0 for hour in range(168)]
    seen = {"charge_mwh": 0.5, "hour": 19, "weekday": 2, "price": 100, "past_prices": past}
    with serving("power-arbitrage") as client:
        reply = client.post("/v1/policies/power-arbitrage/act", json={"observation": seen}).json()
        overfull = client.post(
            "/v1/policies/power-arbitrage/act", json={"observation": seen | {"charge_mwh": 3}}
        )
    assert (
        reply["action"]
        == pytest.approx(0.475)
        == rlapps.load_policy("power-arbitrage").act(seen).action
    )
    assert "charge_mwh is 3" in overfull.text.replace("[0]", "")
