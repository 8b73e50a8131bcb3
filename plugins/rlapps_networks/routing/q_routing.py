"""Q-routing (Boyan and Littman, 1994), made to be frozen and served.

Theirs follows congestion by never ceasing to learn. Here a node reads its neighbours' queues at
each decision, and learns only the rest: Q(node, destination, neighbour) is the link's delay, plus
the neighbour's queue, plus the neighbour's own estimate. Every neighbour answers, as in their "full
echo", so nothing needs exploring. The update itself is in `simulator.episode`.
"""

import math

import numpy as np
from pydantic import Field

from rlapps.api import Floats, Job, Policy, Progress, Settings, UserError, kernel, seeds
from rlapps.api.agents import Learner, State
from rlapps.api.kernels import compiled
from rlapps_networks.routing import NETWORK
from rlapps_networks.routing.routers import Routing
from rlapps_networks.routing.simulator import HOPS, PACKETS, TIME, Net, Router


class QRoutingSettings(Settings):
    inherited = ("queue_weight",)

    learning_rate: float = Field(0.2, gt=0, le=1, description="How far an estimate moves")
    learning_rate_final: float | None = Field(
        0.002, gt=0, le=1, description="Anneal it geometrically to this, or none"
    )
    queue_weight: float = Field(
        0.4, ge=0, le=1, description="Steps that a packet in a neighbour's queue counts for"
    )
    toll: float = Field(
        0.6, ge=0, le=10, description="Times a squared wait: the delay that a packet causes others"
    )


@kernel
def rule_out_loops(net: Net, remaining: Floats) -> None:
    """Raise each estimate to its best neighbour's offer, so that they fall along every route.

    Learning would soon undo a loop between two stale estimates, but a frozen table never does.
    """
    for destination in range(len(remaining)):
        estimates, raised = remaining[destination], True
        while raised:
            raised = False
            for node in range(len(estimates)):
                least = math.inf
                for port in range(net.delays.shape[1]):
                    if not net.delays[node, port]:
                        break
                    least = min(
                        least, net.delays[node, port] + estimates[net.neighbours[node, port]]
                    )
                if node != destination and estimates[node] < least:
                    estimates[node], raised = least, True


class QRouting(Learner):
    def __init__(self, job: Job, settings: QRoutingSettings) -> None:
        self.job, self.settings, self.steps = job, settings, np.zeros(1, np.int64)
        self.routing: Routing = job.problem.offers[NETWORK]
        self.router = Router(self.routing.network.distances.copy(), settings.queue_weight)

    def start_from(self, policy: Policy) -> None:
        if not (arrays := policy.arrays_of("routing-costs")):
            raise UserError(f"Cannot start from {policy.name}: it has no routing table.")
        self.router.remaining[:] = arrays["remaining"]

    def advance(self, steps: int) -> Progress:
        settings, goal, metrics = self.settings, self.steps[0] + steps, {}
        shrink = (settings.learning_rate_final or settings.learning_rate) / settings.learning_rate
        while self.steps[0] < goal:
            rate = settings.learning_rate * shrink ** min(self.steps[0] / self.job.steps, 1)
            (seed,) = seeds(1, int(self.job.rng()[0]), int(self.steps[0]))
            totals = self.routing.run(self.router, seed, rate, settings.toll)
            self.steps += int(totals[HOPS])
            metrics = {"delivery_time_learning": float(totals[TIME] / totals[PACKETS])}
        return Progress(int(self.steps[0]), metrics)

    def policy(self) -> Policy:
        frozen = self.router._replace(remaining=self.router.remaining.copy())
        compiled(rule_out_loops)(self.routing.net, frozen.remaining)
        return self.routing.policy(self.job.problem, frozen)

    def state(self) -> State:
        return {"steps": self.steps, "remaining": self.router.remaining}
