"""Checks of a task's simulator: its values, masks, seeds and checkpoints."""

from collections.abc import Callable
from contextlib import closing
from itertools import count

from rlapps.authoring.findings import FaultError, SkipError, Subject
from rlapps.authoring.seeding import seeds_matter, unrepeatable
from rlapps.authoring.traces import (
    Trace,
    aimless,
    difference,
    difference_anew,
    new_seeds,
    record,
    stored,
)
from rlapps.envs.env import Env
from rlapps.envs.gym_env import Gym
from rlapps.tasks.problem import Problem

_GYM_MEND = (
    "An open episode is restored by playing it again from the state of self.np_random. So draw "
    "only from that, and let reset set everything else, with nothing kept from earlier episodes."
)
_COMPILED_MEND = (
    "Keep all that changes in a kernel's `state`, and nothing in its `parameters`. An Env of your "
    "own must return it all from state(), generators included, and take it back in restore()."
)


def _repeats(env: Env, trace: Trace) -> bool:
    env.reset(trace.seeds)
    if how := difference(env, trace, 0, trace.checkpoint_step):
        raise unrepeatable(how)
    return True


def _check_checkpoint(trace: Trace, rebuilt: Callable[[], Problem]) -> None:
    """As a resumed run does it: in a new environment, of a problem that was built anew."""
    problem, step, end = rebuilt(), trace.checkpoint_step, len(trace.actions)
    gym = isinstance(problem.make_env, Gym)
    with closing(problem.env(len(trace.seeds))) as env:
        env.reset(trace.seeds)
        if env.restore(stored(trace.checkpoint)):
            how = difference(env, trace, step, end)
        elif gym:
            how = "other episodes, so they would restart"
        else:
            raise SkipError("It says that it cannot be restored, so a resumed run will differ.")
    if not how:
        return
    if anyway := difference_anew(problem, trace, trace.seeds, end):
        raise unrepeatable(anyway)
    raise FaultError(
        f"Restored from a checkpoint at step {step}, the environment gave {how}.",
        _GYM_MEND if gym else _COMPILED_MEND,
    )


def check_environment(
    subject: Subject, problem: Problem, rebuilt: Callable[[], Problem], steps: int, bounded: bool
) -> Trace | None:
    """It gives what random actions did, unless they could not be played."""
    # A prime, so that it falls inside an episode of almost any fixed length.
    middle = next(n for n in count(steps * 3 // 7) if all(n % d for d in range(2, n)))
    starts = new_seeds(problem, steps)

    def played() -> tuple[Trace, bool | None]:
        with closing(problem.env(len(starts))) as env:
            policy = aimless(problem)
            trace = record(env, policy, starts, steps, bounded=bounded, checkpoint_step=middle)
            return trace, subject.run("seeds", _repeats, env, trace)

    if not (result := subject.run("episodes", played)):
        return None
    trace, repeats = result
    subject.passed("spaces")
    if problem.masked:
        subject.passed("masks")
    if (varies := repeats and subject.run("seeds", seeds_matter, trace)) is None:
        subject.skip("checkpoint", "It can be checked once seeds decide the episodes.")
        return trace
    if not varies:
        subject.passed("seeds", "No seed changes an episode, so it is taken to be deterministic.")
    subject.run("checkpoint", _check_checkpoint, trace, rebuilt)
    return trace
