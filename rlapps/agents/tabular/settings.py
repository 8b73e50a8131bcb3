"""The settings of the tabular agents. Each class also names its update rule and its planning."""

from types import MappingProxyType
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from rlapps.agents.settings import Gamma
from rlapps.plugin.settings import Settings

Exploration = Literal[
    "epsilon-greedy", "boltzmann", "optimistic", "count-based", "error-based", "curiosity"
]


class Tabular(Settings):
    inherited = ("features", "resolution", "tilings", "low", "high")
    rule: ClassVar[str]
    planning: ClassVar[str] = "none"

    gamma: Gamma = None
    exploration: Exploration = Field("epsilon-greedy", description="How it tries actions")
    epsilon: float = Field(
        0.1,
        ge=0,
        le=1,
        description="Probability of a random legal action; not for boltzmann or optimistic",
    )
    epsilon_final: float | None = Field(None, ge=0, le=1, description="Anneal epsilon to this")
    temperature: float = Field(
        1.0, ge=0, description="Of Boltzmann exploration, in typical rewards; 0 is greedy"
    )
    temperature_final: float | None = Field(None, ge=0, description="Anneal it to this")
    bonus: float = Field(
        20.0, ge=0, description="Weight of counts, errors or curiosity, in largest rewards seen"
    )
    bonus_final: float | None = Field(0.0, ge=0, description="Anneal it to this, or none")
    exploration_fraction: float = Field(
        0.8, gt=0, le=1, description="Share of the budget over which exploration is annealed"
    )
    initial_value: float | None = Field(
        None, description="Start values; by default 0, or a bound on the return if optimistic"
    )
    features: Literal["auto", "table", "tiles", "rbf"] = Field(
        "auto", description="auto is a table for discrete observations, and tiles otherwise"
    )
    resolution: int | None = Field(
        None, ge=1, le=10_000, description="Tiles or RBFs along each axis; by default, by dimension"
    )
    low: tuple[float, ...] | None = Field(
        None, description="Where features start on each axis; by default from the space"
    )
    high: tuple[float, ...] | None = Field(None, description="Where they end")

    @property
    def samples(self) -> bool:
        return self.exploration == "boltzmann" or self.rule == "actor-critic"

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        def changed(*names: str) -> bool:
            return any(getattr(self, n) != Tabular.model_fields[n].default for n in names)

        if changed("temperature", "temperature_final") and not self.samples:
            raise ValueError("temperature has no effect without exploration=boltzmann")
        if changed("bonus") and self.exploration in ("epsilon-greedy", "boltzmann", "optimistic"):
            raise ValueError(f"bonus has no effect with exploration={self.exploration}")
        return self


class _StepSize(Tabular):
    learning_rate: float = Field(0.1, gt=0, le=1, description="Step size")
    learning_rate_final: float | None = Field(
        None, ge=0, le=1, description="Anneal it linearly to this, over the budget"
    )
    learning_rate_half_life: float | None = Field(
        None, gt=0, description="Also scale it by h / (h + visits), for each state and action"
    )


class _Tilings(Tabular):
    tilings: int = Field(8, ge=1, le=256, description="Overlapping grids in tile coding")


class _Traces(Tabular):
    trace_decay: float = Field(0.0, ge=0, le=1, description="Lambda of the eligibility traces")


class _Replay(Tabular):
    planning = "replay"
    for_replay = MappingProxyType({"replay_steps": 16})

    replay_steps: int = Field(0, ge=0, le=10_000, description="Replayed transitions per step")
    buffer_size: int = Field(100_000, ge=1, description="Transitions kept for replay")


class MonteCarlo(_Tilings, _StepSize):
    rule = "monte-carlo"


class QLearning(_Replay, _Traces, _Tilings, _StepSize):
    rule = "q-learning"


class DoubleQ(_Replay, _Tilings, _StepSize):
    rule = "double-q"


class Sarsa(QLearning):
    rule = "sarsa"


class ExpectedSarsa(QLearning):
    rule = "expected-sarsa"


class QvLearning(QLearning):
    rule = "qv-learning"


class ActorCritic(_Traces, _Tilings, _StepSize):
    rule = "actor-critic"

    exploration: Exploration = Field(
        "boltzmann", description="The actor always samples; other methods come on top"
    )
    actor_rate: float = Field(
        1.0, gt=0, description="The actor's step size, as a multiple of the critic's"
    )

    @model_validator(mode="after")
    def _has_a_gradient(self) -> Self:
        if 0 in (self.temperature, self.temperature_final):
            raise ValueError("an actor at temperature 0 has no gradient to follow")
        return self


class DynaQ(_StepSize):
    rule, planning = "q-learning", "dyna"

    planning_steps: int = Field(5, ge=0, le=10_000, description="Model updates per step")


class PrioritizedSweeping(Tabular):
    rule, planning = "small-backups", "sweeping"

    planning_steps: int = Field(5, ge=1, le=10_000, description="States swept per step")
    threshold: float = Field(
        1e-4, ge=0, description="The least change in value worth passing on, in typical rewards"
    )
