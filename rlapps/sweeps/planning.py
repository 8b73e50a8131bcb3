"""From a user's request to a sweep's plan. It is checked before anything starts."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rlapps.data import PathLike
from rlapps.errors import UserError
from rlapps.sweeps.ranges import by_agent, in_words, spans_of
from rlapps.sweeps.records import Entry
from rlapps.training.origins import Origin
from rlapps.training.plan import agent_of, make_plan
from rlapps.training.runner import Runner
from rlapps.training.setup import Setup

MAX_TRIALS, MAX_SEEDS, MAX_WORKERS = 1000, 100, 1024


def check_counts(trials: int = 0, seeds: int = 1, workers: int | None = None) -> None:
    for label, value, low, high in (
        ("trials", trials, 0, MAX_TRIALS),
        ("seeds", seeds, 1, MAX_SEEDS),
        ("workers", 1 if workers is None else workers, 1, MAX_WORKERS),
    ):
        if type(value) is not int or not low <= value <= high:
            raise UserError(f"{label} must be a whole number from {low} to {high:,}.")


def checked_output(output: PathLike | None) -> str | None:
    if output is None:
        return None
    path = Path(output).expanduser().absolute()
    if path.exists():
        raise UserError(f"{output} exists already. Choose another name for the winner's file.")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise UserError(f"Cannot write {output}: {path.parent} is not a folder that you may write.")
    return str(path)


def entries_of(
    setup: Setup,
    origin: Origin | None,
    ids: Sequence[str],
    *,
    tuning: bool,
    settings: Mapping[str, Any],
    ranges: Mapping[str, Any],
    steps: int | None,
    seed: int,
    name: str | None,
    device: str,
) -> list[Entry]:
    from rlapps.sweeps.search import propose  # Optuna is slow to import.

    if ranges and not tuning:
        raise UserError("Ranges are for tuning. Add --trials N, or pin the values with --set.")
    if not all(isinstance(id, str) for id in ids):
        raise UserError("Give the agents by their ids.")
    if setup.problem.to_tune:
        setup.problem.to_tune(setup.problem)  # It refuses data that is too short.
    ids = ids or [make_plan(setup, None, steps, seed, name, {}, device, origin).recipe.agent]
    agents, entries = [agent_of(setup, id) for id in dict.fromkeys(ids)], []
    shares = zip(agents, by_agent(agents, settings), by_agent(agents, ranges), strict=True)
    for agent, pinned, given in shares:
        spans = spans_of(agent, pinned, given) if tuning else {}
        entry = Entry(
            plan=make_plan(setup, agent.id, steps, seed, name, pinned, device, origin),
            pinned=tuple(pinned),
            ranges={name: in_words(span) for name, span in spans.items()},
        )
        if origin:
            with Runner(setup, entry.plan, origin):  # It refuses what it cannot start from.
                pass
        if spans and propose(setup.task.score, agent, entry, [], 0) is None:
            raise UserError(
                f"The ranges hold nothing but the defaults that {agent.id} accepts with its other "
                f"settings. Try one such value with `rlapps train --set`, to see why."
            )
        entries.append(entry)
    if tuning and not any(entry.ranges for entry in entries):
        raise UserError(
            f"There is nothing left to tune in {', '.join(agent.id for agent in agents)}. "
            "Give a --range, or another --agent, or leave --trials out."
        )
    return entries
