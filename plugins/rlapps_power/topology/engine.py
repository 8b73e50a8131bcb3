"""Grid2Op on lightsim2grid. Environments open from a path alone, so nothing is ever downloaded."""

import warnings
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from rlapps.api import Floats, UserError
from rlapps.api.errors import require_extra, unknown
from rlapps_power.topology.operations import ATTRIBUTES, FATAL

FETCH = (
    "For another, run grid2op.make(NAME) once in Python to download it, and give its config.py "
    "with --data."
)


class Scenario(NamedTuple):
    number: int
    first: int
    steps: int


def shipped_folder(name: str) -> Path:
    require_extra("grid", "grid2op", "lightsim2grid")
    import grid2op

    folders = (Path(grid2op.__file__).parent / "data").iterdir()
    shipped = {
        f.name: f for f in folders if (f / "chronics").is_dir() or (f / ".multimix").exists()
    }
    if name not in shipped:
        raise unknown("Grid2Op environment", name, shipped, FETCH)
    mixes = sorted(path.parent for path in shipped[name].glob("*/config.py"))
    return mixes[0] if mixes else shipped[name]


@cache
def opened(folder: Path) -> Any:
    """The environment to copy. Opening it runs the folder's config.py."""
    require_extra("grid", "grid2op", "lightsim2grid")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import grid2op
        from lightsim2grid import LightSimBackend

        try:
            return grid2op.make(
                str(folder.resolve(strict=True)),
                backend=LightSimBackend(),
                action_class=grid2op.Action.PlayableAction,
                reward_class=grid2op.Reward.ConstantReward,
            )
        except Exception as error:
            raise UserError(
                f"Grid2Op cannot open {folder}: {type(error).__name__}: {error}"
            ) from error


def row_of(observation: Any) -> Floats:
    row = np.concatenate([getattr(observation, name) for name in ATTRIBUTES], dtype=np.float64)
    return np.nan_to_num(row, copy=False)


class Grid(gymnasium.Env[Floats, Any]):
    """A seed picks one of the scenarios. The reward is for each step survived, more with slack."""

    def __init__(self, folder: Path, scenarios: list[Scenario]) -> None:
        self.env, self.scenarios = opened(folder).copy(), scenarios
        self.seen, self._nothing = self.env.get_obs(), self.env.action_space()
        self.observation_space = gymnasium.spaces.Box(
            -np.inf, np.inf, row_of(self.seen).shape, np.float64
        )
        self.action_space = gymnasium.spaces.Box(0, 2, (self.env.dim_topo,), np.int64)

    def begin(self, scenario: Scenario, seed: int) -> Floats | None:
        """None if the grid has no solution at that moment."""
        from grid2op.Exceptions import Grid2OpException

        options = {"time serie id": scenario.number, "max step": scenario.steps}
        try:
            late = {"init ts": scenario.first} if scenario.first else {}
            self.seen = self.env.reset(seed=seed, options=options | late)
        except Grid2OpException:
            return None
        return None if self.env.done else row_of(self.seen)

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        for number in self.np_random.permutation(len(self.scenarios)):
            row = self.begin(self.scenarios[number], int(self.np_random.integers(2**31)))
            if row is not None:
                return row, {}
        raise UserError("Grid2Op cannot start any of the training scenarios.")

    def _action(self, buses: Floats) -> Any:
        return (
            self.env.action_space({"set_bus": buses.astype(int)}) if buses.any() else self._nothing
        )

    def step(self, action: Floats) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        self.seen, _, done, _ = self.env.step(self._action(action))
        failed = bool(done and not self.seen.line_status.any())
        reward = 0.0 if failed else 1 - min(float(self.seen.rho.max()), FATAL) ** 2 / 8
        return row_of(self.seen), reward, failed, bool(done) and not failed, {}

    def foreseen(self, action: Floats) -> float:
        """The highest loading after an action, by Grid2Op's own forecast of the next step."""
        from grid2op.Exceptions import NoForecastAvailable

        try:
            after, _, done, _ = self.seen.simulate(self._action(action))
        except NoForecastAvailable:
            raise UserError("This environment has no forecasts, which the search needs.") from None
        return FATAL if done else min(float(after.rho.max()), FATAL)

    def close(self) -> None:
        self.env.close()
