"""Packets, traffic signals and elevators."""

from rlapps.api import Agent, Operation, Task, hookimpl
from rlapps_networks import elevators, routing, traffic

RLAPPS_API = 2


@hookimpl
def rlapps_tasks() -> list[Task]:
    return [routing.TASK, *traffic.TASKS, elevators.TASK]


@hookimpl
def rlapps_agents() -> list[Agent]:
    return [routing.AGENT, *traffic.AGENTS, elevators.AGENT]


@hookimpl
def rlapps_operations() -> list[Operation]:
    return [*routing.OPERATIONS, *traffic.OPERATIONS, *elevators.OPERATIONS]
