import os

import pytest

from rlapps.policy.assembly import random_policy
from rlapps.spaces import Discrete
from rlapps.tasks.problem import Problem
from tests.harness import serving

ACT, BODY = "/v1/policies/coin/act", {"observation": 0}
ROUTES = [("POST", ACT), ("POST", "/v1/rewards"), ("OPTIONS", ACT), ("GET", "/nothing")]
ROUTES += [("GET", path) for path in ("/v1/policies", "/metrics", "/docs", "/openapi.json")]
FRIEND = "https://app.example.com"


@pytest.fixture(scope="module")
def coin(tmp_path_factory):
    path = tmp_path_factory.mktemp("access") / "coin.safetensors"
    random_policy(Problem(Discrete(n=1), Discrete(n=2), None, 1)).save(path)
    return path


@pytest.fixture(scope="module")
def client(coin):
    with serving(coin) as client:
        yield client


@pytest.mark.parametrize(
    ("header", "value"),
    [
        ("Origin", "https://example.com"),
        ("Origin", "null"),
        ("Origin", ""),
        ("Origin", "http://localhost.example.com:{port}"),
        ("Origin", "http://127.0.0.1:{port}.example.com"),
        ("Origin", "http://127.0.0.1:1"),
        ("Origin", "http://localhost"),
        ("Host", "example.com:{port}"),
        ("Host", "localhost.example.com"),
        ("Host", "127.0.0.1.example.com"),
        ("Host", "example.com@localhost"),
        ("Host", "192.168.0.7"),
    ],
)
def test_a_foreign_page_reaches_only_the_health_route(client, header, value):
    headers = {header: value.format(port=client.base_url.port)}
    for method, path in ROUTES:
        reply = client.request(method, path, json=BODY, headers=headers)
        assert reply.status_code == 403
        assert f"--allow-{header.lower()}" in reply.json()["detail"]
    assert client.get("/health", headers=headers).status_code == 200


def test_a_rebound_name_is_foreign_though_its_origin_matches(client):
    headers = {"Host": "example.com:8000", "Origin": "http://example.com:8000"}
    assert client.post(ACT, json=BODY, headers=headers).status_code == 403


def test_its_own_pages_pass_by_any_name_of_loopback_and_through_a_tunnel(client):
    port = client.base_url.port
    for host in (f"127.0.0.1:{port}", f"LocalHost:{port}", f"[::1]:{port}", "localhost:9"):
        headers = {"Host": host, "Origin": f"http://{host}"}
        assert client.post(ACT, json=BODY, headers=headers).status_code == 200


def test_hosts_and_origins_can_be_allowed(coin):
    environment = os.environ | {"RLAPPS_ALLOW_HOSTS": "a.example.com, b.example.com:8443"}
    with serving(coin, "--allow-origin", "https://App.example.com:443/", env=environment) as client:
        replies = [
            client.post(ACT, json=BODY, headers={"Host": f"{name}.example.com"}) for name in "abc"
        ]
        assert [reply.status_code for reply in replies] == [200, 200, 403]
        reply = client.post(ACT, json=BODY, headers={"Origin": FRIEND})
        assert (reply.status_code, reply.headers["Access-Control-Allow-Origin"]) == (200, FRIEND)
        assert client.post(ACT, json=BODY, headers={"Origin": f"{FRIEND}.net"}).status_code == 403


def test_with_a_token_any_host_will_do_and_a_preflight_needs_none(coin):
    with serving(coin, "--allow-origin", FRIEND, env=os.environ | {"RLAPPS_TOKEN": "t"}) as client:
        headers = {"Host": "policies.example.com", "Origin": FRIEND}
        asking = {"Access-Control-Request-Method": "POST"}
        asking["Access-Control-Request-Headers"] = "authorization,content-type"
        assert client.options(ACT, headers=headers | asking).status_code == 200
        assert client.post(ACT, json=BODY, headers=headers).status_code == 401
        headers["Authorization"] = "Bearer t"
        assert client.post(ACT, json=BODY, headers=headers).status_code == 200


@pytest.mark.slow
def test_in_a_browser_only_an_allowed_site_gets_a_reply(coin, client, page):
    site = str(client.base_url).rstrip("/")
    post = """url => fetch(url, {method: "POST", body: '{"observation": 0}',
        headers: {"Content-Type": "application/json"}}).then(reply => reply.status, () => 0)"""
    with serving(coin, "--allow-origin", site) as other:
        page.goto(f"{site}/docs")
        assert page.evaluate(post, str(other.base_url.join(ACT))) == 200
        page.goto(str(other.base_url.join("/docs")))
        assert page.evaluate(post, site + ACT) == 0


def test_what_is_no_origin_or_host_is_refused(coin, cli):
    assert "not an origin" in cli("serve", coin, "--allow-origin", "example.com", ok=False).err
    assert "not a host" in cli("serve", coin, "--allow-host", FRIEND, ok=False).err
