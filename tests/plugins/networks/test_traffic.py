"""The signals' rules, the controllers and the built-in grid."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from rlapps.api import play, random_policy, seeds
from rlapps.api.scoring import TEST, Sample, steps_of
from rlapps.policy.onnx_export import to_onnx
from rlapps_networks.traffic import SIGNALS, baselines
from rlapps_networks.traffic.cabinet import request, tick
from rlapps_networks.traffic.grid import Demand, Grid
from rlapps_networks.traffic.layout import GREEN, IDLE, MOVING, PHASE, QUEUE
from rlapps_networks.traffic.options import Options
from rlapps_networks.traffic.roads import Roads
from rlapps_networks.traffic.search import scoring_family, signals_policy
from rlapps_networks.traffic.signals import Interval, Signal
from tests.harness import learn, setup_of, stopped_and_resumed

TASK = "networks/traffic"


class Bare(Roads):
    """Signals with no traffic."""

    batch_limit = 1

    def make_env(self, problem, n_envs, steps):
        raise NotImplementedError


def problem_of(roads):
    return replace(roads.problem(), offers={SIGNALS: roads})


def timed(problem, greens_s):
    plan = {"ends_s": np.cumsum(np.add(greens_s, 4.0))[:, None], "offset_s": np.zeros(1)}
    return signals_policy(problem, "traffic-fixed-time", [plan] * len(problem.members))


@st.composite
def plans(draw):
    """A signal, with the yellow and the all-red that it was built with."""
    greens = draw(st.lists(st.text("Ggrr", min_size=5, max_size=5), min_size=2, max_size=4))
    assume(all(set(lamps) != {"r"} for lamps in greens))
    yellow, all_red, program = draw(st.integers(2, 5)), draw(st.integers(1, 3)), []
    for lamps in greens:
        program += [Interval(lamps, draw(st.integers(3, 60)))]
        program += [Interval(re.sub("[Gg]", "y", lamps), yellow), Interval("rrrrr", all_red)]
    offset = draw(st.integers(0, 200))
    return Signal("J", tuple(program), offset, tuple((lane,) for lane in "aabbc")), yellow, all_red


def lamps_under(roads, decide, seconds):
    """The served guard and the simulators' cabinet must agree in every second."""
    (signal,), row, shown = roads.signals, roads.opening(0), []
    (guard,), last = random_policy(roads.problem()).member("J").finishing, int(row[PHASE]) - 1
    for _ in range(seconds):
        wanted = decide(row)
        allowed = guard(np.array([[wanted]], float), row[None], row[None])[0, 0]
        if (ended := request(roads.timing, row, 0, wanted)) >= 0:
            last = ended
        phase, green_s = int(row[PHASE]), int(row[GREEN])
        assert phase == allowed
        shown.append(
            signal.changes[last][phase][green_s] if green_s < 0 else signal.phases[phase].lamps
        )
        tick(roads.timing, row, 0)
    return shown


@given(plans(), st.sampled_from(["any", "plan"]), st.sampled_from([1, 15, 400]), st.integers(0, 99))
def test_no_requests_can_break_the_timing(plan, order, patience, seed):
    signal, yellow, all_red = plan
    roads = Bare([signal], Options(min_green_s=6, max_red_s=40, phase_order=order), 200)
    count = len(signal.phases)
    wishes = iter(np.random.default_rng(seed).integers(count, size=200).repeat(patience).tolist())
    shown = lamps_under(roads, lambda row: next(wishes), 200)
    for lamps in map("".join, zip(*shown, strict=True)):
        assert not re.search("[Gg]r|Gg", lamps)
        assert all(len(run) == yellow for run in re.findall("(?<=[Gg])y+(?=[^y])", lamps))
        assert all(len(run) >= 6 for run in re.findall("(?<=r)[Gg]+(?=y)", lamps))
        assert not re.search(f"yr{{0,{all_red - 1}}}[Gg]", lamps)
    served = {i for phase in signal.phases for i, lamp in enumerate(phase.lamps) if lamp != "r"}
    for i in served:  # The episode opens in the plan, whose own reds may be longer.
        reds = re.findall("(?<=y)r+", "".join(lamps[i] for lamps in shown))
        assert max(map(len, reds), default=0) <= 40 + count * (6 + yellow + all_red)
    for second in range(all_red + 1, len(shown)):  # No green starts until the junction is clear.
        if any(was == "r" != now for was, now in zip(*shown[second - 1 : second + 1], strict=True)):
            assert "y" not in "".join(shown[second - all_red : second + 1])


@given(plans())
def test_fixed_time_shows_the_plan_to_the_second(plan):
    signal = plan[0]
    roads = Bare([signal], Options(), 100)
    policy = baselines.fixed_time(problem_of(roads)).member("J")
    cycle = [interval.lamps for interval in signal.program for _ in range(interval.seconds)]
    shown = lamps_under(roads, lambda row: int(policy.operations[0](row).argmax()), len(cycle))
    assert shown == np.roll(cycle, signal.offset_s).tolist()


def test_a_skipped_phase_still_lets_people_finish_crossing():
    program = [("GrrG", 20), ("Grrr", 6), ("yrrr", 3), ("rGrr", 9), ("ryrr", 4), ("rrrr", 2)]
    program += [("rrGr", 9), ("rryr", 3)]
    signal = Signal("J", tuple(Interval(*i) for i in program), 0, (("a",), ("b",), ("c",), ()))
    changes = signal.as_json()["changes"]
    assert changes[0][1] == [["Grrr", 6], ["yrrr", 3]]
    assert changes[0][2] == [["Grrr", 6], ["yrrr", 4], ["rrrr", 2]]
    assert changes[1][0] == [["ryrr", 4], ["rrrr", 2]]


def test_a_green_that_outlasts_a_leading_turn_is_a_phase_and_no_part_of_a_yellow():
    program = [
        ("GGr", 10),
        ("Gyr", 3),
        ("Grr", 2),
        ("Grr", 30),
        ("yrr", 3),
        ("rrG", 20),
        ("rry", 3),
    ]
    signal = Signal("J", tuple(Interval(*i) for i in program), 0, (("a",), ("b",), ("c",)))
    assert [phase.seconds for phase in signal.phases] == [10, 30, 20]
    assert signal.as_json()["changes"][0][2] == [["yyr", 3], ["rrr", 2]]


@pytest.mark.parametrize(
    "rule", [{"min_green_s": 15}, {"max_red_s": 60}, {"phase_order": "plan"}], ids=str
)
def test_a_score_under_timing_that_the_policy_lacks_is_in_doubt(rule):
    loose, strict = (setup_of(TASK, minutes=1, **options).problem for options in ({}, rule))
    doubted = [
        bool(judging.judge(random_policy(made), Sample(TEST, 0, 2)).doubts)
        for made, judging in ((loose, strict), (strict, strict), (strict, loose))
    ]
    assert doubted == [True, False, False]


@pytest.mark.parametrize("per_hour", [(300, 200), (600, 400)])
def test_an_isolated_signal_has_websters_delay(per_hour):
    demand = Demand(per_hour, turning=(0.1, 0.2), spread=0, swing=0)
    problem, greens = problem_of(Grid(Options(), 1, 1, demand)), np.array([30, 6, 20, 8])
    played = play(problem, timed(problem, greens), seeds(32, 0))
    flow = np.array([0.9, 0.1, 0.8, 0.2]) * np.repeat(per_hour, 2) / 3600
    cycle = greens.sum() + 16
    share = greens / cycle
    x = flow / (0.5 * share)
    delay = cycle * (1 - share) ** 2 / (2 * (1 - share * x)) + x**2 / (2 * flow * (1 - x))
    delay -= 0.65 * (cycle / flow**2) ** (1 / 3) * x ** (2 + 5 * share)
    lost = -played.returns.sum() / played.measures["vehicles"].sum()
    assert lost == pytest.approx(np.average(delay, weights=flow), rel=0.08)
    assert played.measures["vehicles"].mean() == pytest.approx(2 * sum(per_hour), rel=0.02)


def test_full_lanes_leave_at_the_saturation_flow_and_the_rest_wait_outside():
    problem = problem_of(Grid(Options(demand=10, minutes=20), 1, 1))
    counts = play(problem, timed(problem, [30, 6, 20, 8]), seeds(1, 0)).measures
    # Two lanes at a time, at 1,800 an hour, for 64 of every 80 s; the first need 18 s to arrive.
    assert counts["finished"][0] == pytest.approx(2 * 0.5 * 64 / 80 * (1200 - 18), rel=0.01)
    assert 8 * 25 < counts["entered"][0] - counts["finished"][0] <= 8 * 33
    assert counts["vehicles"][0] > 3 * counts["entered"][0]


def test_a_queue_spills_back_and_every_late_vehicle_counts():
    """The second signal never serves the arterial, and the first always does."""
    roads = Grid(Options(max_red_s=3600), 1, 2, Demand((900, 0), (0, 0), 0, 0))
    env = roads.problem().env(1)
    env.reset(seeds(1, 0))
    due = sum(env.step(np.array([[0.0, 2.0]])).measures[0, 2:] for _ in range(900))
    seen = roads.problem().observations.decode(env.frame.observations[0])
    assert seen["A1"]["lanes"]["eastbound"].tolist() == [21, 0, 0, 300, 33]  # 150 m hold 21.
    assert due[2] - due[1] == 3 * 33
    assert -env.frame.rewards[0] == due[0] - due[1] > 300


def test_policies_meet_the_same_traffic_and_rank_as_in_practice():
    problem, sample = setup_of(TASK, minutes=15).problem, Sample(TEST, 100, 16)
    plain = timed(problem, [phase.seconds for phase in problem.offers[SIGNALS].signals[0].phases])
    rules = (baselines.max_pressure, baselines.actuated, baselines.fixed_time)
    results = [problem.judge(p, sample) for p in (*(rule(problem) for rule in rules), plain)]
    assert len({result.metrics["vehicles"] for result in results}) == 1
    assert (np.diff([result.score.mean for result in results]) > 0).all()


def test_each_disruption_does_its_own_harm():
    def run(**options):
        problem = problem_of(Grid(Options(minutes=10, **options), 1, 1))
        steps = steps_of(problem, timed(problem, [30, 6, 20, 8]), seeds(8, 0))
        rows = [
            (s.env.frame.rewards.sum(), s.env.frame.measures[:, 1].sum(), s.observations)
            for s in steps
        ]
        first, seen = problem.offers[SIGNALS].detectors, np.array([row[2] for row in rows])
        dead = (seen[..., first + IDLE] == 300) & (
            seen[..., first + QUEUE] + seen[..., first + MOVING] == 0
        )
        return -sum(row[0] for row in rows), sum(row[1] for row in rows), dead.mean()

    lost, vehicles, dead = run()
    blocked, surge, failed = (
        run(disruptions=20, disruption_kind=kind)
        for kind in ("blocked-lane", "surge", "failed-detector")
    )
    assert blocked[0] > 1.3 * lost and blocked[1] == pytest.approx(vehicles, rel=0.06)
    assert 1.2 * vehicles < surge[1] < 1.5 * vehicles
    assert failed[0] == pytest.approx(lost, rel=0.15) and failed[2] > dead + 0.1


def test_one_signal_is_served_by_names_and_holds_its_phase():
    problem = setup_of(TASK).problem
    policy = baselines.max_pressure(problem)
    seen = problem.observations.decode(problem.example)["B2"]
    seen["lanes"]["northbound"] = {"queue": 12, "moving": 3, "near": 0, "idle_s": 30, "beyond": 0}

    def action(green_s, red_s_3=20, explore=False):
        # The timer of the phase in force has not been set back.
        timers = {"clock_s": 50, "green_s": green_s, "red_s_0": 130, "red_s_1": 9, "red_s_2": 30}
        asked = seen | {"phase": 0, "timers": timers | {"red_s_3": red_s_3}}
        return policy.act({"B2": asked}, explore=explore).action["B2"]

    assert [action(-3), action(4), action(5), action(5, red_s_3=120)] == [0, 0, 2, 3]
    assert {action(2, explore=True) for _ in range(200)} == {0}


def test_every_controller_exports_to_onnx():
    problem = setup_of(TASK).problem
    family = scoring_family(problem.offers[SIGNALS])
    weights = np.random.default_rng(0).normal(size=len(family.start))
    for policy in (
        baselines.fixed_time(problem),
        baselines.actuated(problem),
        family.policy(problem, weights),
    ):
        assert to_onnx(policy.member("A2"))  # It refuses a graph that disagrees with the policy.


def test_the_search_learns_and_resumes_exactly(tmp_path):
    options = {"minutes": 5}
    resumed, whole = stopped_and_resumed(
        tmp_path, TASK, steps=1000, options={"minutes": 1}, pairs=2
    )
    assert resumed == whole
    learned = learn(TASK, steps=60_000, options=options, learning_rate=1.0)
    problem, sample = learned.setup.problem, Sample(TEST, 100, 64)
    family = scoring_family(problem.offers[SIGNALS])
    before, after = (
        problem.judge(p, sample) for p in (family.policy(problem, family.start), learned.policy)
    )
    assert after.score.mean < 0.95 * before.score.mean
