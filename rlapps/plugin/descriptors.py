"""What a plugin declares. Code is named as "module:attr", so that listing imports none of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from rlapps.errors import UserError

if TYPE_CHECKING:
    from rlapps.plugin.user_code import UserCode

Code = str | Callable[..., Any]


def load(code: Code) -> Any:
    """The object that a descriptor names."""
    if not isinstance(code, str):
        return code
    module, _, attribute = code.partition(":")
    try:
        return attrgetter(attribute)(import_module(module))
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"Cannot load {code}: {type(error).__name__}: {error}") from error


@dataclass(frozen=True)
class Score:
    """An episode's sum of rewards, discounted as the problem says, in the field's own terms."""

    name: str = "return"
    unit: str = ""
    higher_is_better: bool = True  # If not, the score is a cost: minus the sum of rewards.
    sample: str = "episode"
    measure: str = ""  # One of the problem's measures, if that is the score and not the rewards.
    # A promotion tolerates a loss of `margin`, plus `relative_margin` of the rival's score.
    margin: float = 0.0
    relative_margin: float = 0.0
    # Where the score saturates: a metric, lower being better, by which a run keeps a checkpoint.
    chosen_by: str = ""
    separable: bool = True  # If not, as for a Sharpe ratio, a sample has no score of its own.

    @property
    def heading(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name


@dataclass(frozen=True)
class Limit:
    """Bounds on the score or on a metric, which a policy must keep to be promoted."""

    metric: str
    at_least: float = float("-inf")
    at_most: float = float("inf")

    def excess(self, value: float) -> float:
        return max(self.at_least - value, value - self.at_most, 0.0)


@dataclass(frozen=True)
class Baseline:
    """`policy(problem)` gives a Policy, or None for a problem that it does not apply to.

    With no `policy`, it names one of the problem's `hindsight` rivals.
    """

    id: str
    summary: str
    policy: Code | None = None
    steerable: bool = False  # It has a front, so it is scored only beside a policy that has one.
    servable: bool = True  # --agent may name it, if it has a policy.


@dataclass(frozen=True)
class Recipe:
    """A task's tuned budget and settings for one agent."""

    steps: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Tuning:
    """A task's default agent, and recipes by agent or by family. An agent's own comes on top."""

    agent: str
    recipes: Mapping[str, Recipe] = field(default_factory=dict)
    untuned: bool = False  # Then the default is auto, unless the user gives settings for `agent`.


@dataclass(frozen=True)
class DataFiles:
    """What a task takes as `--data`, and how many files."""

    summary: str
    at_least: int = 0
    at_most: int = 1
    # `example(folder)` gives the paths of files for `plugin check`, which it may write there.
    example: Code | None = None
    # `completed(paths)` gives them and then the files that they refer to, which so count as data
    # too. Given its own result, even copied to one folder, it must add nothing.
    completed: Code | None = None
    # `read(options, paths)` reads them as the task does, for `rlapps inspect`, and fits nothing.
    # It gives a few sentences on what it found. Without it, the whole problem is built.
    read: Code | None = None


@dataclass(frozen=True)
class Task:
    """`problem(options, data)` builds a Problem from the checked options and the files' paths."""

    id: str
    summary: str
    problem: Code
    tuning: Tuning | Code  # Code is called with the Problem, and returns a Tuning.
    baselines: tuple[Baseline, ...]  # The first is the main one: today's practice.
    score: Score = Score()
    options: Code = "rlapps.plugin.settings:Settings"
    data: DataFiles = DataFiles("", at_most=0)
    limits: tuple[Limit, ...] = ()
    length_metric: str = "episode_length"
    episodes: int = 100
    # Options that make it harder, with the values at which `evaluate` tries a policy.
    stresses: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    # Whether served policies sample by default. With None, only mixed strategies do.
    explores: bool | None = None
    notice: str = ""
    # Building the problem runs code that the id names, so a policy file may not ask for it.
    runs_user_code: bool = False
    # `problem_for(options, data, policy)` takes the place of `problem` when a policy is scored on
    # other files than it was trained on, so that all of them can be held out.
    problem_for: Code | None = None
    # Likewise for training that starts from a policy, which may have seen some of the data.
    problem_from: Code | None = None
    compared: tuple[str, ...] = ()  # Metrics to show for each baseline too.
    # The problem is really over after a fixed number of steps, though no observation counts them.
    ends_at_horizon: bool = False
    code: tuple["UserCode", ...] = ()  # What the user has brought to it. The host fills this in.


@dataclass(frozen=True)
class TaskFamily:
    """Every task whose id starts with `id`. `task(id)` describes one, and imports nothing."""

    id: str
    summary: str
    task: Code


@dataclass(frozen=True)
class Range:
    """Where a sweep looks for a setting. A setting of type int gets whole numbers."""

    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class Agent:
    """`learner(job, settings)` builds a Learner for a problem that has every trait in `needs`.

    A problem with "no simulator", "changing candidates", "steps of varying length" or "several
    members" fits only an agent that `handles` that.
    """

    id: str
    summary: str
    learner: Code
    steps: int
    settings: Code = "rlapps.plugin.settings:Settings"
    needs: tuple[str, ...] = ()
    family: str = ""
    step_unit: str = "steps"
    devices: tuple[str, ...] = ("cpu",)
    reports: tuple[str, ...] = ()  # Those of its metrics that belong in a run's result.
    # Each policy is at least as good as the last, so validation noise should not choose.
    improves_steadily: bool = False
    # It can go on for as long as there is time, and reads `job.steps` anew for its schedules.
    open_ended: bool = False
    handles: tuple[str, ...] = ()
    uses_view: bool = True  # If not, it gets the whole problem, and builds the whole policy.
    # What a sweep tunes: for each setting, a Range or the values to choose among.
    ranges: Mapping[str, Range | tuple[Any, ...]] = field(default_factory=dict)
    example_task: str = ""  # For `plugin check`, if it fits no task of its own plugin, nor gym's.


# It has no learner of its own, so no plugin declares it.
AUTO = Agent(
    id="auto",
    summary="Races a few agents and settings on your simulator, and trains the leader",
    learner="",
    steps=1_500_000,
    needs=("a Gymnasium environment",),
)


@dataclass(frozen=True)
class Operation:
    """A stage of a policy. `build(**arguments)` gives a callable on numpy arrays.

    An export to ONNX traces that code. Where it cannot, `onnx(graph, rows, operation, *others)`
    adds the nodes to a `Graph` itself.
    """

    name: str
    version: int
    build: Code
    onnx: Code | None = None

    @property
    def id(self) -> str:
        return f"{self.name}@{self.version}"


@dataclass(frozen=True)
class Command:
    """A click command, run as `rlapps ID`."""

    id: str
    summary: str
    command: Code
    # By subcommand, the files that it reads, so that `rlapps inspect` can offer it.
    data: Mapping[str, DataFiles] = field(default_factory=dict)
