"""Which of a log's columns plays which role."""

import re
from functools import lru_cache

from rlapps.logs.dsjson import EVENT
from rlapps.logs.paths import path_of
from rlapps.logs.sheets import STATUSES
from rlapps.tables.columns import Column, plain_key, words
from rlapps.tables.layout import Layout, roles_of

_ADS = "arm item item_id ad ad_id creative creative_id variant offer offer_id product_id article_id"
_ACTIONS = "treatment chosen_action action_id action_taken actions decision choice action_0"
_CLICKS = "click clicked clicks is_click conversion converted"
_REWARDS = "outcome rewards payoff"
# The headings that only this field uses, and then those that mean other things too.
_HEADINGS = {
    "propensity": (
        "propensity_score pscore action_prob action_probability logging_prob logging_probability "
        "behavior_prob behaviour_prob propensities p_action",
        "probability prob",
    ),
    "episode": ("episode_id episode_index episode_number trajectory trajectory_id traj_id", ""),
    "step": ("timestep time_step step_index", "stage t"),
    "terminated": ("terminals terminations dones is_terminal", "done terminal"),
    "truncated": ("timeouts truncations", "timeout"),
    "sample_weight": ("sampling_weight", ""),
}
_VAGUE = {name for _, vague in _HEADINGS.values() for name in vague.split()}
_TIMES = "timestamp datetime date_time date ts event_time created_at"
# Another column of hours or minutes may well be a duration or a preference.
_TIME_PARTS = {
    "clock": r"((event|local|utc) )?(time|clock|hour|time of day|uhrzeit|zeit|heure|hora)( utc)?",
    "hour": r"(event )?(hour|hr|stunde|heure|hora)( of day)?",
    "minute": r"minute",
    **dict.fromkeys(("year", "month", "day"), ".*"),
}
# Known only after the decision, so they must never be features.
_OUTCOMES = f"{_CLICKS} {_REWARDS} reward revenue return cost {' '.join(_HEADINGS['propensity'])}"


@lru_cache
def _keys(names: str) -> set[str]:
    return {*map(plain_key, names.split())}


def _ranked(role: str) -> Column:
    own, vague = (names.replace("_", " ?") for names in _HEADINGS[role])
    groups = role.replace("_", " ?"), re.sub(r" (?!\?)", "|", own), *vague.split()
    return Column(role, required=False, patterns=groups)


def _optional(role: str, cell: str = "") -> Column:
    """Unless some `cell` shows what it is, such a heading may be that of a feature."""
    if not cell:
        return Column(role, required=False)
    return Column(role, required=False, fits=lambda cells: any(re.match(cell, c) for c in cells))


COLUMNS = (
    Column("action", also=(*_ADS.split(), *_ACTIONS.split())),
    Column("reward", also=(*_CLICKS.split(), *_REWARDS.split())),
    *map(_ranked, _HEADINGS),
    _optional("action_mask"),
    _optional("mask", r"[\[(]|[01]([ ,;|]+[01])+$|[01]{3,}$"),
    _optional("candidates", r"[\[({]|.*[^\d\s]\s*[,;|]|.*[;|]|\d+(,\s*\d+){2}"),
    _optional("reward_status", f"({'|'.join(STATUSES)})$"),
    _optional("spaces", r"\{"),
    Column("unit", required=False, unless=".*"),  # Only by name. See `people.units_among`.
    Column("time", "time", tuple(_TIMES.split()), required=False),
)
NAMEABLE = roles_of(COLUMNS)


def positions_of(layout: Layout) -> dict[str, int]:
    """By role, less the roles that need more than their heading."""
    headings, found = layout.headings, dict(layout.positions)
    if "action_mask" in found:
        found["mask"] = found.pop("action_mask")
    is_alone = "step" in found and "episode" not in found and "step" not in layout.named
    if is_alone and is_vague(headings[found["step"]]):  # As a stage of a disease may be.
        del found["step"]
    is_count = "time" in layout.named and "time.hour" in found and "hour" not in layout.named
    if is_count and not re.fullmatch(_TIME_PARTS["hour"], words(headings[found["time.hour"]])):
        found["time"] = found.pop("time.hour")  # It orders the rows by itself.
        found = {role: place for role, place in found.items() if "." not in role}
    for key in [key for key in found if key.startswith("time.")]:
        part, heading = key.removeprefix("time."), words(headings[found[key]])
        is_named = part in layout.named or (part == "clock" and "time" in layout.named)
        if not (is_named or re.fullmatch(_TIME_PARTS.get(part, ""), heading)):
            del found[key]
    if "time.hour" not in found:
        found.pop("time.minute", None)
    own = {"event": EVENT}
    if "reward_status" in found:
        own = {"decision": "decision_id", "spaces_id": "spaces_id", "own_spaces": "own_spaces"}
    return found | {role: headings.index(name) for role, name in own.items() if name in headings}


@lru_cache(2**16)
def of_next(heading: str) -> str | None:
    """For a column such as `next_state`, the name of the one that it follows."""
    found = re.fullmatch(r"(?i)(?:next|final)[\W_]+(.+)|(.+?)(?:[\W_]+next|')", heading.strip())
    return (found[1] or found[2]) if found else None


def is_vague(heading: str) -> bool:
    return plain_key(heading) in _VAGUE


def is_of_clicks(heading: str) -> bool:
    """Whether an action or a reward is headed as in a log of single decisions."""
    return plain_key(heading) in _keys(f"{_ADS} {_CLICKS}")


def names_choices(heading: str) -> bool:
    """Whether an action is headed as one of some things, and so is no amount."""
    return plain_key(heading) in _keys(f"{_ADS} choice") - {"offer"} or is_identifier(heading)


def is_outcome(heading: str) -> bool:
    return plain_key(heading) in _keys(_OUTCOMES)


def is_identifier(heading: str) -> bool:
    """Its numbers are names, not amounts."""
    return bool(
        re.search(r"(^|\.)(id|code|zip|zipcode|postcode|version)$", path_of(heading))
        or heading.endswith("Id")
    )
