"""Applied reinforcement learning, from your data to a served policy."""

import logging
from importlib import import_module
from typing import TYPE_CHECKING, Any

from rlapps.errors import EscapingHandler, UserError

if TYPE_CHECKING:
    from rlapps.loading import load_policy
    from rlapps.reports.page import report
    from rlapps.sweeps.sweeping import resume, sweep
    from rlapps.training.estimating import estimate
    from rlapps.training.inspecting import inspect
    from rlapps.training.promotion import promote, rollback
    from rlapps.training.runs import train
    from rlapps.training.scoring import evaluate

__all__ = [
    "UserError",
    "estimate",
    "evaluate",
    "inspect",
    "load_policy",
    "promote",
    "report",
    "resume",
    "rollback",
    "sweep",
    "train",
]

logging.getLogger(__name__).addHandler(EscapingHandler())

_HOMES = {
    "estimate": "rlapps.training.estimating",
    "evaluate": "rlapps.training.scoring",
    "inspect": "rlapps.training.inspecting",
    "load_policy": "rlapps.loading",
    "promote": "rlapps.training.promotion",
    "report": "rlapps.reports.page",
    "resume": "rlapps.sweeps.sweeping",
    "rollback": "rlapps.training.promotion",
    "sweep": "rlapps.sweeps.sweeping",
    "train": "rlapps.training.runs",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `rlapps --help` and a served policy stay light.
    if name not in _HOMES:
        raise AttributeError(f"module 'rlapps' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
