"""The options of networks/traffic."""

from typing import Literal

from pydantic import Field

from rlapps.api import Settings

HOUR = 3600
LONGEST_MINUTES = 24 * 60
MIN_GREEN_S, MAX_RED_S = 5, 120

KINDS = ("blocked-lane", "surge", "failed-detector")
BLOCKED, SURGE, FAILED = range(len(KINDS))
LASTING_S = (180, 300, 900)
SURGE_FACTOR = 1.5


class Options(Settings):
    demand: float = Field(1.0, gt=0, le=10, description="Multiplies the number of vehicles")
    minutes: int | None = Field(
        None, ge=1, le=LONGEST_MINUTES, description="Of an episode; else the .sumocfg's, or 60"
    )
    min_green_s: int | None = Field(
        None, ge=1, le=120, description="Else 5, or the plan's green if that is shorter"
    )
    max_red_s: int | None = Field(
        None, ge=20, le=HOUR, description="Then a phase is next; else 120, or the plan's longer red"
    )
    phase_order: Literal["any", "plan"] = Field("any", description="plan skips no phase")
    detector_m: float = Field(150, ge=40, le=1000, description="How far back the detectors see")
    disruptions: float = Field(0, ge=0, le=60, description="Of each kind in an hour, on average")
    disruption_kind: Literal["all", "blocked-lane", "surge", "failed-detector"] = "all"
    tuning_hours: float | None = Field(
        None, ge=0, le=100_000, description="Of traffic to tune a baseline on: 600, or 16 in SUMO"
    )
    begin_s: int | None = Field(
        None, ge=0, le=10**7, description="SUMO: else the .sumocfg's, or the first departure"
    )
    jitter_s: int = Field(
        60, ge=0, le=HOUR, description="SUMO: each seed delays each departure by up to this"
    )

    @property
    def probs(self) -> list[float]:
        """That a disruption of each kind starts in a second."""
        return [self.disruptions / HOUR * (self.disruption_kind in ("all", k)) for k in KINDS]
