"""The settings of the hierarchical agents."""

from typing import Annotated, Literal

from pydantic import Field

from rlapps.agents.settings import Gamma
from rlapps.plugin.settings import Settings

Rate = Annotated[float, Field(gt=0, le=1, description="Step size")]
Epsilon = Annotated[float, Field(ge=0, le=1, description="Probability of an exploring choice")]
FinalEpsilon = Annotated[float | None, Field(ge=0, le=1, description="Anneal epsilon to this")]


class HierarchySettings(Settings):
    gamma: Gamma = None
    learning_rate: Rate = 0.25
    learning_rate_final: float | None = Field(
        None, ge=0, le=1, description="Anneal it linearly to this, over the budget"
    )
    epsilon: Epsilon = 0.1
    epsilon_final: FinalEpsilon = None
    exploration_fraction: float = Field(
        0.8, gt=0, le=1, description="Share of the budget over which epsilon is annealed"
    )


class SubtaskSettings(HierarchySettings):
    initial_value: float = Field(0.0, description="Start values. High ones make it explore")


class OptionsSettings(SubtaskSettings):
    inherited = ("primitives",)

    learning: Literal["intra-option", "smdp"] = Field(
        "intra-option",
        description="Update every option that would have taken each step, or only one that ends",
    )
    primitives: bool = Field(
        True,
        description="Any action may be taken between options, not only those of other subtasks",
    )


class MaxqSettings(SubtaskSettings):
    all_states: bool = Field(
        True, description="Update every state that a child passed through, not only its first"
    )


class HqSettings(HierarchySettings):
    inherited = ("subagents",)

    subagents: int = Field(8, ge=1, le=64, description="Memoryless policies in the chain")
    learning_rate: Rate = 0.002
    trace_decay: float = Field(0.92, ge=0, le=1, description="Lambda of the returns")
    epsilon: Epsilon = 0.8
    epsilon_final: FinalEpsilon = 0.3
    temperature: float = Field(
        0.3, gt=0, description="Of the softmax that exploring actions come from, in typical rewards"
    )
    subgoal_learning_rate: float = Field(0.04, gt=0, le=1, description="Step size of the subgoals")
    subgoal_epsilon: float = Field(
        0.05,
        ge=0,
        le=1,
        description="Probability that a subagent takes a random subgoal for an episode",
    )
    restart_steps: int | None = Field(
        None, ge=1, description="Start afresh after so many steps; the run keeps its best policy"
    )
