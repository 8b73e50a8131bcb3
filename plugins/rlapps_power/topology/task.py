"""power/topology: the problem for one Grid2Op environment."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from rlapps.api import (
    Booleans,
    Box,
    Composite,
    Discrete,
    Policy,
    Problem,
    gym_problem,
    stage,
    with_view,
)
from rlapps.api.policies import ContinuousHead, assemble
from rlapps.api.records import Records, hashes, holding_out
from rlapps_power.topology.actions import switching_tables
from rlapps_power.topology.engine import Grid, Scenario, opened, row_of, shipped_folder
from rlapps_power.topology.folder import Options, folder_of
from rlapps_power.topology.operations import ATTRIBUTES, Features
from rlapps_power.topology.search import TRAIT, Operator

_LEAST_SCENARIOS = 5  # With fewer, each is cut by time.
_RANGES = {"rho": (0, np.inf), "topo_vect": (-1, 2)}


def _scenarios(env: Any, most_steps: int | None) -> tuple[list[list[Scenario]], str]:
    """The first six tenths are for training, the next for validation, and the rest for the test."""
    count = len(getattr(env.chronics_handler.real_data, "subpaths", [0]))
    steps = min(int(env.max_episode_duration()), most_steps or 2**31)
    whole = count if count >= _LEAST_SCENARIOS else steps
    cuts = [0, whole * 6 // 10, max(whole * 7 // 10, whole * 6 // 10 + 1), whole]
    spans = list(pairwise(cuts))
    if count >= _LEAST_SCENARIOS:
        parts = [[Scenario(number, 0, steps) for number in range(*span)] for span in spans]
    else:
        parts = [[Scenario(n, first, last - first) for n in range(count)] for first, last in spans]
    what = "Scenarios" if count >= _LEAST_SCENARIOS else f"Of each of {count} scenario(s), steps"
    trained, validated, tested = (f"{first} to {last - 1}" for first, last in spans)
    return (
        parts,
        f"{what} {trained} are for training, {validated} for validation, {tested} for the test.",
    )


def _records(env: Any, grid: str, parts: list[list[Scenario]]) -> tuple[Records, Booleans]:
    """Scenarios, or their steps where they are cut by time; and which are the test."""
    names = [Path(path).name for path in getattr(env.chronics_handler.real_data, "subpaths", [""])]
    by_step = len(names) < _LEAST_SCENARIOS
    rows = [
        (f"{grid} {names[number]}", step, part is parts[-1])
        for part in parts
        for number, first, steps in part
        for step in (range(first, first + steps) if by_step else [0])
    ]
    scenarios, places, test = zip(*rows, strict=True)
    ids = hashes(scenarios, places)
    return Records(ids, ids=ids), np.array(test)


def do_nothing(problem: Problem) -> Policy:
    width = len(problem.actions.columns.sizes)
    zeros, head = stage("constant", values=np.zeros(width)), ContinuousHead(noise=(0.0,) * width)
    return assemble(problem, [zeros], head, choices=Box(shape=(width,)))


def problem(options: Options, data: Sequence[Path], origin: Policy | None = None) -> Problem:
    # A folder's code runs, so it comes from --data, and never from an option in a policy file.
    folder = folder_of(data[0]) if data else shipped_folder(options.environment)
    env = opened(folder)
    (training, validation, test), split = _scenarios(env, options.max_steps)
    sizes = [len(getattr(env.get_obs(), name)) for name in ATTRIBUTES]
    rules: dict[str, Any] = {"sizes": sizes, "alarm": options.alarm} | switching_tables(
        env, options.max_actions
    )
    operator = Operator(folder, rules, training, validation, test)
    parts = []
    for name, size in zip(ATTRIBUTES, sizes, strict=True):
        low, high = _RANGES.get(name, (-np.inf, np.inf))
        parts.append(Box(shape=(size,), low=(low,), high=(high,)))
    sample = f"{folder.name} is a small sample that ships with Grid2Op, with synthetic series."
    whole = replace(
        gym_problem(partial(Grid, folder, training), training[0].steps),
        observations=Composite(parts=tuple(parts), keys=ATTRIBUTES),
        example=tuple(row_of(env.get_obs()).round(3).tolist()),
        offers={TRAIT: operator},
        notes=(split,) if data else (sample, split),
        judge=operator.judge,
        hindsight=operator.hindsight,
    )
    records = _records(env, folder.name, [training, validation, test])
    whole = holding_out(whole, *records, "record", origin)
    idle, features = do_nothing(whole), Features(sizes)
    return with_view(
        replace(whole, pictures=lambda p, sample: {"loading": operator.picture(p, idle, sample)}),
        before=[stage("power-grid-features", sizes=sizes)],
        features=Box(shape=features(np.zeros((1, features.width))).shape[1:]),
        choices=Discrete(n=len(rules["actions"]), name="action"),
        after=[stage("power-grid-switching", **rules)],
    )
