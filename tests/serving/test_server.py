import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import httpx
import pytest
import sqlalchemy as sa
from prometheus_client.parser import text_string_to_metric_families

import rlapps
from rlapps.loading import registry
from rlapps.spaces import plain
from tests import envs
from tests.harness import ROOT, eventually, learn, serving, start

LEVEL = [0, 0, 0.1, 0]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("policies")
    policies = {
        "pole": learn("classic/cartpole", "controller").policy.amended(
            notice="<script>alert(1)</script>"
        ),
        "sepsis": learn("therapy/sepsis", "optimum").policy,
        "tiger": learn("classic/tiger", "qmdp").policy,
        "masked": learn(envs.masked, steps=2000).policy,
        "dose": learn(envs.dose, steps=2000).policy,
        "nested": learn(envs.nested, steps=2000).policy,
    }
    for name, policy in policies.items():
        policy.save(folder / f"{name}.safetensors")
    return {name: folder / f"{name}.safetensors" for name in policies}


@pytest.fixture(scope="module")
def client(files):
    with serving(*files.values()) as client:
        yield client


def act(client, name, **body):
    return client.post(f"/v1/policies/{name}/act", json=body)


def metric(client, name, /, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return sum(
        s.value
        for f in families
        for s in f.samples
        if s.name == name and s.labels.items() >= labels.items()
    )


def test_each_policy_answers_its_own_example(client, files):
    assert [entry["id"] for entry in client.get("/v1/policies").json()] == list(files)
    for name, path in files.items():
        example = client.get(f"/v1/policies/{name}").json()["example"]
        expected = plain(rlapps.load_policy(path).act(**example).action)
        assert act(client, name, **example).json()["action"] == pytest.approx(expected)
    assert "research only" in client.get("/v1/policies/sepsis").json()["notice"]
    assert client.get("/v1/policies/pole").json()["observations"]["units"][2] == "rad"


def test_single_named_batched_masked_and_stateful_requests(client):
    assert act(client, "pole", observation=LEVEL).json() == {
        "action": 1,
        "probability": 1,
        "policy": "pole",
        "state": None,
        "decision_id": None,
    }
    named = {"pole_angle": -0.1, "cart_position": 0, "cart_velocity": 0, "pole_angular_velocity": 0}
    assert act(client, "pole", observations=[LEVEL, named]).json()["actions"] == [1, 0]
    assert act(client, "masked", observations=[0, 0], masks=[[1, 1, 0, 0], [True] * 4]).json()[
        "actions"
    ] == [1, 3]
    reply = act(client, "tiger", observation="start", start=True).json()
    for _ in range(2):
        reply = act(client, "tiger", observation="hear-right", state=reply["state"]).json()
    assert reply["action"] == "open-left"
    assert act(client, "dose", observation=[5], explore=True).json()["probability"] is None


@pytest.mark.parametrize(
    ("name", "body", "cause"),
    [
        ("pole", '{"observation": [0, 0, 0]}', r"shape \[3\]"),
        ("pole", '{"observation": [0, NaN, 0, 0]}', "NaN"),
        ("pole", '{"observation": [0, 1e999, 0, 0]}', "infinity"),
        ("pole", '{"observation": [0, 0, 9, 0]}', r"pole_angle\) is 9, outside its range"),
        ("dose", '{"observation": [1e9]}', "range of 0 to 1000"),
        ("sepsis", '{"observation": 716}', "from 0 to 715"),
        (
            "masked",
            '{"observation": 0, "action_mask": [1, 1, 1, 1]}',
            "Unknown field 'action_mask'",
        ),
        ("masked", '{"observation": 0}', "mask is missing"),
        ("masked", '{"observation": 0, "mask": [0, 0, 0, 0]}', "allows no action"),
        ("masked", '{"observation": 0, "mask": []}', "mask has shape"),
        ("tiger", '{"observation": "hear-left"}', "state is missing"),
        ("pole", '{"observation": [0, 0, 0, 0], "explore": "no"}', "explore must be true or false"),
        ("pole", '{"observations": [[0, 0, 0, 0], [0]]}', "item 1"),
        ("sepsis", '{"observations": [' + "0," * 10_000 + "0]}", "at most 10,000"),
        ("pole", '{"observation": ["' + "x" * 10**6 + '"' + ",0" * 10**5 + "]}", "must be numbers"),
        ("pole", '{"observation": ' + "[" * 500 + "]" * 500 + "}", "must be numbers"),
        ("pole", "[" * 10**5, "not valid JSON"),
        ("pole", b"\xff\xfe", "not valid JSON"),
        ("pole", "", "not valid JSON"),
        ("pole", "{}", "observation is missing"),
    ],
    ids=range(20),
)
def test_a_bad_request_gets_a_422_that_names_the_cause(client, name, body, cause):
    response = client.post(f"/v1/policies/{name}/act", content=body)
    assert response.status_code == 422
    assert re.search(cause, response.json()["detail"])


def test_a_server_that_does_not_log_takes_episodes_but_no_rewards(client):
    assert act(client, "pole", observations=[LEVEL], episodes=["a"]).json()["decision_ids"] == [
        None
    ]
    response = client.post("/v1/rewards", json={"decision_id": "a", "reward": 1})
    assert (response.status_code, "--log-decisions" in response.text) == (404, True)


def test_an_oversized_body_is_refused_before_it_is_read(client):
    with socket.create_connection(("127.0.0.1", client.base_url.port)) as connection:
        connection.sendall(
            b"POST /v1/policies/pole/act HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999999999\r\n\r\n"
        )
        assert connection.recv(12) == b"HTTP/1.1 413"
    undeclared = (b" " * 2**20 for _ in range(5))
    assert client.post("/v1/policies/pole/act", content=undeclared).status_code == 413


def test_metrics_count_decisions_and_never_take_a_clients_text_as_a_label(client):
    before = metric(client, "rlapps_decisions_total", name="sepsis")
    act(client, "sepsis", observations=[1, 2, 3])
    assert act(client, "guess", observation=1).status_code == 404
    assert metric(client, "rlapps_decisions_total", name="sepsis") == before + 3
    assert "guess" not in client.get("/metrics").text


@pytest.mark.slow
def test_nothing_that_schemathesis_sends_causes_a_500_or_an_undocumented_reply(client, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    arguments = [
        "--checks",
        checks,
        "--max-examples",
        40,
        "--seed",
        1,
        "--suppress-health-check",
        "all",
    ]
    process = start(
        "run", f"{client.base_url}/openapi.json", *arguments, program="schemathesis", cwd=tmp_path
    )
    out, err = process.communicate()
    assert process.returncode == 0, out + err
    assert metric(client, "rlapps_requests_total", name="nested", status="200") > 10
    assert "Traceback" not in client.process.log()


@pytest.mark.slow
def test_the_docs_page_sends_requests_and_loads_nothing_from_elsewhere(client, page, tmp_path):
    page.goto(f"{client.base_url}/docs")
    page.locator("section", has_text="POST /v1/policies/tiger/act").get_by_text("Send").click()
    page.wait_for_selector('text=200 {"action":"listen"')
    page.screenshot(path=tmp_path / "docs.png")
    assert page.get_by_text("<script>alert(1)</script>").count() == 1
    assert page.outside == []


def test_the_example_app_balances_the_pole(client):
    command = [sys.executable, ROOT / "examples/call_server.py", str(client.base_url), "pole"]
    assert subprocess.check_output(command, text=True) == "pole kept the pole up for 500 steps.\n"


def test_serving_files_loads_no_torch_numba_or_mlflow(files):
    with serving(files["pole"], env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}) as client:
        act(client, "pole", observation=LEVEL)
        imported = {line.rpartition("|")[2].strip() for line in client.process.log().splitlines()}
    assert "fastapi" in imported
    assert not imported & {"torch", "numba", "mlflow", "sqlalchemy", "pandas"}


def test_only_loopback_is_served_without_a_token(cli, files, client):
    assert client.base_url.host == "127.0.0.1"
    assert "RLAPPS_TOKEN" in cli("serve", files["pole"], "--host", "0.0.0.0", ok=False).err
    assert (
        "already in use"
        in cli("serve", files["pole"], "--port", client.base_url.port, ok=False).err
    )
    assert "Two policies" in cli("serve", files["pole"], "pole@production", ok=False).err


def test_a_token_guards_everything_that_tells_of_a_policy(files):
    with serving(files["pole"], env=os.environ | {"RLAPPS_TOKEN": "sésame"}) as client:
        for header in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer"}):
            client.headers = header
            assert act(client, "pole", observation=LEVEL).status_code == 401
            assert {
                client.get(p).status_code for p in ("/metrics", "/openapi.json", "/v1/policies")
            } == {401}
        client.headers = {"Authorization": "Bearer sésame".encode()}
        assert act(client, "pole", observation=LEVEL).status_code == 200
        assert "sésame" not in client.process.log()


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_an_alias_is_followed_under_load_through_damage_and_an_outage(home, tmp_path, workers):
    for name in ("walk", "walk", "pinned"):
        rlapps.train("classic/cliff", "optimum", name=name)
    rlapps.promote("walk:1", "production")
    replies, done = [], threading.Event()
    with serving("walk@production", "pinned", "--workers", workers) as client:

        def ask():
            with httpx.Client(
                base_url=client.base_url, headers={"Connection": "close"}, timeout=60
            ) as own:
                while not done.wait(0.01):
                    replies.append(None)
                    replies[-1] = act(own, "walk", observation=36).json()["policy"]

        def settles_on(policy):
            start = len(replies)
            eventually(lambda: replies[start:][-21:-1] == [policy] * 20)

        load = threading.Thread(target=ask)
        load.start()
        try:
            settles_on("walk:1")
            rlapps.promote("walk:2", "production")
            settles_on("walk:2")

            known = set(home.rglob("policy.safetensors"))
            rlapps.train("classic/cliff", "optimum", name="walk")
            (set(home.rglob("policy.safetensors")) - known).pop().write_bytes(b"junk")
            with registry() as store:
                store.mlflow.set_registered_model_alias("walk", "production", "3")
            eventually(lambda: "damaged" in (client.get("/v1/policies").json()[0]["problem"] or ""))
            assert metric(client, "rlapps_follow_failures_total") > 0
            settles_on("walk:2")

            rlapps.train("classic/cliff", "optimum", name="pinned")
            rlapps.promote("walk:1", "production", force=True)
            settles_on("walk:1")
            eventually(lambda: client.get("/health").json()["stale"] == 0)
            assert act(client, "pinned", observation=36).json()["policy"] == "pinned:1"
            shutil.move(home, tmp_path / "gone")
            settles_on("walk:1")
        finally:
            done.set()
            load.join()
        assert set(replies) == {"walk:1", "walk:2"}
        assert metric(client, "rlapps_requests_total", name="walk") == len(replies)


@pytest.mark.slow
def test_a_server_outlasts_its_database_and_then_catches_up(postgres, _postgres_server):
    for _ in range(2):
        rlapps.train("classic/cliff", "optimum", name="walk")
    rlapps.promote("walk:1", "production")
    name = sa.make_url(postgres).database
    admin = sa.create_engine(_postgres_server.format("postgres"), isolation_level="AUTOCOMMIT")
    with serving("walk@production") as client, admin.connect() as connection:
        connection.execute(sa.text(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false"))
        connection.execute(
            sa.text(
                f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
            )
        )
        eventually(lambda: client.get("/health").json()["stale"])
        assert act(client, "walk", observation=36).json()["policy"] == "walk:1"
        connection.execute(sa.text(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true"))
        rlapps.promote("walk:2", "production")
        eventually(lambda: act(client, "walk", observation=36).json()["policy"] == "walk:2")
        assert "s3cret" not in client.process.log() + client.get("/v1/policies").text
        assert "Traceback" not in client.process.log()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_no_worker_outlives_the_server(files, tmp_path, number):
    def refused():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", client.base_url.port)) != 0

    with serving(
        files["pole"], "--workers", 2, env=os.environ | {"TMPDIR": str(tmp_path)}
    ) as client:
        client.process.send_signal(number)
        client.process.wait()
        assert eventually(refused)
    assert number == signal.SIGKILL or not list(Path(tmp_path).glob("rlapps-*"))
