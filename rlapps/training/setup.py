"""A task with its options and data files, built into a problem."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import Any, get_args

from rlapps.data import Data, as_paths, with_choices
from rlapps.errors import UserError
from rlapps.files import sha256_of
from rlapps.plugin.descriptors import DataFiles, Task, load
from rlapps.plugin.settings import S, by_field, checked
from rlapps.policy.manifest import DataFile
from rlapps.policy.runtime import Policy
from rlapps.tables.choosing import choices_from, split_options
from rlapps.tables.source import file_of, is_parquet, require_data
from rlapps.tasks.problem import Problem
from rlapps.training.own_tasks import CODE, code_option, recorded_code

_MOST_IN_FOLDER = 200_000


@dataclass(frozen=True)
class Setup:
    task: Task
    options: dict[str, Any]
    paths: tuple[Path, ...]
    data: tuple[DataFile, ...]
    problem: Problem
    missing: tuple[str, ...] = ()  # Baselines of a scored policy's run, which were not named again.


def files_of(task: Task, data: Data) -> tuple[Path, ...]:
    """The files given, and those that they refer to."""
    paths = as_paths(data)
    return tuple(load(task.data.completed)(paths)) if task.data.completed else paths


def require_count(owner: str, wanted: DataFiles, paths: Sequence[Path]) -> None:
    if len(paths) < wanted.at_least:
        raise UserError(f"{owner} needs --data: {wanted.summary}.")
    if len(paths) > wanted.at_most:
        most = f"at most {wanted.at_most} --data file(s)" if wanted.at_most else "no --data"
        raise UserError(f"{owner} takes {most}.")


def describe_file(path: Path) -> DataFile:
    require_data(path)
    file, part = file_of(path)
    if not file.is_dir():
        return DataFile(name=f"{file.name}#{part}" if part else file.name, sha256=sha256_of(file))
    files = sorted(islice(filter(Path.is_file, file.rglob("*")), _MOST_IN_FOLDER + 1))
    is_minari = any(each.name == "metadata.json" for each in files)
    if len(files) > _MOST_IN_FOLDER or not (is_minari or any(map(is_parquet, files))):
        raise UserError(
            f"{path} is a folder. Name a file, a folder of Parquet files, or a Minari data set."
        )
    # The names of a Parquet part's folders may hold values, such as day=3.
    named = ("" if is_minari else each.parent.relative_to(file).as_posix() for each in files)
    digests = "".join(name + sha256_of(each) for name, each in zip(named, files, strict=True))
    return DataFile(name=file.name, sha256=sha256(digests.encode()).hexdigest())


def same_data(files: Sequence[DataFile], others: Sequence[DataFile]) -> bool:
    """Wherever they are, and whatever they are called. Two sheets of a workbook differ."""

    def identity(file: DataFile) -> tuple[str, str]:
        return file.sha256, file_of(Path(file.name))[1].casefold()

    return [*map(identity, files)] == [*map(identity, others)]


def checked_with_nones(model: type[S], values: Mapping[str, Any], kind: str, owner: str) -> S:
    """TOML has no null, so the word none stands for it wherever a field may be None."""
    fields = model.model_fields.items()
    optional = {name for name, field in fields if type(None) in get_args(field.annotation)}
    nones = [k for k, v in values.items() if k in optional and isinstance(v, str) and v == "none"]
    return checked(model, {**values, **dict.fromkeys(nones)}, kind, owner)


def checked_options(
    model: type[S], options: Mapping[str, Any], owner: str
) -> tuple[S, dict[str, Any]]:
    """The owner's own, and those about its tables."""
    given = by_field(model, {k: v for k, v in options.items() if k != CODE}, owner)
    own, about = split_options(given, model.model_fields)
    return checked_with_nones(model, own, "option", owner), about


def stored_options(task: Task, options: Mapping[str, Any]) -> dict[str, Any]:
    """Checked, with every default, as a run records them."""
    chosen, about = checked_options(load(task.options), options, task.id)
    return {**chosen.model_dump(mode="json"), **about}


def conditions(task: Task, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of its stored options that decide a policy's episodes."""
    ignored = (*load(task.options).only_reported, CODE)
    code = [*recorded_code(options, "task"), *recorded_code(options, "wrapper")]
    return {k: v for k, v in options.items() if k not in ignored} | ({CODE: code} if code else {})


def set_up(
    task: Task,
    options: Mapping[str, Any],
    data: Data,
    scored: Policy | None = None,
    origin: Policy | None = None,
    beside_a_log: bool = False,
) -> Setup:
    """It may be built to score a policy, or to go on training from one.

    `beside_a_log`, any --column or --where that its files have no use for is left for that log.
    """
    paths, model = files_of(task, data), load(task.options)
    require_count(task.id, task.data, paths)
    chosen, about = checked_options(model, options, task.id)
    files = tuple(map(describe_file, paths))
    trained = scored.manifest.provenance if scored else None
    earlier = trained.options if trained else {}
    choices = choices_from(about, paths, about if beside_a_log else earlier)
    paths = with_choices(paths, choices)
    # One that went on from another split its files by what that one had seen.
    continued = bool(task.problem_from and trained and trained.origin)
    same = bool(trained and same_data(trained.data, files))
    other = continued or not same or earlier.get("where") != about.get("where")
    if task.problem_for and scored and files and other:
        problem = load(task.problem_for)(chosen, paths, scored)
    elif task.problem_from and origin:
        problem = load(task.problem_from)(chosen, paths, origin)
    else:
        problem = load(task.problem)(chosen, paths)
    choices.require_obeyed()
    stored = chosen.model_dump(mode="json") | choices.obeyed() | code_option(task)
    return Setup(chosen.task_with_these(task), stored, paths, files, problem)
