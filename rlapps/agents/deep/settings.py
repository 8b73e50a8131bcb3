"""The settings of the deep agents, under Stable-Baselines3's names where it has them."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from rlapps.plugin.settings import Settings

Widths = Annotated[
    tuple[Annotated[int, Field(ge=1, le=16_384)], ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
]


class PpoSettings(Settings):
    n_envs: int = Field(16, ge=1, le=65_536, description="Environments stepped side by side")
    n_steps: int = Field(128, ge=1, description="Steps of each, between updates")
    batch_size: int = Field(256, ge=2, description="Steps in a minibatch")
    n_epochs: int = Field(10, ge=1, le=1000, description="Passes over each rollout")
    learning_rate: float = Field(1e-3, gt=0, description="Adam's step size")
    learning_rate_final: float | None = Field(
        0.0, ge=0, description="Anneal it linearly to this; none keeps it constant"
    )
    gamma: float | None = Field(
        None, ge=0, le=1, description="Discount; by default the score's, or else 0.99"
    )
    gae_lambda: float = Field(0.95, ge=0, le=1, description="Lambda of the advantage estimate")
    clip_range: float = Field(0.2, gt=0, description="How far the probability ratio may pay")
    ent_coef: float = Field(0.0, ge=0, description="Weight of the entropy bonus")
    vf_coef: float = Field(0.5, ge=0, description="Weight of the value loss")
    max_grad_norm: float = Field(0.5, gt=0, description="Gradients are clipped to this norm")
    net_arch: Widths = Field((64, 64), max_length=32, description="Hidden layers of each network")
    activation: Literal["tanh", "relu"] = Field("tanh", description="Between the layers")
    log_std_init: float = Field(
        -0.5, ge=-20, le=5, description="Log of the first action noise, where a range is -1 to 1"
    )
    normalize_observations: bool = Field(True, description="By running mean and deviation")
    normalize_rewards: bool = Field(True, description="By the running deviation of the return")
    normalize_advantage: bool = Field(True, description="Within each minibatch")
    update: Literal["auto", "fused", "torch"] = Field(
        "auto", description="auto is fused for small networks on a CPU"
    )
