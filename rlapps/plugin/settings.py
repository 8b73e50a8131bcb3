"""Agents' settings and tasks' options: frozen, typed, and closed to unknown keys."""

from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from rlapps.errors import UserError, shown, unknown
from rlapps.plugin.descriptors import Limit, Task
from rlapps.plugin.limits import listed


class Settings(BaseModel):
    """The base of a task's options and an agent's settings: a frozen pydantic model."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # With --from, these default to the values that the starting policy was trained with.
    inherited: ClassVar[tuple[str, ...]] = ()
    representation: ClassVar[tuple[str, ...]] = ()  # With --freeze, only these do.
    for_replay: ClassVar[Mapping[str, Any]] = {}  # The defaults with --from LOG, where they differ.
    # The options that flags are short for. A flag replaces their values, except for some.
    option_of_flag: ClassVar[Mapping[str, str]] = {"--metric": "metrics", "--limit": "limit"}
    extended_by_flag: ClassVar[tuple[str, ...]] = ()
    # Options that say what is reported or asked of a policy, and leave its episodes as they are.
    only_reported: ClassVar[tuple[str, ...]] = ()

    def task_with_these(self, task: Task) -> Task:
        """The task, with what these options add to its description."""
        return task

    unstated: ClassVar[Mapping[str, Any]] = {}  # What a stored run has, if it does not say.

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        """A stored run's settings, with those that it does not state."""
        return {k: v for k, v in cls.unstated.items() if k in cls.model_fields} | dict(stored)

    @classmethod
    def from_policy(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        """Those to inherit from a policy file."""
        return cls.from_stored(stored)

    def limits(self) -> tuple[Limit, ...]:
        """What these settings promise of the policy. The runner keeps one that holds to it."""
        return ()


S = TypeVar("S", bound=Settings)


def checked(model: type[S], values: Mapping[str, Any], kind: str, owner: str) -> S:
    """`values` as a `model`, or one message about the first thing wrong with them."""
    see = f"See `rlapps describe {owner}`."
    try:
        return model.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
    reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if not fault["loc"]:
        raise UserError(f"These {kind}s do not fit together: {reason}. {see}")
    key = str(fault["loc"][0])
    if fault["type"] == "extra_forbidden":
        raise unknown(kind, key, model.model_fields, see)
    if fault["type"] == "missing":
        raise UserError(f"{owner} needs the {kind} {key}. {see}")
    raise UserError(f"The {kind} {key} cannot be {shown(fault['input'])}: {reason}. {see}")


def by_field(model: type[Settings], options: Mapping[str, Any], owner: str) -> dict[str, Any]:
    named = {name: value for name, value in options.items() if not name.startswith("--")}
    for flag in (name for name in options if name not in named):
        field, value = model.option_of_flag.get(flag, ""), options[flag]
        if field not in model.model_fields:
            kinds = "a Gymnasium environment" + " or a log" * (flag in Settings.option_of_flag)
            raise UserError(f"{flag} does not apply to {owner}. It is for {kinds}.")
        if field in model.extended_by_flag and (before := named.get(field)):
            both = isinstance(before, Mapping) and isinstance(value, Mapping)
            value = {**before, **value} if both else [*listed(before), *listed(value)]
        named[field] = value
    return named
