"""A plugin whose best setting is known, and whose agent goes wrong on request.

A policy is the position of a dial. Its cost is the squared distance from a target, plus noise that
all policies share. Training moves the dial from -1 to the setting `x`, give or take the seed's luck.
"""

import os
import signal
import time
from pathlib import Path

import numpy as np

from rlapps import api


class Options(api.Settings):
    test_target: float | None = None  # By default the same as on validation.
    heating: float = 0.0
    label: str = ""
    witness: str = ""  # A folder in which processes say what they do.


class Settings(api.Settings):
    x: float = 0.2
    luck: float = 0.01
    clicks: int = 1
    pause: float | None = 1.0
    faults: dict[int, str] = {}  # noqa: RUF012 (By seed.)


def dial(problem, x):
    return api.table_policy(problem, np.array([[x, 0.0]]))


def problem(options, data):
    target = float(data[0].read_text()) if data else 0.7
    if options.witness:
        Path(options.witness, f"built-{os.getpid()}-{time.time()}").write_text(
            " ".join(map(str, data))
        )

    def judge(policy, sample):
        x, aim = policy.arrays_of("table")["values"].ravel()[0], target
        if sample.stream == api.TEST and options.test_target is not None:
            aim = options.test_target
        noise = np.random.default_rng(sample[:2]).normal(0, 0.01, sample.episodes)
        return api.measurement((x - aim) ** 2 + noise, {"heat": x * options.heating})

    spaces = api.Discrete(n=1), api.Discrete(n=2)
    return api.Problem(
        *spaces, None, 1, offers={"a dial": options}, judge=judge, notes=(options.label,)
    )


def centre(problem):
    return dial(problem, 0.0)


@api.kernel
def double(x):
    return 2 * x


class Turner:
    def __init__(self, job, settings):
        self.job, self.steps, self.fault = job, 0, settings.faults.get(job.seed)
        self.goal = settings.x + np.random.default_rng(job.seed).normal(0, settings.luck)

    def advance(self, steps):
        self.steps += steps
        if self.fault and 2 * self.steps >= self.job.steps:
            getattr(self, self.fault)()
        return api.Progress(self.steps, {})

    def error(self):
        raise KeyError("knob")

    def diverge(self):
        raise api.DivergedError("the dial spun off")

    def crash(self):
        os.kill(os.getpid(), signal.SIGKILL)

    def compile(self):
        """At the same moment as another process."""
        folder = Path(self.job.problem.offers["a dial"].witness)
        (folder / f"ready-{os.getpid()}").touch()
        while len([*folder.glob("ready-*")]) < 2:
            time.sleep(0.01)
        api.compiled(double)(1.0)
        misses = api.compiled(double).stats.cache_misses
        (folder / f"compiled-{os.getpid()}").write_text(str(len(misses)))

    def wait(self):
        """Until the file `open` appears."""
        folder = Path(self.job.problem.offers["a dial"].witness)
        if not (folder / "open").exists():
            (folder / f"waiting-{os.getpid()}").touch()
        while not (folder / "open").exists():
            time.sleep(0.05)

    def policy(self):
        share = min(4 * self.steps / self.job.steps, 1)
        return dial(self.job.problem, -1 + share * (self.goal + 1))

    def state(self):
        return {"steps": np.array([self.steps])}

    def restore(self, state, restarted):
        self.steps = int(state["steps"][0])


RLAPPS_API = 2


@api.hookimpl
def rlapps_tasks():
    return [
        api.Task(
            "toy/dial",
            "Set a dial",
            problem,
            api.Tuning("turner", {"turner": api.Recipe(settings={"x": 0.3})}),
            (api.Baseline("centre", "Leave it alone", centre),),
            api.Score("cost", "EUR", higher_is_better=False),
            Options,
            api.DataFiles("the target"),
            (api.Limit("heat", at_most=1),),
            episodes=40,
            notice="Not for real dials.",
        )
    ]


@api.hookimpl
def rlapps_agents():
    shared = {"needs": ("a dial",), "handles": ("no simulator",), "improves_steadily": True}
    ranges = {"x": api.Range(0.0, 1.0)}
    return [
        api.Agent(id, "Turns it", Turner, 40, Settings, ranges=ranges, **shared)
        for id in ("turner", "left-turner")
    ]


def install(folder, version="1.0"):
    """Make `folder` one that, on the path, has this plugin installed."""
    info = folder / f"rlapps_dial-{version}.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: rlapps-dial\nVersion: {version}\n"
    )
    (info / "entry_points.txt").write_text(f"[rlapps]\ndial = {__name__}\n")
    return folder
