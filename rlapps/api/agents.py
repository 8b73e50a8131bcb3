"""Writing a learner: its contract, its state in a checkpoint, and black-box search."""

from typing import TYPE_CHECKING

from rlapps.lazy import lazy_imports

if TYPE_CHECKING:
    from rlapps.agents.learner import Learner, require_memory
    from rlapps.agents.search import Generation, generation, search
    from rlapps.envs.state import State, copy_into, nested, part
    from rlapps.errors import DivergedError
else:
    __getattr__, __dir__, __all__ = lazy_imports(__name__)
