"""Checks of what descriptors name: code, agents, settings and options."""

from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from typing import Any

import click
from pydantic import ValidationError

from rlapps.authoring.findings import FaultError, SkipError
from rlapps.errors import shown, unknown
from rlapps.plugin.descriptors import Agent, Code, Command, Operation, Range, Task, Tuning, load
from rlapps.plugin.host import host
from rlapps.plugin.rules import Rule
from rlapps.plugin.settings import Settings
from rlapps.tasks.matching import fitting
from rlapps.training.plan import agent_of, recipe_for, tuning_of
from rlapps.training.setup import Setup, checked_with_nones


def _require_callable(codes: Iterable[Code | None]) -> None:
    for code in filter(None, codes):
        if not callable(load(code)):
            raise FaultError(f"{code} cannot be called.", "Name a function or a class.")


def _model(code: Code) -> type[Settings]:
    model = load(code)
    if not (isinstance(model, type) and issubclass(model, Settings)):
        raise FaultError(f"{code} is no Settings class.", "Derive it from rlapps.api.Settings.")
    return model


def load_task(task: Task) -> type[Settings]:
    """It gives the task's options."""
    tuning = None if isinstance(task.tuning, Tuning) else task.tuning
    _require_callable(
        [task.problem, task.problem_for, task.problem_from, task.data.example, tuning]
    )
    return _model(task.options)


def load_agent(agent: Agent) -> type[Settings]:
    """It gives the agent's settings."""
    _require_callable([agent.learner])
    return _model(agent.settings)


def load_operation(operation: Operation) -> None:
    owner = getattr(operation.build, "__self__", None)
    _require_callable([owner.function if isinstance(owner, Rule) else operation.build])
    if operation.onnx and not find_spec("onnx"):
        raise SkipError("Its ONNX form needs the onnx extra.")
    _require_callable([operation.onnx])


def load_command(command: Command) -> None:
    if not isinstance(load(command.command), click.Command):
        raise FaultError(f"{command.command} is no command.", "Decorate it with @click.command().")


def _require_values(
    model: type[Settings], values: Mapping[str, Iterable[Any]], kind: str, owner: str
) -> None:
    """Each value by itself: one that only clashes with another's default may yet be usable."""
    mend = f"Use the names and values that `rlapps describe {owner}` shows."
    for name, tried in values.items():
        if name not in model.model_fields and model.model_config.get("extra") != "allow":
            raise FaultError(str(unknown(kind, name, model.model_fields)), mend)
        for value in tried:
            try:
                model.model_validate({name: value})
            except ValidationError as error:
                for fault in (f for f in error.errors() if f["loc"][:1] == (name,)):
                    raise FaultError(
                        f"The {kind} {name} cannot be {shown(value)}: {fault['msg']}.", mend
                    ) from None


def check_ranges(agent: Agent) -> None:
    values: dict[str, Iterable[Any]] = {}
    for name, where in agent.ranges.items():
        if isinstance(where, Range):
            values[name] = (where.low, where.high)
            usable = where.low < where.high and (where.low > 0 or not where.log)
        else:
            values[name], usable = where, isinstance(where, tuple | list) and bool(where)
        if not usable:
            raise FaultError(
                f"The range of {name} is {where}, in which a sweep cannot look.",
                "Give a tuple of values, or a Range with low below high, and above 0 if it is log.",
            )
    _require_values(_model(agent.settings), values, "setting", agent.id)


def check_stresses(task: Task) -> None:
    _require_values(_model(task.options), task.stresses, "option", task.id)


def check_recipes(setup: Setup) -> None:
    tuning, agents = tuning_of(setup), host().agents
    tuned = [agent_of(setup, tuning.agent)]
    for key, recipe in tuning.recipes.items():
        named = [agent for agent in agents.values() if key in (agent.id, agent.family)]
        if not named:
            known = {*agents, *filter(None, (agent.family for agent in agents.values()))}
            raise FaultError(
                str(unknown("agent or family", key, known)),
                "Key each recipe by an id from `rlapps list agents`, or by an agent's family.",
            )
        fields = {name for agent in named for name in load(agent.settings).model_fields}
        for name in sorted(set(recipe.settings) - fields):
            raise FaultError(
                f"In the recipe for {key}: {unknown('setting', name, fields)}",
                f"Use the names that `rlapps describe {named[0].id}` shows.",
            )
        tuned += [a for a in named if a.id == key or fitting(setup.problem, [a])]
    for agent in tuned:
        checked_with_nones(load(agent.settings), recipe_for(tuning, agent)[1], "setting", agent.id)
