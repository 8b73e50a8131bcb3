"""The signal operations as ONNX nodes."""

from rlapps.api.policies import Graph
from rlapps_networks.traffic import operations
from rlapps_networks.traffic.layout import CLOCK, GREEN, IDLE, NEAR, PHASE, QUEUE, RED
from rlapps_networks.traffic.operations import MINUTE, RESTING, STALLED_S

_INT64 = 7  # ONNX's number for the type.


def _column(graph: Graph, rows: str, column: int) -> str:
    return graph.columns(rows, column, column + 1)


def _ones(graph: Graph, flags: str) -> str:
    return graph("Where", flags, 1.0, 0.0)


def _seen(graph: Graph, rows: str, operation: operations.Controller) -> tuple[str, list[str]]:
    """Which phase is in force, and each detector's values by lane."""
    current = graph("Equal", _column(graph, rows, PHASE), operation.numbers.T * 1.0)
    return current, [graph("Gather", rows, columns, axis=1) for columns in operation.detectors]


def fixed_time(graph: Graph, rows: str, operation: operations.FixedTime) -> str:
    cycle, since = (
        operation.ends_s[-1],
        graph("Sub", _column(graph, rows, CLOCK), operation.offset_s),
    )
    position = graph("Sub", since, graph("Mul", graph("Floor", graph("Div", since, cycle)), cycle))
    begun = graph("GreaterOrEqual", position, operation.begins_s.T)
    return _ones(graph, graph("And", begun, graph("Less", position, operation.ends_s.T)))


def actuated(graph: Graph, rows: str, operation: operations.Actuated) -> str:
    def on_some_lane(values: str) -> str:
        return graph("Greater", graph("MatMul", values, operation.serves.T), 0.0)

    current, seen = _seen(graph, rows, operation)
    flowing = on_some_lane(_ones(graph, graph("Less", seen[IDLE], operation.gap_s)))
    young = graph("Less", _column(graph, rows, GREEN), operation.max_green_s.T)
    staying = graph("Where", graph("And", flowing, young), 1 + RESTING, RESTING)
    called = on_some_lane(graph("Add", seen[QUEUE], seen[NEAR]))
    soon = graph("MatMul", _ones(graph, current), operation.soon.T)
    return graph("Where", current, staying, graph("Where", called, soon, 0.0))


def phase_scores(graph: Graph, rows: str, operation: operations.PhaseScores) -> str:
    current, terms = _seen(graph, rows, operation)
    queue, idle = terms[QUEUE], terms[IDLE]
    lit = graph("MatMul", _ones(graph, current), operation.serves)
    terms.append(graph("Where", graph("Greater", idle, STALLED_S), graph("Mul", queue, lit), 0.0))
    terms[IDLE] = graph("Where", graph("Greater", queue, 0.0), graph("Div", idle, MINUTE), 0.0)
    every_term = graph("Concat", *terms, axis=1)
    green, red = (
        graph(
            "MatMul",
            every_term,
            (weights[..., None] * operation.shares.T).reshape(-1, len(operation.shares)),
        )
        for weights in operation.lane_weights
    )
    minutes = graph("Min", graph("Div", _column(graph, rows, GREEN), MINUTE), 1.0)
    green = graph(
        "Add", green, graph("Add", operation.stay, graph("Mul", operation.ageing, minutes))
    )
    red = graph("Add", red, graph("MatMul", queue, operation.sharing * operation.shared.T))
    return graph("Where", current, green, red)


def keep_timing(
    graph: Graph, actions: str, operation: operations.KeepTiming, rows: str, features: str
) -> str:
    count, shown = len(operation.max_red_s), _column(graph, rows, PHASE)
    phase = graph("Cast", shown, to=_INT64)
    overdue = graph("Sub", graph.columns(rows, RED, RED + count), operation.max_red_s)
    overdue = graph("Where", graph("Equal", shown, [float(i) for i in range(count)]), -1.0, overdue)
    forced = graph.some(graph("GreaterOrEqual", overdue, 0.0))
    chosen = graph("Cast", actions, to=_INT64)
    wanted = graph("Where", forced, graph("ArgMax", overdue, axis=1), chosen)
    pair = graph("Add", graph("Mul", phase, count), wanted)
    held = graph("Less", _column(graph, rows, GREEN), graph("Gather", operation.min_green_s, phase))
    return graph("Where", held, shown, graph("Gather", operation.leads_to.ravel() * 1.0, pair))
