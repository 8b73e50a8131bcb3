"""The settings of the agents for games."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from rlapps.agents.settings import Widths
from rlapps.plugin.settings import Settings
from rlapps.policy.manifest import RequestOption

MAX_SIMULATIONS, MAX_LOOKAHEAD = 1_000_000, 8

Simulations = Annotated[
    int, Field(ge=1, le=MAX_SIMULATIONS, description="For each move that the policy makes")
]
Lookahead = Annotated[int, Field(ge=0, le=MAX_LOOKAHEAD)]
Games = Annotated[int, Field(ge=1, le=16_384, description="Games played side by side")]
RandomPlies = Annotated[
    int, Field(ge=0, le=1000, description="Training games open with up to so many random moves")
]


class TdSettings(Settings):
    inherited = ("network", "hidden", "units_per_region", "margins")

    network: Literal["mlp", "structured", "n-tuples"] = Field(
        "mlp", description="The last two look at the board's lines and regions"
    )
    hidden: int = Field(128, ge=1, le=16_384, description="Hidden units of the mlp")
    units_per_region: int = Field(4, ge=1, le=256, description="Of the structured network")
    opponent: Literal["self", "fixed"] = Field("self", description="fixed is the task's opponent")
    margins: bool = Field(False, description="Learn by how much games are won, as in discs")
    td_lambda: float = Field(0.7, ge=0, le=1, description="How far targets look along the game")
    learning_rate: float = Field(0.02, gt=0, description="The step size")
    learning_rate_final: float | None = Field(
        None, gt=0, description="Anneal it geometrically to this; by default a twentieth"
    )
    epsilon: float = Field(0.1, ge=0, le=1, description="Probability of a random move in training")
    style_noise: float = Field(
        0.0, ge=0, description="In each training game, one side values each kind of piece at random"
    )
    random_plies: RandomPlies = 0
    n_games: Games = 128
    lookahead: Lookahead = Field(0, description="Moves that the policy searches beyond its own")
    max_lookahead: Lookahead = Field(2, description="The most that a request may ask for")
    training_lookahead: Lookahead = Field(0, description="The same search, in training")
    td_leaf: bool = Field(False, description="Learn at the end of that search's best line")

    @model_validator(mode="after")
    def _leaves_need_a_search(self) -> Self:
        if self.td_leaf and not self.training_lookahead:
            raise ValueError("td_leaf needs a training_lookahead of 1 or more")
        return self

    def learning_rate_at(self, progress: float) -> float:
        fall = (self.learning_rate_final or self.learning_rate / 20) / self.learning_rate
        return float(self.learning_rate * fall ** min(progress, 1))

    def request_options(self) -> dict[str, RequestOption]:
        cap, about = max(self.lookahead, self.max_lookahead), "Moves searched beyond its own"
        option = RequestOption(default=self.lookahead, low=0, high=cap, description=about)
        return {"lookahead": option}


class SearchSettings(Settings):
    simulations: Simulations = 1000
    max_simulations: Simulations = Field(10_000, description="The most that a request may ask for")

    def request_options(self) -> dict[str, RequestOption]:
        cap, about = max(self.simulations, self.max_simulations), "The search's budget"
        option = RequestOption(default=self.simulations, low=1, high=cap, description=about)
        return {"simulations": option}


class MctsSettings(SearchSettings):
    exploration: float = Field(1.4, ge=0, description="UCT's constant, for outcomes of -1 to 1")


class AlphaZeroSettings(SearchSettings):
    inherited = ("net_arch", "blocks", "filters")

    simulations: Simulations = 200
    training_simulations: int = Field(32, ge=2, le=10_000, description="For a move in self-play")
    considered: int = Field(16, ge=2, le=256, description="Moves among which those are shared")
    value_scale: float = Field(0.15, gt=0, description="How far values move the policy's target")
    exploration: float = Field(2.0, ge=0, description="PUCT's constant, for outcomes of -1 to 1")
    td_lambda: float = Field(
        0.8, ge=0, le=1, description="1 learns values from outcomes, and less from later searches"
    )
    random_plies: RandomPlies = 4
    n_games: Games = 256
    net_arch: Widths = (256, 128)
    blocks: int = Field(0, ge=0, le=40, description="Residual convolutional blocks before those")
    filters: int = Field(32, ge=1, le=512, description="In each of their layers")
    learning_rate: float = Field(2e-3, gt=0, description="Adam's step size, annealed to 0")
    batch_size: int = Field(256, ge=2, le=65_536, description="Positions in a minibatch")
    replays: float = Field(6.0, gt=0, le=1000, description="How often a position is learned from")
    buffer_size: int = Field(200_000, ge=1, description="The most positions kept")
