"""The plugin API: all that a plugin may import from rlapps. docs/plugins.md describes it.

Descriptors come at once. Everything else loads on first use, so that listing plugins stays quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rlapps.errors import DivergedError, UserError, require_extra, shown, unknown
from rlapps.plugin.descriptors import (
    Agent,
    Baseline,
    Command,
    DataFiles,
    Limit,
    Operation,
    Recipe,
    Score,
    Task,
    TaskFamily,
    Tuning,
)
from rlapps.plugin.hooks import hookimpl

if TYPE_CHECKING:
    from rlapps.agents.learner import Job, Learner, Progress
    from rlapps.agents.planning.pomdp import qmdp_policy
    from rlapps.compiled.jit import compiled, kernel, specialised
    from rlapps.compiled.rng import Rng, integer, normal, uniform
    from rlapps.evaluation.baselines import optimal_policy
    from rlapps.plugin.settings import Settings
    from rlapps.policy.assembly import assemble, random_policy, stage, table_policy
    from rlapps.policy.manifest import ContinuousHead, DiscreteHead
    from rlapps.policy.runtime import Policy
    from rlapps.problems.compiled_env import Dynamics
    from rlapps.problems.gym_problem import gym_problem
    from rlapps.problems.model import Model
    from rlapps.problems.model_env import horizon, model_problem
    from rlapps.problems.problem import Film, Grid, Problem
    from rlapps.problems.spaces import (
        Booleans,
        Box,
        Composite,
        Discrete,
        Floats,
        Integers,
        MultiDiscrete,
    )
    from rlapps.tables.layout import Column
    from rlapps.tables.reader import Table, Texts, read_table
    from rlapps.tables.text import fault_at, open_text

_LAZY = {
    "agents.learner": "Job Learner Progress",
    "agents.planning.pomdp": "qmdp_policy",
    "compiled.jit": "kernel specialised compiled",
    "compiled.rng": "Rng integer normal uniform",
    "evaluation.baselines": "optimal_policy",
    "plugin.settings": "Settings",
    "policy.assembly": "assemble random_policy stage table_policy",
    "policy.manifest": "ContinuousHead DiscreteHead",
    "policy.runtime": "Policy",
    "problems.compiled_env": "Dynamics",
    "problems.gym_problem": "gym_problem",
    "problems.model": "Model",
    "problems.model_env": "horizon model_problem",
    "problems.problem": "Film Grid Problem",
    "problems.spaces": "Booleans Box Composite Discrete Floats Integers MultiDiscrete",
    "tables.layout": "Column",
    "tables.reader": "Table Texts read_table",
    "tables.text": "fault_at open_text",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _LAZY.items():
            if name in names.split():
                return getattr(import_module(f"rlapps.{module}"), name)
        raise AttributeError(f"module 'rlapps.api' has no attribute {name!r}")
