"""networks/routing: its options, its spaces and its score."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from rlapps.api import (
    Box,
    Composite,
    Discrete,
    Policy,
    Problem,
    Recipe,
    Settings,
    Tuning,
    UserError,
    play,
    seeds,
    stage,
    with_view,
)
from rlapps.api.scoring import Measurement, Sample, measurement, ratio_samples
from rlapps_networks.routing import AGENT, NETWORK
from rlapps_networks.routing.network import Network, irregular_grid
from rlapps_networks.routing.routers import Routing
from rlapps_networks.routing.simulator import MEASURES, dynamics, net_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PACKETS = 1_000_000
_BATCH_FLOATS = 30_000_000


class Options(Settings):
    load: float = Field(2.5, ge=0.001, description="New packets in a step, in the whole network")
    episode_steps: int = Field(
        2000, ge=10, le=100_000, description="In which packets appear; as many more deliver them"
    )
    directed: bool = Field(False, description="Each row of the edge list is a one-way link")
    step_length: float = Field(
        1.0, gt=0, description="How long a node takes to send a packet, in the delays' unit"
    )


def _node_space(network: Network) -> Discrete:
    first = network.names[0]
    start = int(first) if first in ("0", "1") else 0
    if network.names == tuple(map(str, range(start, start + len(network)))):
        return Discrete(n=len(network), start=start)
    return Discrete(n=len(network), values=network.names)


def _network(options: Options, data: Sequence[Path]) -> Network:
    if not data:
        return irregular_grid()
    from rlapps_networks.routing.edge_list import read_network

    return read_network(data[0], options.directed, options.step_length)


def read(options: Options, data: Sequence[Path]) -> list[str]:
    network = _network(options, data)
    delays = network.delays[network.delays > 0]
    links = f"{len(delays):,} one-way" if options.directed else f"{len(delays) // 2:,} two-way"
    return [
        f"A connected network of {len(network):,} nodes and {links} links, "
        f"which take from {delays.min()} to {delays.max()} step(s)."
    ]


def problem(options: Options, data: Sequence[Path]) -> Problem:
    if options.load * options.episode_steps > _MOST_PACKETS:
        raise UserError(
            f"An episode may have {_MOST_PACKETS:,} packets at most. Lower load or episode_steps."
        )
    network = _network(options, data)
    net = net_of(network, options.load, options.episode_steps)
    routing, nodes, ports = Routing(network, net), _node_space(network), network.delays.shape[1]

    def judge(policy: Policy, sample: Sample) -> Measurement:
        known = policy.arrays_of("routing-next-hop").get("neighbours", network.neighbours)
        if not np.array_equal(known, network.neighbours):
            raise UserError(
                "The policy is for other links between these nodes. Train on this network."
            )
        episodes = seeds(sample.episodes, sample.stream, sample.seed)
        if router := routing.router_of(policy):
            totals = dict(zip(MEASURES, routing.totals(router, episodes), strict=True))
        else:
            totals = play(whole, policy, episodes).measures
        packets = totals["packets"]
        metrics = {name: totals[name].sum() / packets.sum() for name in ("hops", "undelivered")}
        return measurement(ratio_samples(totals["time"], packets), metrics)

    def pictures(policy: Policy, sample: Sample) -> dict[str, "Figure"]:
        from rlapps_networks.routing.picture import load_picture

        router = routing.router_of(policy)
        return {"load": load_picture(routing, router, sample)} if router else {}

    queues = Box(shape=(ports,), low=(0,), padding=0)
    whole = Problem(
        Composite(keys=("node", "destination", "queues"), parts=(nodes, nodes, queues)),
        nodes,
        dynamics(net),
        max_steps=len(network) * net.last_step + 1,
        batch_limit=max(1, min(256, _BATCH_FLOATS // net.size)),
        measures=MEASURES,
        duration="steps",
        offers={NETWORK: routing},
        example=(0, len(network) - 1, *[0] * ports),
        judge=judge,
        pictures=pictures,
    )
    next_hop = stage("routing-next-hop", neighbours=network.neighbours)
    return with_view(whole, choices=Discrete(n=ports, name="port"), after=[next_hop])


def tuning(problem: Problem) -> Tuning:
    return Tuning(AGENT.id, {AGENT.id: Recipe(problem.offers[NETWORK].budget)})
