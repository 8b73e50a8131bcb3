"""Routing without learning: by distance alone, and by measured queues."""

from itertools import product

import numpy as np

from rlapps.api import Policy, Problem, seeds
from rlapps_networks.routing import NETWORK
from rlapps_networks.routing.routers import Routing
from rlapps_networks.routing.simulator import HOPS, PACKETS, TIME, Router, mean_waits

_TUNING_STREAM, _TRIAL_EPISODES = 7, 4
_QUEUE_WEIGHTS, _GAINS = (0.3, 0.6, 1.0), (0.0, 0.5, 1.0, 2.0)
_LONGEST_WAIT = 20.0


def _served(problem: Problem, router: Router) -> Policy:
    return problem.enclose(problem.offers[NETWORK].policy(problem.viewed, router))


def shortest_path(problem: Problem) -> Policy:
    return _served(problem, Router(problem.offers[NETWORK].network.distances, 0.0))


def _settled(routing: Routing, queue_weight: float, gain: float, rounds: int) -> Router:
    """Link-state routing on measured waits, averaged over all rounds so that routes do not flap."""
    network = routing.network
    router, waits = Router(network.distances, queue_weight), np.zeros(len(network))
    for done, seed in enumerate(seeds(rounds if gain else 0, _TUNING_STREAM, 1)):
        measured = mean_waits(routing.net, routing.run(router, seed)).clip(max=_LONGEST_WAIT)
        waits += (measured - waits) * 2 / (done + 4)
        router = Router(network.times(gain * waits), queue_weight)
    return router


def queue_aware(problem: Problem) -> Policy:
    """Tuned on episodes of its own, for about as many hops as Q-routing gets by default."""
    routing: Routing = problem.offers[NETWORK]
    network, trials = routing.network, seeds(_TRIAL_EPISODES, _TUNING_STREAM, 0)
    choices = list(product(_QUEUE_WEIGHTS, _GAINS))
    hops = routing.run(Router(network.distances, 1.0), trials[0])[HOPS]
    # On a large network, finding the paths takes longer than an episode.
    work = max(hops, len(network) * np.count_nonzero(network.delays))
    rounds = int(np.clip(routing.budget / len(choices) / work, 4, 60))

    def delivery_time(router: Router) -> float:
        totals = routing.totals(router, trials).sum(axis=1)
        return float(totals[TIME] / totals[PACKETS])

    routers = (_settled(routing, weight, gain, rounds) for weight, gain in choices)
    return _served(problem, min(routers, key=delivery_time))
