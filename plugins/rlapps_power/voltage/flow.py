"""Power flow on a radial network, by backward and forward sweeps (Shirmohammadi et al., 1988)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.api import Floats, Integers, kernel
from rlapps.api.kernels import compiled

Phasors = NDArray[np.complex128]

TOLERANCE_PU = 1e-8
_MOST_SWEEPS = 100


class Tree(NamedTuple):
    """Node 0 is the source, and each other node follows its parent. Rows are tap positions."""

    source_pu: float
    parents: Integers
    ratios: Floats  # Of the branch from each node's parent.
    impedances: Phasors
    shunts: Phasors


@kernel
def start_flat(tree: Tree, tap: int, voltages: Phasors) -> None:
    voltages[0] = tree.source_pu
    for node in range(1, len(voltages)):
        voltages[node] = tree.ratios[tap, node] * voltages[np.uint64(tree.parents[node])]


@kernel
def sweep(tree: Tree, tap: int, demands: Phasors, voltages: Phasors, currents: Phasors) -> bool:
    """Improve `voltages` until they hold still, if they do. `currents[0]` is the source's."""
    ratios, impedances, shunts = tree.ratios[tap], tree.impedances[tap], tree.shunts[tap]
    for _ in range(_MOST_SWEEPS):
        for node in range(len(voltages)):
            voltage, demand = voltages[node], demands[node]
            inverse = 1.0 / (voltage.real**2 + voltage.imag**2)
            admittance = complex(demand.real * inverse, -demand.imag * inverse) + shunts[node]
            currents[node] = admittance * voltage
        for node in range(len(voltages) - 1, 0, -1):
            parent = np.uint64(tree.parents[node])
            if ratios[node] == 1:
                currents[parent] += currents[node]
            else:
                currents[parent] += ratios[node] * currents[node]
        settled = True
        for node in range(1, len(voltages)):
            above = voltages[np.uint64(tree.parents[node])]
            if ratios[node] != 1:
                above *= ratios[node]
            voltage = above - impedances[node] * currents[node]
            moved, voltages[node] = voltage - voltages[node], voltage
            settled &= moved.real**2 + moved.imag**2 < TOLERANCE_PU**2
        if settled:
            return True
    return False


@kernel
def _solve_all(
    tree: Tree, taps: Integers, demands: Phasors, voltages: Phasors, room: Phasors
) -> None:
    for case in range(len(taps)):
        start_flat(tree, taps[case], voltages[case])
        if not sweep(tree, taps[case], demands[case], voltages[case], room):
            for node in range(len(room)):
                voltages[case, node] = np.nan


def solve(tree: Tree, taps: Integers, demands: Phasors) -> Floats:
    """The voltages in each case, from MW and Mvar drawn at each node. NaN is no solution."""
    voltages = np.zeros(demands.shape, np.complex128)
    compiled(_solve_all)(tree, taps, demands, voltages, np.zeros(len(tree.parents), np.complex128))
    return np.abs(voltages)
