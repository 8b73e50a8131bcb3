"""Which agents can learn a problem."""

from collections.abc import Iterable

from rlapps.errors import UserError
from rlapps.plugin.descriptors import Agent
from rlapps.tasks.problem import Problem


def _misfit(agent: Agent, task: str, whole: Problem) -> str:
    problem = whole.seen_by(agent)
    for need in agent.needs:
        if instead := problem.lacks(need):
            return f"{agent.id} needs {need}, and {task} has {instead}."
    for demand in problem.demands:
        if demand not in agent.handles:
            return f"{task} has {demand}, and {agent.id} cannot work with that."
    return ""


def fitting(problem: Problem, agents: Iterable[Agent]) -> list[str]:
    return [agent.id for agent in agents if not _misfit(agent, "", problem)]


def require_fit(agent: Agent, task: str, problem: Problem, agents: Iterable[Agent]) -> None:
    if cause := _misfit(agent, task, problem):
        raise UserError(
            f"{cause}\nAgents that fit: {', '.join(fitting(problem, agents))}. "
            f"See `rlapps describe {task}`."
        )
