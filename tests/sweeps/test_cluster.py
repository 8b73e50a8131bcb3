"""A real scheduler and real workers on loopback, each with a home and a folder of its own."""

import importlib.util
import os
import re
import socket
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

import rlapps
from tests.harness import background, eventually, free_port
from tests.sweeps import dial
from tests.sweeps.fixtures import (
    assert_recorded_once,
    has_ended,
    meanwhile,
    python_path,
    toy,  # noqa: F401
    waiting_in,
)

pytestmark = pytest.mark.usefixtures("toy")


@contextmanager
def node(folder, *arguments):
    folder.mkdir(exist_ok=True)
    places = {name: str(folder / "home") for name in ("HOME", "RLAPPS_HOME")} | {
        "TMPDIR": str(folder)
    }
    environment = os.environ | places | {"PYTHONPATH": python_path(folder)}
    quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with background(*arguments, *quiet, program="dask", env=environment, cwd=folder) as process:
        eventually(
            lambda: (
                re.search("Scheduler at|Registered to", process.log()) or process.poll() is not None
            )
        )
        assert process.poll() is None, process.log()
        yield process


@pytest.mark.services
def test_a_sweep_explains_an_unfit_worker_and_loses_nothing_to_a_kill(cli, tmp_path):
    port, witness = free_port(), tmp_path / "witness"
    address = f"tcp://127.0.0.1:{port}"
    Path("aim.txt").write_text("0.9")
    arguments = [
        "sweep",
        "toy/dial",
        "--cluster",
        address,
        "--data",
        "aim.txt",
        "--trials",
        12,
        "--seeds",
        2,
    ]
    arguments += ["--option", f"witness={witness}", "--set", 'faults={"1":"wait"}']
    with ExitStack() as stack:

        def start_worker(name):
            return stack.enter_context(
                node(tmp_path / name, "worker", address, "--nthreads", 1, "--no-nanny")
            )

        scheduler = stack.enter_context(node(tmp_path / "scheduler", "scheduler", "--port", port))
        workers = [start_worker("first")]
        assert "lacks rlapps-dial. Install rlapps-dial 1.0" in cli(*arguments, ok=False).err
        (sweep,) = cli("runs", "--json").json
        (info,) = dial.install(tmp_path / "first", "0.9").glob("*.dist-info")
        assert (
            "has rlapps-dial 0.9, and the sweep has 1.0" in cli("resume", sweep["id"], ok=False).err
        )
        (info / "METADATA").write_text((info / "METADATA").read_text().replace("0.9", "1.0"))
        dial.install(tmp_path / "second")
        workers.append(start_worker("second"))

        def kill_a_busy_worker():
            child = waiting_in(witness)
            (victim,) = [worker for worker in workers if worker.pid == child.ppid()]
            victim.kill()
            eventually(lambda: has_ended(child))
            (witness / "open").touch()
            return victim

        with meanwhile(kill_a_busy_worker) as killed:
            result = cli("resume", sweep["id"], "--json").json
        workers.remove(killed.result())
        eventually(lambda: len([*tmp_path.glob("*/**/rlapps-*/1/aim.txt")]) == 1)  # The dead one's.

        def kill_the_scheduler():
            waiting_in(witness)
            scheduler.kill()

        for file in (witness / "open", *witness.glob("waiting-*")):
            file.unlink()
        with meanwhile(kill_the_scheduler):
            err = cli(*arguments, "--trials", 1, "--seed", 1, ok=False).err
        assert "The cluster failed: its scheduler has gone.\nNothing that was recorded" in err

    statuses = [trial["status"] for trial in result["trials"]]
    assert set(statuses[:12]) == {"finished", "pruned"}
    assert statuses[12:] == ["finished"] * 6
    assert_recorded_once(sweep["id"], 18)
    assert len({trial["worker"] for trial in result["trials"]}) <= 2
    assert result["settings"]["x"] > 0.7
    read = {
        Path(file.read_text()).relative_to(tmp_path).parts[0] for file in witness.glob("built-*")
    }
    assert read == {"work", "first", "second"}
    assert not [*tmp_path.glob("*/home/*.db")]
    cli("train", "toy/dial", "--config", result["config"])
    assert (
        rlapps.load_policy("toy-dial:1").to_bytes() == rlapps.load_policy("toy-dial:2").to_bytes()
    )


def test_a_missing_extra_and_a_silent_address_are_explained(cli, monkeypatch):
    monkeypatch.setattr("rlapps.sweeps.cluster.CONNECT_SECONDS", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        arguments = ["sweep", "toy/dial", "--cluster", f"127.0.0.1:{ours.getsockname()[1]}"]
        assert "Cannot reach a Dask scheduler" in cli(*arguments, ok=False).err
        real = importlib.util.find_spec
        monkeypatch.setattr(
            importlib.util, "find_spec", lambda n: None if n == "distributed" else real(n)
        )
        assert 'pip install ".[cluster]"' in cli(*arguments, ok=False).err
    assert cli("runs", "--json").json == []
