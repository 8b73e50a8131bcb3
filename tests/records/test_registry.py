import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from rlapps import load_policy
from rlapps.policy.assembly import random_policy
from rlapps.records import Records, hashes, learned, seen, span_of
from rlapps.spaces import Discrete
from rlapps.tasks.problem import Problem
from rlapps_registry import digests
from rlapps_registry.store import current_store
from tests.harness import ROOT

DAY, START = 86_400_000, 20_000 * 86_400_000


def records(seed=0):
    rng = np.random.default_rng(seed)
    times = START + 1234 + np.arange(300) * DAY
    return Records(hashes(rng.random(300)), hashes(rng.integers(0, 2, 300)), rng.random(300), times)


def policy_with(facts):
    return random_policy(Problem(Discrete(n=2), Discrete(n=2), None, 1, facts=facts))


def stored(*runs):
    known, store = learned(records()[:200], records()[200:]), current_store()
    for run in runs:
        with store.sql() as connection:
            digests.keep(connection, known.id, run, known.chunks())
    return policy_with(known.facts)


def test_the_facts_hold_only_an_id_a_count_and_a_span():
    facts = learned(records()[:200], records()[200:]).facts
    assert facts == learned(records()[:200], records()[200:]).facts
    id = facts["learned"]["id"]
    assert facts == {
        "learned": {"id": id, "count": 200, "span": [START, START + 199 * DAY + 60_000]}
    }
    assert id != learned(records(1)[:200], records(1)[200:]).id


@pytest.mark.parametrize("backend", ["home", "postgres"])
def test_a_set_is_shared_and_goes_with_its_last_run(backend, request):
    request.getfixturevalue(backend)
    policy, rows = stored("a", "b", "a"), np.random.default_rng(0).permutation(300)
    untimed = Records(records().contexts, records().actions)[rows]
    for run in "ab":
        found = seen(untimed, policy)
        assert np.array_equal(found.rows, rows < 200) and not found.doubt
        assert np.array_equal(found.outcomes[found.rows], records().outcomes[rows[found.rows]])
        with current_store().sql() as connection:
            digests.release(connection, run)
    assert seen(untimed, policy).doubt


@pytest.mark.slow
def test_versions_keep_their_set_until_the_last_is_deleted(cli, home, tmp_path):
    def sets():
        with closing(sqlite3.connect(home / "rlapps.db")) as database:
            return database.execute("SELECT count(DISTINCT set_id) FROM rlapps_digests").fetchone()[
                0
            ]

    (tmp_path / "trial.csv").write_text(cli("therapy", "example", "trial").out)
    train = ["train", "therapy/regime", "--data", tmp_path / "trial.csv", "--steps", 1, "--json"]
    assert "dropout-at-random" in cli(*train).json["doubts"][0]
    assert not cli(*train, "--assume", "dropout-at-random").json["doubts"]
    for number in (1, 2):
        assert sets() == 1
        cli("delete", f"therapy-regime:{number}")
    assert sets() == 0


def test_a_stored_policy_that_lists_its_patients_is_still_judged_on_the_others():
    from rlapps_therapy.warfarin.cohort import read_cohort

    policy = load_policy(ROOT / "tests/formats/2/warfarin-iwpc-genetic.safetensors")
    cohort = read_cohort(ROOT / "tests/formats/2/warfarin.csv", None)
    found = seen(cohort.records, policy, lambda: cohort.keys)
    assert found.rows.sum() == len(policy.manifest.facts["patients"]) > 50 and not found.doubt


def test_the_tables_hold_no_plain_hash(home):
    from rlapps.records import storage

    _, ((kept, _),) = storage.read(stored("a").manifest.facts["learned"]["id"])
    assert not np.isin(kept.contexts, records().contexts >> np.uint64(24)).any()
    with closing(sqlite3.connect(home / "rlapps.db")) as database:
        assert database.execute("SELECT count(*) FROM rlapps_digests").fetchone() == (2,)


def test_a_look_up_does_not_import_mlflow(home):
    program = f"""
import sys, types
from rlapps.records import Records, seen
policy = types.SimpleNamespace(name="", manifest=types.SimpleNamespace(provenance=None, facts={stored("a").manifest.facts}))
print(seen(Records({records().contexts.tolist()}), policy).ages[0], "mlflow" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "199 False\n"


def test_a_policy_from_another_home_goes_by_its_span(tmp_path, monkeypatch):
    monkeypatch.setenv("RLAPPS_HOME", str(tmp_path / "elsewhere"))
    policy = policy_with(learned(records()[50:200]).facts)
    found = seen(records(1), policy)
    assert np.flatnonzero(found.rows).tolist() == list(range(50, 200)) and not found.doubt
    assert seen(Records(records().contexts), policy).doubt
    heir = learned(records(1)[250:260], origin=policy)
    assert np.flatnonzero(heir.seen(records(1)).rows).tolist() == [
        *range(50, 200),
        *range(250, 260),
    ]
    assert span_of(policy_with(heir.facts)) == (START + 50 * DAY, START + 259 * DAY + 60_000)
    assert not (tmp_path / "elsewhere").exists()


def test_a_policy_that_learned_from_no_data_needs_no_registry(monkeypatch):
    monkeypatch.setenv("RLAPPS_DATABASE_URL", "not a database")
    found = seen(records(), policy_with({"patients": ["adult#001"]}))
    assert not found.rows.any() and not found.doubt


def test_an_old_policys_marks_prove_only_what_follows_the_last():
    from rlapps.records.legacy import _runs

    prints = np.random.default_rng(0).integers(0, 2**32, 300, np.uint32)
    runs = _runs(prints[:200], 50)
    policy = policy_with({"log_marks": [[f"{runs[0]:x}", 50, 150], [f"{runs[150]:x}", 50, 0]]})
    found = seen(records()[20:], policy, lambda: prints[20:])
    assert found.rows.sum() == 180 and found.rows[:180].all() and not found.doubt
    assert seen(records(), policy, lambda: prints[::-1]).doubt
    assert seen(records()[1:], policy, lambda: np.delete(prints, 170)).doubt
