"""The settings of the agents for several objectives and for reward parts."""

from typing import Annotated, Literal

from pydantic import Field

from rlapps.agents.on_policy_settings import PpoSettings
from rlapps.agents.settings import (
    Activation,
    BatchSize,
    EnvCount,
    Gamma,
    LearningRate,
    Memoryless,
    NetworkSettings,
    Steps,
)
from rlapps.plugin.settings import Settings


class ParetoSettings(Settings):
    points: int = Field(
        128, ge=2, le=1024, description="The most kept for a state; more are thinned evenly"
    )
    epsilon: float = Field(
        0.1, ge=0, le=1, description="Probability of a random action, not one toward the untried"
    )
    n_envs: EnvCount = 4
    max_states: int = Field(100_000, ge=1, description="It stops with an error beyond so many")


class ConditionedSettings(PpoSettings):
    frame_stack: Literal[1] = Field(1, description="For memory, set network=lstm")
    n_envs: EnvCount = 64
    n_steps: Steps = 64
    n_epochs: Annotated[int, PpoSettings.model_fields["n_epochs"]] = 4
    ent_coef: Annotated[float, PpoSettings.model_fields["ent_coef"]] = 0.01
    points: int | None = Field(
        None,
        ge=2,
        le=1024,
        description="Weightings to score; by default 11, or 21 past 2 objectives",
    )
    concentration: float = Field(
        0.7,
        ge=0.05,
        le=100,
        description="Of the Dirichlet that draws weights; lower is more lopsided",
    )


class HybridSettings(NetworkSettings):
    heads: Literal["auto", "tables", "network"] = Field(
        "auto", description="auto is tables where each part depends on a few discrete columns"
    )
    target: Literal["shared", "mean", "max"] = Field(
        "shared",
        description="A head's next action: the agent's best, a random one, or the head's own best",
    )
    network: Memoryless = "auto"
    gamma: Gamma = None
    n_envs: EnvCount = 16
    exploration_final_eps: float = Field(
        0.05, ge=0, le=1, description="Probability of a random action"
    )
    exploration_fraction: float = Field(
        0.2, gt=0, le=1, description="It falls from 1 to that over this share of the budget"
    )
    table_rate: float = Field(
        0.01, gt=0, le=1, description="The least step size of tables, which start by averaging"
    )
    activation: Activation = "relu"
    learning_rate: LearningRate = 2e-3
    batch_size: BatchSize = 128
    buffer_size: int = Field(200_000, ge=1, description="Steps kept for a network's replay")
    learning_starts: int = Field(1000, ge=0, description="Steps before a network learns")
    target_update_interval: int = Field(1024, ge=1, description="Steps between target updates")
