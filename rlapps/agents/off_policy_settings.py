"""The settings of the deep agents that learn from replay."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from rlapps.agents.settings import (
    Activation,
    BatchSize,
    DeepSettings,
    EnvCount,
    GradientSteps,
    LearningRate,
    ReturnSteps,
    Steps,
    Tau,
)


class OffPolicySettings(DeepSettings):
    inherited = (*DeepSettings.inherited, "branching", "ordered")  # type: ignore[assignment]

    activation: Activation = "relu"
    n_envs: EnvCount = 1
    batch_size: BatchSize = 128
    buffer_size: int | None = Field(
        None, ge=1, description="Steps kept for replay; by default a million, or what fits in 1 GB"
    )
    learning_starts: int = Field(1000, ge=0, description="Steps of random actions before learning")
    train_freq: Steps = 1
    gradient_steps: GradientSteps = 1
    n_steps: ReturnSteps = 1
    prioritized: bool = Field(False, description="Replay surprising steps more often")
    hindsight: bool | None = Field(
        None,
        description="Replay steps with goals that were reached; by default where there are goals",
    )
    n_sampled_goal: int = Field(4, ge=1, description="Such steps for each real one")
    sequence_length: int = Field(
        16, ge=1, le=10_000, description="With an LSTM, the steps that are replayed together"
    )
    burn_in: int = Field(
        32, ge=0, le=10_000, description="Steps before those, that the LSTM reads first"
    )
    teacher_fraction: float = Field(
        1.0,
        ge=0,
        le=1,
        description="With --from or --imitate, that start's pull fades over this share of the run",
    )


class DqnSettings(OffPolicySettings):
    n_envs: EnvCount = 4
    learning_rate: LearningRate = 2e-3
    n_steps: ReturnSteps = 3
    branching: bool | None = Field(
        None,
        description="Value each element apart; by default with a mask or over 64 combinations",
    )
    double: bool = Field(True, description="The online network picks the target's action")
    dueling: bool = Field(False, description="Learn a state value and advantages")
    distributional: bool = Field(False, description="Learn quantiles of the return")
    n_quantiles: int = Field(25, ge=2, le=512, description="How many")
    noisy: bool = Field(False, description="Explore by learned weight noise, in place of epsilon")
    exploration_initial_eps: float = Field(
        1.0, ge=0, le=1, description="Probability of a random action"
    )
    exploration_final_eps: float = Field(0.05, ge=0, le=1, description="Anneal it to this")
    exploration_fraction: float = Field(
        0.2, gt=0, le=1, description="Over this share of the budget"
    )
    target_update_interval: int = Field(256, ge=1, description="Steps between target updates")
    tau: Tau = 1.0
    max_grad_norm: float = Field(10.0, gt=0, description="Gradients are clipped to this norm")
    critic_arch: ClassVar[None] = None  # type: ignore[misc]  # It has one network, so no such setting.


class RainbowSettings(DqnSettings):
    prioritized: Annotated[bool, DqnSettings.model_fields["prioritized"]] = True
    dueling: Annotated[bool, DqnSettings.model_fields["dueling"]] = True
    distributional: Annotated[bool, DqnSettings.model_fields["distributional"]] = True
    noisy: Annotated[bool, DqnSettings.model_fields["noisy"]] = True


class TwinCriticSettings(OffPolicySettings):
    learning_rate: LearningRate = 2e-3
    tau: Tau = 0.01
    ordered: bool | Literal["auto"] = Field(
        "auto", description="Whether discrete choices are amounts; auto if unnamed, and 7 or more"
    )


class SacSettings(TwinCriticSettings):
    ent_coef: Annotated[float, Field(ge=0)] | Literal["auto"] = Field(
        "auto", description="Weight of the entropy bonus, in typical rewards; auto tunes it"
    )
    target_entropy: float | None = Field(
        None, description="For auto; by default -1 for each action"
    )
    use_sde: bool = Field(
        False, description="Explore by noise that is a smooth function of the state"
    )
    sde_sample_freq: int = Field(
        8, ge=-1, description="Steps for which that function is kept; -1 is a whole episode"
    )


class TqcSettings(SacSettings):
    n_quantiles: int = Field(25, ge=2, le=512, description="Of the return, in each critic")
    top_quantiles_to_drop_per_net: int = Field(
        2, ge=0, description="More makes the targets more pessimistic"
    )

    @model_validator(mode="after")
    def _some_are_kept(self) -> Self:
        if self.top_quantiles_to_drop_per_net >= self.n_quantiles:
            raise ValueError("top_quantiles_to_drop_per_net must be below n_quantiles")
        return self


class Td3Settings(TwinCriticSettings):
    action_noise: float = Field(0.1, ge=0, description="While exploring, where a range is -1 to 1")
    policy_delay: int = Field(2, ge=1, description="Critic updates for each of the actor")
    target_policy_noise: float = Field(0.2, ge=0, description="Smooths the target's action")
    target_noise_clip: float = Field(0.5, ge=0, description="The most that it may add")
