"""Training behind the feature and finishing operations that the policy will carry."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from rlapps.compiled.jit import compiled
from rlapps.envs.env import Env, MakeEnv, env_of, record_steps
from rlapps.envs.state import State, copy_into, nested, part
from rlapps.errors import UserError
from rlapps.policy.assembly import assemble, random_policy
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import PolicySpec, Stage
from rlapps.spaces import Booleans, Space

Spec = TypeVar("Spec", bound=PolicySpec)


@dataclass(frozen=True, eq=False)
class View:
    """What lies between a learner and a problem. `with_view` describes the first five fields."""

    before: tuple[Stage, ...] = ()
    features: Space | None = None
    choices: Space | None = None
    after: tuple[Stage, ...] = ()
    make_env: MakeEnv | None = None
    # Stages that score together with the learner's own, as a game's rules and its player do.
    first: tuple[Stage, ...] = ()
    last: tuple[Stage, ...] = ()
    masked: bool = False  # Its choices have a mask, though the problem's actions have none.
    no_memory: str = ""  # Why a learner may have none.


def behind(outer: Spec, view: View) -> Spec:
    """The spec that a learner gets. Its environment keeps to the guards of the `outer` one."""
    return replace(
        outer,
        observations=view.features or outer.observations,
        actions=view.choices or outer.actions,
        make_env=view.make_env or (outer.make_env and partial(ViewEnv, outer, view)),
        masked=outer.masked or view.masked,
        guards=(),
        model=None,
    )


def enclosed(outer: PolicySpec, view: View, policy: Policy) -> Policy:
    """The one way back. The policy's own finishing stages come first, and the guards last."""
    if view.no_memory and policy.slots:
        raise UserError(view.no_memory)
    manifest, depth = policy.manifest, len(view.before)
    stages = [Stage(call, policy.arrays_at(i)) for i, call in enumerate(manifest.calls)]
    count = len(manifest.operations)
    return assemble(
        outer,
        [*view.first, *stages[:count], *view.last],
        manifest.head,
        mixed=manifest.explores,
        before=view.before,
        choices=manifest.choices or view.choices,
        after=[*stages[count:], *view.after],
        options=manifest.options,
        trade_off=manifest.trade_off,
        reads=[(depth + seen, depth + derived) for seen, derived in manifest.reads],
    )


class ViewEnv(Env):
    """The real simulator, behind the operations of a policy whose own scores go unused."""

    def __init__(
        self,
        whole: PolicySpec,
        view: View,
        problem: PolicySpec,
        n_envs: int,
        steps: int,
    ) -> None:
        super().__init__(problem, n_envs)
        self.real = env_of(whole, n_envs, steps)
        self.shell = enclosed(whole, view, random_policy(problem))
        self.start = self.shell.first_state
        self.memories = np.tile(self.start, (n_envs, 1))
        self._masked = problem.masked

    def _look(self, env_ids: Any) -> None:
        real, frame = self.real.frame, self.frame
        seen, memories = self.shell.features(real.observations[env_ids], self.memories[env_ids])
        frame.observations[env_ids], self.memories[env_ids] = seen, memories
        if self._masked:
            frame.masks[env_ids] = real.masks[env_ids]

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
        return bool(compiled(record_steps)(frame, self.stats, np.flatnonzero(active)))

    def picture(self) -> NDArray[np.uint8]:
        return self.real.picture()

    def state(self) -> State:
        return super().state() | {"memories": self.memories} | nested("real", self.real.state())

    def restore(self, state: State) -> bool:
        # Nothing reads the last step's measures again, and a task may have gained some since.
        state = state | {"measures": self.frame.measures, "real/measures": self.real.frame.measures}
        copy_into(super().state() | {"memories": self.memories}, state)
        if not (exact := self.real.restore(part("real", state))):
            self.stats.lengths[:], self.stats.returns[:], self.memories[:] = 0, 0.0, self.start
            self._look(slice(None))
        return exact

    def close(self) -> None:
        self.real.close()
