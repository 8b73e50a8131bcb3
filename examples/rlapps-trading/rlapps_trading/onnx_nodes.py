"""The trading operations as ONNX nodes."""

import numpy as np

from rlapps.api.policies import Graph
from rlapps_trading import operations
from rlapps_trading.operations import DAY, HELD, LARGEST_SIGNAL, PRIOR_WEIGHT, SIGNALS, VOLATILITY

_INT64, _DOUBLE = 7, 11  # ONNX's numbers for the types.


def _column(graph: Graph, rows: str, index: int) -> str:
    return graph.columns(rows, index, index + 1)


def signals(graph: Graph, rows: str, operation: operations.Signals, states: str) -> tuple[str, str]:
    def part(of: str, columns: slice) -> str:
        return graph.columns(of, columns.start, columns.stop)

    def deviations(of: str) -> str:
        squares = graph("Add", part(of, operation.squares), operation.prior)
        weights = graph("Add", part(of, operation.weights), PRIOR_WEIGHT)
        return graph("Sqrt", graph("Div", squares, weights))

    day, price, held = (_column(graph, rows, i) for i in range(3))
    last_day, last_price = (_column(graph, states, i) for i in range(2))
    begun = graph("Greater", last_price, 0.0)
    move = graph("Log", graph("Div", price, graph("Where", begun, last_price, price)))
    surprise = graph("Div", move, _column(graph, deviations(states), 0))
    surprise = graph.clip(surprise, -LARGEST_SIGNAL, LARGEST_SIGNAL)
    each = np.ones(len(operation.risk_decays))
    added = [graph("Mul", surprise, operation.gains), graph("Mul", graph("Mul", move, move), each)]
    added.append(graph("Mul", graph("Cast", begun, to=_DOUBLE), each))
    kept = graph("Mul", graph.columns(states, 2), operation.decays)
    later = graph("Concat", day, price, graph("Add", kept, graph("Concat", *added, axis=1)), axis=1)
    states = graph("Where", graph("And", begun, graph("LessOrEqual", day, last_day)), states, later)

    now = deviations(states)
    recent = _column(graph, now, 0)
    changes = graph("Mul", graph("Log", graph("Div", recent, graph.columns(now, 1))), 3.0)
    found = graph("Concat", part(states, operation.trends), changes, axis=1)
    found = graph.clip(found, -LARGEST_SIGNAL, LARGEST_SIGNAL)
    volatility = graph("Mul", recent, operation.periods_a_year**0.5)
    features = graph("Concat", found, volatility, held, day, axis=1)
    return graph.columns(features, 0, operation.width), states


def folds(graph: Graph, rows: str, operation: operations.Folds) -> str:
    begun = graph("GreaterOrEqual", _column(graph, rows, DAY), operation.starts)
    count = graph("ReduceSum", graph("Cast", begun, to=_INT64), [1], keepdims=0)
    models = graph("Gather", operation.models, graph("Sub", count, 1))
    terms = graph("Mul", graph.columns(models, 0, SIGNALS), graph.columns(rows, 0, SIGNALS))
    aim = graph("Add", graph("ReduceSum", terms, [1]), _column(graph, models, SIGNALS))
    band = _column(graph, models, SIGNALS + 1)
    edges = graph("Sub", aim, band), graph("Add", aim, band)
    exposure = graph.clip(_column(graph, rows, HELD), *edges)
    return graph("Div", graph("Sub", exposure, operation.centre), operation.radius)


def volatility_target(graph: Graph, rows: str, operation: operations.VolatilityTarget) -> str:
    exposure = graph("Div", operation.target, _column(graph, rows, VOLATILITY))
    return graph("Div", graph("Sub", exposure, operation.centre), operation.radius)
