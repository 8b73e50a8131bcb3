"""Whatever the server accepted, its log can be learned from."""

import asyncio
import itertools
from contextlib import closing

import httpx
import numpy as np
import pandas as pd
import pytest

import rlapps
from rlapps.data import data_path
from rlapps.logs.logged import open_log
from rlapps.logs.options import EpisodeOptions, JudgingOptions
from rlapps.policy.assembly import random_policy
from rlapps.serving.app import DecisionApp
from rlapps.serving.decision_log import DecisionLog
from rlapps.serving.policy_cache import PolicyCache, PolicyPublisher
from rlapps.spaces import Box, Composite, Discrete, MultiDiscrete
from rlapps.spaces.features import Candidates, Features
from rlapps.tasks.problem import Problem
from tests.harness import learn

ALL = slice(None)
POINT = Box(shape=(2,), names=("x", "y"))
WAYS = Discrete(n=3, values=("1.10", "1.1", "[US] null"))
VISITOR = Features(names=("user.age", "city", "step"), categories=("city",))
ADS = Candidates(features=Features(names=("id", "price"), categories=("id",)))
ODD_IDS = [7, -3, 2**63, "007", "1.10", "1.1", "NA", "=A1", '"', "x" * 256, "é, ü", "Total"]
# Each space, with the ways to write an observation that holds the number n.
FORMS = {
    "named": (POINT, lambda n: [[n, 0.5], {"y": 0.5, "x": n}, [float(n), 0.5]]),
    "scalar": (Box(shape=(1,)), lambda n: [n, [n]]),
    "padded": (Box(shape=(3,), padding=-1.0), lambda n: [[n], [n, -1], [n, -1, -1]]),
    "choice": (Discrete(n=9, name="level"), lambda n: [n, float(n), {"level": n}]),
    "words": (
        Discrete(n=9, values=(*"abcdefg", "true", "[x]")),
        lambda n: [n, (*"abcdefg", "true", "[x]")[n]],
    ),
    "flags": (
        MultiDiscrete(shape=(2,), sizes=(9, 2), start=(0, 0)),
        lambda n: [[n, 1], [n, True], [float(n), 1.0]],
    ),
    "parts": (
        Composite(parts=(POINT, Discrete(n=2)), keys=("at", "on")),
        lambda n: [{"at": [n, 1], "on": True}, {"on": 1, "at": {"x": n, "y": 1}}],
    ),
    "features": (
        VISITOR,
        lambda n: [
            {"user": {"age": n}, "city": 7, "step": True},
            {"user.age": float(n), "city": "7", "step": 1},
        ],
    ),
}


class Server:
    """The real app in this process, with the name p."""

    def __init__(self, folder):
        self.publisher, self.app, self.loop = (
            PolicyPublisher(folder),
            None,
            asyncio.new_event_loop(),
        )

    def serve(self, observations, actions, **more):
        policy = random_policy(Problem(observations, actions, None, 9)).amended(**more)
        policy.name = "p"
        self.publisher.put("p", policy, None)
        if not self.app:
            cache = PolicyCache(self.publisher.folder)
            self.app = DecisionApp(cache, "", 2**24, DecisionLog(cache))
            self.client = httpx.AsyncClient(transport=httpx.ASGITransport(self.app))
        assert self.app.cache.refresh()

    def post(self, route, body):
        sent = self.client.post(f"http://localhost/v1/{route}", json=body)
        return self.loop.run_until_complete(sent).raise_for_status().json()

    def decide(self, observation, reward=None, ending=None, **more):
        reply = self.post("policies/p/act", {"observation": observation, "explore": True} | more)
        if reward is not None:
            body = {"decision_id": reply["decision_id"], "reward": reward}
            self.post("rewards", body | (ending or {}))
        return reply["action"]

    def play(self, episode, steps, observation=(0, 0)):
        """Each reward is its step's number, and the last step ends the episode."""
        for i, step in enumerate(steps, 1):
            self.decide(observation, step, episode=episode, step=step, terminated=i == len(steps))

    def close(self):
        self.loop.close()


@pytest.fixture
def server(home, tmp_path, monkeypatch):
    monkeypatch.setattr("rlapps.serving.group_commit.PATIENCE_SECONDS", 60)
    with closing(Server(tmp_path / "policies")) as running:
        yield running


def logged(options=None, path="log:p"):
    log = open_log([data_path(path)], options or JudgingOptions())
    return log.dataset(log.spaces(False), None), log.left_out


def episodes(log):
    return [part.tolist() for part in np.split(log.rewards, log.starts[1:])]


@pytest.mark.parametrize(("seed", "form"), list(enumerate(FORMS)))
def test_every_form_of_request_comes_back_as_what_it_meant(server, cli, tmp_path, seed, form):
    rng, (space, forms) = np.random.default_rng(seed), FORMS[form]
    server.serve(space, WAYS)
    used = []

    def pick(choices):
        return choices[rng.integers(len(choices))]

    for id in [*ODD_IDS, ODD_IDS[0]]:
        first, length = pick([0, 1]), pick([2, 3])
        for step in range(first, first + length):
            n, mask = pick(range(9)), pick([None, [1, 0, 1], [True, True, False]])
            asked = {"episode": id, "step": step, "mask": mask, "unit": pick([None, id])}
            if rng.random() < 0.2:  # Its reply is lost.
                server.decide(pick(forms(n)), **asked)
            ending = pick([{"terminated": True}, {"truncated": True}])
            ending = ending | {"final_observation": pick(forms(1))}
            is_last = step == first + length - 1
            action = server.decide(pick(forms(n)), len(used), ending if is_last else None, **asked)
            used.append((space.encode(forms(n)[0]).tolist(), action, is_last))
    cli("decisions", "export", "p", "-o", tmp_path / "a.csv")
    for log, _ in (logged(), logged(path=tmp_path / "a.csv")):
        assert log.rewards.tolist() == [*range(len(used))]
        actions = map(WAYS.decode, log.taken(ALL))
        assert [*zip(log.observed(ALL).tolist(), actions, log.ends, strict=True)] == used
    if form in ("choice", "features"):
        policy = learn("logs/episodes", "behaviour-cloning", 20, data="log:p").policy
        assert policy.act(forms(3)[0], [1, 1, 1]).action in WAYS.values


def test_a_lost_or_late_step_costs_only_the_rest_of_its_own_episode(server):
    server.serve(POINT, WAYS)
    for id in range(6):
        server.play(id, [1, 2, 3])
    server.play("from 0", [0, 1])
    server.play("gap", [1, 2, 4, 5])
    server.play("late", [7, 8])
    server.play("after", [1, 2])
    server.decide([0, 0], 3, episode="after", step=3)
    for step in (2, 1):
        server.decide([0, 0], step, episode="unordered", step=step, terminated=step == 2)
    for step in (1, None, 3):
        server.decide([0, 0], step or 2, episode="unnumbered", step=step, terminated=step == 3)
    log, left_out = logged()
    assert episodes(log) == [[1, 2, 3]] * 6 + [[0, 1], [1, 2], [1, 2], [1, 2], [1, 2, 3]]
    assert log.terminated[log.ends].tolist() == [True] * 7 + [False] + [True] * 3
    assert left_out == {"in an episode that is not whole": 5}


def test_steps_may_be_numbered_in_any_rising_way(server):
    server.serve(POINT, WAYS)
    played = [[10, 20, 30], [10, 25], [1_700_000_000, 2**53]]
    for id, steps in enumerate(played):
        server.play(id, steps)
    assert episodes(logged()[0]) == played


def test_versions_with_other_spaces_are_converted_or_counted(server):
    server.serve(Discrete(n=2), Box(shape=(1,), low=(0,), high=(1,)))
    server.decide(1, -1)
    server.serve(Box(shape=(3,), names=("y", "z", "x")), Discrete(n=2, values=WAYS.values[:2]))
    server.decide([2, 9, 1], 1)
    server.decide([2, 9, 1], -1, mask=[1, 0])
    server.serve(POINT, ADS)
    server.decide([1, 2], -1, candidates=["1.1"])
    server.serve(POINT, WAYS)
    server.decide([1, 2], 2)
    log, left_out = logged()
    assert (log.observed(ALL).tolist(), log.rewards.tolist()) == ([[1, 2]] * 2, [1, 2])
    assert left_out == {"made for other observations or actions": 3}


def test_a_few_odd_requests_do_not_change_a_log_of_single_decisions(server):
    server.serve(VISITOR, WAYS, default_reward=0.0)
    odd = [{"terminated": True}, *({"episode": "e", "step": step} for step in (0, 0, 1))]
    for i, more in enumerate([{}] * 15 + odd + [{}] * 15):
        server.decide({"city": "Oslo"}, None if i == 16 else 1, **more)
    for options in (None, EpisodeOptions(one_step=True)):
        log, left_out = logged(options)
        assert (log.ends, log.rewards.tolist()) == (None, [1] * 33)
        assert left_out == {"repeated by a retry": 1}


def test_a_client_that_repeats_one_step_for_every_visit_keeps_its_misses(server):
    server.serve(VISITOR, ADS, default_reward=0.0)
    offers = [[7, {"id": "NA", "price": True}], [{"id": "7", "price": 1.5}, 1.5, "[x]"]]
    for i, offer in zip(range(40), itertools.cycle(offers)):
        server.decide({}, None if i % 4 else 1, candidates=offer, episode=i // 10, step=0)
    assert rlapps.estimate("uniform", "log:p").logged.mean == 0.25
    assert learn("ads/targeting", data="log:p").policy.act({}, candidates=[7]).action == 7


def test_one_long_offer_does_not_widen_the_others(server):
    server.serve(VISITOR, ADS)
    for count in [3] * 10 + [5000] + [4] * 10:
        server.decide({}, 1, candidates=list(range(count)))
    log, _ = logged()
    assert sum(log.slots(rows).size for rows in log.pieces(np.arange(21))) <= 5000 + 20 * 4


def test_an_export_from_before_rows_had_their_own_spaces_is_read_too(server, tmp_path):
    server.serve(Discrete(n=2), WAYS)
    server.decide(1, -1)
    server.serve(POINT, WAYS)
    for observation in ([1, 2], {"y": 2, "x": 1}):
        server.decide(observation, 1)
    frame = pd.read_parquet(data_path("log:p")).drop(columns=["spaces_id", "own_spaces"])
    frame.to_parquet(tmp_path / "old.parquet")
    assert logged(path=tmp_path / "old.parquet")[0].observed(ALL).tolist() == [[1, 2]] * 2
