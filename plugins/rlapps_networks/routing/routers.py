"""Routers that work from a table: as policies, and at the compiled simulator's own speed."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rlapps.api import Floats, Policy, Problem, stage
from rlapps.api.kernels import compiled
from rlapps.api.policies import DiscreteHead, assemble
from rlapps_networks.routing.network import Network
from rlapps_networks.routing.simulator import MEASURES, Net, Router, episode


@dataclass(frozen=True, eq=False)
class Routing:
    """What the problem offers to its own agent and baselines."""

    network: Network
    net: Net

    @property
    def budget(self) -> int:
        """The hops that training gets by default. A table has an entry for each pair of nodes."""
        return min(max(15_000 * len(self.network) ** 2, 5_000_000), 200_000_000)

    def run(self, router: Router, seed: np.uint64, rate: float = 0.0, toll: float = 0.0) -> Floats:
        """The simulator's state after an episode."""
        state = np.empty(self.net.size)
        compiled(episode)(self.net, state, np.array([seed], np.uint64), router, rate, toll)
        return state

    def totals(self, router: Router, seeds: NDArray[np.uint64]) -> Floats:
        """By measure and episode."""
        return np.array([self.run(router, seed)[: len(MEASURES)].copy() for seed in seeds]).T

    def policy(self, ports: Problem, router: Router) -> Policy:
        """For the problem's view, whose choices are ports."""
        links = {"neighbours": self.network.neighbours, "delays": self.network.delays}
        costs = stage("routing-costs", **links, **router._asdict())
        return assemble(ports, [costs], DiscreteHead(scores="values"))

    def router_of(self, policy: Policy) -> Router | None:
        """None unless `episode` would decide exactly as the policy does."""
        manifest, arrays = policy.manifest, policy.arrays_at(0)
        if manifest.explores or [call.id for call in manifest.operations] != ["routing-costs"]:
            return None
        if not np.array_equal(arrays["delays"], self.network.delays):
            return None
        weight = float(manifest.operations[0].config["queue_weight"])
        return Router(np.array(arrays["remaining"], float), weight)
