"""Video games that are learned from the screen: MinAtar, and the Atari 2600."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, SupportsFloat

import gymnasium
import numpy as np
from pydantic import Field, field_validator

from rlapps.api import Problem, Settings, gym_problem
from rlapps.api.errors import require_extra, unknown

Step = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]

_COLOURS = np.array(
    [
        (0, 0, 0), (0, 114, 178), (240, 228, 66), (120, 120, 120), (213, 94, 0), (0, 158, 115),
        (204, 121, 167), (86, 180, 233), (230, 159, 0), (255, 255, 255), (140, 70, 20),
    ],
    np.uint8,
)  # fmt: skip


def _letters(name: Any) -> Any:
    """One spelling for MsPacman, ms-pacman and Ms. Pac-Man: the letters and digits alone."""
    return re.sub(r"[^a-z0-9]", "", name.lower()) if isinstance(name, str) else name


class MinAtarOptions(Settings):
    game: Literal["asterix", "breakout", "freeway", "seaquest", "space_invaders"] = Field(
        "breakout", description="Which"
    )
    sticky: float = Field(0.1, ge=0, le=1, description="Chance that the last action is repeated")
    max_episode_steps: int = Field(10_000, ge=1, description="Time limit")

    @field_validator("game", mode="before")
    @classmethod
    def _any_spelling(cls, name: Any) -> Any:
        return "space_invaders" if _letters(name) == "spaceinvaders" else _letters(name)


class AtariOptions(Settings):
    game: str = Field("breakout", description="Its name, such as ms_pacman, pong or seaquest")
    sticky: float = Field(0.25, ge=0, le=1, description="Chance that the last action is repeated")
    max_episode_steps: int = Field(27_000, ge=1, description="Time limit, in steps of 4 frames")


class MinAtar(gymnasium.Env[Any, Any]):
    """Young and Tian (2019), with the minimal set of actions, and difficulty that rises."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, options: MinAtarOptions, render_mode: str | None = None) -> None:
        from minatar import Environment

        self.game, self.render_mode = Environment(options.game, options.sticky), render_mode
        self.actions = self.game.minimal_action_set()
        self.action_space = gymnasium.spaces.Discrete(len(self.actions))
        self.observation_space = gymnasium.spaces.Box(0, 1, self.game.state_shape(), np.uint8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        # With Gymnasium's generator as its own, a resumed run can play an open episode again.
        self.game.random = self.game.env.random = np.random.RandomState(
            self.np_random.bit_generator
        )
        self.game.reset()
        self.game.last_action = 0  # MinAtar would carry it over from the episode before.
        return self.game.state().view(np.uint8), {}

    def step(self, action: Any) -> Step:
        reward, ended = self.game.act(self.actions[action])
        return self.game.state().view(np.uint8), reward, ended, False, {}

    def render(self) -> Any:
        state = self.game.state()
        tops = (state * np.arange(1, state.shape[2] + 1)).max(axis=2)
        return _COLOURS[tops].repeat(32, axis=0).repeat(32, axis=1)


def minatar(options: MinAtarOptions, data: Sequence[Path]) -> Problem:
    require_extra("games", "minatar")
    make = partial(MinAtar, options)
    return gym_problem(make, options.max_episode_steps, partial(make, "rgb_array"))


class _ClippedRewards(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Learning sees a reward's sign. The score counts the game's own points."""

    def step(self, action: Any) -> Step:
        screen, points, ended, cut, _ = self.env.step(action)
        return screen, np.sign(float(points)), ended, cut, {"points": float(points)}


def _atari(game: str, sticky: float, render_mode: str | None = None) -> gymnasium.Env[Any, Any]:
    """The preprocessing of Mnih et al. (2015), with the sticky actions of Machado et al. (2018)."""
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    env = ale_py.AtariEnv(
        game,
        obs_type="grayscale",
        frameskip=1,
        repeat_action_probability=sticky,
        render_mode=render_mode,
    )
    return _ClippedRewards(gymnasium.wrappers.AtariPreprocessing(env))


def atari(options: AtariOptions, data: Sequence[Path]) -> Problem:
    require_extra("games", "ale_py", "cv2")
    from ale_py import roms

    games = {_letters(game): game for game in roms.get_all_rom_ids()}
    if _letters(options.game) not in games:
        raise unknown("Atari game", options.game, games.values())
    make = partial(_atari, games[_letters(options.game)], options.sticky)
    drawing = partial(make, "rgb_array")
    return gym_problem(make, options.max_episode_steps, drawing, measures=("points",))
