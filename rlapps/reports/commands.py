"""The commands that give a report's figures again."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rlapps.loading import LOG_PREFIX
from rlapps.plugin.user_code import FUNCTION_PREFIX
from rlapps.reports.subjects import Subject
from rlapps.sweeps.records import SweepPlan
from rlapps.tables.source import file_of
from rlapps.training.origins import IMPORTED
from rlapps.training.own_tasks import CODE, option_flags
from rlapps.training.plan import Plan, default_name
from rlapps.training.spelling import spelled
from rlapps.training.withholding import shareable_options

Words = list[tuple[object, ...]]


class Command(NamedTuple):
    about: str
    pieces: list[str]  # With spaces between, they are the command.


def _command(about: str, words: Words) -> Command:
    """A report may be passed on, so paths start at the folder that holds them all."""
    paths = {word: word.absolute() for piece in words for word in piece if isinstance(word, Path)}
    folder = os.path.commonpath([path.parent for path in paths.values()] or [Path()])
    names: dict[object, str] = {k: str(path.relative_to(folder)) for k, path in paths.items()}
    # With ./ in front, a name cannot be taken for an option or for a registered policy.
    names = {k: name if re.match(r"\w.*\.", name) else f"./{name}" for k, name in names.items()}
    if names:
        about += f" Run it in the folder that holds {' and '.join(names.values())}."
    return Command(about, [shlex.join(names.get(w, str(w)) for w in piece) for piece in words])


def _source(text: str) -> str | Path:
    """Plans hold files by their absolute paths, beside names such as log:ads."""
    return Path(text) if Path(text).is_absolute() else text


def _pairs(flag: str, values: Mapping[str, Any], prefix: str = "") -> Words:
    return [(flag, f"{prefix}{name}={spelled(value)}") for name, value in values.items()]


def _origin(plan: Plan) -> str | None:
    """A run records only the name of a file that it started from."""
    origin = plan.recipe.origin
    if origin is None:
        return None
    is_whole = plan.recipe.transfer == "experience" or re.search(r":\d+$", origin.name)
    return origin.name if is_whole else f"{origin.name}.safetensors"


def _shared(plan: Plan, data: Sequence[str], origin: str | None) -> Words:
    recipe = plan.recipe
    words: Words = [("--seed", recipe.seed)]
    words += [("--name", plan.name)] * (plan.name != default_name(recipe.task))
    words += [("--device", plan.device)] * (plan.device != "cpu")
    words += [("--from", _source(origin or ""))] * bool(origin)
    words += [("--freeze",)] * (recipe.transfer == "representation")
    return [
        *words,
        *(("--data", _source(path)) for path in data),
        *option_flags(shareable_options(recipe.options)),
        *[("--imitate",)] * bool(plan.imitate),
        *[("--stop-at", plan.stop_at)] * (plan.stop_at is not None),
    ]


def _train(label: str, plan: Plan, sweep: SweepPlan | None) -> Command:
    recipe, about = plan.recipe, f"This trains {label} again, with every setting spelled out."
    pace = {
        k: v for k, v in plan.model_dump(include={"schedule", "validation_episodes"}).items() if v
    }
    if files := dict.fromkeys(
        Path(c.text.rpartition(":")[0]).name for c in plan.code if ".py:" in c.text
    ):
        about += f" It needs {' and '.join(files)} in the folder where it is run."
    if any(not each.text for each in plan.code if each.role != "task"):
        about += " What it calls function:NAME was a Python object, so name the file that has it."
    if recipe.task.startswith(FUNCTION_PREFIX):
        facts = recipe.model_dump(include={"agent", "steps", "seed", "settings", "options"}) | pace
        facts["options"].pop(CODE, None)
        pieces = [f"{name}={value!r}," for name, value in facts.items()]
        about += " Its environment came from a function, which goes in place of make_env."
        return Command(about, ["rlapps.train(make_env,", *pieces, ")"])
    origin = sweep.start_from if sweep else _origin(plan)
    if (
        origin
        and not sweep
        and not re.search(r":\d+$|^/", origin)
        and not origin.startswith(LOG_PREFIX)
    ):
        about += f" It needs {origin} in the folder where it is run."
    if recipe.transfer == "experience" and not sweep:
        about += " Add any --column that the log needed."
    if gone := [Path(path).name for path in plan.paths if not file_of(Path(path))[0].exists()]:
        about += f" It needs {', '.join(gone)}, which is no longer where it was."
    words: Words = [("rlapps", "train", recipe.task), ("--agent", recipe.agent)]
    words += [("--steps", recipe.steps), *_shared(plan, plan.paths, origin)]
    words += [(f"--{name.replace('_', '-')}", spelled(value)) for name, value in pace.items()]
    words += _pairs("--column", sweep.columns if sweep and "columns" not in recipe.options else {})
    return _command(about, words + _pairs("--set", recipe.settings))


def _import(label: str, plan: Plan) -> Command:
    source, task = plan.recipe.settings["source"], plan.recipe.task
    words: Words = [("rlapps", "import", source.get("file", "FILE.py:MODEL")), ("--task", task)]
    flags = (name for name in ("normaliser", "frame_stack", "output") if name in source)
    words += [(f"--{name.replace('_', '-')}", source[name]) for name in flags]
    about = f"{label} was trained elsewhere, as {source['model']}. This imports it again."
    return _command(about, words + _shared(plan, plan.paths, None)[1:])  # It takes no seed.


def _sweep(plan: SweepPlan) -> Command:
    words: Words = [("rlapps", "sweep", plan.base.recipe.task)]
    words += [("--agent", entry.plan.recipe.agent) for entry in plan.entries]
    words += [("--trials", plan.trials)] * bool(plan.trials) + [("--seeds", plan.seeds)]
    words += [("--no-prune",)] * (not plan.prune) + [("--steps", plan.steps)] * bool(plan.steps)
    words += _shared(plan.base, plan.sources, plan.start_from)
    words += [("--column", f"{role}={heading}") for role, heading in plan.columns.items()]
    for entry in plan.entries:
        recipe = entry.plan.recipe
        prefix = f"{recipe.agent}." * (len(plan.entries) > 1)
        words += _pairs("--set", {name: recipe.settings[name] for name in entry.pinned}, prefix)
        words += [("--range", f"{prefix}{name}={span}") for name, span in entry.ranges.items()]
    about = "This runs the whole sweep again."
    if plan.trials:
        about += " With several workers, the search depends on which trials end first."
    return _command(about, words)


def commands_for(subject: Subject) -> Iterator[Command]:
    sweep = subject.standings.history.plan if subject.standings else None
    if subject.plan and subject.plan.recipe.agent == IMPORTED:
        yield _import(subject.label, subject.plan)
    elif subject.plan:
        yield _train(subject.label, subject.plan, sweep)
    if subject.scoring:
        about = (
            f"This scores {subject.label} again. A policy's file does not record its budget, so "
            "only its run can say how to train it again."
        )
        yield _command(about, [("rlapps", "evaluate"), *zip(subject.scoring)])
    if sweep and not subject.task.id.startswith(FUNCTION_PREFIX):
        yield _sweep(sweep)
