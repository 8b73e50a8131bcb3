"""The settings that the deep agents share, under Stable-Baselines3's names where it has them."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, model_validator

from rlapps.agents.schedules import linear_schedule
from rlapps.plugin.settings import Settings
from rlapps.plugin.user_code import name_for, names_code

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

BUILT_IN_NETWORKS = ("auto", "mlp", "cnn", "lstm")
_NOT_INHERITED = "the policy's own module"


def _network(built_in: tuple[str, ...], value: Any) -> str:
    """Settings are stored as JSON, so a class goes by its name. Nothing is imported here."""
    if isinstance(value, type):
        return name_for(value)
    if value == _NOT_INHERITED:
        raise ValueError(
            "no code runs because a policy says so. Name it again: --set network=FILE.py:Class"
        )
    if not (isinstance(value, str) and (value in built_in or names_code(value))):
        raise ValueError(
            f"it should be {', '.join(built_in)}, or a torch module's class as FILE.py:Class"
        )
    return value


_NETWORK = "auto has a cnn for each image and pools each Sequence; or your own FILE.py:Class"
NetworkName = Annotated[
    str,
    BeforeValidator(partial(_network, BUILT_IN_NETWORKS)),
    Field(description=f"auto, mlp, cnn or lstm. {_NETWORK}"),
]
Memoryless = Annotated[
    str,
    BeforeValidator(partial(_network, BUILT_IN_NETWORKS[:-1])),
    Field(description=f"auto, mlp or cnn. {_NETWORK}"),
]


class NetworkSettings(Settings):
    representation = (
        "net_arch", "activation", "network", "frame_stack", "lstm_size", "ordered_integers",
        "nested_images",
    )  # fmt: skip
    inherited = (*representation, "critic_arch", "dueling", "distributional", "n_quantiles")
    unstated: ClassVar[Mapping[str, Any]] = dict.fromkeys(
        ("ordered_integers", "nested_images", "share_features_extractor"), False
    )

    net_arch: Widths = (64, 64)
    activation: Activation = "tanh"
    frame_stack: int = Field(
        1, ge=1, le=64, description="How many of the latest observations it sees"
    )
    normalize_observations: bool | None = Field(
        None, description="By running mean and deviation; by default, unless a module takes a space"
    )
    ordered_integers: bool = Field(
        True, description="Read a whole number as a quantity, as well as a label"
    )
    nested_images: bool = Field(True, description="Find images inside a Dict or Tuple too")

    @classmethod
    def from_policy(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        """A policy file may never name code to import."""
        known = cls.from_stored(stored)
        if known.get("normalize_observations") is False:
            known["ordered_integers"] = False  # A quantity is read only through the normaliser.
        if names_code(str(known.get("network"))):
            known["network"] = _NOT_INHERITED
        return known


class DeepSettings(NetworkSettings):
    network: NetworkName = "auto"
    share_features_extractor: bool | None = Field(
        None, description="One torso for an on-policy actor and critic; by default for images"
    )
    lstm_size: int = Field(64, ge=1, le=4096, description="Cells in the LSTM")
    critic_arch: Widths | None = Field(None, description="The critic's, if not those of net_arch")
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

    @model_validator(mode="before")
    @classmethod
    def _split_net_arch(cls, values: Any) -> Any:
        """Stable-Baselines3 gives the actor's and the critic's layers in one mapping."""
        layers = values.get("net_arch") if isinstance(values, Mapping) else None
        if not isinstance(layers, Mapping):
            return values
        if set(layers) not in ({"pi", "vf"}, {"pi", "qf"}):
            raise ValueError("net_arch as a mapping needs the keys pi and vf, or pi and qf")
        critic = layers["vf" if "vf" in layers else "qf"]
        return {**values, "net_arch": layers["pi"], "critic_arch": critic}

    def learning_rate_at(self, progress: float) -> float:
        return linear_schedule(self.learning_rate, self.learning_rate_final, progress)
