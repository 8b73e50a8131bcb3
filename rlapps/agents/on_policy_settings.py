"""The settings of PPO, A2C and REINFORCE."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from rlapps.agents.settings import (
    BatchSize,
    DeepSettings,
    EnvCount,
    Lambda,
    LearningRate,
    Steps,
)
from rlapps.plugin.descriptors import Limit


class OnPolicySettings(DeepSettings):
    whole_episodes: ClassVar[bool] = False
    unstated: ClassVar = dict(DeepSettings.unstated, ordered=False)

    ent_coef: float = Field(0.0, ge=0, description="Weight of the entropy bonus")
    vf_coef: float = Field(0.5, ge=0, description="Weight of the value loss")
    max_grad_norm: float = Field(0.5, gt=0, description="Gradients are clipped to this norm")
    log_std_init: float = Field(
        -0.5, ge=-20, le=5, description="Log of the first action noise, where a range is -1 to 1"
    )
    normalize_rewards: bool = Field(True, description="By the running deviation of the return")
    normalize_advantage: bool = Field(True, description="Within each minibatch")
    normalize_values: bool = Field(False, description="The critic predicts standardised returns")
    ordered: bool | Literal["auto"] = Field(
        "auto", description="Whether discrete choices are amounts; auto learns either kind"
    )
    use_sde: bool = Field(False, description="State-dependent exploration, for continuous actions")
    sde_sample_freq: int = Field(
        -1, ge=-1, description="Steps between its draws of noise; -1 is once for each rollout"
    )


class ReinforceSettings(OnPolicySettings):
    whole_episodes = True

    n_envs: Annotated[EnvCount, Field(description="Episodes in each update")] = 8
    learning_rate: LearningRate = 5e-3


class A2cSettings(OnPolicySettings):
    n_steps: Steps = 8
    gae_lambda: Lambda = 1.0


class PpoSettings(OnPolicySettings):
    n_steps: Steps = 128
    batch_size: BatchSize = 256
    n_epochs: int = Field(10, ge=1, le=1000, description="Passes over each rollout")
    gae_lambda: Lambda = 0.95
    clip_range: float = Field(0.2, gt=0, description="How far the probability ratio may pay")
    target_kl: float | None = Field(
        None, gt=0, description="A rollout's epochs stop once the KL divergence is 1.5 times this"
    )
    cost_limit: float | None = Field(
        None, ge=0, description='The most that info["cost"] may add up to in an average episode'
    )

    def limits(self) -> tuple[Limit, ...]:
        return () if self.cost_limit is None else (Limit("cost", at_most=self.cost_limit),)
