"""Telling the user's callback, and TensorBoard, of each validation."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rlapps.errors import require_extra
from rlapps.training.race import Course
from rlapps.training.runner import Point, Runner

# Stable-Baselines3's, so that its runs and ours share their charts.
_TAGS = {
    "validation": "eval/mean_reward",
    "episode_return": "rollout/ep_rew_mean",
    "episode_length": "rollout/ep_len_mean",
}


@dataclass
class TrainProgress:
    """What a `callback` gets after each validation."""

    run: str
    agent: str  # In a race, the entrant that was validated.
    steps: int  # In all.
    seconds: float  # Of training, in all.
    fraction: float  # Of the budget that is used.
    score: float  # On this validation.
    best_score: float
    metrics: Mapping[str, float]  # The learner's, and validation/NAME for each that was asked for.
    stopped: bool = field(default=False, init=False)

    def stop(self) -> None:
        """End the run here. Its best policy is scored and registered as usual."""
        self.stopped = True


# To stop the run, it calls `stop` or returns False.
Callback = Callable[[TrainProgress], object]


def goes_on(callback: Callback, progress: TrainProgress) -> bool:
    answer = callback(progress)
    return not (progress.stopped or (isinstance(answer, bool | np.bool_) and not answer))


def require_tensorboard(folder: Path) -> None:
    require_extra("tensorboard", "tensorboardX")
    folder.mkdir(parents=True, exist_ok=True)


class Listeners:
    def __init__(self, course: Course, run: str, callback: Callback | None) -> None:
        self.course, self.run, self.callback = course, run, callback
        self._told = Counter({label: len(each.standing.curve) for label, each in course.curves()})
        self._writers: dict[str, Any] = {}

    def _news(self) -> Iterator[tuple[str, Runner, Point]]:
        for label, runner in self.course.curves():
            for point in runner.standing.curve[self._told[label] :]:
                self._told[label] += 1
                yield label, runner, point

    def tell(self) -> None:
        course = self.course
        for label, runner, point in self._news():
            if course.plan.tensorboard:
                self._write(Path(course.plan.tensorboard), label, point)
            if self.callback:
                seconds = sum(each.standing.train_seconds for _, each in course.curves())
                best = (course.standing.best or runner.standing.best or point).metrics["validation"]
                scores = point.metrics["validation"], best, dict(point.metrics)
                progress = TrainProgress(
                    self.run, label, course.steps, seconds, course.share_done, *scores
                )
                if not goes_on(self.callback, progress) and not course.finished:
                    course.finish()

    def _write(self, folder: Path, label: str, point: Point) -> None:
        from tensorboardX import SummaryWriter

        if label not in self._writers:
            own = folder / f"{self.course.plan.name}-{self.run[:8]}" / re.sub(r"\W+", "-", label)
            self._writers[label] = SummaryWriter(str(own))
        for name, value in point.metrics.items():
            tag = name.replace("validation/", "eval/") if "/" in name else f"train/{name}"
            self._writers[label].add_scalar(_TAGS.get(name, tag), value, point.steps, point.time)
        self._writers[label].flush()

    def close(self) -> None:
        for writer in self._writers.values():
            writer.close()
