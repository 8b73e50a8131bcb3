"""The four hooks that a plugin may implement."""

from collections.abc import Sequence

import pluggy

from rlapps.plugin.descriptors import Agent, Command, Operation, Task, TaskFamily

hookspec = pluggy.HookspecMarker("rlapps")
hookimpl = pluggy.HookimplMarker("rlapps")


@hookspec
def rlapps_tasks() -> Sequence[Task | TaskFamily]:
    """Problems to train on."""
    raise NotImplementedError


@hookspec
def rlapps_agents() -> Sequence[Agent]:
    """Ways to learn or plan."""
    raise NotImplementedError


@hookspec
def rlapps_operations() -> Sequence[Operation]:
    """Stages that policy files may use: numpy or numba, never torch."""
    raise NotImplementedError


@hookspec
def rlapps_commands() -> Sequence[Command]:
    """Commands under `rlapps`."""
    raise NotImplementedError
