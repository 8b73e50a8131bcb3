"""Keeping the people whom --where names out of what may be shared."""

import re
from collections.abc import Mapping
from typing import Any

from rlapps.logs import personal
from rlapps.policy.manifest import Provenance

WITHHELD = "(withheld)"


def _names_people(heading: str, values: list[str], declared: Any) -> bool:
    return bool(
        personal.is_about_people(heading)
        or personal.unit_rank(heading)
        or re.fullmatch(r"(?i)(p|pt|subj|usubj|study|record)?[\W_]*id|surname|learner.*", heading)
        or heading.casefold() in map(str.casefold, declared)
        or any(personal.CONTACT.search(value) for value in values)
    )


def shareable_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Whoever scores such a policy must then say again whose rows to read."""
    where, columns = options.get("where"), options.get("columns") or {}
    if not isinstance(where, Mapping) or not isinstance(columns, Mapping):
        return dict(options)
    named = [
        name for role, name in columns.items() if role == "unit" or _names_people(role, [], ())
    ]
    declared = [*named, *options.get("personal", ())]
    kept = {k: [WITHHELD] if _names_people(k, v, declared) else v for k, v in where.items()}
    return {**options, "where": kept}


def shareable(recipe: Provenance) -> Provenance:
    return recipe.model_copy(update={"options": shareable_options(recipe.options)})
