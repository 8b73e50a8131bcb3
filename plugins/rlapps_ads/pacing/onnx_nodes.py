"""The pacing operations as ONNX nodes."""

from rlapps.api.policies import Graph
from rlapps_ads.pacing import operations
from rlapps_ads.pacing.operations import INTERVALS, LARGEST_LOG, OBSERVED, SMALL, SMOOTHING

_INT64 = 7  # ONNX's number for the type.


def _split(graph: Graph, rows: str, count: int) -> list[str]:
    return [graph.columns(rows, i, i + 1) for i in range(count)]


def pace(graph: Graph, rows: str, operation: operations.Pace, states: str) -> tuple[str, str]:
    def log_ratio(top: str, bottom: str | float) -> str:
        ratio = graph("Div", graph("Add", top, SMALL), graph("Add", bottom, SMALL))
        return graph.clip(graph("Log", ratio), -LARGEST_LOG, LARGEST_LOG)

    hour, budget, left, last_bid, auctions, spend = _split(graph, rows, len(OBSERVED))
    now = graph("Min", graph("Add", graph("Mul", hour, INTERVALS / 24), 0.5), INTERVALS - 1.0)
    now = graph("Cast", graph("Squeeze", now, [1]), to=_INT64)
    to_come, planned, usual, urgency = _split(graph, graph("Gather", operation.table, now), 4)
    budget, begun = graph("Max", budget, 1e-9), graph("Greater", last_bid, 0.0)
    wanted = graph("Div", graph("Div", left, budget), to_come)
    error = log_ratio(wanted, graph("Div", graph("Div", spend, budget), planned))
    error = graph("Where", begun, error, 0.0)
    last, before, slow = _split(graph, states, 3)
    slow = graph("Add", slow, graph("Mul", SMOOTHING, graph("Sub", error, slow)))
    change = graph("Sub", error, last)
    features = [error, change, graph("Sub", change, graph("Sub", last, before)), slow]
    features += [graph("Mul", error, urgency), log_ratio(wanted, 1.0)]
    features += [graph("Where", begun, log_ratio(graph("Div", auctions, usual), 1.0), 0.0)]
    features += [graph("Sub", 1.0, to_come)]
    return graph("Concat", *features, axis=1), graph("Concat", error, last, slow, axis=1)


def bid_step(
    graph: Graph, choices: str, operation: operations.BidStep, rows: str, features: str
) -> str:
    _, budget, left, last_bid = _split(graph, rows, 4)
    scale = graph("Pow", graph("Div", budget, operation.budget), operation.elasticity)
    usual = graph("Mul", scale, operation.bid)
    last = graph("Where", graph("Greater", last_bid, 0.0), last_bid, usual)
    return graph("Concat", graph("Mul", last, graph("Exp", choices)), left, axis=1)


def spend_cap(
    graph: Graph, actions: str, operation: operations.SpendCap, rows: str, features: str
) -> str:
    (_, budget, left), (bid, cap) = _split(graph, rows, 3), _split(graph, actions, 2)
    # Rounding to the graph's float32 output must not lift the cap over what is left.
    cap = graph("Mul", graph("Min", cap, left, graph("Mul", budget, operation.share)), 1 - 1e-6)
    return graph("Concat", graph("Min", bid, operation.max_bid), cap, axis=1)
