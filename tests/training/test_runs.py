import hashlib
import resource
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest

import rlapps
from rlapps.loading import registry
from rlapps.training import runs
from rlapps_registry.runs import start as start_run
from tests import envs
from tests.harness import ROOT, eventually, learn, start

pytestmark = pytest.mark.usefixtures("home")


def stop_at(share):
    def watch(run, runner):
        if runner.share_done >= share:
            signal.raise_signal(signal.SIGINT)

    return watch


def interrupted(cli, *arguments, **keywords):
    with pytest.raises(KeyboardInterrupt, match="rlapps resume"):
        rlapps.train(*arguments, **keywords, watch=stop_at(0.4))
    return cli("runs", "--json").json[0]["id"]


def test_a_run_records_what_it_takes_to_judge_and_repeat_it(cli, home):
    result = rlapps.train("classic/cliff", "sarsa", steps=50_000, seed=4, settings={"epsilon": 0.2})
    with registry() as store:
        run = store.mlflow.get_run(result.run)
        curve = store.mlflow.get_metric_history(result.run, "validation")
        files = {artifact.path for artifact in store.mlflow.list_artifacts(result.run)}
    assert run.info.status == "FINISHED"
    assert (
        run.data.params.items()
        >= {"seed": "4", "epsilon": "0.2", "version.numpy": np.__version__}.items()
    )
    assert run.data.metrics["baseline/optimum"] == -13
    assert [point.step for point in curve] == list(range(2500, 50_001, 2500))
    assert files == {"plan.json", "learning_curve.png", "values_and_policy.png"}
    (version,) = cli("policies", "--json").json
    assert (version["id"], version["run"], version["seed"]) == ("classic-cliff:1", result.run, 4)
    assert version["settings"]["epsilon"] == 0.2
    assert rlapps.evaluate("classic-cliff").score == result.score
    assert not list((home / "runs").iterdir())


@pytest.fixture(scope="module")
def unstopped():
    return learn("therapy/sepsis", steps=30_000_000).best_file


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_shows_as_interrupted_and_resumes_to_the_same_file(
    cli, home, number, unstopped
):
    process = start("train", "therapy/sepsis", "--steps", "3e7")
    eventually(lambda: list(home.glob("runs/*/checkpoint.safetensors")))
    (run,) = cli("runs", "--json").json
    assert run["status"] == "running"
    process.send_signal(number)
    _, err = process.communicate()
    assert number == signal.SIGKILL or (process.returncode, f"resume {run['id']}" in err) == (
        128 + number,
        True,
    )
    assert "Traceback" not in err
    assert cli("runs", "--json").json[0]["status"] == "interrupted"

    resumed = cli("resume", run["id"][:8], "--json")
    assert ", from " in resumed.err
    assert resumed.json["run"] == run["id"]
    assert rlapps.load_policy("therapy-sepsis:1").to_bytes() == unstopped
    with registry() as store:
        assert len(store.mlflow.get_metric_history(run["id"], "validation")) == 20
    assert "has finished" in cli("resume", run["id"], ok=False).err


def test_a_live_run_cannot_be_resumed_or_deleted(cli):
    def meddle(run, runner):
        if not runner.standing.steps:
            assert "still running" in cli("resume", run, ok=False).err
            assert "still running" in cli("delete", run, ok=False).err

    assert rlapps.train("classic/cliff", steps=1000, watch=meddle).steps == 1000


def test_changed_data_is_refused_and_moved_data_is_accepted(cli, tmp_path):
    table = Path(shutil.copy(ROOT / "examples/data/machine.csv", tmp_path))
    run = interrupted(cli, "classic/mdp", "q-learning", steps=50_000, data=table)
    moved = shutil.copy(table, tmp_path / "moved.csv")
    table.write_text(table.read_text().replace("-400", "-40"))
    assert "has changed since" in cli("resume", run, ok=False).err
    cli("resume", run, "--data", moved)
    (version,) = cli("policies", "--json").json
    assert version["data"][0]["sha256"] == hashlib.sha256(moved.read_bytes()).hexdigest()
    cli("evaluate", "classic-mdp")
    assert "was trained on" in cli("export", "classic-mdp", "-o", moved, ok=False).err
    moved.unlink()
    assert "moved or changed. Give --data" in cli("evaluate", "classic-mdp", ok=False).err
    cli("evaluate", "classic-mdp", "--data", table)


def test_an_environment_from_a_function_is_named_again(cli):
    run = interrupted(cli, envs.offset, steps=2000)
    assert "Pass it again" in cli("resume", run, ok=False).err
    result = rlapps.resume(run, envs.offset)
    assert (result.policy, result.score.mean) == ("function-offset:1", 1)
    assert "Pass it again" in cli("evaluate", result.policy, ok=False).err
    assert rlapps.evaluate(result.policy, envs.offset).score.mean == 1


def test_an_environment_that_returns_nan_fails_the_run_and_registers_nothing(cli):
    task = [
        "gym:tests.envs:Counter-v0",
        "--option",
        "nan_at=900",
        "--set",
        "n_envs=1",
        "--set",
        "n_steps=64",
    ]
    err = cli("train", *task, "--steps", 2000, ok=False).err
    assert "Error: The environment returned a reward of NaN." in err
    assert cli("policies", "--json").json == []
    assert cli("runs", "--json").json[0]["status"] == "failed"
    assert rlapps.load_policy(err.split("kept as ")[1].strip()).act([1]).action in (0, 1)


def test_divergence_stops_the_run_with_the_cause_and_keeps_the_best_policy(cli):
    def poison(run, runner):
        if runner.standing.steps > 30_000:
            runner.learner.optimiser.adam.first_moments[0] = np.inf

    with pytest.raises(
        rlapps.UserError, match=r"diverged after 3\d,\d+ steps: .*\n.*kept as classic-cartpole:1"
    ):
        rlapps.train("classic/cartpole", watch=poison)
    (run,) = cli("runs", "--json").json
    assert (run["status"], "no longer finite" in run["cause"]) == ("failed", True)
    assert rlapps.evaluate("classic-cartpole").score.mean > 300
    assert (
        "diverged" in cli("train", "classic/cartpole", "--set", "learning_rate=1e30", ok=False).err
    )


def test_a_disk_that_fills_loses_nothing(cli, home, monkeypatch):
    monkeypatch.setattr(runs, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("rlapps.training.runner._CHECKPOINT_SHARE", 1e9)
    arguments = {"task": "therapy/sepsis", "steps": 200_000}
    before, limits = rlapps.train(**arguments), resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill(run, runner):
        if runner.standing.steps > 100_000:
            resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))

    try:
        with pytest.raises(rlapps.UserError, match=r"Cannot write .*checkpoint.*\n.*rlapps resume"):
            rlapps.train(**arguments, watch=fill)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    run = cli("runs", "--json").json[0]
    assert run["status"] == "interrupted"
    after = cli("resume", run["id"], "--json")
    assert ", from " in after.err
    assert (
        rlapps.load_policy(after.json["policy"]).to_bytes()
        == rlapps.load_policy(before.policy).to_bytes()
    )


def test_a_kill_just_after_registering_does_not_register_twice(cli, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("rlapps.training.recording.record_evaluation", killed)
        rlapps.train("classic/cliff", steps=1000)
    assert (
        cli("resume", cli("runs", "--json").json[0]["id"], "--json").json["policy"]
        == "classic-cliff:1"
    )
    assert len(cli("policies", "--json").json) == 1


def test_deleting_spares_what_is_under_an_alias(cli, home):
    made = [rlapps.train("classic/cliff", "optimum", name="walk") for _ in range(5)]
    stopped = interrupted(cli, "classic/cliff", steps=50_000)
    for number in (2, 3):
        rlapps.promote(f"walk:{number}", "production")
    for target in ("walk:3", "walk@production", made[2].run):
        assert "under the alias production" in cli("delete", "walk:1", target, ok=False).err
    assert "To delete both" in cli("delete", made[0].run, ok=False).err
    assert len(cli("policies", "--json").json) == 5

    cli("delete", "walk:1", made[0].run)
    cli("delete", "--checkpoints", stopped)
    assert "no checkpoint" in cli("resume", stopped, ok=False).err
    assert cli("prune", "--older-than", 1, "--yes", "--json").json == []
    planned = cli("prune", "--older-than", 0, "--json").json
    assert {row["id"] for row in planned} == {"walk:4", made[3].run, stopped}
    assert cli("prune", "--older-than", 0, "--yes", "--json").json == planned
    assert [p["id"] for p in cli("policies", "--json").json] == ["walk:2", "walk:3", "walk:5"]
    assert len(cli("runs", "--json").json) == len(list(home.rglob("policy.safetensors"))) == 3
    assert len(list(home.rglob("learning_curve.png"))) == 3


def test_a_run_on_another_machine_is_judged_by_its_heartbeat(cli):
    with registry() as store:
        for silence in (3600, 1):
            start_run(
                store, "classic/cliff", "", {"heartbeat": str(time.time() - silence), "folder": "x"}
            )
    assert [run["status"] for run in cli("runs", "--json").json] == ["running", "interrupted"]
