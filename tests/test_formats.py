"""What any released version stored must open in this one. Never rewrite the samples."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import sqlalchemy as sa

import rlapps
from rlapps.plugin.host import host
from rlapps.policy import file
from rlapps.serving import openapi
from rlapps.serving.replies import reply_to
from rlapps.spaces import plain
from rlapps.spaces.features import leaves
from rlapps.training.plan import Plan
from rlapps.training.runner import Runner
from rlapps_registry import schemas, tables
from rlapps_registry.databases import connected
from rlapps_registry.locations import sqlite_url
from tests.harness import ROOT, setup_of

FORMATS = ROOT / "tests/formats"


def stored(pattern):
    found = sorted(FORMATS.glob(f"*/{pattern}"))
    assert found
    return pytest.mark.parametrize("path", found, ids=[f"{p.parent.name}-{p.stem}" for p in found])


@stored("*.safetensors")
def test_a_stored_policy_still_computes_what_it_did(path):
    policy, then = (
        rlapps.load_policy(path),
        json.loads((path.parent / "policies.json").read_text())[path.stem],
    )
    if "request" in then:
        decision = policy.act(**then["request"], explore=False, rng=np.random.default_rng(0))
        assert dict(leaves(plain(decision.action))) == pytest.approx(dict(leaves(then["action"])))
        assert decision.info.get("value") == pytest.approx(then.get("value"), abs=1e-5)
    if "scores" in then:
        row = (
            np.array(then["row"])
            if "row" in then
            else policy.observations.encode(then["observation"])
        )
        assert policy.scores(row[None], policy.initial_states(1))[0].ravel() == pytest.approx(
            then["scores"]
        )


def test_every_operation_has_a_sample():
    manifests = (file.read(path)[0] for path in FORMATS.glob("*/*.safetensors"))
    used = {f"{call.id}@{call.version}" for manifest in manifests for call in manifest.calls}
    assert used == set(host().operations)


@pytest.mark.slow
@stored("*.checkpoint")
def test_a_stored_checkpoint_still_resumes(path):
    plan = Plan.model_validate_json(path.with_suffix(".plan.json").read_bytes())
    data = [path.parent / file.name for file in plan.recipe.data]
    with Runner(setup_of(plan.recipe.task, data, **plan.recipe.options), plan) as runner:
        runner.restore(path)
        stopped_at = runner.standing.steps
        for _ in runner.slices():
            pass
    assert 0 < stopped_at < runner.standing.steps


@stored("rlapps.sql")
def test_stored_tables_still_open_whole(path, tmp_path):
    url = sqlite_url(tmp_path / "rlapps.db")
    with closing(sqlite3.connect(url.database)) as database:
        database.executescript(path.read_text())
    schemas.prepare(schemas.our_schema(), url)
    with connected(url) as connection:
        (promotion,) = connection.execute(tables.promotions.select())
        evaluations = connection.scalar(sa.select(sa.func.count()).select_from(tables.evaluations))
        rewards = connection.scalars(sa.select(tables.decisions.c.reward)).all()
    assert rewards == [0.5] * path.read_text().count('INSERT INTO "rlapps_decisions"')
    assert (promotion.who, promotion.evidence["score"]["name"]) == ("sample", "return")
    assert evaluations == path.read_text().count('INSERT INTO "rlapps_evaluations"') > 0


@pytest.mark.parametrize("name", ["1/lstm", "2/log-bandit", "2/mcts", "3/mappo", "3/pareto-q"])
def test_each_kind_of_policy_asks_for_just_the_fields_that_it_needs(name):
    policy = rlapps.load_policy(FORMATS / f"{name}.safetensors")
    act = openapi.document({"p": policy}, False, False)["paths"]["/v1/policies/p/act"]["post"]
    body = act["requestBody"]["content"]["application/json"]
    single, example = body["schema"]["oneOf"][0], body["example"]
    assert set(single["required"]) <= set(example) <= set(single["properties"])
    reply_to(policy, dict(example))
    for field in {"mask", "candidates"} - set(single["properties"]):
        with pytest.raises(rlapps.UserError, match=f"{field} does not apply"):
            reply_to(policy, example | {field: [1]})
    for field in single["required"]:
        with pytest.raises(rlapps.UserError, match=f"{field} is missing"):
            reply_to(policy, {key: value for key, value in example.items() if key != field})
