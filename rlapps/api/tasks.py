"""Families of tasks, simulators of another kind, and ways to draw them."""

from typing import TYPE_CHECKING

from rlapps.lazy import lazy_imports

if TYPE_CHECKING:
    from rlapps.envs.env import Env, record_steps
    from rlapps.plugin.descriptors import TaskFamily
    from rlapps.tasks.models import horizon
    from rlapps.tasks.presentation import Grid, Renderer
else:
    __getattr__, __dir__, __all__ = lazy_imports(__name__)
