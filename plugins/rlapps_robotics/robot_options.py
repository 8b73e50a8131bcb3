"""The options of the task for a user's own MuJoCo model."""

from typing import Literal

from pydantic import Field

from rlapps_robotics.disturbances import Disturbances


class Options(Disturbances):
    goal: Literal["reach", "forward"] | None = Field(
        None, description="By default reach if a site is given"
    )
    site: str | None = Field(None, description="The site to bring to the target")
    target: tuple[float, float, float] | None = Field(
        None, description="x,y,z in metres; by default a new reachable point each episode"
    )
    tolerance: float = Field(
        0.05, gt=0, description="Ending within so many metres of it is a success"
    )
    body: str | None = Field(
        None, description="The body to move along x; by default the first that can"
    )
    max_tilt: float = Field(
        45, gt=0, le=180, description="Degrees from upright at which it has fallen"
    )
    control_step: float = Field(0.02, gt=0, le=10, description="Seconds between actions")
    max_steps: int | None = Field(
        None, ge=1, le=1_000_000, description="By default 150 to reach, or 1,000"
    )
