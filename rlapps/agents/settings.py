"""The settings of the deep agents, under Stable-Baselines3's names where it has them."""

from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field

from rlapps.agents.schedules import linear_schedule
from rlapps.plugin.descriptors import Limit
from rlapps.plugin.settings import Settings

SERVED_NOISE = 0.1  # For a request that asks to explore, where an agent learned no noise.

Widths = Annotated[
    tuple[Annotated[int, Field(ge=1, le=16_384)], ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
    Field(max_length=32, description="Hidden layers of each network"),
]
Activation = Annotated[Literal["tanh", "relu"], Field(description="Between the layers")]
EnvCount = Annotated[int, Field(ge=1, le=65_536, description="Environments stepped side by side")]
LearningRate = Annotated[float, Field(gt=0, description="Adam's step size")]
FinalLearningRate = Annotated[
    float | None, Field(ge=0, description="Anneal it linearly to this, or none")
]
Steps = Annotated[int, Field(ge=1, description="Steps of each environment, between updates")]
BatchSize = Annotated[int, Field(ge=2, le=2**24, description="Steps in a minibatch")]
Gamma = Annotated[
    float | None, Field(ge=0, le=1, description="Discount; by default the score's, or else 0.99")
]
Lambda = Annotated[float, Field(ge=0, le=1, description="Lambda of the advantage estimate")]
ReturnSteps = Annotated[int, Field(ge=1, le=1000, description="Rewards in each target")]
GradientSteps = Annotated[int, Field(ge=1, le=100_000, description="Minibatches at each update")]
Tau = Annotated[float, Field(gt=0, le=1, description="How far targets move to their networks")]


class NetworkSettings(Settings):
    representation = ("net_arch", "activation", "network", "frame_stack", "lstm_size")
    inherited = (*representation, "dueling", "distributional", "n_quantiles")

    net_arch: Widths = (64, 64)
    activation: Activation = "tanh"
    frame_stack: int = Field(
        1, ge=1, le=64, description="How many of the latest observations it sees"
    )
    normalize_observations: bool = Field(True, description="By running mean and deviation")


class DeepSettings(NetworkSettings):
    network: Literal["auto", "mlp", "cnn"] = Field("auto", description="auto is cnn for images")
    n_envs: EnvCount = 16
    learning_rate: LearningRate = 1e-3
    learning_rate_final: FinalLearningRate = 0.0
    gamma: Gamma = None
    curiosity: float = Field(
        0.0, ge=0, description="Reward for novel observations, in typical rewards"
    )
    update: Literal["auto", "fused", "torch"] = Field(
        "auto", description="auto is fused for small MLPs on a CPU"
    )

    def learning_rate_at(self, progress: float) -> float:
        return linear_schedule(self.learning_rate, self.learning_rate_final, progress)


class OnPolicySettings(DeepSettings):
    whole_episodes: ClassVar[bool] = False

    ent_coef: float = Field(0.0, ge=0, description="Weight of the entropy bonus")
    vf_coef: float = Field(0.5, ge=0, description="Weight of the value loss")
    max_grad_norm: float = Field(0.5, gt=0, description="Gradients are clipped to this norm")
    log_std_init: float = Field(
        -0.5, ge=-20, le=5, description="Log of the first action noise, where a range is -1 to 1"
    )
    normalize_rewards: bool = Field(True, description="By the running deviation of the return")
    normalize_advantage: bool = Field(True, description="Within each minibatch")


class ReinforceSettings(OnPolicySettings):
    whole_episodes = True

    n_envs: Annotated[EnvCount, Field(description="Episodes in each update")] = 8
    learning_rate: LearningRate = 5e-3


class A2cSettings(OnPolicySettings):
    n_steps: Steps = 8
    gae_lambda: Lambda = 1.0


class PpoSettings(OnPolicySettings):
    network: Literal["auto", "mlp", "cnn", "lstm"] = Field(  # type: ignore[assignment]
        "auto", description="auto is cnn for images; lstm has a cnn before it for images"
    )
    lstm_size: int = Field(64, ge=1, le=4096, description="Cells in the LSTM")
    n_steps: Steps = 128
    batch_size: BatchSize = 256
    n_epochs: int = Field(10, ge=1, le=1000, description="Passes over each rollout")
    gae_lambda: Lambda = 0.95
    clip_range: float = Field(0.2, gt=0, description="How far the probability ratio may pay")
    cost_limit: float | None = Field(
        None, ge=0, description='The most that info["cost"] may add up to in an average episode'
    )

    def limits(self) -> tuple[Limit, ...]:
        return () if self.cost_limit is None else (Limit("cost", at_most=self.cost_limit),)


class OffPolicySettings(DeepSettings):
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


class DqnSettings(OffPolicySettings):
    n_envs: EnvCount = 4
    learning_rate: LearningRate = 2e-3
    n_steps: ReturnSteps = 3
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


class RainbowSettings(DqnSettings):
    prioritized: Annotated[bool, DqnSettings.model_fields["prioritized"]] = True
    dueling: Annotated[bool, DqnSettings.model_fields["dueling"]] = True
    distributional: Annotated[bool, DqnSettings.model_fields["distributional"]] = True
    noisy: Annotated[bool, DqnSettings.model_fields["noisy"]] = True


class TwinCriticSettings(OffPolicySettings):
    learning_rate: LearningRate = 2e-3
    tau: Tau = 0.01


class SacSettings(TwinCriticSettings):
    ent_coef: Annotated[float, Field(ge=0)] | Literal["auto"] = Field(
        "auto", description="Weight of the entropy bonus, in typical rewards; auto tunes it"
    )
    target_entropy: float | None = Field(
        None, description="For auto; by default -1 for each action"
    )


class Td3Settings(TwinCriticSettings):
    action_noise: float = Field(0.1, ge=0, description="While exploring, where a range is -1 to 1")
    policy_delay: int = Field(2, ge=1, description="Critic updates for each of the actor")
    target_policy_noise: float = Field(0.2, ge=0, description="Smooths the target's action")
    target_noise_clip: float = Field(0.5, ge=0, description="The most that it may add")
