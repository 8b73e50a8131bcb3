import json
import logging
import os
import pickle
import shlex
import signal
import tomllib
from pathlib import Path

import pytest

import rlapps
from rlapps.errors import UserError
from rlapps.plugin.host import host
from rlapps.sweeps import trainer
from rlapps.sweeps.processes import WorkerConfig
from rlapps.sweeps.recording import SweepRecorder
from rlapps.sweeps.records import History, TrialRequest
from rlapps.sweeps.results import Standings
from rlapps.training.plan import make_plan
from tests import envs
from tests.harness import ROOT, background, eventually, setup_of
from tests.sweeps.fixtures import (
    assert_recorded_once,
    has_ended,
    meanwhile,
    python_path,
    toy,  # noqa: F401
    waiting_in,
)

pytestmark = pytest.mark.usefixtures("toy")


def file_of(policy):
    return rlapps.load_policy(policy).to_bytes()


def test_tuning_goes_by_validation_within_the_limits_and_its_winner_can_be_trained_again(
    cli, tmp_path
):
    # Validation wants 0.7, the limit allows 0.6, and the test would reward 0.
    Path("aim.txt").write_text("0.7")
    Path("sweep.toml").write_text(
        'trials = 16\ndata = "aim.txt"\n[ranges]\nluck = "1..2"\nx = "0.1..1"'
    )
    options = [
        "--option",
        "heating=1.666",
        "--option",
        "test_target=0",
        "--option",
        f"witness={tmp_path}/witness",
    ]
    flags = [
        "--set",
        "luck=0.002",
        "--set",
        "pause=none",
        "--seeds",
        3,
        "--workers",
        1,
        "-o",
        "best.toml",
    ]
    result = cli("sweep", "toy/dial", "--config", "sweep.toml", *options, *flags, "--json").json
    trials = {
        stage: [t for t in result["trials"] if t["stage"] == stage]
        for stage in ("search", "compare", "final")
    }
    assert [len(each) for each in trials.values()] == [16, 6, 3]
    assert 0.45 < result["settings"]["x"] <= 0.6
    assert (result["settings"]["luck"], result["settings"]["pause"]) == (0.002, None)
    assert trials["search"][0]["tuned"] == {}
    assert trials["search"][0]["validation"] == pytest.approx(0.4**2, abs=0.01)
    assert all(t["score"] is None and 0.1 <= t["tuned"]["x"] <= 1 for t in trials["search"][1:])
    pruned = [t for t in trials["search"] if t["status"] == "pruned"]
    assert pruned
    assert {t["steps"] for t in pruned} == {12}
    assert [c["label"] for c in result["contenders"]][1] == "turner (defaults)"
    assert (
        result["against_runner_up"]["verdict"] == result["against_baseline"]["verdict"] == "worse"
    )

    assert [{t["seed"] for t in each} for each in trials.values()] == [{0}, {1, 2, 3}, {4, 5, 6}]
    kept = min(trials["final"], key=lambda t: t["validation"])
    assert (result["run"], result["seed"]) == (kept["id"], kept["seed"])
    assert kept["score"] == result["score"]["mean"] == max(t["score"] for t in trials["final"])
    assert len([*(tmp_path / "witness").glob("built-*")]) == 2  # Here, and once in the worker.

    nested = assert_recorded_once(result["sweep"], 25)
    assert float(nested[1].data.params["x"]) == trials["search"][1]["tuned"]["x"]
    (row,) = cli("runs", "--json").json
    assert (row["id"], row["kind"], row["policy"]) == (result["sweep"], "sweep", "toy-dial:1")
    listed = cli("runs", "--sweep", row["id"][:8], "--json").json[::-1]
    assert [t["status"] for t in listed] == [t["status"] for t in result["trials"]]

    assert tomllib.loads(Path("best.toml").read_text())["data"] == ["aim.txt"]
    cli("train", "toy/dial", "--config", "best.toml")
    assert file_of("toy-dial:2") == file_of("toy-dial:1")
    assert "exists already" in cli("sweep", "toy/dial", "-o", "best.toml", ok=False).err


def test_a_failed_trial_stops_no_other_and_counts_against_its_agent(cli):
    faults = json.dumps({1: "error", 2: "diverge", 3: "crash"})
    result = cli(
        *shlex.split("sweep toy/dial --agent left-turner --agent turner --seeds 5 --workers 1"),
        *("--set", "left-turner.x=0.7", "--set", f"left-turner.faults={faults}"),
    )
    assert (
        "is turner, as fewer of its seeds failed.\nOn the test, it is worse than left-turner by 0.1"
        in result.out
    )
    assert "3 failed" in result.out
    (sweep,) = cli("runs", "--json").json
    causes = [
        t["cause"] for t in cli("runs", "--sweep", sweep["id"], "--json").json[::-1] if t["cause"]
    ]
    assert causes == [
        "KeyError: 'knob'",
        "Training diverged: the dial spun off.",
        "Its process died twice (Killed).",
    ]
    assert_recorded_once(sweep["id"], 15)

    trial = cli("runs", "--sweep", sweep["id"], "--json").json[-1]["id"]
    assert "Run " in cli("report", trial).out
    assert "only with its sweep" in cli("delete", trial, ok=False).err
    assert f"rlapps resume {sweep['id']}" in cli("resume", trial, ok=False).err
    assert "To delete both" in cli("delete", sweep["id"], ok=False).err
    assert cli("prune", "--older-than", 0, "--json").json == []
    rlapps.train("toy/dial")
    assert cli("prune", "--older-than", 0, "--yes", "--json").json == [
        {"id": "toy-dial:1", "kind": "version"},
        {"id": sweep["id"], "kind": "sweep"},
    ]
    assert "no run" in cli("resume", trial, ok=False).err
    assert len([*Path(os.environ["RLAPPS_HOME"]).rglob("plan.json")]) == 1


def test_a_sweep_whose_trials_all_fail_says_why(cli):
    err = cli("sweep", "toy/dial", "--seeds", 1, "--set", 'faults={"2":"error"}', ok=False).err
    assert "no winner, as its trials failed. The last: KeyError: 'knob'" in err
    assert cli("runs", "--json").json[0]["status"] == "failed"
    assert cli("policies", "--json").json == []


@pytest.mark.slow
def test_a_sweep_survives_a_kill_then_ctrl_c_then_a_fault_while_it_records(
    cli, tmp_path, monkeypatch
):
    witness = tmp_path / "witness"
    arguments = shlex.split(
        "sweep toy/dial --agent turner --agent left-turner --seeds 3 --workers 2"
    )
    arguments += [
        "--option",
        f"witness={witness}",
        "--set",
        'turner.faults={"1":"compile","2":"wait"}',
        "--set",
        'left-turner.faults={"1":"compile"}',
        "-o",
        "best.toml",
    ]
    environment = os.environ | {
        "PYTHONPATH": python_path(tmp_path / "site"),
        "RLAPPS_CACHE": str(tmp_path / "cache"),
    }
    with background(*arguments, env=environment, cwd=Path.cwd()) as process:
        worker = waiting_in(witness)
        eventually(lambda: "[5/9" in process.log())
        workers = worker.parent().children()
        assert (len(workers), worker.environ()["OMP_NUM_THREADS"]) == (2, "1")
        (sweep,) = cli("runs", "--json").json
        assert "still running" in cli("resume", sweep["id"], ok=False).err
        process.kill()
        process.wait()
    eventually(lambda: all(map(has_ended, workers)))
    assert sorted(path.read_text() for path in witness.glob("compiled-*")) == ["0", "1"]
    statuses = [t["status"] for t in cli("runs", "--sweep", sweep["id"], "--json").json[::-1]]
    assert statuses == ["finished"] * 2 + ["interrupted"] + ["finished"] * 3
    assert "No verdict: Sweep" in cli("report", sweep["id"]).out

    def interrupt():
        worker = waiting_in(witness)
        os.kill(os.getpid(), signal.SIGINT)
        return worker

    (witness / f"waiting-{worker.pid}").unlink()
    with meanwhile(interrupt) as stopped:
        err = cli("resume", sweep["id"][:8], "--workers", 1, ok=False).err
    assert "of which 5 are done" in err
    assert f"Continue with: rlapps resume {sweep['id']}" in err
    assert has_ended(stopped.result())

    def full(recorder, trial, outcome):
        if trial.number == 9:
            raise OSError(28, "No space left on device")
        record(recorder, trial, outcome)

    (witness / "open").touch()
    with monkeypatch.context() as patch:
        record = SweepRecorder.record
        patch.setattr(SweepRecorder, "record", full)
        assert "Nothing that was recorded is lost" in cli("resume", sweep["id"], ok=False).err
    Path("best.toml").write_text("# mine")
    result = rlapps.resume(sweep["id"])
    assert (Path("best.toml").read_text(), result.config.name) == ("# mine", "best-2.toml")
    assert [trial["status"] for trial in result.trials] == ["finished"] * 9
    assert_recorded_once(sweep["id"], 9)
    assert [policy["id"] for policy in cli("policies", "--json").json] == ["toy-dial:1"]
    assert "has finished" in cli("resume", sweep["id"], ok=False).err


@pytest.mark.slow
def test_a_function_and_a_policy_to_start_from_reach_the_workers(cli):
    def make():
        return envs.offset()

    first = rlapps.train(make, "q-learning", steps=20, name="first")
    request = {"steps": 500, "seeds": 1, "start_from": first.policy}
    with pytest.raises(UserError, match="random does not start from another policy"):
        rlapps.sweep(make, ["q-learning", "random"], **request)
    result = rlapps.sweep(make, "q-learning", **request, workers=1)
    assert (result.agent, result.score.mean) == ("q-learning", 1)
    assert cli("policies", "--json").json[-1]["transfer"] == "parameters"
    assert "one seed cannot show" in str(result.standings.against_baseline)
    config = tomllib.loads(result.config.read_text())
    assert file_of(rlapps.train(make, **config).policy) == file_of(result.policy)


def test_a_trial_goes_on_from_its_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("rlapps.training.runner._CHECKPOINT_SHARE", 1e9)
    monkeypatch.setattr(logging.getLogger("rlapps"), "handlers", [])
    plan = make_plan(setup_of("toy/dial"), None, None, 0, None, {}, "cpu")
    config = WorkerConfig(pickle.dumps(("toy/dial", ())), plan.recipe.model_dump_json(), (), "", {})
    request = TrialRequest(plan=plan, stage="final", validation_seed=9).model_dump_json()
    first, second = (trainer.Trainer(config).run(request, str(tmp_path / "saved")) for _ in "12")
    times = [
        [p["time"] for p in json.loads(text)["standing"]["curve"]] for text, _ in (first, second)
    ]
    assert times[0][:-1] == times[1][:-1]
    assert times[0][-1] < times[1][-1]
    assert first[1] == second[1] != b""


def test_a_stored_sweep_still_opens():
    history = History.model_validate_json((ROOT / "tests/sweeps/format-1.json").read_bytes())
    standings = Standings.of(host().task("classic/cliff").score, history, [])
    assert (standings.tally, standings.winner.score.mean) == ("5 finished", -13)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--agent ppo", "turner, left-turner. See"),
        ("--seeds 0", "seeds must be a whole number from 1"),
        ("--trials 5000", "trials must be a whole number from 0 to 1,000"),
        ("--range x=0..1", "Add --trials"),
        ("--trials 3 --set x=0.5", "nothing left to tune"),
        ("--trials 3 --range lucky=0..1", "Did you mean luck?"),
        ("--trials 3 --range x=0.5", "To pin it, use --set"),
        ("--trials 3 --range x=1..0", "from a lower number to a higher"),
        ("--trials 3 --range x=0..1:log", "start above 0"),
        ("--trials 3 --range clicks=0.5..3", "reaches 0.5"),
        ("--trials 3 --range x=0.3,0.3", "nothing but the defaults"),
        ("--set ppo.x=1", "not in this sweep"),
        ("-o nowhere/best.toml", "not a folder"),
        ("--cluster nonsense", "tcp://HOST:PORT"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing_behind(cli, arguments, cause):
    result = cli("sweep", "toy/dial", *arguments.split(), ok=False)
    assert cause in result.err
    assert cli("runs", "--json").json == [*Path().iterdir()] == []
