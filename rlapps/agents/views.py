"""Training behind the feature and finishing operations that the policy will carry."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlapps.compiled.jit import compiled
from rlapps.policy.assembly import Stage, assemble, random_policy
from rlapps.policy.runtime import Policy
from rlapps.problems.env import Env, book_these
from rlapps.problems.problem import MakeEnv, Problem, View
from rlapps.problems.spaces import Booleans, Space
from rlapps.problems.state import State, copy_into, nested, part

# What `assemble` copies from a problem into its policies.
_CARRIED = ("guards", "opening", "example", "facts", "reward_window_seconds", "default_reward")


def with_view(
    problem: Problem,
    *,
    before: Sequence[Stage] = (),
    features: Space | None = None,
    choices: Space | None = None,
    after: Sequence[Stage] = (),
    make_env: MakeEnv | None = None,
) -> Problem:
    """`problem`, of which learners see only the `features`, and pick only among the `choices`.

    The stages are those of `assemble`. Training runs them, and the problem's guards, around its
    simulator, unless `make_env` gives a faster one that compiles the same formulas. A second view
    goes inside the first: it sees that one's features, and its actions are that one's choices.
    """

    def view_of(whole: Problem) -> View:
        seen = whole.view.problem if whole.view else whole
        own = partial(_enclosed, seen, before=before, choices=choices, after=after)
        inner = replace(
            seen,
            observations=features or seen.observations,
            actions=choices or seen.actions,
            make_env=make_env or (seen.make_env and partial(ViewEnv, seen, own)),
            guards=(),
            model=None,
            film=None,
            view=None,
        )

        def enclose(policy: Policy) -> Policy:
            return whole.view.enclose(own(policy)) if whole.view else own(policy)

        def follow(view: View, now: Problem) -> View:
            carried = {name: getattr(now, name) for name in _CARRIED}
            if all(value is getattr(whole, name) for name, value in carried.items()):
                return view
            anew = view_of(replace(whole, **carried))
            return replace(anew, problem=replace(view.problem, make_env=anew.problem.make_env))

        return View(inner, enclose, follow)

    return replace(problem, view=view_of(problem))


def _enclosed(
    whole: Problem,
    policy: Policy,
    before: Sequence[Stage],
    choices: Space | None,
    after: Sequence[Stage],
) -> Policy:
    """The policy's own finishing stages come first, and still read what they did."""
    manifest, depth = policy.manifest, len(before)
    stages = [Stage(call, policy.arrays_at(i)) for i, call in enumerate(manifest.calls)]
    count = len(manifest.operations)
    return assemble(
        whole,
        stages[:count],
        manifest.head,
        mixed=manifest.explores,
        before=before,
        choices=manifest.choices or choices,
        after=[*stages[count:], *after],
        options=manifest.options,
        trade_off=manifest.trade_off,
        reads=[(depth + seen, depth + derived) for seen, derived in manifest.reads],
    )


class ViewEnv(Env):
    """The real simulator, behind the operations of a policy whose own scores go unused."""

    def __init__(
        self,
        whole: Problem,
        enclose: Callable[[Policy], Policy],
        problem: Problem,
        copies: int,
        steps: int,
    ) -> None:
        super().__init__(problem, copies)
        self.real, self.shell = whole.env(copies, steps), enclose(random_policy(problem))
        self.start = self.shell.first_state
        self.memories = np.tile(self.start, (copies, 1))
        self._masked = problem.masked

    def _look(self, copies: Any) -> None:
        real, frame = self.real.frame, self.frame
        seen, memories = self.shell.features(real.observations[copies], self.memories[copies])
        frame.observations[copies], self.memories[copies] = seen, memories
        if self._masked:
            frame.masks[copies] = real.masks[copies]

    def _reset(self, seeds: NDArray[np.uint64]) -> None:
        self.real.reset(seeds)
        self.memories[:] = self.start
        self._look(slice(None))

    def _step(self, active: Booleans) -> bool:
        real, frame = self.real.frame, self.frame
        live = slice(None) if active.all() else active
        memories, actions = self.memories[live], real.actions
        actions[live] = self.shell.commit(
            frame.actions[live], real.observations[live], frame.observations[live], memories
        )
        self.memories[live] = memories
        self.real.step(actions, active)
        for name in ("rewards", "measures", "terminated", "truncated"):
            getattr(frame, name)[live] = getattr(real, name)[live]
        if (ended := active & (real.terminated | real.truncated)).any():
            last = self.shell.features(real.final_observations[ended], self.memories[ended])[0]
            frame.final_observations[ended], self.memories[ended] = last, self.start
            if self._masked:
                frame.final_masks[ended] = real.final_masks[ended]
        if active.any():
            self._look(live)
        return bool(compiled(book_these)(frame, self.ledger, np.flatnonzero(active)))

    def picture(self) -> NDArray[np.uint8]:
        return self.real.picture()

    def state(self) -> State:
        return super().state() | {"memories": self.memories} | nested("real", self.real.state())

    def restore(self, state: State) -> bool:
        # Nothing reads the last step's measures again, and a task may have gained some since.
        state = state | {"measures": self.frame.measures, "real/measures": self.real.frame.measures}
        copy_into(super().state() | {"memories": self.memories}, state)
        if not (exact := self.real.restore(part("real", state))):
            self.ledger.lengths[:], self.ledger.returns[:], self.memories[:] = 0, 0.0, self.start
            self._look(slice(None))
        return exact

    def close(self) -> None:
        self.real.close()
