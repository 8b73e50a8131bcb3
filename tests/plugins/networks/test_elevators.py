from itertools import pairwise

import numpy as np
import pytest

from rlapps.api import Job, play, random_policy, seeds, stage
from rlapps.api.policies import DiscreteHead, assemble
from rlapps.api.scoring import TEST, Sample, steps_of
from rlapps_networks.elevators import TASK, simulator
from rlapps_networks.elevators.control import FEATURES
from rlapps_networks.elevators.knobs import RULES
from rlapps_networks.elevators.options import Options
from rlapps_networks.elevators.search import DispatchSearch, SearchSettings, totals
from tests.harness import learn, setup_of, stopped_and_resumed

pytestmark = pytest.mark.slow

SHORT = {"traffic": "mixed", "minutes": 3, "intensity": 2}
FEW = Sample(TEST, 0, 3)


@pytest.fixture(scope="module")
def problem():
    return setup_of(TASK.id, **SHORT).problem


def untrained(problem, rule="dispatcher"):
    return DispatchSearch(Job(problem, 1, 0), SearchSettings(), rule).policy()


def always(problem, action):
    scores = stage("constant", values=np.eye(3)[["down", "stop", "up"].index(action)])
    return assemble(problem, [scores], DiscreteHead(scores="values"))


def request(car, floors=(), **calls):
    """The first car is as given, with the buttons for `floors` lit. The rest stand at the lobby."""
    idle = {"floor": 0, "direction": "up", "motion": "standing", "seconds_away": 0, "load": 0}
    cars = [idle | {"buttons": [False] * 10} for _ in range(4)]
    cars[0] |= car | {"buttons": [floor in floors for floor in range(10)]}
    lit = {
        f"{way}_calls": [calls.get(way, {}).get(f, -1) for f in range(10)] for way in ("up", "down")
    }
    return {"car": 0, "held": calls.get("held", 0), "cars": cars} | lit


@pytest.mark.filterwarnings("ignore:overflow")
def test_one_journey_takes_the_time_worked_out_by_hand(monkeypatch):
    for name, value in (
        ("_next_arrival", np.inf),
        ("_load_time", 1.0),
        ("uniform", 0.5),
        ("integer", 4),
    ):
        monkeypatch.setattr(simulator, name, lambda *_, value=value: value)
    world = simulator.world_of(Options(cars=1, minutes=1))
    state, moves = np.zeros(world.size), iter([1, 1, 1, 1, 1, 0, -1])  # Up to 5, and then down.
    simulator._clear(world, state)
    while simulator._advance(world, state, None, next(moves, 0)):
        pass
    ended = dict(zip(simulator.MEASURES, state[world.counters_at :], strict=False))
    wait = 7.19 + 5 * 1.45 + 1
    assert (ended["passengers"], ended["unserved"]) == (1, 0)
    assert (ended["wait"], ended["squared_wait"]) == pytest.approx((wait, wait**2))
    assert ended["system_time"] == pytest.approx(wait + 1 + 7.19 + 5 * 1.45 + 1)


def test_an_hour_brings_84_people_for_each_upper_floor_whatever_the_policy():
    search = DispatchSearch(Job(setup_of(TASK.id).problem, 1, 0), SearchSettings(), "sector")
    people = [
        totals(search.world, search.controller(position), seeds(60, 0))[simulator.PASSENGERS]
        for position in (search.position, 1 - search.position)
    ]
    assert (people[0] == people[1]).all()
    assert people[0].mean() == pytest.approx(9 * 84, abs=3 * (9 * 84 / 60) ** 0.5)


def test_people_who_are_never_fetched_count(problem):
    judged = problem.judge(always(problem, "stop"), FEW)
    assert judged.metrics["unserved"] == judged.metrics["over_60_seconds"] == 1
    assert 600**2 < judged.score.mean < 780**2


def test_cars_keep_to_the_constraints_under_any_policy():
    problem = setup_of(TASK.id, **SHORT, capacity=6).problem
    lawless = random_policy(problem).amended(finishing=())
    steps = [*steps_of(problem, lawless, seeds(1, 0))][:600]
    seen = [problem.observations.decode(step.observations[0]) for step in steps]
    assert max(car["load"] for each in seen for car in each["cars"]) == 6
    for before, after in pairwise(seen):
        for old, new in zip(before["cars"], after["cars"], strict=True):
            way = 1 if new["direction"] == "up" else -1
            assert ((np.flatnonzero(new["buttons"]) - new["floor"]) * way >= 0).all()
            assert (
                new["direction"] == old["direction"] or not (old["buttons"] & new["buttons"]).any()
            )
        assert after["held"] < 20


@pytest.mark.parametrize(
    ("wanted", "seen", "lawful"),
    [
        ("up", request({"floor": 4, "motion": "moving", "load": 2}, [4, 7]), "stop"),
        ("down", request({"floor": 4, "load": 2}, [7]), "up"),
        ("stop", request({"floor": 4, "motion": "moving", "load": 2}, [7], down={4: 9}), "up"),
        ("stop", request({"floor": 4, "motion": "moving", "load": 2}, [7], up={4: 0}), "stop"),
        ("stop", request({"floor": 4, "motion": "moving", "load": 20}, [7], up={4: 9}), "up"),
        ("stop", request({"load": 2}, [7], held=19), "stop"),
        ("stop", request({"load": 2}, [7], held=20), "up"),
        ("down", request({"floor": 4, "motion": "moving"}), "stop"),
        ("up", request({"floor": 9}), "stop"),
    ],
)
def test_every_policy_file_carries_the_constraints(problem, wanted, seen, lawful):
    assert always(problem, wanted).act(seen).action == lawful


@pytest.mark.parametrize("rule", RULES)
def test_the_compiled_score_is_that_of_the_policy_file(problem, rule):
    policy = untrained(problem, rule)
    played, judged = play(problem, policy, seeds(3, TEST, 0)), problem.judge(policy, FEW)
    squares, people = (played.measures[name].sum() for name in ("squared_wait", "passengers"))
    assert judged.score.mean == pytest.approx(squares / people)
    # Rewards accrue by the second, and the score as each person boards.
    assert -played.returns.sum() * 9 * 84 * 2 * 3 / 60 == pytest.approx(squares)
    assert policy.act(request({"floor": 6}, down={7: 30})).action == "up"


def test_a_network_is_scored_on_the_features_that_its_file_derives(problem):
    weights = 5 * np.eye(len(FEATURES), 3) + np.random.default_rng(0).normal(
        0, 0.05, (len(FEATURES), 3)
    )
    layer = stage("mlp", activation="relu", weight0=weights, bias0=np.zeros(3))
    policy = problem.enclose(assemble(problem.viewed, [layer], DiscreteHead(scores="logits")))
    played = play(problem, policy, seeds(3, TEST, 0)).measures
    expected = played["squared_wait"].sum() / played["passengers"].sum()
    assert problem.judge(policy, FEW).score.mean == pytest.approx(expected)


def test_the_search_learns_to_serve_an_up_peak():
    run = learn(TASK.id, steps=600_000, options={"traffic": "up-peak", "minutes": 20})
    problem = run.setup.problem
    assert (
        run.score
        < 0.85 * problem.judge(untrained(problem), Sample(TEST, 0, TASK.episodes)).score.mean
    )


def test_the_search_resumes_bit_for_bit(tmp_path):
    resumed, whole = stopped_and_resumed(tmp_path, TASK.id, steps=8000, options=SHORT, pairs=2)
    assert resumed == whole
