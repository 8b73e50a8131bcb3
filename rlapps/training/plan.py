"""Everything that decides a run, settled before it starts and stored with it."""

import importlib.metadata
import platform
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict

from rlapps.agents.learner import Job, Progress
from rlapps.envs.spec import DEMANDS
from rlapps.envs.state import State
from rlapps.errors import UserError, shown, unknown
from rlapps.loading import NAME
from rlapps.plugin.descriptors import Agent, Baseline, Limit, Recipe, Task, Tuning, load
from rlapps.plugin.host import host
from rlapps.plugin.settings import Settings
from rlapps.policy.manifest import Provenance
from rlapps.policy.runtime import Policy
from rlapps.tasks.matching import require_fit
from rlapps.training.origins import Origin, agent_from, recorded, require_same_spaces, settings_from
from rlapps.training.setup import Setup, checked_with_nones

MAX_STEPS = 10**13
_PACKAGES = ("rlapps", "numpy", "scipy", "numba", "torch", "gymnasium", "mlflow")


class Plan(BaseModel):
    """`recipe.steps` is the budget. The paths stay with the run, and out of the policy file."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    device: str
    paths: tuple[str, ...]
    recipe: Provenance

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
    agents = {baseline.id: _as_agent(baseline) for baseline in setup.task.baselines} | host().agents
    if id not in agents:
        raise unknown("agent", id, agents, "See `rlapps list agents`.")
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
    if trained and trained.task in host().tasks:
        limits += limits_in(host().task(trained.task), trained.options)
    return limits


def default_name(task: str) -> str:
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
    return Plan(name=name, device=device, paths=tuple(map(str, setup.paths)), recipe=recipe)
