import csv
import json
import os
import shutil
import signal
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import httpx
import pandas as pd
import pytest
import sqlalchemy as sa

from rlapps.data import data_path
from rlapps.loading import load_policy
from rlapps.policy.assembly import random_policy
from rlapps.serving.pyfunc import PolicyModel
from rlapps.spaces.features import Candidates, Features
from rlapps.tasks.problem import Problem
from tests import envs
from tests.harness import eventually, learn, serving, start
from tests.serving.test_server import LEVEL, act, metric

UNLOGGED = "rlapps_unlogged_decisions_total"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("policies")
    pole = learn("classic/cartpole", "controller").policy
    visitor = Features(names=("city", "age"), categories=("city",))
    ads = Candidates(features=Features(names=("id", "price"), categories=("id",)))
    usual = ads.model_copy(update={"usual": ({"id": "x"}, {"id": "y", "price": 2})})
    policies = {
        "ads": random_policy(Problem(visitor, ads, None, 1)),
        "usual": random_policy(Problem(visitor, usual, None, 1)),
        "pole": pole,
        "clicks": pole.amended(default_reward=0.0, facts={"unit": "click"}),
        "slow": pole.amended(default_reward=0.0, reward_window_seconds=3600.0),
        "tiger": learn("classic/tiger", "qmdp").policy,
        "opens": learn("classic/tiger", "qmdp").policy.amended(opening=(0.0,)),
        "masked": learn(envs.masked, "random").policy.amended(mask="required"),
    }
    for name, policy in policies.items():
        policy.save(folder / f"{name}.safetensors")
    return {name: folder / f"{name}.safetensors" for name in policies}


@pytest.fixture(scope="module")
def _server(files, _empty_home, tmp_path_factory):
    home = shutil.copytree(_empty_home, tmp_path_factory.mktemp("log") / "hôme #1")
    environment = os.environ | {"RLAPPS_HOME": str(home)}
    with serving(*files.values(), "--log-decisions", env=environment) as client:
        client.home = home
        yield client


@pytest.fixture
def client(_server, monkeypatch):
    """A logging server, with an empty log."""
    monkeypatch.setenv("RLAPPS_HOME", str(_server.home))
    with closing(sqlite3.connect(_server.home / "rlapps.db")) as database, database:
        database.execute("DELETE FROM rlapps_decisions")
    return _server


def decide(client, name="pole", **more):
    return act(client, name, observation=LEVEL, **more).json()["decision_id"]


def reward(client, id, value, **more):
    return client.post("/v1/rewards", json={"decision_id": id, "reward": value, **more})


def logged(name):
    frame = pd.read_parquet(data_path(f"log:{name}")).astype(object)
    return frame.where(frame.notna(), None).to_dict("records")


def test_a_decision_is_stored_as_it_was_asked_and_answered(client):
    began = pd.Timestamp.now("UTC")
    first = act(client, "tiger", observation="start", start=True, episode=7, step=0).json()
    more = {"state": first["state"], "unit": 12, "episode": 7, "step": 1, "truncated": True}
    second = act(client, "tiger", observation="hear-left", **more).json()
    reward(client, second["decision_id"], -1, final_observation="hear-right")
    before, row = logged("tiger")
    assert began <= before["time"] <= row.pop("time") <= pd.Timestamp.now("UTC")
    assert json.loads(row.pop("state")) == first["state"]
    assert row.pop("spaces_id") == before["spaces_id"] and before["own_spaces"] == before["spaces"]
    assert row == {
        "decision_id": second["decision_id"],
        "policy": "tiger",
        "unit": "12",
        "episode": "7",
        "step": 1,
        "observation": '"hear-left"',
        "mask": None,
        "candidates": None,
        "action": '"listen"',
        "final_observation": '"hear-right"',
        "propensity": 1.0,
        "reward": -1.0,
        "reward_status": "received",
        "terminated": False,
        "truncated": True,
        "spaces": None,
        "own_spaces": None,
        "options": None,
    }
    told = client.get("/v1/policies/tiger").json()
    assert json.loads(before["spaces"]) == {key: told[key] for key in ("observations", "actions")}
    assert (before["state"], before["truncated"]) == (None, False)


def test_candidates_and_what_a_request_left_unsaid_are_stored(client):
    offers = [[7, {"id": "b", "price": 1.5}], ["c"]]
    reply = act(client, "ads", observations=[{"city": "Oslo"}, {}], candidates=offers).json()
    assert (reply["actions"], reply["probabilities"]) in [([a, "c"], [0.5, 1]) for a in (7, "b")]
    assert [json.loads(row["candidates"]) for row in logged("ads")] == offers
    assert [json.loads(row["action"]) for row in logged("ads")] == reply["actions"]
    assert act(client, "ads", **client.get("/v1/policies/ads").json()["example"]).is_success
    assert "candidates is missing" in act(client, "ads", observation={}).text

    act(client, "usual", observation={})
    assert json.loads(logged("usual")[0]["candidates"]) == [{"id": "x"}, {"id": "y", "price": 2}]
    act(client, "opens", start=True)
    first = client.get("/v1/policies/opens").json()["observations"]["values"][0]
    assert json.loads(logged("opens")[0]["observation"]) == first
    assert "observation is missing" in act(client, "tiger", start=True).text


def test_mlflows_adapter_takes_candidates_and_absent_features(files):
    model = PolicyModel(load_policy(files["ads"]))
    frame = pd.DataFrame({"city": ["Oslo", None], "age": [None, 3], "candidates": [["a"], ["b"]]})
    assert list(model.predict(frame)) == list(model.predict(frame[["candidates"]])) == ["a", "b"]
    assert list(model.predict(frame.assign(unit=["u", "v"]))) == ["a", "b"]
    assert model.predict({"observation": {}, "candidates": [4], "unit": "u"})["action"] == 4


def test_a_batch_is_stored_in_order_with_true_probabilities(client):
    masks = [[1, 1, 0, 0], [1, 1, 1, 1], [0, 0, 1, 0]] * 800
    more = {"masks": masks, "steps": list(range(2400)), "explore": True}
    reply = act(client, "masked", observations=[0] * 2400, **more).json()
    body = {"decision_ids": reply["decision_ids"], "rewards": list(range(2400))}
    assert client.post("/v1/rewards", json=body).json() == {"statuses": ["stored"] * 2400}
    rows = logged("masked")
    assert [row["decision_id"] for row in rows] == reply["decision_ids"]
    assert [int(row["action"]) for row in rows] == reply["actions"]
    assert [json.loads(row["mask"]) for row in rows] == masks
    assert [row["propensity"] for row in rows] == pytest.approx([1 / 2, 1 / 4, 1] * 800)
    assert [(row["step"], row["reward"]) for row in rows] == [(i, i) for i in range(2400)]
    assert act(client, "masked", observations=[], masks=[]).json()["decision_ids"] == []


def test_a_decision_keeps_its_first_reward_and_a_repeat_may_add_the_ending(client):
    id, before = decide(client), metric(client, "rlapps_rewards_total", status="repeated")
    assert reward(client, id, 0.1).json() == {"status": "stored"}
    assert reward(client, id, 0.1, terminated=True).json() == {"status": "repeated"}
    assert reward(client, id, 0.1).json() == {"status": "repeated"}
    other = reward(client, id, 5, truncated=True)
    assert (other.status_code, "the reward 0.1" in other.json()["detail"]) == (409, True)
    (row,) = logged("pole")
    assert (row["reward"], row["terminated"], row["truncated"]) == (0.1, True, False)
    assert metric(client, "rlapps_rewards_total", status="repeated") == before + 2


def test_an_unknown_id_gets_a_404_and_does_not_hold_up_the_rest_of_its_batch(client):
    id = decide(client)
    never = id[:-20] + "0" * 20
    assert {reward(client, i, 1).status_code for i in (never, "", "\0", "' OR 1=1")} == {404}
    body = {"decision_ids": [id, never, "x", id, id], "rewards": [1, 1, 1, 1, 2]}
    response = client.post("/v1/rewards", json=body)
    assert (response.status_code, "item 1" in response.json()["detail"]) == (404, True)
    assert response.json()["statuses"] == ["stored", "unknown", "unknown", "repeated", "conflict"]
    assert logged("pole")[0]["reward"] == 1


def test_a_bad_request_is_refused_with_its_cause_and_stores_nothing(client):
    id = decide(client)
    refusals = {
        "reward must be a number": reward(client, id, "1"),
        "must be a number within": reward(client, id, 1e300),
        "was not logged": reward(client, None, 1),
        "Unknown field 'done'": reward(client, id, 1, done=True),
        "terminated must be true": reward(client, id, 1, terminated="no"),
        "In final_observation": reward(client, id, 1, final_observation=[0]),
        "reward is missing": client.post("/v1/rewards", json={"decision_id": id}),
        "0 rewards for 1": client.post("/v1/rewards", json={"decision_ids": [id], "rewards": []}),
        "unit must be": act(client, "pole", observation=LEVEL, unit=1.5),
        "episode must be": act(client, "pole", observation=LEVEL, episode="a\0"),
        "step must be": act(client, "pole", observation=LEVEL, step=2**63),
        "item 1 of the batch: step": act(client, "pole", observations=[LEVEL] * 2, steps=[0, -1]),
    }
    for cause, response in refusals.items():
        assert (response.status_code, cause in response.json()["detail"]) == (422, True), cause
    assert [row["reward"] for row in logged("pole")] == [None]


def test_the_window_holds_back_every_decision_and_then_the_default_fills_in(client, cli):
    for name in ("pole", "clicks", "slow"):
        reward(client, decide(client, name), 1)
        late = decide(client, name)

    def rewards(name):
        return [(row["reward"], row["reward_status"]) for row in logged(name)]

    assert rewards("pole") == [(1, "received"), (None, "missing")]
    assert rewards("clicks") == [(1, "received"), (0, "default")]
    assert rewards("slow") == [(1, "pending"), (None, "pending")]
    counts = {log["id"]: list(log["rewards"].values()) for log in cli("decisions", "--json").json}
    assert counts == {"clicks": [1, 1, 0, 0], "pole": [1, 0, 1, 0], "slow": [0, 0, 0, 2]}
    with closing(sqlite3.connect(client.home / "rlapps.db")) as database, database:
        database.execute("UPDATE rlapps_decisions SET time_us = time_us - 3601000000")
    assert rewards("slow") == [(1, "received"), (0, "default")]
    assert reward(client, late, 2).status_code == 200
    assert rewards("slow") == [(1, "received"), (2, "received")]
    told = client.get("/v1/policies/slow").json()
    assert (told["reward_window_seconds"], told["default_reward"]) == (3600, 0)
    assert client.get("/v1/policies/clicks").json()["facts"] == {"unit": "click"}


def test_a_csv_export_keeps_text_as_text(client, cli, tmp_path):
    episodes = ["=A1", "'=A1", " @x", 'é, "b"', None]
    act(client, "pole", observations=[LEVEL] * 5, episodes=episodes, units=episodes)
    assert cli("decisions", "export", "pole", "-o", tmp_path / "a.CSV", "--json").json["decisions"]
    with (tmp_path / "a.CSV").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["episode"] for row in rows] == ["'=A1", "''=A1", "' @x", 'é, "b"', ""]
    assert (json.loads(rows[0]["observation"]), rows[0]["reward"]) == (LEVEL, "")
    assert list(rows[0]) == list(logged("pole")[0])
    assert pd.Timestamp(rows[0]["time"]) == logged("pole")[0]["time"]
    assert [row["unit"] for row in rows] == [row["episode"] for row in rows]
    assert [(row["unit"], row["episode"]) for row in logged("pole")] == [(e, e) for e in episodes]


@contextmanager
def sqlite_locked(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("BEGIN IMMEDIATE")
        yield


def outlasts(client, outage):
    """Afterwards the log holds exactly the decisions whose ids were given out."""
    ids, before = [eventually(lambda: decide(client))], metric(client, UNLOGGED)
    with outage:
        assert [decide(client) for _ in range(3)] == [None] * 3
        assert act(client, "pole", observations=[LEVEL] * 2).json()["decision_ids"] == [None] * 2
        refused = reward(client, ids[0], 1)
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert client.get("/health").json()["log"] == "down"
        assert metric(client, UNLOGGED) == before + 5
    ids.append(eventually(lambda: decide(client)))
    assert reward(client, ids[0], 1).status_code == 200
    assert [row["decision_id"] for row in logged("pole")][-2:] == ids
    assert "Traceback" not in client.process.log()


def test_the_server_answers_while_sqlite_is_locked_or_gone_and_then_logs_again(client):
    @contextmanager
    def gone():
        moved = client.home.rename(client.home.with_name("elsewhere"))
        yield
        moved.rename(client.home)

    outlasts(client, sqlite_locked(client.home / "rlapps.db"))
    outlasts(client, gone())


@pytest.mark.slow
def test_a_server_starts_without_postgres_and_outlasts_it(files, postgres, _postgres_server):
    name = sa.make_url(postgres).database
    admin = sa.create_engine(_postgres_server.format("postgres"), isolation_level="AUTOCOMMIT")

    def run(statement):
        with admin.connect() as connection:
            connection.execute(sa.text(statement))

    def disconnect():
        run(
            f"SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE datname = '{name}'"
        )

    @contextmanager
    def refusing():
        run(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        disconnect()
        yield
        run(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")

    @contextmanager
    def locked():
        with sa.create_engine(postgres, poolclass=sa.NullPool).begin() as connection:
            connection.execute(sa.text("LOCK TABLE rlapps_decisions"))
            yield

    run(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    with serving(files["pole"], "--log-decisions") as client:
        assert decide(client) is None
        run(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        outlasts(client, refusing())
        outlasts(client, locked())
        disconnect()
        assert reward(client, decide(client), 2, final_observation=LEVEL).status_code == 200
        assert "s3cret" not in client.process.log()


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["home", "postgres"])
def test_racing_workers_count_a_reward_once_and_a_kill_loses_nothing(files, backend, request):
    request.getfixturevalue(backend)
    decided, rewarded, together = set(), {}, threading.Barrier(4)
    with serving(files["pole"], "--log-decisions", "--workers", 2) as client:
        fresh = {"base_url": client.base_url, "headers": {"Connection": "close"}, "timeout": 60}
        shared = [eventually(lambda: decide(client)) for _ in range(25)]

        def visit(value):
            with httpx.Client(**fresh) as own:
                for id in shared:
                    together.wait(60)
                    if reward(own, id, value).status_code == 200:
                        assert rewarded.setdefault(id, value) == value
                with suppress(httpx.TransportError):
                    while True:
                        if id := decide(own):
                            decided.add(id)
                            if reward(own, id, value).is_success:
                                rewarded[id] = value

        with ThreadPoolExecutor(4) as pool:
            visitors = [pool.submit(visit, value) for value in range(4)]
            eventually(lambda: len(decided) > 100 or any(v.done() for v in visitors))
            os.killpg(client.process.pid, signal.SIGKILL)
            client.process.wait()
        assert [visitor.result() for visitor in visitors] == [None] * 4
    stored = {row["decision_id"]: row["reward"] for row in logged("pole")}
    assert decided <= stored.keys()
    assert rewarded.items() <= stored.items()
    assert len(rewarded) > 100


@pytest.mark.slow
def test_schemathesis_finds_no_500_or_undocumented_reply_while_logging(client, tmp_path):
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    arguments = ["--checks", checks, "--max-examples", 30, "--seed", 1]
    arguments += ["--include-path-regex", "rewards|ads/act", "--suppress-health-check", "all"]
    process = start(
        "run", f"{client.base_url}/openapi.json", *arguments, program="schemathesis", cwd=tmp_path
    )
    out, err = process.communicate()
    assert process.returncode == 0, out + err
    assert logged("ads")
    assert client.get("/health").json()["log"] == "up"


@pytest.mark.slow
def test_the_docs_page_rewards_the_decision_just_made(client, page, tmp_path):
    page.goto(f"{client.base_url}/docs")
    page.locator("section", has_text="POST /v1/policies/pole/act").get_by_text("Send").click()
    page.wait_for_selector('text=200 {"action"')
    section = page.locator("section", has_text="POST /v1/rewards")
    section.get_by_role("button").click()
    page.wait_for_selector('text=200 {"status":"stored"}')
    page.screenshot(path=tmp_path / "docs.png")
    assert logged("pole")[0]["reward"] == 1
