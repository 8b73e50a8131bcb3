"""Fuzz the parsers: any input must give a proper result or a UserError, in bounded time and memory.

Run it from the project's root, on Linux:
python -m scripts.fuzz --target pomdp --runs 2000 --seed 1

An input depends only on the target, the seed and the run's number. A failing one is saved, and the
exit status is then 1. `--replay FILE` reads one in this process, with its traceback.
"""

import argparse
import json
import multiprocessing
import os
import random
import re
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from rlapps.errors import UserError
from scripts.fuzz_targets import TARGETS, Sample, Target

READ, REFUSED, CRASH, HANG, MEMORY = "read", "refused", "crash", "hang", "memory"
_LONGEST_MESSAGE = 2000


class Caps(NamedTuple):
    """For one input: CPU time, and memory beyond what the process held before."""

    seconds: float = 10.0
    megabytes: int = 512


class Outcome(NamedTuple):
    kind: str
    detail: str = ""


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def outcome_of(target: Target, path: Path) -> Outcome:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            target.read(path)
    except Exception as error:
        # A refusal that only comes once memory has run out would, with no cap, have used it all.
        greedy = next((e for e in _causes(error) if isinstance(e, MemoryError)), None)
        if isinstance(error, UserError) and not greedy and len(str(error)) < _LONGEST_MESSAGE:
            return Outcome(REFUSED, str(error))
        frames = traceback.extract_tb((greedy or error).__traceback__)
        ours = [frame for frame in frames if "-packages" not in frame.filename][-1]
        where = f"{'/'.join(Path(ours.filename).parts[-2:])}:{ours.lineno}"
        return Outcome(MEMORY if greedy else CRASH, f"{where} {greedy or error!r}"[:300])
    return Outcome(READ)


def _serve(target: Target, caps: Caps, pipe: Connection) -> None:
    """In the child: read each path that comes, under the caps or without."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    usual = resource.getrlimit(resource.RLIMIT_DATA)
    while True:
        path, capped = pipe.recv()
        if capped:
            held = int(re.findall(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[0])
            resource.setrlimit(
                resource.RLIMIT_DATA, (held * 2**10 + caps.megabytes * 2**20, usual[1])
            )
            signal.setitimer(signal.ITIMER_PROF, caps.seconds)  # It ends the process, even in C.
        outcome = outcome_of(target, path)
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_DATA, usual)
        pipe.send(tuple(outcome))


class Child:
    """A process that reads inputs. It is replaced when one of them ends it."""

    def __init__(self, target: Target, caps: Caps, folder: Path) -> None:
        self.target, self.caps, self.folder = target, caps, folder
        self.process: Any = None

    def _start(self) -> None:
        context = multiprocessing.get_context(
            "spawn"
        )  # The readers' threads do not survive a fork.
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(self.target, self.caps, theirs))
        self.process.start()
        theirs.close()
        self.warmed: set[str] = set()

    def _ask(self, sample: Sample, capped: bool) -> Outcome:
        path = self.folder / sample.name
        path.write_bytes(sample.contents)
        self.pipe.send((path, capped))
        # Only an input that waits for something gets this far with CPU time left.
        if answered := self.pipe.poll(5 + 10 * self.caps.seconds if capped else None):
            with suppress(EOFError):
                return Outcome(*self.pipe.recv())
        code = self.stop()
        if not answered or code == -signal.SIGPROF:
            return Outcome(HANG, f"{sample.name} took over {self.caps.seconds:g} s")
        return Outcome(CRASH, f"{sample.name} ended the process with status {code}")

    def read(self, sample: Sample, mutant: Sample) -> Outcome:
        """The sound sample comes first, once, so that imports and compiling do not count."""
        if self.process is None:
            self._start()
        if sample.name not in self.warmed:
            if (outcome := self._ask(sample, capped=False)).kind != READ:
                sys.exit(f"Even the sound {sample.name} is not read: {outcome.detail}")
            self.warmed.add(sample.name)
        return self._ask(mutant, capped=True)

    def stop(self) -> int | None:
        process, self.process = self.process, None
        if process is None:
            return None
        process.join(0.2)
        process.kill()
        process.join()
        self.pipe.close()
        return int(process.exitcode)


def inputs(name: str, target: Target, runs: int, seed: int) -> Iterator[tuple[Sample, Sample]]:
    """Each with the sound sample that it was made from."""
    samples = target.samples()
    for run in range(runs):
        rng = random.Random(f"{name} {seed} {run}")
        sample = rng.choice(samples)
        yield sample, Sample(sample.name, target.mutated(sample.contents, rng))


def fuzz(name: str, target: Target, runs: int, seed: int, caps: Caps, out: Path) -> dict[str, Any]:
    counts, failures = Counter[str](), []
    with tempfile.TemporaryDirectory() as folder:
        child = Child(target, caps, Path(folder))
        try:
            for run, (sample, mutant) in enumerate(inputs(name, target, runs, seed)):
                outcome = child.read(sample, mutant)
                counts[outcome.kind] += 1
                if outcome.kind not in (READ, REFUSED):
                    saved = out / f"{name}-{seed}-{run}" / mutant.name
                    saved.parent.mkdir(parents=True, exist_ok=True)
                    saved.write_bytes(mutant.contents)
                    failures.append({"input": str(saved), **outcome._asdict()})
        finally:
            child.stop()
    return {
        "target": name,
        "runs": runs,
        READ: counts[READ],
        REFUSED: counts[REFUSED],
        "failures": failures,
    }


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("--target", action="append", choices=TARGETS, help="May be repeated; by default, all.")
    add("--runs", type=int, default=1000, help="Inputs for each target.")
    add("--seed", type=int, default=0)
    add("--seconds", type=float, default=Caps().seconds, help="CPU time for each input.")
    add("--megabytes", type=int, default=Caps().megabytes, help="Memory for each input.")
    add("--out", type=Path, default=Path("fuzz-failures"), help="Where failing inputs are saved.")
    add("--replay", type=Path, metavar="FILE", help="Read this input with the one --target.")
    add("--json", action="store_true")
    given = parser.parse_args(arguments)
    if given.replay:
        if len(given.target or ()) != 1:
            parser.error("--replay needs one --target")
        TARGETS[given.target[0]].read(given.replay)
        return 0
    caps, results = Caps(given.seconds, given.megabytes), []
    for name in given.target or TARGETS:
        results.append(result := fuzz(name, TARGETS[name], given.runs, given.seed, caps, given.out))
        if not given.json:
            failures = result["failures"]
            print(f"{name}: {result[READ]} read, {result[REFUSED]} refused, {len(failures)} failed")
            for failure in failures:
                print("  {kind}: {detail}\n    {input}".format(**failure))
    if given.json:
        print(json.dumps({"seed": given.seed, "targets": results}))
    return int(any(result["failures"] for result in results))


if __name__ == "__main__":
    sys.exit(main())
