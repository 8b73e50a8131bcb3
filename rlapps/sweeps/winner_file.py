"""The winner's recipe, as a file for `rlapps train --config`."""

import itertools
import logging
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit

from rlapps.plugin.descriptors import Code, load
from rlapps.sweeps.records import SweepPlan, Trial
from rlapps.training.plan import agent_of
from rlapps.training.setup import Setup
from rlapps.training.spelling import spelled
from rlapps.training.withholding import WITHHELD, shareable

log = logging.getLogger(__name__)


def _holds_none(value: Any) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return value is None or any(map(_holds_none, inner))


def _table(model: Code, values: Mapping[str, Any]) -> dict[str, Any]:
    """Without what TOML cannot say: a null inside a value, or for a key that is not declared."""
    declared = load(model).model_fields
    said = {k: "none" if v is None and k in declared else v for k, v in values.items()}
    return {name: value for name, value in said.items() if not _holds_none(value)}


def _text(setup: Setup, sweep: SweepPlan, trial: Trial, policy: str, folder: Path) -> str:
    """Every setting is written out, so that new defaults cannot change what it trains."""
    plan = trial.plan(sweep)
    recipe = shareable(plan.recipe)
    config: dict[str, Any] = recipe.model_dump(include={"agent", "steps", "seed"}) | {
        "name": plan.name,
        "device": plan.device,
        "start_from": sweep.start_from,
        "freeze": recipe.transfer == "representation",
        "data": [
            str(Path(file).relative_to(folder)) if Path(file).is_relative_to(folder) else file
            for file in sweep.sources
        ],
        "settings": _table(agent_of(setup, recipe.agent).settings, recipe.settings),
        "options": _table(
            setup.task.options,
            recipe.options | ({"columns": sweep.columns} if sweep.columns else {}),
        ),
    }
    flags = [
        word
        for flag, key in (("--set", "settings"), ("--option", "options"))
        for name, value in getattr(recipe, key).items()
        if name not in config[key]
        for word in (flag, f"{name}={spelled(value)}")
    ]
    if flags:
        log.warning("TOML has no null, so beside the winner's file give: %s", shlex.join(flags))
    withheld = (name for name, its in recipe.options.get("where", {}).items() if its == [WITHHELD])
    flags += [word for name in withheld for word in ("--where", f"{name}=VALUE")]
    command = shlex.join(["rlapps", "train", recipe.task, "--config", "THIS_FILE", *flags])
    heading = f"# To train {policy} again: {' '.join(command.split())}\n"
    return heading + tomlkit.dumps({k: v for k, v in config.items() if v or k == "seed"})


def write(setup: Setup, sweep: SweepPlan, trial: Trial, policy: str, path: Path) -> Path:
    """It never replaces a file. One that has appeared meanwhile makes it take another name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    contents = _text(setup, sweep, trial, policy, path.parent).encode()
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
