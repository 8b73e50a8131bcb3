"""A small made-up log, on which `rlapps plugin check` tries the agents that learn from logs."""

from pathlib import Path

import numpy as np

_EPISODES, _CELLS = 200, 4


def random_walks(folder: Path) -> list[Path]:
    """Walks along a row of cells. Each step costs 1, and leaving on the right pays 10."""
    rng, lines = np.random.default_rng(0), ["episode,state,action,propensity,reward,terminated"]
    for episode in range(_EPISODES):
        cell = 1
        while 0 <= cell < _CELLS:
            action = int(rng.integers(2))
            following = cell + 2 * action - 1
            reward, ended = 10 * (following == _CELLS) - 1, following in (-1, _CELLS)
            lines.append(f"{episode},{cell},{action},0.5,{reward},{ended}")
            cell = following
    (path := folder / "walks.csv").write_text("\n".join(lines) + "\n")
    return [path]
