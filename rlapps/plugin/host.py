"""Finding plugins by entry point, and keeping one plugin's faults from the others."""

import logging
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import pluggy

from rlapps.errors import unknown
from rlapps.plugin import hooks
from rlapps.plugin.descriptors import Agent, Command, Operation, Task, TaskFamily, load

log = logging.getLogger(__name__)

_KINDS: dict[str, tuple[type, ...]] = {
    "task": (Task, TaskFamily),
    "agent": (Agent,),
    "operation": (Operation,),
    "command": (Command,),
}


@dataclass(eq=False)
class Plugin:
    id: str
    distribution: str
    version: str
    faults: list[str] = field(default_factory=list)


class Host:
    """Everything that the installed plugins offer."""

    def __init__(self) -> None:
        self.plugins: list[Plugin] = []
        self.tasks: dict[str, Task | TaskFamily] = {}
        self.agents: dict[str, Agent] = {}
        self.operations: dict[str, Operation] = {}
        self.commands: dict[str, Command] = {}
        self._owners: dict[tuple[str, str], Plugin] = {}
        self._manager = pluggy.PluginManager("rlapps")
        self._manager.add_hookspecs(hooks)
        found = [(_plugin_of(entry), entry) for entry in entry_points(group="rlapps")]
        # Bundled plugins go first, so that installing another cannot change what an id means.
        found.sort(key=lambda pair: (pair[0].distribution != "rlapps", pair[0].id))
        for plugin, entry in found:
            self.plugins.append(plugin)
            try:
                offers = self._offers(entry)
            except (Exception, SystemExit) as error:
                self.report(plugin, f"failed to load: {type(error).__name__}: {error}")
                continue
            for kind, offer in offers:
                self._claim(plugin, kind, offer)

    def _offers(self, entry: EntryPoint) -> list[tuple[str, Any]]:
        module = entry.load()
        self._manager.register(module)
        try:
            self._manager.check_pending()
            offers = [
                (kind, offer)
                for kind in _KINDS
                for result in getattr(self._manager.hook, f"rlapps_{kind}s")()
                for offer in result
            ]
        finally:
            # Hooks are called with one plugin registered, so each offer has a known owner.
            self._manager.unregister(module)
        for kind, offer in offers:
            if not isinstance(offer, _KINDS[kind]):
                raise TypeError(f"rlapps_{kind}s returned a {type(offer).__name__}")
        return offers

    def _claim(self, plugin: Plugin, kind: str, offer: Any) -> None:
        owner = self._owners.get((kind, offer.id))
        if owner:
            self.report(plugin, f"claims the {kind} {offer.id}, which belongs to {owner.id}")
        else:
            self._owners[kind, offer.id] = plugin
            getattr(self, f"{kind}s")[offer.id] = offer

    def report(self, plugin: Plugin, fault: str) -> None:
        if fault not in plugin.faults:
            plugin.faults.append(fault)
            log.warning("The plugin %s (%s) %s", plugin.id, plugin.distribution, fault)

    def owner(self, kind: str, id: str) -> Plugin:
        return self._owners[kind, id]

    def task(self, id: str) -> Task:
        for key, offer in self.tasks.items():
            if isinstance(offer, TaskFamily) and id.startswith(key):
                task: Task = load(offer.task)(id)
                return task
            if isinstance(offer, Task) and id == key:
                return offer
        see = "See `rlapps list tasks`; a Gymnasium environment is written gym:ID."
        raise unknown("task", id, self.tasks, see)


def _plugin_of(entry: EntryPoint) -> Plugin:
    metadata = entry.dist.metadata if entry.dist else {"Name": "", "Version": ""}
    return Plugin(entry.name, metadata["Name"], metadata["Version"])


@cache
def host() -> Host:
    return Host()
