"""Tasks that learn from logged decisions. See docs/logs.md."""

from typing import TYPE_CHECKING

from rlapps.lazy import lazy_imports

if TYPE_CHECKING:
    from rlapps.logs.inspecting import inspect_log
    from rlapps.logs.options import LogOptions
    from rlapps.logs.personal import is_personal_heading
    from rlapps.logs.problem import log_problem
    from rlapps.spaces.features import Candidates, Features, category_code
    from rlapps.tasks.dataset import LOG, Dataset
else:
    __getattr__, __dir__, __all__ = lazy_imports(__name__)
