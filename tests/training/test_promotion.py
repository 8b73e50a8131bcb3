from concurrent.futures import ThreadPoolExecutor

import pytest

import rlapps
from rlapps.loading import registry
from rlapps_registry import promotions

pytestmark = pytest.mark.usefixtures("home")


def versions(task, *agents):
    for agent in agents:
        rlapps.train(task, agent, name="p")


def holder():
    return rlapps.load_policy("p@production").name


def moves(cli):
    events = cli("history", "p", "--json").json
    return [(e["action"], e["previous"], e["version"], e["outcome"]) for e in events]


def test_a_candidate_faces_the_baseline_and_then_the_holder_on_fresh_episodes(cli, monkeypatch):
    monkeypatch.setenv("RLAPPS_USER", "release-bot")
    versions("classic/cartpole", "random", "controller")
    assert "worse than controller" in cli("promote", "p:1", "--to", "production", ok=False).err
    cli("promote", "p:2", "--to", "production")
    refused = cli("promote", "p:1", "--to", "production", "--json", ok=False)
    assert "worse than p:2" in refused.err
    assert refused.json["evidence"]["difference"]["high"] < -400
    assert holder() == "p:2"
    assert cli("promote", "p:1", "--to", "production", "--force", "--json").json["forced"]
    assert holder() == "p:1"

    events = cli("history", "p@production", "--json").json
    assert [event["outcome"] for event in events] == ["refused", "applied", "refused", "applied"]
    seeds = [event["evidence"]["seed"] for event in events]
    assert len(set(seeds)) == 3 and seeds[2] == seeds[3]  # Asking again is no second chance.
    assert {event["who"] for event in events} == {"release-bot"}
    assert "forced" in cli("history", "p").out


def test_an_inconclusive_result_is_refused_until_more_episodes_settle_it(cli):
    versions("classic/cartpole", "controller")
    assert (
        "inconclusive" in cli("promote", "p", "--to", "production", "--episodes", 5, ok=False).err
    )
    cli("promote", "p", "--to", "production", "--episodes", 50)


def test_a_broken_limit_or_other_spaces_need_force(cli):
    rlapps.train("classic/cliff", steps=50, name="p")  # It never falls, and never arrives.
    assert (
        "timed_out of 1 breaks the limit"
        in cli("promote", "p:1", "--to", "production", ok=False).err
    )
    rlapps.promote("p:1", "production", force=True)
    rlapps.train("classic/cartpole", "controller", name="p")
    assert "observations differ" in cli("promote", "p:2", "--to", "production", ok=False).err
    assert holder() == "p:1"
    for alias in ("latest", "v2", "a b"):
        assert "cannot be an alias" in cli("promote", "p:2", "--to", alias, "--force", ok=False).err


def test_a_candidate_cannot_choose_an_easier_test_than_the_holders(cli):
    for slip in (0.3, 0):
        rlapps.train("classic/maze", options={"size": 5, "slip": slip}, name="p")
    rlapps.promote("p:1", "production")
    assert "other options" in cli("promote", "p:2", "--to", "production", ok=False).err
    assert rlapps.promote("p:2", "production", options={"slip": 0}).evidence["options"]["slip"] == 0


def test_reuse_of_held_out_episodes_is_counted(cli):
    versions("classic/cartpole", "controller")
    assert [rlapps.evaluate("p", seed=seed).earlier_uses for seed in (0, 0, 9)] == [1, 2, 0]
    assert rlapps.promote("p", "staging", seed=9).evidence["earlier_uses"] == 1
    assert rlapps.promote("p", "production").evidence["earlier_uses"] == 0


def test_rollback_walks_back_through_the_holders_and_moves_made_in_mlflow(cli):
    versions("classic/cliff", *["optimum"] * 3)
    rlapps.promote("p:1", "production")
    with registry() as store:
        store.mlflow.set_registered_model_alias("p", "production", "2")
    assert holder() == "p:2"
    rlapps.promote("p:3", "production")
    for expected in ("p:2", "p:1"):
        cli("rollback", "p@production")
        assert holder() == expected
    assert "no earlier holder" in cli("rollback", "p@production", ok=False).err
    assert [move[:3] for move in moves(cli)] == [
        ("promote", None, 1),
        ("outside", 1, 2),
        ("promote", 2, 3),
        ("rollback", 3, 2),
        ("rollback", 2, 1),
    ]


def test_not_even_force_or_rollback_leads_to_a_damaged_file(cli, home):
    versions("classic/cliff", "optimum")
    (first,) = home.rglob("policy.safetensors")
    versions("classic/cliff", "optimum")
    for number in (1, 2):
        rlapps.promote(f"p:{number}", "production")
    first.write_bytes(b"half a file")
    assert "damaged" in cli("promote", "p:1", "--to", "production", "--force", ok=False).err
    assert "damaged" in cli("rollback", "p@production", ok=False).err
    assert holder() == "p:2"


@pytest.mark.parametrize(("dies_in", "outcome"), [("alias", "abandoned"), ("history", "applied")])
def test_a_crash_between_the_alias_and_the_history_is_settled(cli, monkeypatch, dies_in, outcome):
    def die(*_):
        raise KeyboardInterrupt

    versions("classic/cliff", "optimum", "optimum")
    rlapps.promote("p:1", "production")
    with registry() as store, monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            *(store.mlflow, "set_registered_model_alias")
            if dies_in == "alias"
            else (promotions, "_conclude"),
            die,
        )
        rlapps.promote("p:2", "production")
    assert moves(cli)[1:] == [("promote", 1, 2, outcome)]
    assert holder() == ("p:2" if outcome == "applied" else "p:1")


@pytest.mark.parametrize("backend", ["home", "postgres"])
def test_promotions_at_once_leave_an_unbroken_chain(cli, backend, request):
    request.getfixturevalue(backend)
    versions("classic/cliff", *["optimum"] * 4)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: rlapps.promote(f"p:{number}", "production"), range(1, 5)))
    events = cli("history", "p", "--json").json
    chain = [event["version"] for event in events]
    assert sorted(chain) == [1, 2, 3, 4]
    assert [event["previous"] for event in events] == [None, *chain[:-1]]
    assert [event["evidence"]["difference"]["baseline"] for event in events[1:]] == [
        f"p:{n}" for n in chain[:-1]
    ]
    assert holder() == f"p:{chain[-1]}"
