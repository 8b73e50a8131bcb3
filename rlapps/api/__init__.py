"""What a first plugin needs. The submodules have the rest, and a plugin imports nothing else.

Each name loads on first use, so that listing plugins stays quick. See docs/plugins.md.
"""

from typing import TYPE_CHECKING

from rlapps.lazy import lazy_imports

if TYPE_CHECKING:
    from rlapps.agents.learner import Job, Progress
    from rlapps.authoring.checking import check_plugin
    from rlapps.compiled.jit import kernel
    from rlapps.compiled.rng import integer, normal, seeds, uniform
    from rlapps.envs.compiled_env import Dynamics
    from rlapps.envs.model import Model
    from rlapps.envs.state import packed, unpacked
    from rlapps.errors import UserError
    from rlapps.evaluation.episodes import play
    from rlapps.loading import load_policy
    from rlapps.output import print_table
    from rlapps.plugin.descriptors import (
        Agent,
        Baseline,
        Command,
        DataFiles,
        Limit,
        Operation,
        Range,
        Recipe,
        Score,
        Task,
        Tuning,
    )
    from rlapps.plugin.hooks import hookimpl
    from rlapps.plugin.rules import Rule
    from rlapps.plugin.settings import Settings
    from rlapps.policy.assembly import random_policy, table_policy
    from rlapps.policy.runtime import Policy
    from rlapps.policy.spec import stage
    from rlapps.spaces import Booleans, Box, Composite, Discrete, Floats, Integers, MultiDiscrete
    from rlapps.tables.columns import Column
    from rlapps.tables.reader import read_table
    from rlapps.tasks.gym import gym_problem
    from rlapps.tasks.models import model_problem
    from rlapps.tasks.problem import Problem, with_view
else:
    __getattr__, __dir__, __all__ = lazy_imports(__name__, submodules=True)
