"""The options of power/topology, and the environment's folder that its data names."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from rlapps.api import Settings, UserError


class Options(Settings):
    environment: str = Field(
        "rte_case5_example", description="One that ships with Grid2Op; --data gives any other"
    )
    alarm: float = Field(
        0.95, gt=0, le=2, description="The line loading from which substations are switched"
    )
    max_actions: int = Field(300, ge=2, le=10_000, description="Drawn evenly from the substations")
    max_steps: int | None = Field(None, ge=10, description="Of each scenario; by default all")


def folder_of(config: Path) -> Path:
    if config.name != "config.py":
        raise UserError(f"Give the config.py in the Grid2Op environment's folder, not {config}.")
    return config.parent


def read(options: Options, data: Sequence[Path]) -> list[str]:
    """It only looks at the folder, since opening the environment would run its code."""
    folder = folder_of(data[0])
    if not any(folder.glob("grid.*")):
        raise UserError(f"{folder} has no grid.json, so it is no Grid2Op environment.")
    count = sum(path.is_dir() for path in folder.glob("chronics/*"))
    return [f"The Grid2Op environment has {count:,} scenario(s). Its config.py was not run."]
