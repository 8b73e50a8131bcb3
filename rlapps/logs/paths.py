"""A heading as the path to a part of an observation."""

import re
from functools import lru_cache

from rlapps.tables.columns import UNIT

OBSERVED = r"observations?|obs|states?|context|features"


@lru_cache(2**16)
def path_of(name: str) -> str:
    """One spelling for `Pos[0]`, `pos_0` and `pos.0`."""
    bare = re.sub(UNIT, "", re.sub(r"\[(\d+)\]", r".\1", name.casefold()))
    return re.sub(r"[\W_]+", ".", bare).strip(".")


@lru_cache(2**16)
def within_observation(name: str) -> str:
    """`obs_0` is the observation's element 0, and `state` is all of it."""
    return re.sub(rf"^({OBSERVED})(\.|$|(?=\d))", "", path_of(name))


def paths_of(*names: str) -> set[str]:
    """By which a user or a policy may know these columns."""
    return {form(name) for name in names for form in (path_of, within_observation)}
