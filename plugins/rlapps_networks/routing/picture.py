"""The load on a network's nodes and links, under a policy and under shortest paths."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from rlapps.api import Floats, seeds
from rlapps.api.scoring import Sample
from rlapps_networks.routing.network import Network
from rlapps_networks.routing.routers import Routing
from rlapps_networks.routing.simulator import PACKETS, STEPS, TIME, Router, port_counts

_MOST_LABELS = 60


def _places(network: Network) -> Floats:
    """Where distances on the page follow those in the network: classical scaling, then SMACOF."""
    wanted = ((network.distances + network.distances.T) / 2) ** 0.7
    squares = wanted**2 - (wanted**2).mean(axis=0)
    sizes, axes = np.linalg.eigh(squares.mean(axis=1, keepdims=True) - squares)
    places: Floats = axes[:, [-1, -2]] * np.sqrt(abs(sizes[[-1, -2]]) / 2)
    places += np.random.default_rng(0).normal(0, 0.01, places.shape)  # To part equal nodes.
    for _ in range(50):
        pull = wanted / np.linalg.norm(places[:, None] - places, axis=2).clip(1e-9)
        places = (pull.sum(axis=1, keepdims=True) * places - pull @ places) / len(places)
    return places


def load_picture(routing: Routing, router: Router, sample: Sample) -> Figure:
    network, (seed,) = routing.network, seeds(1, sample.stream, sample.seed)
    places = _places(network) if network.places is None else network.places
    nodes, ports = np.nonzero(network.delays)
    targets, labelled = network.neighbours[nodes, ports], len(network) <= _MOST_LABELS
    figure = Figure(figsize=(10, 4.4), layout="constrained")
    panels = figure.subplots(1, 2)
    routers = {"Shortest path": Router(network.distances, 0.0), "This policy": router}
    for axes, (title, shown) in zip(panels, routers.items(), strict=True):
        state = routing.run(shown, seed)
        rates, flows = port_counts(routing.net, state) / state[STEPS], np.zeros([len(network)] * 2)
        flows[nodes, targets] = rates[nodes, ports]
        widths = 0.3 + 8 * (flows + flows.T)[nodes, targets]
        lines = list(np.stack([places[nodes], places[targets]], axis=1))
        axes.add_collection(LineCollection(lines, linewidths=widths, colors="0.65", zorder=1))
        style = {"cmap": "YlOrRd", "vmin": 0, "vmax": 1, "edgecolors": "0.3", "linewidths": 0.5}
        size = 260 if labelled else 12_000 / len(network)
        dots = axes.scatter(*places.T, s=size, c=rates.sum(axis=1), **style)
        for name, place, busy in zip(network.names * labelled, places, rates.sum(1), strict=False):
            inside = len(name) <= 3
            axes.annotate(
                name,
                place,
                (0, 0 if inside else 13),
                textcoords="offset points",
                ha="center",
                va="center",
                fontsize=7,
                color="white" if inside and busy > 0.65 else "black",
                parse_math=False,
            )
        axes.set_title(f"{title}: {state[TIME] / state[PACKETS]:.1f} steps", pad=14)
        axes.set_aspect("equal")
        axes.margins(0.08)
        axes.set_axis_off()
    figure.colorbar(dots, ax=panels, label="steps spent sending", format=PercentFormatter(1))
    figure.suptitle(f"One test episode at load {routing.net.load:g}; wider links carry more")
    return figure
