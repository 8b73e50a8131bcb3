import os
import re
import shlex
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import rlapps
from rlapps.authoring.scaffold import write_plugin
from tests.harness import BIN, ROOT, serving
from tests.plugin.installing import declare, on_the_path


def expected_profit(services):
    """Of the example in its 100 shifts, by dynamic programming. With None, of the best policy."""
    wear, values = np.arange(10), np.zeros((10, 3))
    breaks = (wear**2 / 800)[:, None]
    for _ in range(100):
        later = 0.4 * values + 0.6 * values.mean(axis=1, keepdims=True)
        worn = (later + later[np.minimum(wear + 1, 9)]) / 2
        run = np.outer(1 - wear / 20, [0, 5, 10]) + breaks * (later[0] - 20) + (1 - breaks) * worn
        values = np.where(later[0] - 2 > run if services is None else services, later[0] - 2, run)
    return values[0].mean()


def services_of(policy):
    return np.array([[policy.act({"orders": o, "wear": w}).action for o in range(3)] for w in range(10)])  # fmt: skip


AT_LEVEL = [expected_profit(np.arange(10)[:, None] >= level) for level in range(11)]


@pytest.fixture
def here(tmp_path, monkeypatch):
    (folder := tmp_path / "my wörk").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.parametrize(
    ("name", "id"),
    [
        ("cold-storage", "cold-storage"),
        ("Cold_Storage", "cold-storage"),
        ("rlapps-fleet", "fleet"),
        ("class", "class"),
        ("3d printing", "3d-printing"),
        ("x" * 40, "x" * 40),
    ],
)
def test_any_sensible_name_gives_a_tidy_package(cli, here, name, id):
    made = cli("plugin", "new", name, "--json").json
    assert made == {"id": id, "folder": str(here / f"rlapps-{id}"), "task": f"{id}/example"}
    project = tomllib.loads(Path(made["folder"], "pyproject.toml").read_text())["project"]
    assert project["name"] == f"rlapps-{id}"
    assert not [wanted for wanted in project["dependencies"] if wanted.startswith("rlapps")]
    assert Path(made["folder"], "src", project["entry-points"]["rlapps"][id]).is_dir()
    for arguments in (["check", "--select", "E,F"], ["format", "--check"]):
        command = [BIN / "ruff", *arguments, "--isolated", "--no-cache", "--line-length", "100"]
        subprocess.run(command, check=True)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        *((name, "cannot be a plugin's name") for name in ("", "../up", "a/b", "é", "x" * 41, "a-")),
        ("Games", "taken by the plugin games"),
        ("gym", "taken by the plugin gym"),
        ("registry", "taken by the package rlapps_registry"),
    ],
)  # fmt: skip
def test_a_name_that_cannot_work_writes_nothing(cli, here, name, message):
    assert message in cli("plugin", "new", name, ok=False).err
    assert not list(here.iterdir())


def test_it_never_overwrites(cli, here):
    cli("plugin", "new", "fleet")
    (readme := here / "rlapps-fleet/README.md").write_text("Mine")
    assert "already exists" in cli("plugin", "new", "Fleet", ok=False).err
    assert readme.read_text() == "Mine"


@pytest.mark.slow
def test_it_installs_lists_trains_resumes_and_serves_with_no_edit(cli, here, home, tmp_path):
    _, _, install, train, serve = cli("plugin", "new", "cold-storage").out.splitlines()
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    command = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "-q",
        *offline,
        "--target",
        tmp_path / "site",
    ]
    subprocess.run([*command, install.split()[-1]], check=True)

    def stop_early(run, runner):
        if runner.standing.steps >= 20_000:
            signal.raise_signal(signal.SIGINT)

    with on_the_path(tmp_path / "site"):
        assert "cold-storage/example" in cli("list").out
        with pytest.raises(KeyboardInterrupt):
            rlapps.train(train.split()[-1], watch=stop_early)
        resumed = cli("resume", cli("runs", "--json").json[0]["id"], "--json")
        assert ", from " in resumed.err
        assert "bit for bit" not in resumed.err
        result = resumed.json
        assert result["difference"]["baseline"] == "fixed-wear"
        assert result["difference"]["low"] > 0
        rule = result["baselines"]["fixed-wear"]
        assert rule["low"] < max(AT_LEVEL) == AT_LEVEL[4] < rule["high"]
        learned = services_of(rlapps.load_policy("cold-storage-example"))
        assert expected_profit(learned) > 0.99 * expected_profit(None) > 1.05 * max(AT_LEVEL)

        cli(*train.split()[1:], "--agent", "fixed-wear", "--name", "rule")
        with serving(*serve.split()[2:], "rule") as client:
            for name, wear, action in (("rule", 3, 0), ("rule", 4, 1), (serve.split()[2], 3, 1)):
                request = {"observation": {"wear": wear, "orders": 0}}
                reply = client.post(f"/v1/policies/{name}/act", json=request)
                assert reply.json()["action"] == action

        tests = [sys.executable, "-m", "pytest", "-q", "-W", "error::UserWarning"]
        alone = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        done = subprocess.run(tests, cwd="rlapps-cold-storage", env=alone, capture_output=True)
        assert b"3 passed" in done.stdout, done.stdout


@pytest.mark.slow
def test_the_guides_code_runs(cli, here, home):
    guide, source = (ROOT / "docs/plugins.md").read_text(), write_plugin("workshop", here).folder / "src"  # fmt: skip
    blocks = re.findall(r"```python\n# ([\w.]+).*?\n(.*?)```", guide, re.S)
    assert len(blocks) == guide.count("```python")
    for name, code in blocks:
        with (source / "rlapps_workshop" / name).open("a") as file:
            file.write(code)
    declare(source, "workshop", "rlapps_workshop")
    with on_the_path(source):
        for step in "".join(re.findall(r"```console\n(.*?)```", guide, re.S)).split("$ ")[1:]:
            line, *shown = step.splitlines()
            out = cli(*shlex.split(line)[1:]).out
            assert all(expected in out for expected in shown), out
        result = cli("evaluate", "workshop-compiled", "--json").json
        learned = expected_profit(services_of(rlapps.load_policy("workshop-compiled")))
        tank = rlapps.load_policy("workshop-tank")
    seen = np.float32([[0, 0], [0.5, 0.1], [2, 2], [3.5, 2]])
    doses = onnxruntime.InferenceSession("tank.onnx").run(["action"], {"observation": seen})[0]
    assert doses == pytest.approx(np.array([tank.act(row).action for row in seen]), rel=1e-4)
    assert doses[[0, 1, 3], 0] == pytest.approx([0.3, 0.4, 0]) and float(doses[0, 0]) <= 0.3
    assert result["score"]["low"] < learned < result["score"]["high"]
    assert learned > max(AT_LEVEL)
    assert result["baselines"]["tuned"] == result["baselines"]["fixed-wear"]
