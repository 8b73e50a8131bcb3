"""Finding plugins by entry point, and keeping one plugin's faults from the others."""

import logging
import sys
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import pluggy

from rlapps.errors import unknown
from rlapps.plugin import hooks
from rlapps.plugin.descriptors import Agent, Command, Operation, Task, TaskFamily, load
from rlapps.plugin.rules import Rule
from rlapps.plugin.versions import refusal, version_in_source

log = logging.getLogger(__name__)

_KINDS: dict[str, tuple[type, ...]] = {
    "task": (Task, TaskFamily),
    "agent": (Agent,),
    "operation": (Operation, Rule),
    "command": (Command,),
}


@dataclass(eq=False)
class Plugin:
    id: str
    distribution: str
    version: str
    entry: EntryPoint
    loaded: bool = False
    faults: list[str] = field(default_factory=list)

    @property
    def module(self) -> str:
        return self.entry.value.partition(":")[0].strip()


class Host:
    """Everything that the installed plugins offer."""

    def __init__(self) -> None:
        self.plugins = [_plugin_of(entry) for entry in entry_points(group="rlapps")]
        self.tasks: dict[str, Task | TaskFamily] = {}
        self.agents: dict[str, Agent] = {}
        self.operations: dict[str, Operation] = {}
        self.commands: dict[str, Command] = {}
        self._owners: dict[tuple[str, str], Plugin] = {}
        # Bundled plugins go first, so that installing another cannot change what an id means.
        self.plugins.sort(key=lambda plugin: (plugin.distribution != "rlapps", plugin.id))
        for plugin in self.plugins:
            for kind, offer in self._load(plugin):
                self._claim(plugin, kind, offer)

    def _load(self, plugin: Plugin) -> list[tuple[str, Any]]:
        try:
            module = plugin.entry.load()
            version = getattr(sys.modules[plugin.module], "RLAPPS_API", None)
            if not (fault := refusal(version, plugin.distribution)):
                offers, plugin.loaded = offers_of(module), True
                return offers
        except (Exception, SystemExit) as error:
            fault = f"failed to load: {type(error).__name__}: {error}"
            # One for another version is likely to import a name that this one lacks.
            if (version := version_in_source(plugin.module)) is not None:
                fault = refusal(version, plugin.distribution) or fault
        self.report(plugin, fault)
        return []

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

    def offered(self, plugin: Plugin, kind: str) -> list[Any]:
        offers = getattr(self, f"{kind}s")
        return [offer for id, offer in offers.items() if self.owner(kind, id) is plugin]

    def task(self, id: str) -> Task:
        for key, offer in self.tasks.items():
            if isinstance(offer, TaskFamily) and id.startswith(key):
                task: Task = load(offer.task)(id)
                return task
            if isinstance(offer, Task) and id == key:
                return offer
        see = "See `rlapps list tasks`; a Gymnasium environment is written gym:ID."
        raise unknown("task", id, self.tasks, see)


def offers_of(module: object) -> list[tuple[str, Any]]:
    # With a manager of its own, each offer has a known owner, and a faulty hook reaches no other.
    manager = pluggy.PluginManager("rlapps")
    manager.add_hookspecs(hooks)
    manager.register(module)
    manager.check_pending()
    offers = [
        (kind, offer)
        for kind in _KINDS
        for result in getattr(manager.hook, f"rlapps_{kind}s")()
        for offer in result
    ]
    for kind, offer in offers:
        if not isinstance(offer, _KINDS[kind]):
            raise TypeError(f"rlapps_{kind}s returned a {type(offer).__name__}")
    # A rule is an operation, and one that is a baseline's policy needs no other mention.
    tasks = [offer for _, offer in offers if isinstance(offer, Task)]
    named = [offer for _, offer in offers] + [b.policy for task in tasks for b in task.baselines]
    rules = dict.fromkeys(rule for rule in named if isinstance(rule, Rule))
    others = [(kind, offer) for kind, offer in offers if not isinstance(offer, Rule)]
    return others + [("operation", rule.operation) for rule in rules]


def _plugin_of(entry: EntryPoint) -> Plugin:
    metadata = entry.dist.metadata if entry.dist else {"Name": "", "Version": ""}
    return Plugin(entry.name, metadata["Name"], metadata["Version"], entry)


@cache
def host() -> Host:
    return Host()
