"""What a task makes of data files, with nothing trained."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from rlapps.data import Data, as_paths, with_choices
from rlapps.errors import UserError, quiet
from rlapps.plugin.descriptors import Code, DataFiles, Task, load
from rlapps.plugin.host import host
from rlapps.tables.choosing import choices_from, split_options, with_table_options
from rlapps.tables.layout import NoColumnError
from rlapps.tables.source import DateOrder, Reading, require_data
from rlapps.tables.summary import summary, survey
from rlapps.training.setup import checked_with_nones, require_count


@dataclass(frozen=True, repr=False)
class Inspection:
    """`files` has a summary of each table, as `task` read it, or as any reader would if none."""

    task: str | None
    files: list[dict[str, Any]]
    notes: list[str]
    tasks: list[str]  # Those that can read the files, and commands too.
    refusals: dict[str, str] = field(default_factory=dict)  # By tasks that nearly can.

    def as_json(self) -> dict[str, Any]:
        # Most inspections are of one file, whose facts then stand at the top as well.
        only = self.files[0] if len(self.files) == 1 else {}
        return only | vars(self) | {"notes": [*only.get("notes", ()), *self.notes]}

    def __repr__(self) -> str:
        rows = sum(file["rows"] for file in self.files)
        return f"<{rows:,} rows, for {', '.join(self.tasks) or 'no task'}>"


class _Reader(NamedTuple):
    """A task, or a plugin's command, as far as it reads data."""

    id: str
    data: DataFiles
    read: Code
    options: Code


def _readers() -> dict[str, _Reader]:
    tasks = [task for task in host().tasks.values() if isinstance(task, Task)]
    readers = [_Reader(t.id, t.data, t.data.read or t.problem, t.options) for t in tasks]
    readers += [
        _Reader(f"{command.id} {name}", data, data.read, Task.options)
        for command in host().commands.values()
        for name, data in command.data.items()
        if data.read
    ]
    return {reader.id: reader for reader in readers if reader.data.at_most}


class _Outcome(NamedTuple):
    readings: list[Reading]
    notes: list[str]
    refusal: UserError | None = None


def _attempt(
    reader: _Reader, options: Mapping[str, Any], paths: Sequence[Path], guessing: bool = False
) -> _Outcome:
    model = load(reader.options)
    own, about = split_options(options, model.model_fields)
    choices = replace(choices_from(about, paths), inspecting=True, guessing=guessing)
    try:
        require_count(reader.id, reader.data, paths)
        if reader.data.completed:
            paths = load(reader.data.completed)(paths)
        chosen = checked_with_nones(model, own, "option", reader.id)
        result = load(reader.read)(chosen, with_choices(paths, choices))
        choices.require_obeyed()
    except UserError as error:
        return _Outcome(choices.readings, [], error)
    return _Outcome(choices.readings, [*(getattr(result, "notes", result) or ())])


def _summaries(readings: list[Reading]) -> list[dict[str, Any]]:
    """A file may have been opened more than once, and not each time to its end."""
    fullest: dict[Path, Reading] = {}
    for reading in sorted(readings, key=lambda each: (each.rows, len(each.uses))):
        fullest[reading.path] = reading
    return [summary(fullest[path]) for path in dict.fromkeys(each.path for each in readings)]


def _result(task: str, outcome: _Outcome, tasks: list[str], refusals: dict[str, str]) -> Inspection:
    files = _summaries(outcome.readings)
    said = {note for file in files for note in file["notes"]}
    notes = [n for n in outcome.notes if n not in said and not (files and n.startswith("Left out"))]
    return Inspection(task, files, notes, tasks, refusals)


def _roles_found(outcome: _Outcome) -> int:
    return len({use.role for reading in outcome.readings for use in reading.uses.values()})


def _nearness(outcome: _Outcome) -> float:
    """How many roles it found. A header that lacks one counts for less."""
    if isinstance(outcome.refusal, NoColumnError):
        return outcome.refusal.found - 0.5
    return max((reading.found for reading in outcome.readings), default=0)


def _for_any_task(options: Mapping[str, Any], paths: Sequence[Path]) -> Inspection:
    outcomes: dict[str, _Outcome] = {}
    known: dict[tuple[Any, ...], _Outcome] = {}
    for reader in _readers().values():
        key = (reader.read, reader.options, reader.data.at_least, reader.data.at_most)
        known[key] = outcomes[reader.id] = known.get(key) or _attempt(reader, options, paths, True)
    able = [id for id, outcome in outcomes.items() if not outcome.refusal]
    # A refusal is of use only from the tasks that the files look most like, and if none is able.
    most = max(map(_nearness, outcomes.values()))
    nearest = {id: each for id, each in outcomes.items() if _nearness(each) == most > 0}
    refusals = {} if nearest.keys() & able else {id: str(o.refusal) for id, o in nearest.items()}
    if able:
        best = max(able, key=lambda id: _roles_found(outcomes[id]))
        return _result(best, outcomes[best], able, refusals)
    choices = replace(choices_from(options, paths), inspecting=True)
    for path in with_choices(paths, replace(choices, columns={})):
        survey(path)
    return Inspection(None, _summaries(choices.readings), [], [], refusals)


def inspect(
    data: Data,
    task: str | None = None,
    *,
    options: Mapping[str, Any] | None = None,
    columns: Mapping[str, str] | None = None,
    where: Mapping[str, Any] | None = None,
    date_order: DateOrder | None = None,
) -> Inspection:
    """Read files as `task` would, or find the tasks that can read them. Nothing is trained.

    The result has the rows that were read and left out, each column's role, kind and unit, and
    the time span with its gaps.
    """
    paths, given = as_paths(data), with_table_options(options, columns, where, date_order)
    if not paths:
        raise UserError("Give the files to inspect.")
    for path in paths:
        require_data(path)
    with quiet("rlapps"):  # What the readers would remark on is in the result.
        if task is None:
            return _for_any_task(given, paths)
        if not (reader := _readers().get(task)):
            chosen = host().task(task)
            reader = _Reader(task, chosen.data, chosen.data.read or chosen.problem, chosen.options)
        if (outcome := _attempt(reader, given, paths)).refusal:
            raise outcome.refusal
    return _result(task, outcome, [task], {})
