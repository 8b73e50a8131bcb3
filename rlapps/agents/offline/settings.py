"""The settings of the offline agents."""

from typing import Literal

from pydantic import Field

from rlapps.agents.settings import (
    Activation,
    BatchSize,
    Gamma,
    LearningRate,
    Memoryless,
    NetworkSettings,
    Tau,
    Widths,
)
from rlapps.plugin.settings import Settings


class CountSettings(Settings):
    gamma: float | None = Field(
        None, ge=0, le=1, description="Discount; by default the score's, or else 0.999"
    )
    min_count: int = Field(
        5, ge=1, description="Times that an action must have been tried in a state"
    )
    prior_count: float = Field(
        10, ge=0, description="An action starts with so many tries' worth of its state's mean"
    )
    pessimism: float = Field(0.2, ge=0, description="Standard errors taken off an action's value")


class CloningSettings(NetworkSettings):
    net_arch: Widths = (128, 128)
    activation: Activation = "relu"
    frame_stack: Literal[1] = Field(1, description="A log's observations are taken one by one")
    network: Memoryless = "auto"
    learning_rate: LearningRate = 1e-3
    batch_size: BatchSize = 256


class ValueSettings(CloningSettings):
    gamma: Gamma = None


class FittedQSettings(ValueSettings):
    target_update_interval: int = Field(
        100, ge=1, description="Updates in each fit, before the targets move"
    )


class CqlSettings(ValueSettings):
    tau: Tau = 0.02
    conservative_weight: float = Field(
        1.0, ge=0, description="How hard values of unlogged actions are pushed down"
    )


class IqlSettings(ValueSettings):
    tau: Tau = 0.02
    expectile: float = Field(
        0.7, gt=0, lt=1, description="0.5 values the logged policy, and 1 its best"
    )
    temperature: float = Field(
        3.0, ge=0, description="How sharply advantages, in their own deviations, weigh actions"
    )
