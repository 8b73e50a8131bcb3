"""What the benchmarks share. Import it first: it pins the threads and makes a throwaway home."""

import atexit
import json
import os
import resource
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median
from typing import Any

for _name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(_name, "1")
for _name in ("MLFLOW_TRACKING_URI", "RLAPPS_DATABASE_URL", "RLAPPS_ARTIFACTS", "RLAPPS_TOKEN"):
    os.environ.pop(_name, None)
SCRATCH = Path(tempfile.mkdtemp(prefix="rlapps-benchmark-"))
atexit.register(shutil.rmtree, SCRATCH, ignore_errors=True)
os.environ.update(
    RLAPPS_HOME=str(SCRATCH / "home"), MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_MODEL_CATALOG_URI=""
)

BIN = Path(sys.executable).parent
SEEDS = range(5)  # Tune on others, such as those from 100 up.


def report(what: str, measured: str, target: str = "") -> None:
    print(f"| {what} | {measured} |" + f" {target} |" * bool(target), flush=True)


def spread(values: Iterable[float], form: str = ".4g") -> str:
    ordered = sorted(values)
    return f"{median(ordered):{form}} ({ordered[0]:{form}} to {ordered[-1]:{form}})"


def command(*arguments: object) -> tuple[Any, float, float]:
    """Run rlapps. Gives its JSON if it was asked for, its seconds, and its peak memory in MB."""
    began = time.perf_counter()
    with tempfile.TemporaryFile() as log:
        line = [BIN / "rlapps", *map(str, arguments)]
        process = subprocess.Popen(line, stdout=subprocess.PIPE, stderr=log)
        out = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read().decode())
    seconds = time.perf_counter() - began
    return json.loads(out) if "--json" in arguments else None, seconds, usage.ru_maxrss / 1024


def cpu_seconds() -> float:
    """Of the commands that have ended, with their children. A busy machine changes it little."""
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def run_parts(*parts: Callable[[], None]) -> None:
    """All of them, or those named on the command line."""
    named = [part for part in parts if part.__name__ in sys.argv[1:]]
    for part in named or parts:
        part()
