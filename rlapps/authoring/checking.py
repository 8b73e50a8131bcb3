"""`rlapps plugin check`: what a name stands for, and every check of that."""

import re
import tempfile
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlapps.authoring.declarations import check_ranges, load_agent, load_command, load_operation
from rlapps.authoring.findings import Report, SkipError, Subject
from rlapps.authoring.learners import check_learner
from rlapps.authoring.listing import check_listing
from rlapps.authoring.proving_grounds import tasks_for
from rlapps.authoring.tasks import built, check_task
from rlapps.data import Data, as_paths
from rlapps.errors import UserError, quiet, unknown
from rlapps.plugin.descriptors import Agent, Task, TaskFamily, load
from rlapps.plugin.host import Plugin, host
from rlapps.tasks.matching import fitting
from rlapps.training.setup import Setup, checked_with_nones, describe_file, stored_options

STEPS, LEAST_STEPS, MOST_STEPS = 1000, 10, 1_000_000


def check_entry(report: Report, plugin: Plugin) -> None:
    """All of a plugin but its tasks and agents."""
    subject = Subject(plugin.id, report)
    for fault in plugin.faults:
        mend = f"Correct {plugin.module}, or its entry point, and install the package again."
        if fault.startswith("claims"):
            mend = f"Choose another id, such as one that starts with {plugin.id}."
        elif fault.startswith("is refused"):
            mend = "Port it to this version of the API, and then set its RLAPPS_API."
        subject.fault("code", f"It {fault}", mend)
    if not plugin.loaded:
        return
    subject.passed("code")
    subject.run("listing", check_listing, plugin)
    for kind, check in (("operation", load_operation), ("command", load_command)):
        for offer in host().offered(plugin, kind):
            subject.run("code", check, offer, about=f"The {kind} {offer.id}")


@dataclass
class _Inspection:
    report: Report
    folder: Path
    steps: int
    setups: dict[str, Setup | None] = field(default_factory=dict)  # None if unfit to learn on.

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def task(self, task: Task | TaskFamily, options: Mapping[str, Any], data: Data) -> None:
        subject = Subject(task.id, self.report)
        if isinstance(task, TaskFamily):
            if subject.run("code", load, task.task):
                subject.skip("problem", f"Name one of it: `rlapps plugin check {task.id}ID`.")
            return
        setup = check_task(subject, task, options, data, self._new_folder(), self.steps)
        spoilt = {"episodes", "spaces", "masks", "seeds", "checkpoint", "recipes"} & {
            f.check for f in (*self.report.faults, *self.report.skipped) if f.subject == task.id
        }
        self.setups[task.id] = None if spoilt else setup

    def build(self, task: Task, options: Mapping[str, Any], data: Data) -> None:
        aside = Subject(task.id, Report(""))  # Its faults are not those of an agent.
        self.setups[task.id] = aside.run("", built, task, options, data, self._new_folder())

    def _setup_for(self, agent: Agent) -> Setup:
        for task in tasks_for(agent):
            if task.id not in self.setups:
                self.build(task, {}, ())
            if (setup := self.setups[task.id]) and fitting(setup.problem, [agent]):
                return setup
        if agent.example_task:
            raise SkipError(
                f"It does not fit its example_task, or that has a fault, or needs data or an "
                f"extra. See `rlapps plugin check {agent.example_task}`."
            )
        raise SkipError("It fits no sound task that was tried. Name one: Agent(example_task=...).")

    def agent(self, agent: Agent, settings: Mapping[str, Any]) -> None:
        subject = Subject(f"agent {agent.id}", self.report)
        if not subject.run("code", load_agent, agent):
            return
        subject.run("ranges", check_ranges, agent)
        if setup := subject.run("learning", self._setup_for, agent):
            check_learner(subject, agent, setup, settings, self._new_folder(), self.steps)


def _named(name: str) -> tuple[list[Plugin], list[Task | TaskFamily], list[Agent]]:
    def canonical(text: str) -> str:
        return re.sub(r"[-_.]+", "-", text).lower()

    for attribute in ("id", "distribution"):
        found = [p for p in host().plugins if canonical(getattr(p, attribute)) == canonical(name)]
        if found:
            tasks = [task for plugin in found for task in host().offered(plugin, "task")]
            return found, tasks, [a for plugin in found for a in host().offered(plugin, "agent")]
    if name in host().agents:
        return [], [], [host().agents[name]]
    if "/" in name or ":" in name:
        return [], [host().task(name)], []
    see = "A plugin must be installed first; see `rlapps list plugins`."
    raise unknown("plugin", name, [plugin.id for plugin in host().plugins], see)


def _recipient(
    tasks: list[Task | TaskFamily], options: Mapping[str, Any], data: Data
) -> Task | None:
    """The task that the options and the data are for. A mistake in them is not its fault."""
    if not (paths := as_paths(data)) and not options:
        return None
    able = [t for t in tasks if isinstance(t, Task) and t.data.at_most >= len(paths)]
    if not able:
        raise UserError("No task here takes these --data files or options.")
    if len(able) > 1:
        ids = ", ".join(task.id for task in able)
        raise UserError(f"--data and --option are for one task. Check one of: {ids}.")
    for path in paths:
        describe_file(path)
    if options:
        stored_options(able[0], options)
    return able[0]


def _ground(agent: Agent, options: Mapping[str, Any], data: Data) -> list[Task]:
    """For an agent by itself, the likeliest of its tasks that takes the options and the data."""
    for task in tasks_for(agent):
        takes_data = task.data.at_most >= len(as_paths(data))
        if takes_data and (not options or options.keys() <= load(task.options).model_fields.keys()):
            return [task]
    return []


def inspect(
    name: str,
    data: Data = (),
    options: Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    steps: int = STEPS,
    announce: Callable[[str], None] = lambda _: None,
) -> Report:
    """Check a plugin, a distribution, a task or an agent. `announce` hears each id as it begins."""
    if not LEAST_STEPS <= steps <= MOST_STEPS:
        raise UserError(f"steps must be from {LEAST_STEPS} to {MOST_STEPS:,}.")
    plugins, tasks, agents = _named(name)
    if settings:
        if len(agents) != 1:
            raise UserError("--set is for one agent. Check that agent by its id.")
        checked_with_nones(load(agents[0].settings), settings, "setting", agents[0].id)
    ground = [] if plugins or tasks else _ground(agents[0], options or {}, data)
    recipient = _recipient([*tasks, *ground], options or {}, data)
    with tempfile.TemporaryDirectory() as folder, quiet("rlapps.envs"):
        inspection = _Inspection(Report(name), Path(folder), steps)
        for plugin in plugins:
            check_entry(inspection.report, plugin)
        for task in tasks:
            announce(task.id)
            inspection.task(task, *((options or {}, data) if task is recipient else ({}, ())))
        if recipient and ground:
            inspection.build(recipient, options or {}, data)
        for agent in agents:
            announce(agent.id)
            inspection.agent(agent, settings or {})
    return inspection.report


def check_plugin(
    name: str,
    *,
    data: Data = (),
    options: Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    steps: int = STEPS,
) -> Report:
    """`rlapps plugin check`, for a test. Faults fail it, and each skipped check is a warning."""
    __tracebackhide__ = True
    report = inspect(name, data, options, settings, steps)
    for finding in report.skipped:
        warnings.warn(f"Not checked: {finding}", stacklevel=2)
    if report.faults:
        raise AssertionError("\n".join([f"{name} has faults.", *map(str, report.faults)]))
    return report
