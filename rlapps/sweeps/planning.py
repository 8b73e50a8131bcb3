"""From a user's request to a sweep's plan. It is checked before anything starts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from rlapps.errors import UserError
from rlapps.plugin.descriptors import AUTO
from rlapps.sweeps.ranges import by_agent, in_words, spans_of
from rlapps.sweeps.records import Entry
from rlapps.training.budget import Planner, Request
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


def entries_of(
    setup: Setup,
    origin: Origin | None,
    ids: Sequence[str],
    *,
    tuning: bool,
    ranges: Mapping[str, Any],
    request: Request,
) -> list[Entry]:
    from rlapps.sweeps.search import propose  # Optuna is slow to import.

    if ranges and not tuning:
        raise UserError("Ranges are for tuning. Add --trials N, or pin the values with --set.")
    if not all(isinstance(id, str) for id in ids):
        raise UserError("Give the agents by their ids.")
    if setup.problem.to_tune:
        setup.problem.to_tune(setup.problem)  # It refuses data that is too short.
    if AUTO.id in ids:
        raise UserError("auto is itself a race among agents. Use `rlapps train`, or name agents.")
    ids = ids or [make_plan(setup, None, None, 0, None, {}, request.device, origin).recipe.agent]
    planner = Planner(setup, request, origin)
    agents, entries = [agent_of(setup, id) for id in dict.fromkeys(ids)], []
    shares = zip(agents, by_agent(agents, request.settings), by_agent(agents, ranges), strict=True)
    for agent, pinned, given in shares:
        spans = spans_of(agent, pinned, given) if tuning else {}
        planner.request = replace(request, agent=agent.id, settings=pinned)
        entry = Entry(
            plan=planner.plan(),
            pinned=tuple(pinned),
            ranges={name: in_words(span) for name, span in spans.items()},
        )
        if origin or request.imitate:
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
