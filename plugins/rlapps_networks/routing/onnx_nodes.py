"""The routing operations as ONNX nodes."""

from rlapps.api.policies import Graph
from rlapps_networks.routing.operations import Costs, NextHop

_INT64, _DOUBLE = 7, 11  # ONNX's numbers for the types.


def _ends(graph: Graph, rows: str) -> list[str]:
    return [graph("Cast", graph.columns(rows, i, i + 1), to=_INT64) for i in range(2)]


def costs(graph: Graph, rows: str, operation: Costs) -> str:
    nodes, destinations = _ends(graph, rows)
    neighbours = graph("GatherND", operation.neighbours, nodes)
    cells = graph("Add", graph("Mul", destinations, len(operation.remaining)), neighbours)
    queues = graph("Mul", graph.columns(rows, 2), float(operation.queue_weight))
    beyond = graph("Add", graph("Gather", operation.remaining.ravel(), cells), queues)
    beyond = graph("Where", graph("Equal", neighbours, destinations), 0.0, beyond)
    return graph("Neg", graph("Add", graph("GatherND", operation.delays, nodes), beyond))


def next_hop(graph: Graph, ports: str, operation: NextHop, rows: str, features: str) -> str:
    nodes, destinations = _ends(graph, rows)
    neighbours = graph("GatherND", operation.neighbours, nodes)
    hops = graph("GatherElements", neighbours, graph("Cast", ports, to=_INT64), axis=1)
    hops = graph("Where", graph("Equal", nodes, destinations), nodes, hops)
    return graph("Cast", hops, to=_DOUBLE)
