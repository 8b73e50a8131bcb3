"""What all spaces share. Each adds `columns`, `encode`, `decode`, `describe` and `json_schema`."""

from typing import Any, ClassVar, NamedTuple

from pydantic import BaseModel, ConfigDict

from rlapps.errors import UserError
from rlapps.spaces.columns import Floats
from rlapps.spaces.schemas import RequestField


class Offer(NamedTuple):
    """The candidates of one request."""

    ids: list[Any]  # As the request spelled them.
    rows: Floats


class BaseSpace(BaseModel):
    """Its methods are for a space of actions, and say that those are fixed."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings")

    offered: ClassVar[bool] = False  # Whether each request offers the actions to choose from.

    def offer(self, candidates: Any) -> Offer | None:
        """Check a request's candidates."""
        if candidates is not None:
            raise UserError("candidates does not apply: this policy's actions are fixed.")
        return None

    def example_inputs(self, observation: Floats) -> Floats:
        """A row to decide on: the observation's, and then that of any candidates."""
        return observation

    def request_fields(self) -> dict[str, RequestField]:
        """What it adds to a request."""
        return {}
