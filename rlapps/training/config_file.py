"""A run's recipe, as a file for `rlapps train --config`."""

import itertools
import logging
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from rlapps.data import PathLike
from rlapps.errors import UserError
from rlapps.plugin.descriptors import Code, load
from rlapps.training.own_tasks import CODE
from rlapps.training.plan import Plan, agent_of
from rlapps.training.setup import Setup
from rlapps.training.spelling import spelled
from rlapps.training.withholding import WITHHELD, shareable

log = logging.getLogger(__name__)


class AsNamed(NamedTuple):
    """What a plan holds only as it was resolved."""

    sources: Sequence[str] = ()  # The data, which may be log:NAME.
    start_from: str | None = None
    columns: Mapping[str, str] = {}


def checked_output(output: PathLike | None) -> str | None:
    if output is None:
        return None
    path = Path(output).expanduser().absolute()
    if path.exists():
        raise UserError(f"{output} exists already. Choose another name for the winner's file.")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise UserError(f"Cannot write {output}: {path.parent} is not a folder that you may write.")
    return str(path)


def _holds_none(value: Any) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return value is None or any(map(_holds_none, inner))


def _table(model: Code, values: Mapping[str, Any]) -> dict[str, Any]:
    """Without what TOML cannot say: a null inside a value, or for a key that is not declared."""
    declared = load(model).model_fields
    said = {k: "none" if v is None and k in declared else v for k, v in values.items()}
    return {name: value for name, value in said.items() if not _holds_none(value)}


def _text(setup: Setup, plan: Plan, named: AsNamed, policy: str, folder: Path) -> str:
    """Every setting is written out, so that new defaults cannot change what it trains."""

    def near(file: str) -> str:
        return str(Path(file).relative_to(folder)) if Path(file).is_relative_to(folder) else file

    def code(role: str) -> list[str]:
        return [near(each.text) for each in plan.code if each.role == role and each.text]

    recipe = shareable(plan.recipe)
    given = {"settings": recipe.settings, "options": dict(recipe.options)}
    given["options"].pop(CODE, None)
    config: dict[str, Any] = recipe.model_dump(include={"agent", "steps", "seed"}) | {
        **plan.model_dump(include={"name", "device", "imitate", "stop_at", "validation_episodes"}),
        "schedule": plan.schedule,
        "start_from": named.start_from,
        "freeze": recipe.transfer == "representation",
        "data": [*map(near, named.sources)],
        "baseline": code("baseline"),
        "wrappers": code("wrapper"),
        "settings": _table(agent_of(setup, recipe.agent).settings, recipe.settings),
        "options": _table(
            setup.task.options,
            given["options"] | ({"columns": named.columns} if named.columns else {}),
        ),
    }
    flags = [
        word
        for flag, key in (("--set", "settings"), ("--option", "options"))
        for name, value in given[key].items()
        if name not in config[key]
        for word in (flag, f"{name}={spelled(value)}")
    ]
    if flags:
        log.warning("TOML has no null, so beside the winner's file give: %s", shlex.join(flags))
    withheld = (name for name, its in recipe.options.get("where", {}).items() if its == [WITHHELD])
    flags += [word for name in withheld for word in ("--where", f"{name}=VALUE")]
    task = next(iter(code("task")), recipe.task)
    command = shlex.join(["rlapps", "train", task, "--config", "THIS_FILE", *flags])
    if any(not each.text for each in plan.code):
        command = "rlapps.train(env, **these), with the same Python objects as before"
    heading = f"# To train {policy} again: {' '.join(command.split())}\n"
    said = {k: v for k, v in config.items() if v or (k in ("seed", "stop_at") and v is not None)}
    return heading + tomlkit.dumps(said)


def write(setup: Setup, plan: Plan, named: AsNamed, policy: str, path: Path) -> Path:
    """It never replaces a file. One that has appeared meanwhile makes it take another name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    contents = _text(setup, plan, named, policy, path.parent).encode()
    for number in itertools.count(1):
        chosen = path.with_stem(f"{path.stem}-{number}") if number > 1 else path
        try:
            with chosen.open("xb") as file:
                file.write(contents)
            break
        except FileExistsError:
            if chosen.is_file() and chosen.read_bytes() == contents:  # Ours, from before a kill.
                break
    if chosen != path:
        log.warning("%s exists already, so the winner's file is %s.", path, chosen)
    return chosen
