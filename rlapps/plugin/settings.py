"""Agents' settings and tasks' options: frozen, typed, and closed to unknown keys."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from rlapps.errors import UserError, shown, unknown


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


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
