"""Giving a task subtasks. See docs/hierarchy.md."""

from typing import TYPE_CHECKING

from rlapps.lazy import lazy_imports

if TYPE_CHECKING:
    from rlapps.tasks.subtasks import Call, Subtask, with_subtasks
else:
    __getattr__, __dir__, __all__ = lazy_imports(__name__)
