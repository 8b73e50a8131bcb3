"""Applied reinforcement learning, from your data to a served policy."""

import logging
from typing import TYPE_CHECKING

from rlapps.errors import EscapingHandler
from rlapps.lazy import lazy_imports

if TYPE_CHECKING:
    from rlapps.errors import UserError
    from rlapps.importing.registering import import_policy
    from rlapps.loading import load_policy
    from rlapps.reports.page import report
    from rlapps.sweeps.sweeping import resume, sweep
    from rlapps.training.estimating import estimate
    from rlapps.training.inspecting import inspect
    from rlapps.training.progress import TrainProgress
    from rlapps.training.promotion import promote, rollback
    from rlapps.training.runs import train
    from rlapps.training.scoring import evaluate
else:
    __getattr__, __dir__, __all__ = lazy_imports(__name__)

logging.getLogger(__name__).addHandler(EscapingHandler())
