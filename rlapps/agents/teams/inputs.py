"""The inputs of a network that several members share, or whose critic sees the whole world."""

from dataclasses import replace
from typing import Any

import numpy as np

from rlapps.agents.inputs import Inputs
from rlapps.agents.settings import DeepSettings
from rlapps.agents.teams.per_agent_env import PerAgentEnv
from rlapps.envs.state import State, nested
from rlapps.nn.architecture import Architecture
from rlapps.policy.assembly import assemble
from rlapps.policy.manifest import Head
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import Stage, stage
from rlapps.spaces import Booleans, Floats

# At full strength, the world's many columns drown a member's own, and the critic fits their noise.
_WORLD_SCALE = 0.25


class MemberInputs(Inputs):
    """A member's own inputs, then its place as a one-hot code, then what only a critic sees."""

    def __init__(self, env: PerAgentEnv, settings: DeepSettings) -> None:
        self.env, space = env, env.members[0].observations
        super().__init__(env.problem.observations, settings, "mlp", len(env.present))
        self.own = Inputs(space, settings, settings.network, 0)
        self._columns = len(space.columns.sizes)
        unstacked = settings.model_copy(update={"frame_stack": 1})
        self.world = Inputs(env.world, unstacked, "mlp", 0) if env.world else None
        self.image, self.moments = self.own.image, self.own.moments
        self.dtype = np.float32 if self.world else self.own.dtype
        self.stored_as = self.own.stored_as if env.codes <= 256 else float
        self.width = self.own.width + env.codes + (self.world.width if self.world else 0)
        self.bytes_per_row = self.width * np.dtype(self.dtype).itemsize

    def architecture(self, outputs: int) -> Architecture:
        return replace(self.own.architecture(outputs), extra=self.env.codes)

    def encode(self, stacked: Any, learn_from: Any = None) -> Any:
        frames = stacked.reshape(len(stacked), self.settings.frame_stack, -1)
        own = np.ascontiguousarray(frames[..., : self._columns]).reshape(len(frames), -1)
        inputs: Any = np.zeros((len(frames), self.width), self.dtype)
        others = frames[:, -1, self._columns :]
        inputs[:, : self.own.width] = self.own.encode(own, learn_from)
        if self.env.codes:
            inputs[np.arange(len(frames)), self.own.width + others[:, 0].astype(np.int64)] = 1
        if self.world:
            rows = np.ascontiguousarray(others[:, bool(self.env.codes) :])
            inputs[:, -self.world.width :] = _WORLD_SCALE * self.world.encode(rows, learn_from)
        return inputs

    def see(self, rows: Floats, active: Booleans | None = None) -> Any:
        """What stands in the place of a member that is out stays out of the statistics."""
        return super().see(rows, self.env.present)

    def load(self, policy: Policy) -> None:
        self.own.load(policy)

    def state(self) -> State:
        world = nested("world", self.world.state()) if self.world else {}
        return self.own.state() | {"history": self.history} | world

    def policies(self, network: list[Stage], head: Head) -> dict[str, Policy]:
        """Each member's, from the stages of the network that they share."""
        policies, env = {}, self.env
        dense = [part.call.id for part in network].index("mlp")
        for place, (name, member) in enumerate(zip(env.names, env.members, strict=True)):
            code = [stage("member-code", place=place, count=env.codes)] * bool(env.codes)
            stages = [*self.own.stages(), *network[:dense], *code, *network[dense:]]
            policies[name] = assemble(member, stages, head)
        return policies
