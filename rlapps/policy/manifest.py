"""The JSON inside a policy file: everything about the policy but its arrays."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, NonNegativeInt

from rlapps.policy.trade_offs import TradeOff
from rlapps.spaces import Space

FORMAT = 4

# Whether a policy samples by default. A strategy that is only safe as a mix "always" does.
Sampling = bool | Literal["always"]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings")


class OperationCall(_Record):
    """The arrays of call number i, finishing ones included, are the file's tensors "i.NAME"."""

    id: str
    version: int = 1
    config: dict[str, Any] = {}

    @property
    def key(self) -> str:
        """Its operation's, in the plugin host."""
        return f"{self.id}@{self.version}"


class DiscreteHead(_Record):
    """The last operation scores every choice. `scores` says how to sample from them."""

    kind: Literal["discrete"] = "discrete"
    scores: Literal["logits", "values", "probabilities"]
    epsilon: float = Field(0.05, ge=0, le=1)  # For values: how often it acts at random.


class ContinuousHead(_Record):
    """The last operation gives each action's mean, on a scale where its range is -1 to 1."""

    kind: Literal["continuous"] = "continuous"
    noise: tuple[FiniteFloat, ...]  # Standard deviations on that scale, for exploring.
    distribution: Literal["normal", "uniform"] = "normal"


class MixedHead(_Record):
    """The last operation scores the discrete parts' choices, and then gives the others' means."""

    kind: Literal["mixed"] = "mixed"
    discrete: DiscreteHead
    continuous: ContinuousHead


class BanditHead(_Record):
    """The last operation gives each choice's expected reward, and the deviation of that."""

    kind: Literal["bandit"] = "bandit"
    rule: Literal["greedy", "upper-bound", "thompson", "inverse-gap"]
    strength: float = Field(1.0, ge=0)  # It multiplies the deviations, or else the gaps.
    epsilon: float = Field(0.05, ge=0, le=1)  # The share that is spread evenly, as a floor.


class Role(_Record):
    """A member's policy: the fields of a Manifest, with places among the team's operations."""

    operations: tuple[NonNegativeInt, ...] = Field(min_length=1)
    feature_operations: int = Field(ge=0)
    head: Annotated[DiscreteHead | ContinuousHead | MixedHead, Field(discriminator="kind")]
    choices: Space | None
    finishing: tuple[NonNegativeInt, ...]
    finishing_reads: tuple[tuple[NonNegativeInt, NonNegativeInt], ...] = ()
    mask: Literal["none", "required"]
    explores: Sampling


class TeamHead(_Record):
    """The operations are a stock, from which each member takes its own."""

    kind: Literal["team"] = "team"
    roles: tuple[Role, ...]


Head = Annotated[
    DiscreteHead | ContinuousHead | MixedHead | BanditHead | TeamHead, Field(discriminator="kind")
]


class RequestOption(_Record):
    """A whole number that a request may set, such as a search's budget. `high` is its cap."""

    default: int
    low: int
    high: int
    description: str = ""


class DataFile(_Record):
    name: str
    sha256: str


class Provenance(_Record):
    task: str
    options: dict[str, Any]
    data: tuple[DataFile, ...]
    agent: str
    settings: dict[str, Any]
    seed: int
    steps: int  # When this policy was taken, which may be before the run's end.
    versions: dict[str, str]
    origin: DataFile | None = None  # The policy or the log that it started from.
    transfer: Literal["parameters", "representation", "experience"] = "parameters"  # Of an origin.


class Manifest(_Record):
    format: int = FORMAT
    observations: Space
    actions: Space
    operations: tuple[OperationCall, ...] = Field(min_length=1)
    head: Head
    mask: Literal["none", "stored", "observed", "required"]
    explores: Sampling = False
    plugins: tuple[str, ...] = ()  # The distributions that its operations come from.
    notice: str = ""
    provenance: Provenance | None = None
    feature_operations: int = Field(0, ge=0)  # How many of the operations derive the features.
    choices: Space | None = None  # What the head picks, where that is not yet the action.
    # Each takes the actions so far, the observations and the features, and gives the actions.
    finishing: tuple[OperationCall, ...] = ()
    opening: tuple[float, ...] | None = None  # Stands in for the observation at a start.
    example: tuple[float, ...] | None = None  # A likely first observation.
    facts: dict[str, Any] = {}
    reward_window_seconds: float = 0.0
    default_reward: float | None = None
    options: dict[str, RequestOption] = {}
    trade_off: TradeOff | None = None  # With it, a request may set `weights` or `point`.
    # For the first finishing operations, made under a view: after how many operations their
    # observations and their features are taken.
    finishing_reads: tuple[tuple[NonNegativeInt, NonNegativeInt], ...] = ()

    @property
    def reads(self) -> tuple[tuple[int, int], ...]:
        """The same, for every finishing operation."""
        others = len(self.finishing) - len(self.finishing_reads)
        return self.finishing_reads + ((0, self.feature_operations),) * others

    @property
    def calls(self) -> tuple[OperationCall, ...]:
        return self.operations + self.finishing

    def samples(self, explore: bool | None) -> bool:
        """Whether it samples, for a request that says so, says not to, or does not say."""
        return self.explores == "always" or bool(self.explores if explore is None else explore)
