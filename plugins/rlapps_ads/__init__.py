"""Choosing ads, splitting traffic and pacing a budget."""

from rlapps.api import Operation, Task, hookimpl
from rlapps_ads import creative_test, pacing, targeting

RLAPPS_API = 2


@hookimpl
def rlapps_tasks() -> list[Task]:
    return [creative_test.TASK, targeting.TASK, pacing.TASK]


@hookimpl
def rlapps_operations() -> list[Operation]:
    return [*creative_test.OPERATIONS, *pacing.OPERATIONS]
