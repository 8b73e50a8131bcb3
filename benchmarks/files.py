"""How time and memory grow with a file's size.

python benchmarks/files.py [growth] [scale]
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from measuring import SCRATCH

# isort: split
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

_ROWS_AT_ONCE = 250_000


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


def clicks(rows: int, columns: int = 8, ads: int = 34, first: int = 0) -> Iterator[pa.Table]:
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


def walks(episodes: int, steps: int, states: int = 0) -> Iterator[pa.Table]:
    """Random walks round a ring of so many `states`, or with none through four dimensions."""
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=(episodes, steps))
    moves = np.cumsum(2 * actions - 1, axis=1) - (2 * actions - 1)
    angles = rng.uniform(0, 2 * np.pi, (episodes, 1)) + moves * 2 * np.pi / (states or 50)
    seen = {f"x{i}": np.cos(angles + i).ravel().round(5) for i in range(4)}
    if states:
        seen = {"state": (angles.ravel() * states // (2 * np.pi)).astype(int) % states}
    yield pa.table(
        {
            "episode": np.repeat(np.arange(episodes), steps),
            "step": np.tile(np.arange(steps), episodes),
            **seen,
            "action": actions.ravel(),
            "propensity": np.full(actions.size, 0.5),
            "reward": 1 * (rng.random(actions.size) < 0.5 + 0.4 * np.cos(angles).ravel()),
            "truncated": np.tile(np.arange(steps) == steps - 1, episodes),
        }
    )


def written(name: str, tables: Iterator[pa.Table]) -> Path:
    path, first = SCRATCH / name, next(tables)
    kind = pyarrow.csv.CSVWriter if path.suffix == ".csv" else pyarrow.parquet.ParquetWriter
    with kind(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
    return path
