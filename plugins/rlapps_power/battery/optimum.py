"""The best schedule in hindsight, by exact dynamic programming on piecewise-linear costs.

It is the linear programme's optimum, in time that grows only with the number of steps. At prices
where a programme would charge and discharge at once, or buy and sell at once, it is the optimum
of the mixed-integer one that forbids this, so a real battery can always follow it.
"""

import numpy as np

from rlapps.api import Floats, kernel
from rlapps.api.kernels import array_kernel, compiled
from rlapps_power.battery.physics import Battery, Site, corners, cost, power_for, stored_by

_NEAR = 1e-11  # Charge is a share of the capacity here, and a step's cost is about 1.


@kernel
def _after(xs: Floats, x: float) -> int:
    """The first index whose value exceeds `x`."""
    low, high = 0, len(xs)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if xs[middle] <= x else (low, middle)
    return low


@array_kernel
def _at(xs: Floats, ys: Floats, x: float) -> float:
    i = min(max(_after(xs, x), 1), len(xs) - 1)
    width = xs[i] - xs[i - 1]
    return float(ys[i - 1] + (ys[i] - ys[i - 1]) * (x - xs[i - 1]) / width if width else ys[i])


@array_kernel
def _moves(
    xs: Floats, ys: Floats, changes: Floats, costs: Floats, left: float, right: float, out: Floats
) -> int:
    """The moves that can be best: to a corner of the step's cost, or of the cost that follows.

    Each row of `out` gets one's total cost from the charges `left` and `right`, and its end.
    """
    count, middle, slack = 0, (left + right) / 2, _NEAR * (left == right)
    for j in range(len(changes)):
        if 0 <= middle + changes[j] <= 1 and (j == 0 or changes[j] > changes[j - 1]):
            out[count, 0] = costs[j] + _at(xs, ys, left + changes[j])
            out[count, 1] = costs[j] + _at(xs, ys, right + changes[j])
            out[count, 2] = left + changes[j]
            count += 1
    lowest, highest = middle + changes[0] - slack, middle + changes[-1] + slack
    for i in range(_after(xs, lowest), _after(xs, highest)):
        out[count, 0] = ys[i] + _at(changes, costs, xs[i] - left)
        out[count, 1] = ys[i] + _at(changes, costs, xs[i] - right)
        out[count, 2] = xs[i]
        count += 1
    return count


@array_kernel
def _add_corner(curves: Floats, first: int, end: int, x: float, y: float) -> int:
    """Extend the curve in columns `first` to `end`, dropping a corner that is no longer one."""
    if end - first >= 2:
        x0, y0 = curves[0, end - 2], curves[1, end - 2]
        on_line = y0 + (y - y0) * (curves[0, end - 1] - x0) / (x - x0)
        end -= abs(curves[1, end - 1] - on_line) < _NEAR
    curves[0, end], curves[1, end] = x, y
    return end + 1


@array_kernel
def _earlier_curve(
    curves: Floats, later: int, first: int, changes: Floats, costs: Floats, moves: Floats
) -> int:
    """From the cost to go in columns `later` to `first`, write that of one step earlier."""
    xs, ys, end, left = curves[0, later:first], curves[1, later:first], first, 0.0
    while left < 1:
        right = 1.0  # Up to here every move's cost is linear in the charge.
        for change in changes:
            i = _after(xs, left + change + _NEAR)
            if i < len(xs) and xs[i] - change < min(right, 1 - _NEAR):
                right = xs[i] - change
        count, best = _moves(xs, ys, changes, costs, left, right, moves), 0
        for m in range(count):
            best = m if moves[m, 0] < moves[best, 0] else best
        if end == first:
            end = _add_corner(curves, first, end, 0.0, moves[best, 0])
        while True:  # Along their lower envelope.
            crossing, rival = 1.0, -1
            for m in range(count):
                above, below = moves[m, 0] - moves[best, 0], moves[best, 1] - moves[m, 1]
                if below > _NEAR and above < crossing * (above + below):
                    crossing, rival = max(above, 0.0) / (max(above, 0.0) + below), m
            x = left + crossing * (right - left)
            y = moves[best, 0] + crossing * (moves[best, 1] - moves[best, 0])
            if rival < 0:
                end = _add_corner(curves, first, end, right, y)
                break
            if curves[0, end - 1] + _NEAR < x < right - _NEAR:
                end = _add_corner(curves, first, end, x, y)
            best = rival
        left = right
    return end


@array_kernel
def _cheapest_path(changes: Floats, costs: Floats, path: Floats) -> float:
    steps, curves, moves = len(changes), np.zeros((2, 64)), np.zeros((64, 3))
    bounds, total = np.zeros(steps + 2, np.int64), 0.0
    curves[0, 1], bounds[1] = 1.0, 2  # What is left at the end is worth nothing.
    for back in range(1, steps + 1):
        later, first = bounds[back - 1], bounds[back]
        size = first - later + changes.shape[1]
        if size > len(moves):
            moves = np.zeros((2 * size, 3))
        room = first + size * size * changes.shape[1]  # The most that the next curve can need.
        if room > curves.shape[1]:
            old, curves = curves, np.empty((2, 2 * room))
            for i in range(first):
                curves[0, i], curves[1, i] = old[0, i], old[1, i]
        t = steps - back
        bounds[back + 1] = _earlier_curve(curves, later, first, changes[t], costs[t], moves)
        from_empty = curves[1, first]
        total += from_empty
        for i in range(first, bounds[back + 1]):
            curves[1, i] -= from_empty
    for t in range(steps):
        later, first = bounds[steps - 1 - t], bounds[steps - t]
        xs, ys, here = curves[0, later:first], curves[1, later:first], path[t]
        least = np.inf
        for m in range(_moves(xs, ys, changes[t], costs[t], here, here, moves)):
            merit = moves[m, 0] + 10 * _NEAR * abs(moves[m, 2] - here)  # Of equals, the idlest.
            if merit < least:
                least, path[t + 1] = merit, moves[m, 2]
    return total


def best_schedule(battery: Battery, site: Site) -> tuple[Floats, float]:
    """The power in each step, starting empty, and its least cost."""
    powers = corners(battery, site)
    changes = np.stack([stored_by(battery, power) for power in powers], 1) / battery.capacity
    idle = cost(battery, site, 0.0)
    costs = np.stack([cost(battery, site, power) - idle for power in powers], 1)
    scale = float(abs(costs).mean()) or 1.0
    path = np.zeros(len(changes) + 1)
    least = compiled(_cheapest_path)(changes, costs / scale, path) * scale + idle.sum()
    return power_for(battery, np.diff(path) * battery.capacity), float(least)
