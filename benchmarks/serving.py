"""The server and `policy.act`, beside MLflow's server and Stable-Baselines3. About 4 minutes.

It needs Linux, two cores, and wrk. The server has one core, and wrk the other.
"""

import json
import os
import random
import re
import signal
import subprocess
import time
import timeit
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

from measuring import BIN, SCRATCH, SEEDS, command, free_port, report, run_parts, spread  # isort: skip

import httpx
import numpy as np
import pandas as pd
import peers

import rlapps
from rlapps.data import data_path

FILE, PEER, OBSERVATION = SCRATCH / "pole.safetensors", SCRATCH / "sb3", [0.01, 0.02, 0.03, 0.04]
LOADER = """
from stable_baselines3 import PPO

class Model:
    def __init__(self, path):
        self.model = PPO.load(path, device="cpu")

    def predict(self, observations):
        return self.model.predict(observations, deterministic=True)[0]

_load_pyfunc = Model
"""


def prepare() -> None:
    for seed in (0, 1):
        rlapps.train("classic/cartpole", name="pole", seed=seed, settings={"net_arch": (64, 64)})
    rlapps.promote("pole:1", "production", force=True)
    rlapps.load_policy("pole").save(FILE)


def prepare_peer() -> None:
    PEER.mkdir()
    peers.tuned_ppo(0).save(PEER / "model.zip")
    (SCRATCH / "sb3_loader.py").write_text(LOADER)
    flavour = {"loader_module": "sb3_loader", "data": "model.zip"}
    (PEER / "MLmodel").write_text(json.dumps({"flavors": {"python_function": flavour}}))


@contextmanager
def server(*arguments: object, ready: str) -> Iterator[tuple[httpx.Client, float, int]]:
    """A client for it, the seconds it took to answer, and its process id."""
    port = free_port()
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    with httpx.Client(base_url=f"http://127.0.0.1:{port}") as client:
        line, began = (
            ["taskset", "-c", "0", *map(str, arguments), "--port", str(port)],
            time.perf_counter(),
        )
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(
            line, env=environment, cwd=SCRATCH, start_new_session=True, **quiet
        )
        try:
            while process.poll() is None:
                with suppress(httpx.TransportError):
                    client.get(ready).raise_for_status()
                    break
                time.sleep(0.01)
            yield client, time.perf_counter() - began, process.pid
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
            process.wait()


def load(client: httpx.Client, path: str, body: object, seconds: int = 5) -> tuple[float, float]:
    """Requests a second and the 99th percentile in ms, over 8 connections: the median of 3."""
    script = SCRATCH / "post.lua"
    script.write_text(
        f'wrk.method = "POST"\nwrk.headers["Content-Type"] = "application/json"\nwrk.body = [==[{json.dumps(body)}]==]'
    )
    line = [
        "taskset",
        "-c",
        "1",
        "wrk",
        "-t1",
        "-c8",
        f"-d{seconds}s",
        "--latency",
        "-s",
        script,
        f"{client.base_url}{path}",
    ]
    rates, tails = [], []
    for _ in range(3):
        out = subprocess.check_output(line, text=True)
        assert "Non-2xx" not in out and "Socket errors" not in out, out
        tail, unit = re.search(r"99%\s+([\d.]+)(\w+)", out).groups()
        rates.append(float(re.search(r"Requests/sec:\s+(\S+)", out)[1]))
        tails.append(float(tail) * {"us": 1e-3, "ms": 1, "s": 1e3}[unit])
    return median(rates), median(tails)


def throughput() -> None:
    prepare_peer()
    with server(
        "mlflow", "models", "serve", "-m", PEER, "--env-manager", "local", ready="/ping"
    ) as (client, *_):
        their_rate, their_tail = load(client, "/invocations", {"inputs": [OBSERVATION]})
    report(
        "`mlflow models serve` with SB3", f"{their_rate:,.0f} requests/s, p99 {their_tail:.1f} ms"
    )
    for kind, reference in (("a file", FILE), ("an alias", "pole@production")):
        with server("rlapps", "serve", reference, ready="/health") as (client, *_):
            rate, tail = load(client, "/v1/policies/pole/act", {"observation": OBSERVATION})
        measured = f"{rate:,.0f} requests/s ({rate / their_rate:.1f}x), p99 {tail:.1f} ms (1/{their_tail / tail:.0f})"
        report(f"`rlapps serve`, {kind}", measured, "6x, 1/5")


def logging() -> None:
    path, body = "/v1/policies/pole/act", {"observation": OBSERVATION}
    with server("rlapps", "serve", FILE, ready="/health") as (client, *_):
        plain_rate, _ = load(client, path, body, seconds=2)
    with server("rlapps", "serve", FILE, "--log-decisions", ready="/health") as (client, *_):
        rate, tail = load(client, path, body, seconds=2)
        assert 'rlapps_unlogged_decisions_total{name="pole"} 0.0' in client.get("/metrics").text
    measured = f"{rate:,.0f} requests/s, {rate / plain_rate:.0%} of the {plain_rate:,.0f} without; p99 {tail:.1f} ms"
    report("`--log-decisions` on SQLite", measured, "50%")


def export() -> None:
    with server("rlapps", "serve", FILE, "--log-decisions", ready="/health") as (client, *_):
        for _ in range(50):
            batch = {"observations": [OBSERVATION] * 10_000}
            client.post("/v1/policies/pole/act", json=batch, timeout=60).raise_for_status()
    written, seconds, _ = command(
        "decisions", "export", "pole", "-o", SCRATCH / "log.parquet", "--json"
    )
    report(f"Exporting {written['decisions']:,} decisions", f"{seconds:.1f} s")


def kills() -> None:
    rng, acknowledged = random.Random(0), {}

    def visit(address: httpx.URL) -> None:
        with httpx.Client(base_url=address) as own, suppress(httpx.TransportError):
            while True:
                reply = own.post("/v1/policies/pole/act", json={"observation": OBSERVATION})
                if id := reply.json()["decision_id"]:
                    acknowledged[id], value = None, rng.random()
                    if own.post(
                        "/v1/rewards", json={"decision_id": id, "reward": value}
                    ).is_success:
                        acknowledged[id] = value

    for _ in range(20):
        line = ("rlapps", "serve", FILE, "--log-decisions", "--workers", 2)
        with server(*line, ready="/health") as (client, _, pid), ThreadPoolExecutor(8) as pool:
            visitors = pool.map(visit, [client.base_url] * 8)
            time.sleep(rng.uniform(0.5, 1.5))
            os.killpg(pid, signal.SIGKILL)
            list(visitors)
    stored = pd.read_parquet(data_path("log:pole")).set_index("decision_id")["reward"].to_dict()
    lost = sum(
        id not in stored or value not in (None, stored[id]) for id, value in acknowledged.items()
    )
    rewards = sum(value is not None for value in acknowledged.values())
    measured = (
        f"{lost} lost of {len(acknowledged):,} acknowledged decisions and {rewards:,} rewards"
    )
    report("20 `kill -9`s of two busy workers", measured, "0")


def start_up() -> None:
    seconds, peaks = [], []
    for _ in SEEDS:
        with server("rlapps", "serve", FILE, ready="/health") as (client, ready, pid):
            client.post(
                "/v1/policies/pole/act", json={"observation": OBSERVATION}
            ).raise_for_status()
            seconds.append(ready)
            peaks.append(
                int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024
            )
    report(
        "Serving a file: time to ready, and memory",
        f"{spread(seconds, '.2f')} s, {max(peaks):.0f} MB",
        "1.5 s, 120 MB",
    )


def following() -> None:
    delays = []
    with server("rlapps", "serve", "pole@production", ready="/health") as (client, *_):
        for number in (2, 1) * 5:
            rlapps.promote(f"pole:{number}", "production", force=True)
            began = time.perf_counter()
            while client.get("/v1/policies/pole").json()["version"] != number:
                time.sleep(0.01)
            delays.append(time.perf_counter() - began)
    report("Following an alias", f"{spread(delays, '.2f')} s", "2 s")


def one_decision() -> None:
    ours, theirs, seen = rlapps.load_policy(FILE), peers.tuned_ppo(0), np.float32(OBSERVATION)
    calls = (lambda: ours.act(seen), lambda: theirs.predict(seen, deterministic=True))
    act, predict = (median(timeit.repeat(call, number=2000, repeat=5)) / 2e-3 for call in calls)
    report(
        "`policy.act` against SB3's `predict`",
        f"{act:.1f} against {predict:.0f} µs: {predict / act:.0f}x",
        "10x",
    )


if __name__ == "__main__":
    prepare()
    run_parts(throughput, logging, kills, export, start_up, following, one_decision)
