"""How time and memory grow with a file's size.

python benchmarks/files.py [growth] [scale]

Times are CPU seconds of whole commands, and memory is their peak. Start-up is what the same command
takes on a tiny file of the same kind.
"""

import json
import multiprocessing
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from measuring import SCRATCH, command, cpu_seconds, report, run_parts

# isort: split
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

Tables = Iterator[pa.Table]

_ROWS_AT_ONCE = 250_000
_LONG = 10_000_000


def _names(stem: str, count: int, codes: Any) -> Any:
    return pa.array([f"{stem}-{i}" for i in range(count)]).take(codes)


def _other_column(rng: np.random.Generator, number: int, rows: int) -> Any:
    """A quarter each are measurements, prices, counts and categories."""
    match number % 4:
        case 0:
            return rng.normal(size=rows).round(6)
        case 1:
            return rng.exponential(40, rows).round(2)
        case 2:
            return rng.integers(200, size=rows)
    return _names("kind", 10, rng.integers(10, size=rows))


def clicks(rows: int, columns: int = 8, ads: int = 34, first: int = 0) -> Tables:
    """A click log whose propensities and click rates depend on one of its columns."""
    probs = np.random.default_rng(0).dirichlet(np.ones(ads), 12) * 0.9 + 0.1 / ads
    rng = np.random.default_rng([1, abs(first)])
    for start in range(first, first + rows, _ROWS_AT_ONCE):
        count = min(_ROWS_AT_ONCE, first + rows - start)
        segments, shown = rng.integers(12, size=count), np.zeros(count, int)
        for segment, its in enumerate(probs):
            shown[segments == segment] = rng.choice(ads, (segments == segment).sum(), p=its)
        yield pa.table(
            {
                "timestamp": np.datetime64("2025-01-01", "ms") + 731 * (start + np.arange(count)),
                "segment": _names("segment", 12, segments),
                "device": _names("device", 3, rng.integers(3, size=count)),
                "age": rng.integers(18, 80, count),
                "basket": rng.exponential(40, count).round(2),
                **{f"feature_{i}x": _other_column(rng, i, count) for i in range(columns - 8)},
                "ad_id": _names("ad", ads, shown),
                "propensity": probs[segments, shown],
                "click": 1 * (rng.random(count) < 0.01 + 0.02 * (shown % 12 == segments)),
            }
        )


def walks(episodes: int, steps: int, states: int = 0) -> Tables:
    """Random walks round a ring of so many `states`, or with none of four coordinates."""
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=(episodes, steps))
    moves = (2 * actions - 1) * rng.integers(1, max(states // 10, 3), actions.shape)
    size = states or 50
    places = (rng.integers(size, size=(episodes, 1)) + moves.cumsum(axis=1) - moves).ravel() % size
    angles = 2 * np.pi * places / size
    seen = {"state": places} if states else {f"x{i}": np.cos(angles + i).round(5) for i in range(4)}
    yield pa.table(
        {
            "episode": np.repeat(np.arange(episodes), steps),
            "step": np.tile(np.arange(steps), episodes),
            **seen,
            "action": actions.ravel(),
            "propensity": np.full(actions.size, 0.5),
            "reward": 1 * (rng.random(actions.size) < 0.5 + 0.4 * np.cos(angles)),
            "terminated": np.tile(np.arange(steps) == steps - 1, episodes),
        }
    )


def requests(rows: int, most: int) -> Tables:
    """As a server logs them. Each has 5 of 50 candidates, but for one that has `most`."""
    rng = np.random.default_rng(0)
    offers = [rng.choice(50, 5, replace=False) for _ in range(rows)]
    offers[rows // 2] = rng.permutation(most)
    yield pa.table(
        {
            "observation": [
                json.dumps({"age": age}) for age in rng.integers(18, 80, rows).tolist()
            ],
            "candidates": [json.dumps([f"ad-{i}" for i in offer]) for offer in offers],
            "action": [f"ad-{rng.choice(offer)}" for offer in offers],
            "propensity": [1 / len(offer) for offer in offers],
            "reward": 1 * (rng.random(rows) < 0.1),
        }
    )


def graph(nodes: int) -> Tables:
    """Each node leads to four others, by an action that is named for where it leads."""
    rng, starts = np.random.default_rng(0), np.repeat(np.arange(nodes), 4)
    ends = (starts + np.tile([1, 2, 5, 11], nodes)) % nodes
    yield pa.table(
        {
            "state": _names("node", nodes, starts),
            "action": _names("to", nodes, ends),
            "next state": _names("node", nodes, ends),
            "probability": np.ones(len(starts)),
            "reward": rng.random(len(starts)).round(3),
        }
    )


def _write(tables: Tables, paths: list[Path]) -> None:
    kinds = {".csv": pyarrow.csv.CSVWriter, ".parquet": pyarrow.parquet.ParquetWriter}
    writers: list[Any] = []
    for table in tables:
        writers = writers or [kinds[path.suffix](path, table.schema) for path in paths]
        for writer in writers:
            writer.write_table(table)
    for writer in writers:
        writer.close()


def written(tables: Tables, *names: str) -> list[Path]:
    """By another process, since a command's peak memory starts from that of this one."""
    paths = [SCRATCH / name for name in names]
    process = multiprocessing.get_context("fork").Process(target=_write, args=(tables, paths))
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(f"Could not write {names[0]}.")
    return paths


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s and {self.megabytes:,.0f} MB"


def cost_of(*arguments: object) -> Cost:
    before = cpu_seconds()
    megabytes = command(*arguments)[2]
    return Cost(cpu_seconds() - before, megabytes)


def _ratios(small: Cost, large: Cost, start: Cost) -> str:
    # Less than this is lost in the noise of start-up.
    net = [
        f"{(b - c) / (a - c):.1f}" if a - c > least else "-"
        for a, b, c, least in zip(small, large, start, (0.15, 15), strict=True)
    ]
    gross = [f"{b / a:.1f}" for a, b in zip(small, large, strict=True)]
    return f"{' and '.join(gross)} times, or {' and '.join(net)} without start-up"


def _grown(
    commands: list[tuple[str, ...]], tiny: Tables, axes: dict[str, Callable[[int], Tables]]
) -> None:
    """Each axis makes its input at 1 or 10 times the size."""
    (path,) = written(tiny, "tiny.csv")
    for line in commands:  # This compiles, and makes the registry.
        command(*line, path)
    starts = [cost_of(*line, path) for line in commands]
    for what, make in axes.items():
        paths = [written(make(times), f"{times}.csv")[0] for times in (1, 10)]
        for line, start in zip(commands, starts, strict=True):
            small, large = (cost_of(*line, path) for path in paths)
            report(f"{what}, `{line[0]}`", f"{small}, then {large}: {_ratios(small, large, start)}")


def growth() -> None:
    estimate = ("estimate", "uniform", "--log")
    _grown(
        [estimate, ("train", "ads/targeting", "--data")],
        clicks(500, ads=3),
        {
            "200,000 to 2 million rows": lambda times: clicks(200_000 * times),
            "50 to 500 columns, 20,000 rows": lambda times: clicks(20_000, 50 * times),
            "300 to 3,000 ads, 100,000 rows": lambda times: clicks(100_000, ads=300 * times),
            "One of 20,000 requests has 5, then 5,000 candidates": lambda times: requests(
                20_000, 5 * times**3
            ),
        },
    )
    _grown(
        [estimate, ("train", "logs/episodes", "--data")],
        walks(40, 5, 10),
        {
            "100 episodes of 100 to 1,000 steps": lambda times: walks(100, 100 * times, 50),
            "100 episodes of 1,000 to 10,000 steps": lambda times: walks(100, 1000 * times, 50),
            "1,000 to 10,000 states, 200,000 rows": lambda times: walks(2000, 100, 1000 * times),
        },
    )
    _grown(
        [estimate, ("train", "logs/episodes", "--steps", "2000", "--data")],
        walks(40, 5),
        {"100 continuous episodes of 100 to 1,000 steps": lambda times: walks(100, 100 * times)},
    )
    _grown(
        [("train", "classic/mdp", "--data")],
        graph(20),
        {"A graph of 900 to 9,000 nodes": lambda times: graph(900 * times)},
    )


def _merely_reading(code: str, path: Path) -> Cost:
    process = subprocess.Popen([sys.executable, "-c", code, path])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {code}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def scale() -> None:
    """10 million rows with 34 ads. The policy learned from 200,000 earlier ones."""
    for columns in (8, 40):
        (earlier,) = written(clicks(200_000, columns, first=-200_000), "earlier.parquet")
        command("train", "ads/targeting", "--data", earlier, "--name", "squarecb")
        csv, parquet = written(clicks(_LONG, columns), "long.csv", "long.parquet")
        what = f"{columns} columns"
        for policy, path in (("uniform", csv), ("uniform", parquet), ("squarecb", csv)):
            cost = cost_of("estimate", policy, "--log", path)
            report(f"{what}, `estimate {policy}` from {path.suffix[1:]}", str(cost))
        for module in ("pyarrow.csv", "pandas"):
            cost = _merely_reading(f"import sys, {module}; {module}.read_csv(sys.argv[1])", csv)
            report(f"{what}, `{module}.read_csv` alone", str(cost))


if __name__ == "__main__":
    run_parts(growth, scale)
