"""Writing a policy's episodes on a simulator as a log."""

import logging
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from numpy.typing import NDArray

from rlapps.errors import UserError
from rlapps.evaluation.episodes import Step, steps_of
from rlapps.files import replacing
from rlapps.logs.sheets import Spaces
from rlapps.policy.runtime import Policy
from rlapps.spaces import Floats, Space
from rlapps.spaces.features import Candidates
from rlapps.tasks.problem import Problem

log = logging.getLogger(__name__)

ENDINGS = (".csv", ".parquet", ".jsonl")
_JSON = ("observation", "mask", "candidates", "action", "final_observation", "spaces")
_SCHEMA = pa.schema(
    {
        "episode": pa.int64(),
        "step": pa.int64(),
        **dict.fromkeys(_JSON[:4], pa.string()),
        "propensity": pa.float64(),
        "reward": pa.float64(),
        "terminated": pa.bool_(),
        "truncated": pa.bool_(),
        **dict.fromkeys(_JSON[4:], pa.string()),
    }
)


def _text(value: Any) -> str:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def _cells(space: Space, rows: Floats) -> list[str]:
    return [_text(space.decode(row)) for row in rows]


def _table(problem: Problem, step: Step) -> pa.Table:
    frame, live, actions = step.env.frame, step.env_ids, problem.actions
    width, chosen = len(problem.observations.columns.sizes), step.decisions.actions
    columns: dict[str, Any] = dict.fromkeys(_SCHEMA.names, [None] * len(live)) | {
        "episode": step.episodes,
        "step": np.full(len(live), step.number),
        "observation": _cells(problem.observations, step.observations[:, :width]),
        "reward": frame.rewards[live],
        "terminated": frame.terminated[live],
        "truncated": frame.truncated[live],
    }
    if isinstance(actions, Candidates):
        offers = step.observations[:, width:].reshape(len(live), actions.slots, -1)
        listed = [[*map(actions.features.decode, offer)] for offer in offers]
        columns["action"] = [
            _text(o[int(a)]["id"]) for o, a in zip(listed, chosen[:, 0], strict=True)
        ]
        columns["candidates"] = [_text([c for c in offer if c["id"]]) for offer in listed]
    else:
        columns["action"] = _cells(actions, chosen)
    if step.masks is not None:
        columns["mask"] = [*map(_text, step.masks.astype(np.uint8))]
    if step.decisions.probabilities is not None and actions.columns.sizes.all():
        columns["propensity"] = step.decisions.probabilities
    columns["final_observation"] = [
        _text(problem.observations.decode(frame.final_observations[i, :width]))
        if frame.truncated[i]
        else None
        for i in live
    ]
    return pa.table(columns, _SCHEMA)


def _waves(problem: Problem, policy: Policy, seeds: NDArray[np.uint64]) -> Iterator[pa.Table]:
    """The episodes that are played side by side, each with its steps together."""
    tables: list[pa.Table] = []
    for step in steps_of(problem, policy, seeds):
        if tables and not step.number:
            yield pa.concat_tables(tables).sort_by("episode")
            tables = []
        tables.append(_table(problem, step))
    yield pa.concat_tables(tables).sort_by("episode")


def write_log(
    problem: Problem,
    policy: Policy,
    seeds: NDArray[np.uint64],
    path: Path,
    explore: bool | None = None,
) -> None:
    """The first row states the spaces, for a policy learned from it.

    By default a mixed strategy is recorded as its mix, even where it is served as its likeliest.
    """
    if explore is None:
        is_mixed = getattr(policy.manifest.head, "scores", "") == "probabilities"
        explore = is_mixed or None
    if (explore := policy.manifest.samples(explore)) != policy.manifest.samples(None):
        log.info(
            "The log is of this policy %s, unlike its score.",
            "sampling" if explore else "acting greedily",
        )
        policy = policy.amended(explores=explore)
    ending, count = path.suffix.lower(), 0
    if ending not in ENDINGS:
        raise UserError(f"The log's name must end in one of: {', '.join(ENDINGS)}.")
    spaces = Spaces(observations=problem.observations, actions=problem.actions).model_dump_json()
    writers = {".csv": pyarrow.csv.CSVWriter, ".parquet": pyarrow.parquet.ParquetWriter}
    with (
        replacing(path) as draft,
        draft.open("wb") as file,
        closing(writers.get(ending, _LinesWriter)(file, _SCHEMA)) as writer,
    ):
        for table in _waves(problem, policy, seeds):
            stated = pa.array([None if count else spaces] + [None] * (len(table) - 1), pa.string())
            writer.write_table(table.set_column(len(_SCHEMA) - 1, "spaces", stated))
            count += len(table)


class _LinesWriter:
    def __init__(self, file: Any, schema: pa.Schema) -> None:
        self.file, self.close = file, file.flush

    def write_table(self, table: pa.Table) -> None:
        for row in table.to_pylist():
            given = {
                k: orjson.Fragment(v) if k in _JSON else v for k, v in row.items() if v is not None
            }
            self.file.write(orjson.dumps(given, option=orjson.OPT_APPEND_NEWLINE))
