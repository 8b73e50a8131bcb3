"""The four moves on a grid."""

from rlapps.api import Discrete

COMPASS = Discrete(n=4, name="move", labels=("up", "right", "down", "left"))
MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))  # As (down, right).
