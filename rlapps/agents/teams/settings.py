"""The settings of the team agents: those of the agents for one, and whether weights are shared."""

from typing import Annotated, ClassVar

from pydantic import Field

from rlapps.agents.off_policy_settings import DqnSettings
from rlapps.agents.on_policy_settings import PpoSettings
from rlapps.agents.settings import EnvCount, NetworkSettings, Steps
from rlapps.agents.tabular.settings import QLearning, Tabular

Shared = Annotated[bool, Field(description="Members with alike spaces learn one set of weights")]


class TeamPpoSettings(PpoSettings):
    inherited = (*NetworkSettings.inherited, "shared")  # type: ignore[assignment]

    shared: Shared = True
    n_steps: Steps = 32
    # As class variables, these are no longer settings.
    curiosity: ClassVar[float] = 0.0  # type: ignore[misc]
    cost_limit: ClassVar[None] = None  # type: ignore[misc]


class TeamDqnSettings(DqnSettings):
    inherited = (*NetworkSettings.inherited, "shared")  # type: ignore[assignment]

    shared: Shared = True
    n_envs: EnvCount = 4
    curiosity: ClassVar[float] = 0.0  # type: ignore[misc]
    hindsight: ClassVar[bool] = False  # type: ignore[misc]


class TeamQSettings(QLearning):
    inherited = (*Tabular.inherited, "shared")  # type: ignore[assignment]

    shared: Shared = False
    replay_steps: ClassVar[int] = 0  # type: ignore[misc]
    buffer_size: ClassVar[int] = 1  # type: ignore[misc]
