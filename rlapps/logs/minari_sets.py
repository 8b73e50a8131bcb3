"""Minari data sets, read from a folder. Nothing is downloaded, and no environment is made."""

from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from rlapps.agents.learner import require_memory
from rlapps.envs.gym_spaces import from_gymnasium
from rlapps.errors import UserError, require_extra
from rlapps.logs.gathering import Values
from rlapps.logs.sheets import Spaces
from rlapps.spaces import LARGEST, Composite, Discrete, MultiDiscrete, Space, Text
from rlapps.tasks.dataset import Coded, Dataset, Packed

_MOST_NAMED = 128


def is_minari(path: Path) -> bool:
    """Any other folder may hold parts of a Parquet table."""
    facts = (path / "metadata.json", path / "data" / "metadata.json")
    is_set = any(each.is_file() and b"total_episodes" in each.read_bytes() for each in facts)
    return is_set or path.name == "main_data.hdf5" or any(path.glob("**/main_data.hdf5"))


def _flat(space: Space, values: Any) -> Any:
    if isinstance(space, Composite):
        keys = space.keys or range(len(space.parts))
        return np.hstack(
            [_flat(part, values[k]) for part, k in zip(space.parts, keys, strict=True)]
        )
    if isinstance(space, Text):
        return np.array([*map(space.encode, values)])
    rows = np.asarray(values).reshape(len(values), -1)
    return rows - np.array(space.start) if isinstance(space, Discrete | MultiDiscrete) else rows


def _storage(path: Path) -> Any:
    folder = path.parent if path.is_file() else path / "data" if (path / "data").is_dir() else path
    if not (folder / "metadata.json").is_file():
        raise UserError(f"{path} is not a Minari data set: it has no data/metadata.json.")
    require_extra("minari", "minari", "h5py")
    from minari.dataset.minari_storage import MinariStorage

    facts = MinariStorage.read_raw_metadata(folder)
    if not {"observation_space", "action_space"} <= facts.keys():
        # Minari would then make the environment that the file names, which runs code.
        raise UserError(f"{path} does not state its spaces. Save it again with a newer Minari.")
    return MinariStorage.read(folder)


class MinariLog:
    tells_episodes, is_own, unit = True, True, ""

    def __init__(self, path: Path) -> None:
        self.path, self.notes, self.left_out = path, list[str](), dict[str, int]()
        self.personal, self.describing = list[str](), list[str]()
        self.outcomes = dict[str, Values]()
        try:
            storage = _storage(path)
            seen, done = map(from_gymnasium, (storage.observation_space, storage.action_space))
            size = 12 * storage.total_steps * len(seen.columns.sizes)
            require_memory(size, f"The data set {path.name}", "Take a part of it with Minari.")
            episodes = [
                (
                    _flat(seen, e["observations"]),
                    _flat(done, e["actions"]),
                    e["rewards"],
                    e["terminations"][-1],
                )
                for e in storage.get_episodes(range(storage.total_episodes))
                if len(e["rewards"])
            ]
            observed, taken, rewards, self.terminal = zip(*episodes, strict=True)
        except UserError:
            raise
        except (OSError, ValueError, LookupError, AssertionError, NotImplementedError) as error:
            raise UserError(f"Minari cannot read {path}: {error or 'it is damaged'}") from None
        self.own = Spaces(observations=seen, actions=done)
        self.lengths = np.array([*map(len, rewards)])
        if any(len(o) != len(a) + 1 or len(a) != len(r) for o, a, r, _ in episodes):
            raise UserError(f"In {path}, an episode needs one more observation than it has steps.")
        self.observed = np.concatenate(observed)
        self.rewards = np.concatenate(rewards).astype(float)
        # Episodes keep their last observation, so each action is stored in step with it.
        self.taken = np.concatenate([np.vstack([actions, actions[-1:]]) for actions in taken])

        self.order = np.arange(len(self.rewards)) + np.repeat(np.arange(len(rewards)), self.lengths)

    def spaces(self, candidates: bool, without: Collection[str] = ()) -> Spaces:
        return self.own

    def known_before(self) -> dict[str, tuple[Values, bool]]:
        columns = self.own.observations.columns
        named = zip(columns.names, self.observed.T, columns.sizes > 0, strict=True)
        return {
            name: (Values(Coded(values.astype(float))), bool(discrete))
            for name, values, discrete in islice(named, _MOST_NAMED)
        }

    def old_prints(self) -> Sequence[Coded]:
        rewards = np.zeros(len(self.taken))
        rewards[self.order] = self.rewards
        return [Coded(rewards), *map(Coded, self.taken.T)]

    def dataset(self, spaces: Spaces, default_reward: float | None) -> Dataset:
        for kind, rows in (("observations", self.observed), ("actions", self.taken)):
            ours, theirs = getattr(self.own, kind), getattr(spaces, kind)
            sizes = theirs.columns.sizes
            if not np.array_equal(ours.columns.sizes, sizes):
                raise UserError(
                    f"The {kind} of {self.path} are {ours.describe()}, not {theirs.describe()}."
                )
            if not np.where(
                sizes, (rows >= 0) & (rows < sizes), abs(rows.astype(np.float32)) <= LARGEST
            ).all():
                raise UserError(f"{self.path} has {kind} outside their space.")
        if not np.isfinite(self.rewards).all():
            raise UserError(f"{self.path} has a reward that is not finite.")
        lasts, order = self.lengths.cumsum() - 1, self.order
        ends, terminated = np.zeros((2, len(order)), bool)
        ends[lasts], terminated[lasts] = True, self.terminal
        taken = Packed([*map(Coded, self.taken.T)])
        one_step = bool(ends.all())
        return Dataset(
            spaces.observations,
            spaces.actions,
            order.astype(np.int32),
            Packed([*map(Coded, self.observed.T)]),
            taken,
            self.rewards,
            ends=None if one_step else ends,
            terminated=None if one_step else terminated,
            stored_finals=Packed([*map(Coded, self.observed[1:].T)]),
        )
