"""Packets in the model of Boyan and Littman (1994).

In each step, packets appear at random nodes for random destinations, and every node sends the one
at the front of its queue. All nodes decide on the same queue lengths. The state is one row: the
counters, then a record for each node, a count for each port, a list of the packets that land in
each coming step, and a record for each packet. A packet is known by where its record starts.
"""

import math
from typing import NamedTuple

from rlapps.api import Booleans, Dynamics, Floats, Integers, integer, kernel, uniform
from rlapps.api.kernels import Rng
from rlapps_networks.routing.network import Network

MEASURES = ("steps", "packets", "time", "hops", "undelivered")
STEPS, PACKETS, TIME, HOPS, UNDELIVERED = range(_MEASURED := len(MEASURES))
NOW, NODE, NEXT_BIRTH, BORN, IN_FLIGHT, _COUNTERS = range(_MEASURED, _MEASURED + 6)
HEAD, TAIL, LENGTH, SENDING, WAITED, _PER_NODE = range(6)
NEXT, DESTINATION, BOUND_FOR, QUEUED, _PER_PACKET = range(5)


class Net(NamedTuple):
    neighbours: Integers
    delays: Integers
    load: float
    steps: int  # In which packets appear.
    last_step: int  # A packet that is still under way then counts with its time so far.
    ports_at: int
    landings_at: int
    packets_at: int
    size: int


class Router(NamedTuple):
    """The arguments of the operation `Costs`."""

    remaining: Floats
    queue_weight: float


def net_of(network: Network, load: float, steps: int) -> Net:
    ports_at = _COUNTERS + _PER_NODE * len(network)
    landings_at = ports_at + network.delays.size
    packets_at = landings_at + int(network.delays.max()) + 1
    size = packets_at + _PER_PACKET * int(load * steps + 8 * math.sqrt(load * steps) + 16)
    last_step = steps + max(steps, 4 * int(network.distances.max()))
    offsets = ports_at, landings_at, packets_at, size
    return Net(network.neighbours, network.delays, float(load), steps, last_step, *offsets)


def port_counts(net: Net, state: Floats) -> Floats:
    """How many packets each node has sent through each port."""
    return state[net.ports_at : net.landings_at].reshape(net.delays.shape)


def mean_waits(net: Net, state: Floats) -> Floats:
    waited = state[_COUNTERS + WAITED : net.ports_at : _PER_NODE]
    waits: Floats = waited / port_counts(net, state).sum(axis=1).clip(1)
    return waits


@kernel
def _record(node: int) -> int:
    return _COUNTERS + _PER_NODE * node


@kernel
def _landing(net: Net, step: float) -> int:
    return net.landings_at + int(step) % (net.packets_at - net.landings_at)


@kernel
def _join_queue(state: Floats, node: int, packet: int) -> None:
    at = _record(node)
    state[int(state[at + TAIL]) + NEXT if state[at + LENGTH] else at + HEAD] = packet
    state[at + TAIL], state[packet + QUEUED] = packet, state[NOW]
    state[at + LENGTH] += 1


@kernel
def _begin_step(net: Net, state: Floats, rng: Rng) -> None:
    nodes, slot = len(net.delays), _landing(net, state[NOW])
    packet, state[slot] = int(state[slot]), 0
    while packet:
        _join_queue(state, int(state[packet + BOUND_FOR]), packet)
        packet = int(state[packet + NEXT])
    while state[NEXT_BIRTH] < min(state[NOW] + 1, net.steps):
        state[NEXT_BIRTH] -= math.log(1.0 - uniform(rng)) / net.load
        packet = net.packets_at + _PER_PACKET * int(state[BORN])
        if packet < net.size:
            source = integer(rng, nodes)
            state[packet + DESTINATION] = (source + 1 + integer(rng, nodes - 1)) % nodes
            _join_queue(state, source, packet)
            state[BORN] += 1
            state[PACKETS] += 1
            state[IN_FLIGHT] += 1
    for node in range(nodes):
        at = _record(node)
        state[at + SENDING] = state[at + HEAD] if state[at + LENGTH] else 0.0
        if state[at + LENGTH]:
            state[at + HEAD] = state[int(state[at + HEAD]) + NEXT]
            state[at + LENGTH] -= 1


@kernel
def _next_sender(net: Net, state: Floats, rng: Rng) -> bool:
    """Go on to the next node that has a packet to send. False means that the episode is over."""
    while True:
        for node in range(int(state[NODE]) + 1, len(net.delays)):
            if state[_record(node) + SENDING]:
                state[NODE] = node
                return True
        state[NOW] += 1
        state[STEPS] += 1
        state[TIME] += state[IN_FLIGHT]
        if state[NOW] >= (net.last_step if state[IN_FLIGHT] else net.steps):
            state[UNDELIVERED] = state[IN_FLIGHT]
            return False
        _begin_step(net, state, rng)
        state[NODE] = -1


@kernel
def _clear(net: Net, state: Floats) -> None:
    for i in range(net.packets_at):
        state[i] = 0.0
    state[NOW], state[STEPS], state[NODE] = -1, -1, len(net.delays)


@kernel
def _send(net: Net, state: Floats, port: int) -> None:
    """Through a port that the node lacks, the packet only goes to the back of its queue."""
    node = int(state[NODE])
    packet, target, delay = int(state[_record(node) + SENDING]), node, 1
    if port >= 0:
        target, delay = net.neighbours[node, port], net.delays[node, port]
        state[net.ports_at + node * net.delays.shape[1] + port] += 1
    state[_record(node) + WAITED] += state[NOW] - state[packet + QUEUED]
    state[HOPS] += 1
    if target == state[packet + DESTINATION]:
        state[TIME] += delay
        state[IN_FLIGHT] -= 1
    else:
        slot = _landing(net, state[NOW] + delay)
        state[packet + BOUND_FOR], state[packet + NEXT], state[slot] = target, state[slot], packet


@kernel
def _observe(net: Net, state: Floats, observation: Floats) -> None:
    node = int(state[NODE])
    observation[0], observation[1] = node, state[int(state[_record(node) + SENDING]) + DESTINATION]
    for port in range(net.delays.shape[1]):
        queue = state[_record(net.neighbours[node, port]) + LENGTH]
        observation[2 + port] = queue if net.delays[node, port] else 0.0


@kernel
def _reset(net: Net, state: Floats, rng: Rng, observation: Floats, mask: Booleans) -> None:
    _clear(net, state)
    _next_sender(net, state, rng)  # The first packet appears at once.
    _observe(net, state, observation)


@kernel
def _step(
    net: Net, state: Floats, rng: Rng, action: Floats, observation: Floats, mask: Booleans
) -> tuple[float, bool]:
    chosen = -1
    for port in range(net.delays.shape[1] - 1, -1, -1):
        if net.neighbours[int(state[NODE]), port] == action[0]:
            chosen = port
    _send(net, state, chosen)
    going = _next_sender(net, state, rng)
    if going:
        _observe(net, state, observation)
    return -state[TIME] / (net.load * net.steps), not going


@kernel
def _measure(net: Net, state: Floats, measures: Floats) -> None:
    for i in range(_MEASURED):
        measures[i], state[i] = state[i], 0.0


def dynamics(net: Net) -> Dynamics:
    """A step is one node's decision. The rewards add up to about minus the mean delivery time."""
    return Dynamics(_reset, _step, net, net.size, _measure)


@kernel
def episode(net: Net, state: Floats, rng: Rng, router: Router, rate: float, toll: float) -> None:
    """Route as the operation `Costs` does, and leave the measures' totals in `state`.

    With a `rate` above 0 this is Q-routing: a node moves its estimate towards the time that the
    packet waited there, plus the best that its neighbours offer. The share of the wait that a
    sender reads off the queue is left out, so that it does not count twice.
    """
    _clear(net, state)
    while _next_sender(net, state, rng):
        node = int(state[NODE])
        packet = int(state[_record(node) + SENDING])
        destination = int(state[packet + DESTINATION])
        best, least = 0, math.inf
        for port in range(net.delays.shape[1]):
            neighbour, cost = net.neighbours[node, port], float(net.delays[node, port])
            if not cost:
                break
            if neighbour != destination:
                queue = router.queue_weight * state[_record(neighbour) + LENGTH]
                cost += router.remaining[destination, neighbour] + queue
            if cost < least:
                best, least = port, cost
        if rate:
            wait = state[NOW] - state[packet + QUEUED]
            target = wait * (1 - router.queue_weight + toll * min(wait, _LONGEST_TOLL)) + least
            router.remaining[destination, node] += rate * (
                target - router.remaining[destination, node]
            )
        _send(net, state, best)


_LONGEST_TOLL = 20.0  # So that one jam does not close a node for the rest of training.
