"""Which of a log's columns plays which role."""

import re
from collections.abc import Mapping

from rlapps.errors import unknown
from rlapps.tables.columns import UNIT, Column, plain_key

_REQUIRED = ("action", "reward")
NAMEABLE = (*_REQUIRED, "propensity", "unit", "episode", "time", "step", "terminated", "truncated")
_ALSO = {
    "action": "arm item item_id ad ad_id creative creative_id variant treatment chosen_action "
    "action_id action_taken actions offer offer_id product_id article_id decision choice action_0",
    "reward": "click clicked clicks is_click conversion converted outcome rewards payoff",
    "propensity": "propensity_score pscore probability prob action_prob action_probability "
    "logging_prob logging_probability behavior_prob behaviour_prob propensities p_action",
    "episode": "episode_id episode_index episode_number trajectory trajectory_id traj_id",
    "time": "timestamp datetime date_time date ts event_time created_at",
    "step": "timestep time_step step_index stage t",
    "terminated": "terminal terminals terminations done dones is_terminal",
    "truncated": "timeout timeouts truncations",
    "mask": "action_mask",
    "candidates": "",
    "reward_status": "",
    "spaces": "",
}
# Known only after the decision, so they must never be features.
_OUTCOMES = {plain_key(name) for name in f"{_ALSO['reward']} reward revenue return cost".split()}
_OUTCOMES |= {plain_key(name) for name in _ALSO["propensity"].split()}
_OBSERVED = r"observations?|obs|states?|context|features"


def columns_for(named: Mapping[str, str]) -> list[Column]:
    """An empty heading says that no column has the role."""
    for role in named:
        if role not in NAMEABLE:
            raise unknown("column role", role, NAMEABLE)
    return [
        Column(
            role,
            also=tuple(also.split()),
            required=role in _REQUIRED,
            heading=str(named.get(role, "")),
        )
        for role, also in _ALSO.items()
        if role in _REQUIRED or named.get(role) != ""
    ] + [Column("unit", heading=heading) for heading in [named.get("unit")] if heading]


def path_of(name: str) -> str:
    """One spelling for `Pos[0]`, `pos_0` and `pos.0`."""
    bare = re.sub(UNIT, "", re.sub(r"\[(\d+)\]", r".\1", name.casefold()))
    return re.sub(r"[\W_]+", ".", bare).strip(".")


def within_observation(name: str) -> str:
    """`obs_0` is the observation's element 0, and `state` is all of it."""
    return re.sub(rf"^({_OBSERVED})(\.|$|(?=\d))", "", path_of(name))


def of_next(heading: str) -> str | None:
    """For a column such as `next_state`, the name of the one that it follows."""
    found = re.fullmatch(r"(?i)(?:next|final)[\W_]+(.+)|(.+?)(?:[\W_]+next|')", heading.strip())
    return (found[1] or found[2]) if found else None


def may_be_time(heading: str) -> bool:
    return plain_key(heading) in map(plain_key, _ALSO["time"].split())


def is_vague_step(heading: str) -> bool:
    """It may as well be a stage of a disease or of a sale, or count a whole log's rows."""
    return plain_key(heading) in ("stage", "t")


def is_outcome(heading: str) -> bool:
    return plain_key(heading) in _OUTCOMES


def is_identifier(heading: str) -> bool:
    """Its numbers are names, not amounts."""
    return bool(
        re.search(r"(^|\.)(id|code|zip|zipcode|postcode)$", path_of(heading))
        or heading.endswith("Id")
    )
