"""One episode as an animated GIF, with no screen needed."""

from contextlib import closing
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rlapps.compiled.rng import seeds
from rlapps.errors import UserError
from rlapps.files import replacing
from rlapps.policy.runtime import Policy
from rlapps.tasks.presentation import Grid, Presentation
from rlapps.tasks.problem import Problem
from rlapps.tasks.scoring import TEST

MOST_PICTURES, _MOST_PER_SECOND, _GRID_STEPS_PER_SECOND = 500, 25, 5
_COLOURS = {"": (240, 240, 240), "S": (190, 215, 250), "G": (90, 190, 110), "?": (240, 200, 80)}


def _grid_picture(grid: Grid, state: int) -> NDArray[np.uint8]:
    cells = np.where(grid.states[..., None] < 0, 60, _COLOURS[""])
    for marked, letter in grid.marks.items():
        cells[grid.states == marked] = _COLOURS.get(letter, (140, 110, 90))
    cells[grid.states == state] = (220, 40, 60)
    zoom = max(1, 480 // max(grid.states.shape))
    return cells.astype(np.uint8).repeat(zoom, axis=0).repeat(zoom, axis=1)


def require_renderable(task: str, problem: Presentation, path: Path) -> None:
    if path.suffix.lower() != ".gif":
        raise UserError("The video's name must end in .gif.")
    if not (problem.renderer or problem.grid):
        raise UserError(f"{task} cannot draw itself, so there is no video of it.")


def record_video(problem: Problem, policy: Policy, seed: int, path: Path) -> None:
    """The first test episode, in real time, up to MOST_PICTURES."""
    renderer, grid = problem.renderer, problem.grid
    rate = renderer.steps_per_second if renderer else _GRID_STEPS_PER_SECOND
    stride, pictures = int(np.ceil(rate / _MOST_PER_SECOND)), []
    rng = np.random.default_rng(seed) if policy.manifest.explores else None
    with closing(renderer.make_env(problem, 1, 0) if renderer else problem.env(1)) as env:
        frame, states = env.reset(seeds(1, TEST, seed)), policy.initial_states(1)
        for step in range(MOST_PICTURES * stride):
            if step % stride == 0:
                drawn = (
                    _grid_picture(grid, int(frame.observations[0, 0])) if grid else env.picture()
                )
                pictures.append(Image.fromarray(drawn).quantize(method=Image.Quantize.FASTOCTREE))
            masks = policy.legal(frame.observations, frame.masks if problem.masked else None)
            actions, _, states = policy.decide(frame.observations, masks, states, rng)
            if env.step(actions).terminated[0] or frame.truncated[0]:
                break
    with replacing(path) as draft:
        pictures[0].save(
            draft,
            "GIF",
            save_all=True,
            append_images=pictures[1:],
            duration=1000 * stride / rate,
            loop=0,
        )
