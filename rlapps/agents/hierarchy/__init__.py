"""Agents that learn through subtasks. This module declares them."""

from collections.abc import Mapping

from rlapps.plugin.descriptors import Agent, Operation, Range
from rlapps.plugin.hooks import hookimpl

RLAPPS_API = 2

_CODE = "rlapps.agents.hierarchy"
_RANGES = {"learning_rate": Range(0.02, 1.0, log=True), "epsilon": Range(0.01, 0.6, log=True)}
_HQ_RANGES = {
    "subagents": Range(2, 12),
    "learning_rate": Range(2e-4, 0.1, log=True),
    "subgoal_epsilon": Range(0.02, 0.4, log=True),
    "subgoal_learning_rate": Range(0.005, 0.3, log=True),
    "temperature": Range(0.01, 1.0, log=True),
    "trace_decay": Range(0.5, 1.0),
}


def _agent(
    id: str, learner: str, need: str, example: str, ranges: Mapping[str, Range], summary: str
) -> Agent:
    return Agent(
        id=id,
        summary=summary,
        learner=f"{_CODE}.{learner}",
        settings=f"{_CODE}.settings:{id.partition('-')[0].capitalize()}Settings",
        steps=2_000_000,
        needs=("one discrete action", need),
        family="subtasks" if need == "subtasks" else "",
        ranges=ranges,
        example_task=f"classic/{example}",
    )


@hookimpl
def rlapps_agents() -> list[Agent]:
    return [
        _agent(
            "options",
            "options:Options",
            "subtasks",
            "four-rooms",
            _RANGES,
            "Learns a task's lowest subtasks as options, and when to take each",
        ),
        _agent(
            "maxq",
            "maxq:Maxq",
            "subtasks",
            "taxi",
            _RANGES,
            "Splits values along a task's subtasks, each of which sees only what it needs",
        ),
        _agent(
            "hq-learning",
            "restarts:RestartingHq",
            "a discrete observation",
            "key-and-door",
            _HQ_RANGES,
            "A chain of memoryless policies that finds its own subgoals, for a hidden state",
        ),
    ]


@hookimpl
def rlapps_operations() -> list[Operation]:
    return [Operation("subtask-machine", 1, f"{_CODE}.machine:Machine")]
