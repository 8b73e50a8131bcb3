"""The agents and settings that `auto` tries on a problem, the likeliest first."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from rlapps.evaluation.survey import Survey
from rlapps.tasks.problem import Problem

_MEMORY_HANDICAP = 2.0  # Its clients must keep a state, so it must be clearly better.


class Entry(NamedTuple):
    label: str
    agent: str
    settings: dict[str, Any]
    cost: float = 1.0  # Of a step, in those of a plain ppo.
    handicap: float = 0.0


def entries_for(problem: Problem, survey: Survey, usual: str, affordable: float) -> Iterator[Entry]:
    """`affordable` is about how many steps the simulator can take in the whole budget."""
    yield Entry("ppo", "ppo", {})
    yield Entry("ppo with memory", "ppo", {"frame_stack": 4}, 1.2, _MEMORY_HANDICAP)
    yield Entry("dqn", "dqn", {}, 3)
    yield Entry("sac", "sac", {}, 20)
