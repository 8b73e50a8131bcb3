import json
import os
import subprocess
import sys

import pytest

from tests.harness import run_json, start
from tests.plugin.installing import write

GOOD = """
import click
from rlapps.api import Baseline, Command, Task, Tuning, hookimpl

RLAPPS_API = 2

def problem(options, data):
    from rlapps.api import gym_problem
    from tests.envs import offset
    return gym_problem(offset)

@click.command()
def hello():
    click.echo("hello from a plugin")

@hookimpl
def rlapps_tasks():
    baselines = (Baseline("random", "", "rlapps.api:random_policy"),)
    return [Task(id, "ours", problem, Tuning("q-learning"), baselines) for id in ("outside/match", "classic/cliff")]

@hookimpl
def rlapps_commands():
    return [Command("hello", "Greets", hello), Command("train", "Usurps", hello)]
"""
BROKEN = {
    "crashes": "raise RuntimeError('no licence server')",
    "exits": "import sys; sys.exit(3)",
    "misspelt": "from rlapps.api import hookimpl\nRLAPPS_API = 2\n@hookimpl\ndef rlapps_task(): return []",
    "junk": "from rlapps.api import hookimpl\nRLAPPS_API = 2\n@hookimpl\ndef rlapps_agents(): return ['ppo']",
}


@pytest.fixture
def installed(tmp_path):
    """The environment of a Python that has these plugins installed."""
    write(tmp_path, aaa_good=GOOD, **BROKEN)
    return {"PYTHONPATH": os.pathsep.join([str(tmp_path), ".", os.environ.get("PYTHONPATH", ".")])}


def test_faulty_plugins_are_named_and_stop_nothing_else(installed):
    process = start("list", "--json", env=os.environ | installed)
    out, err = process.communicate()
    tasks = {task["id"]: task["plugin"] for task in json.loads(out)}
    assert tasks["outside/match"] == "aaa_good"
    assert tasks["classic/cliff"] == "classic"
    assert "therapy/sepsis" in tasks
    for name in BROKEN:
        assert f"plugin {name} (plug-{name}) failed to load" in err
    assert "no licence server" in err
    assert "aaa_good (plug-aaa_good) claims the task classic/cliff, which belongs to classic" in err
    assert "claims the command train" in err
    statuses = {
        p["id"]: p["status"] for p in run_json("list", "plugins", env=os.environ | installed)
    }
    assert statuses["therapy"] == "ok"
    assert "RuntimeError" in statuses["crashes"]


def test_an_outside_plugin_adds_a_command_and_a_task_that_trains(installed, home):
    environment = os.environ | installed
    assert start("hello", env=environment).communicate()[0] == "hello from a plugin\n"
    assert (
        run_json("train", "outside/match", "--steps", 2000, env=environment)["score"]["mean"] == 1
    )


@pytest.mark.parametrize(
    "arguments", [["--help"], ["list"], ["list", "agents"], ["train", "--help"]]
)
def test_listing_imports_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "rlapps", *arguments]
    trace = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in trace.splitlines()}
    assert "click" in imported
    assert not imported & {"torch", "numba", "mlflow", "numpy", "pydantic", "gymnasium"}
