"""The registry under random kills, and at size. About 6 minutes."""

import json
import random
import sqlite3
import subprocess
import sys
import time
import uuid
from contextlib import closing

from measuring import SCRATCH, command, report, run_parts

import rlapps
from rlapps.loading import registry
from rlapps_registry import promotions, runs

# It prints what it has been told is done, so a kill lands in training or in a promotion.
WORKER = """
import json, rlapps, rlapps.training.runs, rlapps.training.promotion
from rlapps.loading import registry
with registry():
    print("ready", flush=True)
while True:
    result = rlapps.train("classic/cliff", steps=2_000_000, name="walk")
    print(json.dumps({"policy": result.policy}), flush=True)
    for alias in ["staging", "production"] * 4:
        print(json.dumps({"event": rlapps.promote(result.policy, alias).id}), flush=True)
"""


def kills(count: int = 50) -> None:
    reference = rlapps.load_policy(
        rlapps.train("classic/cliff", steps=2_000_000, name="walk").policy
    ).to_bytes()
    rng, told, resumed = random.Random(0), [], 0
    for _ in range(count):
        worker = subprocess.Popen([sys.executable, "-c", WORKER], stdout=subprocess.PIPE, text=True)
        assert worker.stdout.readline() == "ready\n"
        time.sleep(rng.uniform(0.5, 3.5))
        worker.kill()
        told += [json.loads(line) for line in worker.stdout if line.endswith("\n")]
        assert worker.wait() == -9
        with registry() as store:
            unfinished = [run.id for run in runs.newest_first(store) if run.status != "finished"]
            events = [
                event for event in promotions.history(store, "walk") if event.outcome == "applied"
            ]
        for run in unfinished:
            told.append({"policy": rlapps.resume(run).policy})
        resumed += len(unfinished)
        assert {fact["event"] for fact in told if "event" in fact} <= {event.id for event in events}
        assert all(event.action == "promote" for event in events), "alias and history disagreed"
    listed = command("policies", "--json")[0]
    assert {fact["policy"] for fact in told if "policy" in fact} <= {
        policy["id"] for policy in listed
    }
    assert len({policy["run"] for policy in listed}) == len(listed)
    assert all(rlapps.load_policy(policy["id"]).to_bytes() == reference for policy in listed)
    measured = f"{resumed} runs resumed to the same bytes; all {len(told)} acknowledged versions and promotions kept"
    report(f"{count} `kill -9`s in training and promotion", measured, "nothing lost")


def _clone(
    database: sqlite3.Connection, table: str, where: str, changes: dict[str, object]
) -> None:
    columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
    values = ", ".join(f":{name}" if name in changes else name for name in columns)
    database.execute(
        f"INSERT INTO {table} ({', '.join(columns)}) SELECT {values} FROM {table} WHERE {where}",
        changes,
    )


def lists(run_count: int = 5000, name_count: int = 500) -> None:
    """Copies of a real run's rows, and of its version's, stand in for thousands of trainings."""
    first = rlapps.train("classic/cliff", steps=1000, name="original")
    before = [len(command(name, "--json")[0]) for name in ("runs", "policies")]
    with closing(sqlite3.connect(SCRATCH / "home/mlflow.db")) as database, database:
        for i in range(run_count):
            run, version = (
                {"run_uuid": uuid.uuid4().hex},
                {"name": f"n{i % name_count}", "version": 1 + i // name_count},
            )
            for table in ("runs", "params", "tags", "latest_metrics"):
                _clone(database, table, f"run_uuid = '{first.run}'", run)
            for table in ["registered_models"] * (i < name_count) + [
                "model_versions",
                "model_version_tags",
            ]:
                _clone(database, table, "name = 'original'", version | {"run_id": run["run_uuid"]})
    for name, count in zip(("runs", "policies"), before, strict=True):
        rows, seconds, _ = command(name, "--json")
        assert len({row["id"] for row in rows}) == count + run_count
        measured = f"{command(name)[1]:.1f} s; all as JSON, {seconds:.1f} s"
        report(f"`rlapps {name}` with {run_count:,} runs and {name_count} names", measured)


if __name__ == "__main__":
    run_parts(kills, lists)
