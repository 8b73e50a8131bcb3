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
    Range,
    Recipe,
    Score,
    Task,
    TaskFamily,
    Tuning,
)
from rlapps.plugin.hooks import hookimpl
from rlapps.plugin.rules import Rule

if TYPE_CHECKING:
    from rlapps.agents.bandits.learner import best_choice_policy
    from rlapps.agents.deep.architecture import Architecture
    from rlapps.agents.deep.dense import adam_step, backward_from, forward, new_adam, new_dense
    from rlapps.agents.learner import Job, Learner, Progress, require_memory
    from rlapps.agents.planning.pomdp import qmdp_policy
    from rlapps.agents.self_play.uct import uct_player
    from rlapps.agents.views import with_view
    from rlapps.authoring.checking import check_plugin
    from rlapps.compiled.jit import array_kernel, compiled, kernel, specialised
    from rlapps.compiled.rng import Rng, integer, normal, seeds, uniform
    from rlapps.data import data_files
    from rlapps.evaluation.baselines import optimal_policy
    from rlapps.evaluation.episodes import play, steps_of
    from rlapps.evaluation.fronts import Front
    from rlapps.evaluation.intervals import Estimate, ratio_samples
    from rlapps.evaluation.matches import (
        Entrant,
        game_problem,
        game_task,
        home_of,
        openings,
        play_match,
    )
    from rlapps.evaluation.scores import TEST, VALIDATION, Measurement, Sample, measurement
    from rlapps.files import replacing
    from rlapps.loading import load_policy
    from rlapps.logs.inspecting import inspect_log
    from rlapps.logs.options import LogOptions
    from rlapps.logs.personal import is_personal_heading
    from rlapps.logs.problem import log_problem
    from rlapps.output import interval, json_option, number, print_json, print_table, printable
    from rlapps.plugin.settings import Settings
    from rlapps.policy.assembly import Stage, assemble, random_policy, stage, table_policy
    from rlapps.policy.exploring import chance_of_being_best
    from rlapps.policy.manifest import ContinuousHead, DiscreteHead, RequestOption
    from rlapps.policy.onnx_graph import Graph
    from rlapps.policy.players import GAME, Player, Weighed, game_policy, player_of, random_player
    from rlapps.policy.runtime import Policy
    from rlapps.policy.team import assemble_team
    from rlapps.policy.trade_offs import Steerable, TradeOff, checked_weights
    from rlapps.problems.compiled_env import Dynamics
    from rlapps.problems.dataset import LOG, Dataset
    from rlapps.problems.env import Env, book_these
    from rlapps.problems.features import Candidates, Features, category_code
    from rlapps.problems.game import CHANCE, MOVE, OVER, PASS, Game, Moves, States, Status
    from rlapps.problems.game_board import Board, Symmetry, lines, rectangles, square_symmetries
    from rlapps.problems.game_kernels import CompiledGame, Rules
    from rlapps.problems.gym_problem import gym_problem
    from rlapps.problems.model import Model
    from rlapps.problems.model_env import horizon, model_problem
    from rlapps.problems.problem import TEAM, Film, Grid, Problem
    from rlapps.problems.spaces import (
        Booleans,
        Box,
        Composite,
        Discrete,
        Floats,
        Integers,
        MultiDiscrete,
    )
    from rlapps.problems.state import State, copy_into, nested, packed, part, unpacked
    from rlapps.problems.subtasks import Call, Subtask, with_subtasks
    from rlapps.problems.team import Member, team_problem
    from rlapps.problems.team_space import Team
    from rlapps.records import (
        LEARNED,
        Learned,
        Records,
        Seen,
        hashes,
        holding_out,
        learned,
        seen,
        span_of,
    )
    from rlapps.tables.batches import headings_of, kind_of_table, layout_of
    from rlapps.tables.cells import Line, parse_numbers, splittings
    from rlapps.tables.choosing import flags_for, table_options
    from rlapps.tables.columns import FLAGS, MISSING, Across, Column, Unit, has_word, words
    from rlapps.tables.formats import typed_rows
    from rlapps.tables.layout import Layout, NoColumnError
    from rlapps.tables.members import tables_in
    from rlapps.tables.names import is_integer, name_key
    from rlapps.tables.reader import read_table, require_single
    from rlapps.tables.series import choice_of_series
    from rlapps.tables.source import DateOrder, choices_of
    from rlapps.tables.summary import kind_of
    from rlapps.tables.table import Table, Texts
    from rlapps.tables.text import fault_at, open_bytes, open_text
    from rlapps.tables.time_columns import TIMES_OF_DAY
    from rlapps.tables.times import Times, read_times
    from rlapps.tables.timestamps import Timestamps, timestamps

_LAZY = {
    "authoring.checking": "check_plugin",
    "agents.deep.architecture": "Architecture",
    "agents.deep.dense": "adam_step backward_from forward new_adam new_dense",
    "agents.bandits.learner": "best_choice_policy",
    "logs.inspecting": "inspect_log",
    "logs.options": "LogOptions",
    "logs.personal": "is_personal_heading",
    "logs.problem": "log_problem",
    "problems.dataset": "LOG Dataset",
    "agents.learner": "Job Learner Progress require_memory",
    "agents.planning.pomdp": "qmdp_policy",
    "agents.self_play.uct": "uct_player",
    "evaluation.matches": "Entrant game_problem game_task home_of openings play_match",
    "loading": "load_policy",
    "policy.players": "GAME Player Weighed game_policy player_of random_player",
    "problems.game": "CHANCE MOVE OVER PASS Game Moves States Status",
    "problems.game_board": "Board Symmetry lines rectangles square_symmetries",
    "problems.game_kernels": "CompiledGame Rules",
    "agents.views": "with_view",
    "output": "interval json_option number print_json print_table printable",
    "compiled.jit": "kernel array_kernel specialised compiled",
    "compiled.rng": "Rng integer normal seeds uniform",
    "evaluation.episodes": "play steps_of",
    "evaluation.intervals": "Estimate ratio_samples",
    "evaluation.scores": "TEST VALIDATION Measurement Sample measurement",
    "files": "replacing",
    "policy.onnx_graph": "Graph",
    "problems.state": "State copy_into nested packed part unpacked",
    "evaluation.baselines": "optimal_policy",
    "plugin.settings": "Settings",
    "policy.assembly": "Stage assemble random_policy stage table_policy",
    "policy.exploring": "chance_of_being_best",
    "policy.manifest": "ContinuousHead DiscreteHead RequestOption",
    "policy.runtime": "Policy",
    "policy.trade_offs": "Steerable TradeOff checked_weights",
    "evaluation.fronts": "Front",
    "problems.compiled_env": "Dynamics",
    "problems.env": "Env book_these",
    "problems.features": "Candidates Features category_code",
    "problems.gym_problem": "gym_problem",
    "problems.model": "Model",
    "problems.model_env": "horizon model_problem",
    "problems.problem": "TEAM Film Grid Problem",
    "problems.subtasks": "Call Subtask with_subtasks",
    "problems.team": "Member team_problem",
    "problems.team_space": "Team",
    "policy.team": "assemble_team",
    "problems.spaces": "Booleans Box Composite Discrete Floats Integers MultiDiscrete",
    "records": "LEARNED Learned Records Seen hashes holding_out learned seen span_of",
    "tables.cells": "Line parse_numbers splittings",
    "tables.batches": "headings_of kind_of_table layout_of",
    "data": "data_files",
    "tables.choosing": "flags_for table_options",
    "tables.columns": "FLAGS MISSING Across Column Unit has_word words",
    "tables.formats": "typed_rows",
    "tables.names": "is_integer name_key",
    "tables.layout": "Layout NoColumnError",
    "tables.members": "tables_in",
    "tables.time_columns": "TIMES_OF_DAY",
    "tables.reader": "read_table require_single",
    "tables.series": "choice_of_series",
    "tables.source": "DateOrder choices_of",
    "tables.summary": "kind_of",
    "tables.table": "Table Texts",
    "tables.text": "fault_at open_bytes open_text",
    "tables.times": "Times read_times",
    "tables.timestamps": "Timestamps timestamps",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _LAZY.items():
            if name in names.split():
                return getattr(import_module(f"rlapps.{module}"), name)
        raise AttributeError(f"module 'rlapps.api' has no attribute {name!r}")
