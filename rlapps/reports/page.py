"""Writing a report: one HTML file with no script, which asks for nothing else."""

import base64
import importlib.metadata
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import jinja2

from rlapps.data import Data, PathLike, frozen
from rlapps.errors import UserError
from rlapps.files import write_atomically
from rlapps.output import interval, number
from rlapps.policy.runtime import Policy
from rlapps.reports.parts import Part, parts_of
from rlapps.reports.subjects import Scoring, is_loose, subject_of
from rlapps.serving.disclosure import anonymous
from rlapps.tables.choosing import NAMES
from rlapps.tables.source import DateOrder
from rlapps.training.own_tasks import CodeLike, TaskLike, task_of
from rlapps.training.results import Result
from rlapps.training.spelling import Words, spelled, with_shorthands

MAX_REFERENCES = 100
_MARK = b'<meta name="generator" content="rlapps'


@dataclass(frozen=True, repr=False)
class Report:
    path: Path
    parts: list[Part]

    def as_json(self) -> dict[str, Any]:
        return {"path": str(self.path), "parts": anonymous([part.as_json() for part in self.parts])}

    def __repr__(self) -> str:
        return f"<{self.path.name}: {self.parts[0].verdict.headline}>"


def _require_free(path: Path) -> None:
    if not path.parent.is_dir():
        raise UserError(f"There is no folder {path.parent} to write the report in.")
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give -o a file's name, such as report.html.")
    if path.exists():
        with path.open("rb") as file:
            start = file.read(500)
        if start and _MARK not in start:
            raise UserError(f"{path} exists, and is not a report. Choose another name with -o.")


def _rendered(parts: list[Part]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("rlapps.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: anonymous(value) if type(value) is str else value,
    )
    templates.filters |= {
        "number": lambda value: "" if value is None else number(value),
        "bounds": lambda estimate: interval(estimate.low, estimate.high),
        "words": lambda name: name.replace("_", " "),
        "base64": lambda contents: base64.b64encode(contents).decode(),
        "spelled": spelled,
    }
    version, now = importlib.metadata.version("rlapps"), datetime.now(UTC)
    return templates.get_template("report.html").render(parts=parts, version=version, now=now)


def report(
    *references: PathLike | Policy | Result,
    output: PathLike = "report.html",
    task: TaskLike | None = None,
    data: Data = (),
    columns: Mapping[str, str] | None = None,
    where: Mapping[str, Any] | None = None,
    date_order: DateOrder | None = None,
    options: Mapping[str, Any] | None = None,
    baseline: CodeLike = (),
    metrics: Words = (),
    limits: Words = (),
    eval_options: Mapping[str, Any] | None = None,
    wrappers: CodeLike = (),
) -> Report:
    """Write a page on runs, sweeps and policies. `task` and `data` are for scoring policy files."""
    if not 1 <= len(references) <= MAX_REFERENCES:
        raise UserError(f"Name from 1 to {MAX_REFERENCES} runs, sweeps or policies.")
    _require_free(path := Path(output).expanduser().absolute())
    named = [
        getattr(each, "sweep", each.policy) if isinstance(each, Result) else each
        for each in references
    ]
    asked: dict[str, Any] = {"metrics": metrics, "limits": limits, "eval_options": eval_options}
    options = with_shorthands(options, columns, where, date_order, **asked)
    scoring = Scoring(task, options, frozen(data), baseline, wrappers)
    if (scoring.data or options.keys() & NAMES) and not any(map(is_loose, named)):
        raise UserError(
            "--data is for policy files: a run is reported with the scores that it stored. To "
            "score a registered policy on other data, export it first."
        )
    subjects = [subject_of(each, scoring) for each in dict.fromkeys(named)]
    if isinstance(task, str) and all(subject.task.id != task_of(task).id for subject in subjects):
        raise UserError(
            "--task is for policy files: a run is reported with the scores that it stored. To "
            "score a registered policy on another task, export it first."
        )
    parts = parts_of(subjects)
    write_atomically(path, _rendered(parts).encode(errors="backslashreplace"))
    return Report(path, parts)
