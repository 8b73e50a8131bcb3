"""Everything that decides a run, settled before it starts and stored with it."""

import importlib.metadata
import platform
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict

from rlapps.agents.learner import Job, Progress
from rlapps.envs.spec import DEMANDS
from rlapps.envs.state import State
from rlapps.errors import UserError, shown, unknown
from rlapps.loading import NAME
from rlapps.plugin.descriptors import AUTO, Agent, Baseline, Limit, Recipe, Task, Tuning, load
from rlapps.plugin.host import host
from rlapps.plugin.settings import Settings
from rlapps.policy.manifest import Provenance
from rlapps.policy.runtime import Policy
from rlapps.tasks.matching import require_fit
from rlapps.training.origins import Origin, agent_from, recorded, require_same_spaces, settings_from
from rlapps.training.own_tasks import Source, is_in_file, sources_of, task_named
from rlapps.training.setup import Setup, checked_with_nones

MAX_STEPS = 10**13
_PACKAGES = ("rlapps", "numpy", "scipy", "numba", "torch", "gymnasium", "mlflow")


class Candidate(BaseModel):
    """An entrant of a race."""

    label: str
    agent: str
    settings: dict[str, Any]
    steps: int
    cost: float = 1.0  # Of a step, where no time is measured.
    handicap: float = 0.0  # In standard errors: by how much it must lead.


class Plan(BaseModel):
    """`recipe.steps` is the budget. The paths stay with the run, and out of the policy file."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    device: str
    paths: tuple[str, ...]
    code: tuple[Source, ...] = ()  # Where the user's code is.
    recipe: Provenance
    seconds: float | None = None
    stop_at: float | None = None
    imitate: int = 0  # Steps of the main baseline.
    # For each validation: its step, and the budget that the learner anneals towards until then.
    schedule: tuple[tuple[int, int], ...] = ()
    validation_episodes: int | None = None
    test_episodes: int | None = None
    tensorboard: str | None = None
    output: str | None = None  # Where its config file goes.
    start_from: str | None = None  # As that file should name it.
    # The rest is for a race.
    candidates: tuple[Candidate, ...] = ()
    first_rung: float = 0.0  # The least by which an entrant can be judged, in seconds or steps.
    chance_level: float | None = None  # A score that random play could have.

    def entrants(self) -> list["Plan"]:
        alone = self.model_copy(update={"candidates": ()})
        parts = {"agent", "settings", "steps"}
        return [alone.with_recipe(**each.model_dump(include=parts)) for each in self.candidates]

    def as_it_went(self, schedule: tuple[tuple[int, int], ...]) -> "Plan":
        """The plan that repeats a run, with nothing left to the clock."""
        return self.model_copy(update={"schedule": schedule, "seconds": None, "stop_at": None})

    def with_recipe(self, **changes: Any) -> "Plan":
        return self.model_copy(update={"recipe": self.recipe.model_copy(update=changes)})


@dataclass
class _Fixed:
    """A baseline in the place of a learner, so that it is registered and served like any policy."""

    fixed: Policy

    def advance(self, steps: int) -> Progress:
        return Progress(0, {}, finished=True)

    def policy(self) -> Policy:
        return self.fixed

    def state(self) -> State:
        return {}

    def restore(self, state: State, restarted: bool) -> None:
        """It learns nothing, so there is nothing to restore."""


def _as_agent(baseline: Baseline) -> Agent:
    def learner(job: Job, settings: Settings) -> _Fixed:
        policy = baseline.policy and load(baseline.policy)(job.problem)
        if not isinstance(policy, Policy):
            raise UserError(f"The baseline {baseline.id} does not apply here: {baseline.summary}.")
        return _Fixed(policy)

    return Agent(baseline.id, baseline.summary, learner, 1, handles=DEMANDS, uses_view=False)


def agent_of(setup: Setup, id: str) -> Agent:
    servable = (baseline for baseline in setup.task.baselines if baseline.servable)
    agents = {baseline.id: _as_agent(baseline) for baseline in servable} | host().agents
    if id not in agents and any(baseline.id == id for baseline in setup.task.baselines):
        raise UserError(
            f"{id} is your own baseline, and a policy file holds no code. To start a learner from "
            "it, leave --agent out and add --imitate."
        )
    if id not in agents:
        raise unknown("agent", id, [*agents, AUTO.id], "See `rlapps list agents`.")
    require_fit(agents[id], setup.task.id, setup.problem, host().agents.values())
    return agents[id]


def tuning_of(setup: Setup) -> Tuning:
    tuning = setup.task.tuning
    return tuning if isinstance(tuning, Tuning) else load(tuning)(setup.problem)


def recipe_for(tuning: Tuning, agent: Agent) -> tuple[int, dict[str, Any]]:
    """The task's budget and settings for an agent. A family's apply where it has them."""
    family, own = (tuning.recipes.get(key, Recipe()) for key in (agent.family, agent.id))
    fields = load(agent.settings).model_fields
    shared = {name: value for name, value in family.settings.items() if name in fields}
    return own.steps or family.steps or agent.steps, shared | dict(own.settings)


def limits_in(task: Task, options: Mapping[str, Any]) -> tuple[Limit, ...]:
    """Those that the task's checked `options` set."""
    limits: tuple[Limit, ...] = load(task.options).model_construct(**options).limits()
    return limits


def promised_limits(trained: Provenance | None) -> tuple[Limit, ...]:
    """Those that a policy's own settings and options set, such as a limit on cost."""
    limits: tuple[Limit, ...] = ()
    if trained and trained.agent in host().agents:
        model = load(host().agents[trained.agent].settings)
        limits += model.model_construct(**trained.settings).limits()
    if trained:
        with suppress(UserError):  # Its plugin may not be installed.
            limits += limits_in(task_named(trained.task), trained.options)
    return limits


def default_name(task: str) -> str:
    if is_in_file(task):
        file, _, name = task.lower().rpartition(".py:")
        task = name if name == file else f"{file}-{name}"
    return re.sub(r"[^\w.-]", "-", task.lower(), flags=re.ASCII)[:200]


def checked_name(name: str | None, task: str) -> str:
    name = default_name(task) if name is None else name
    if not re.fullmatch(NAME, name, re.ASCII) or name.endswith(".safetensors"):
        raise UserError(
            f"{shown(name)} cannot be a policy's name. Use up to 200 letters, digits, -, _ and ."
        )
    return name


def package_versions() -> dict[str, str]:
    plugins = {plugin.distribution: plugin.version for plugin in host().plugins}
    core = {name: importlib.metadata.version(name) for name in _PACKAGES}
    return {"python": platform.python_version()} | core | plugins


def make_plan(
    setup: Setup,
    agent_id: str | None,
    steps: int | None,
    seed: int,
    name: str | None,
    settings: Mapping[str, Any],
    device: str,
    origin: Origin | None = None,
) -> Plan:
    require_same_spaces(setup, origin)
    tuning = tuning_of(setup)
    if agent_id is None:
        agent_id = earlier if (earlier := agent_from(origin)) in host().agents else tuning.agent
    agent = agent_of(setup, agent_id)
    budget, tuned = recipe_for(tuning, agent)
    tuned |= settings_from(origin, load(agent.settings))
    # Whoever sets epsilon alone means that epsilon, not the start of the task's own schedule.
    tuned = {key: v for key, v in tuned.items() if key.removesuffix("_final") not in settings}
    chosen = checked_with_nones(load(agent.settings), {**tuned, **settings}, "setting", agent.id)
    name = checked_name(name, setup.task.id)
    for label, value, low, high in (("steps", steps, 1, MAX_STEPS), ("seed", seed, 0, 2**63 - 1)):
        if value is not None and not (low <= value <= high and value == int(value)):
            raise UserError(f"{label} must be a whole number from {low} to {high:,}.")
    if not re.fullmatch(r"cpu|cuda(:\d{1,2})?", device):
        raise UserError(f"Unknown device {shown(device)}. Use cpu, cuda or cuda:N.")
    if device.partition(":")[0] not in agent.devices:
        raise UserError(f"{agent.id} runs only on: {', '.join(agent.devices)}. Leave --device out.")
    recipe = Provenance(
        task=setup.task.id,
        options=setup.options,
        data=setup.data,
        agent=agent.id,
        settings=chosen.model_dump(mode="json"),
        seed=int(seed),
        steps=int(steps or budget),
        versions=package_versions(),
        **recorded(origin),
    )
    paths, code = tuple(map(str, setup.paths)), sources_of(setup.task)
    return Plan(name=name, device=device, paths=paths, code=code, recipe=recipe)
