"""Ways to drive rlapps that several test files share."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

from rlapps.evaluation.scores import measure
from rlapps.policy.reading import read_policy
from rlapps.records import LEARNED
from rlapps.tasks.scoring import TEST, Sample
from rlapps.training.origins import set_up_from
from rlapps.training.own_tasks import task_of
from rlapps.training.plan import make_plan
from rlapps.training.runner import Runner
from rlapps.training.setup import set_up

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent


def setup_of(task, data=(), **options):
    return set_up(task_of(task), options, data)


def runner_for(
    task,
    agent=None,
    steps=None,
    seed=0,
    options=None,
    data=(),
    origin=None,
    freeze=False,
    device="cpu",
    **settings,
):
    setup, origin = set_up_from(task_of(task), options or {}, data, origin, freeze)
    return Runner(
        setup, make_plan(setup, agent, steps, seed, None, settings, device, origin), origin
    )


def learn(*arguments, **keywords):
    """Train without the registry. The runner gains the kept `policy`, and its test `score`."""
    with runner_for(*arguments, **keywords) as runner:
        for _ in runner.slices():
            pass
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "policy").write_bytes(runner.best_file)
        runner.policy = read_policy(Path(folder, "policy"))
    setup = runner.setup
    runner.policy.learned = setup.problem.offers.get(LEARNED)  # In place of the registry.
    sample = Sample(TEST, 0, setup.task.episodes)
    runner.score = measure(setup.task, setup.problem, runner.policy, sample).score.mean
    runner.metrics = runner.standing.curve[-1].metrics
    return runner


def finish(runner):
    """The kept policy, the last policy and the curve."""
    for _ in runner.slices():
        pass
    curve = [(point.steps, point.metrics) for point in runner.standing.curve]
    return runner.best_file, runner.learner.policy().to_bytes(), curve


def stopped_and_resumed(tmp_path, *arguments, **settings):
    with runner_for(*arguments, **settings) as whole:
        expected = finish(whole)
    with runner_for(*arguments, **settings) as first:
        for _ in first.slices():
            if first.standing.steps >= 0.43 * whole.standing.steps or first.standing.finished:
                break
            first.save(tmp_path / "checkpoint")
    with runner_for(*arguments, **settings) as second:
        second.restore(tmp_path / "checkpoint")
        assert 0 < second.standing.steps < whole.standing.steps
        return finish(second), expected


def start(*arguments, program="rlapps", **keywords):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": ROOT}
    return subprocess.Popen([BIN / program, *map(str, arguments)], **pipes | keywords)


def run_json(*arguments, **keywords):
    process = start(*arguments, "--json", **keywords)
    out, err = process.communicate(timeout=600)
    assert process.returncode == 0, err
    return json.loads(out)


def eventually(check, seconds=120):
    """The first true value of `check()`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def background(*arguments, **keywords):
    """A process with its children, all stopped at the end. `process.log()` is what it printed."""
    with tempfile.NamedTemporaryFile("w") as log:
        process = start(*arguments, stdout=log, stderr=log, start_new_session=True, **keywords)
        process.log = Path(log.name).read_text
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGTERM)
                process.wait(60)


def wait_for_http(process, url):
    def answers():
        assert process.poll() is None, process.log()
        try:
            return httpx.get(url).is_success
        except httpx.TransportError:
            return False

    eventually(answers)


@contextmanager
def serving(*arguments, **keywords):
    """An HTTP client for a real `rlapps serve`."""
    with background("serve", *arguments, "--port", 0, **keywords) as process:
        eventually(lambda: "Serving on" in process.log() or process.poll() is not None)
        address = re.search(r"Serving on (\S+)", process.log())
        assert address, process.log()
        with httpx.Client(base_url=address[1], timeout=60) as client:
            client.process = process
            assert client.get("/health").is_success
            yield client
