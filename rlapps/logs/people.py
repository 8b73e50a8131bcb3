"""Which of a log's columns say whom a decision was for, and which identify a person."""

import re
from collections.abc import Mapping

import numpy as np

from rlapps.logs import roles
from rlapps.logs.gathering import Values
from rlapps.problems.dataset import MANY_VALUES, owners_of_values
from rlapps.problems.spaces import Floats

# In the order in which one is taken for the unit.
_PEOPLE = (
    "user", "customer", "cust", "patient", "subject", "participant", "person", "member", "student",
    "learner", "employee", "subscriber", "shopper", "buyer", "player", "client", "account",
    "household", "recipient", "contact", "lead", "visitor",
)  # fmt: skip
_ALONE = set(_PEOPLE) - {"subject", "client", "account", "contact", "lead"}
_STAND_INS = ["anonymous", "cookie", "device", "browser", "session"]
_IDS = r"id|key|uuid|guid|hash|pseudo\.?id|token"
_CONTACTS = r"e\.?mail(\.?address)?|uid|mrn|username|login"
_STAFF = "doctor|physician|clinician|nurse|teacher"
_PERSONAL = re.compile(
    rf"(^|\.)({_CONTACTS}|(first|last|full|given|family|middle|sur|{_STAFF})\.?name|{_STAFF}"
    r"|(driver|operator|agent|rep|owner|manager)\.?name|(tele)?phone(\.?(number|no))?"
    r"|mobile\.?(number|no)|address|ip|ssn|nhs\.?(number|no)|iban"
    r"|passport(\.?(number|no))?|dob|birth\.?(date|day)|date\.of\.birth)$|^name$"
)
_PERSONAL_VALUE = re.compile(
    r"[^@\s]+@[^@\s]+\.\w{2,}|\+\d[\d ().-]{7,}|\(?\d{3}\)?[ .-]\d{2,3}[ .-]\d{4}"
    r"|(\d{1,3}\.){3}\d{1,3}"
)
_FEW = 5  # Values, as of a customer who is new or returning, or of a flag for an e-mail.
_SAMPLE = 200_000


def unit_rank(heading: str) -> tuple[int, int] | None:
    """Its place among headings that may be the unit, and how many values it then must exceed."""
    path = roles.within_observation(heading)
    if re.fullmatch(rf"unit(\.?({_IDS}))?", path):
        return 0, 2 * _FEW + 2 if path == "unit" else 0
    for place, noun in enumerate(_PEOPLE, 1):
        if re.search(rf"(^|\.){noun}\.?({_IDS}|name|number|num|no|nr|ref)$", path):
            return place, 0 if path.endswith("id") else _FEW
        if path == noun and noun in _ALONE:
            return place, _FEW
    if re.search(rf"(^|\.)({_CONTACTS})$", path):
        return len(_PEOPLE) + 1, _FEW
    for place, noun in enumerate(_STAND_INS, len(_PEOPLE) + 2):
        if re.search(rf"(^|\.){noun}\.?({_IDS})$", path):
            return place, MANY_VALUES
    return None


def count_of(column: Values) -> int:
    """Of distinct values."""
    values = column.coded.values
    return len(np.unique(values[:_SAMPLE][~np.isnan(values[:_SAMPLE])]))


def _holds_contacts(column: Values) -> bool:
    texts = [*(column.texts or {}).values()][:200]
    return 5 * sum(bool(_PERSONAL_VALUE.fullmatch(text)) for text in texts) > len(texts)


def units_among(columns: Mapping[str, Values]) -> list[str]:
    """Those whose headings and values suit a unit, the likeliest first."""
    places = {}
    for name, column in columns.items():
        rank = unit_rank(name) or ((99, _FEW) if _holds_contacts(column) else None)
        if rank and column.is_whole and count_of(column) > rank[1]:
            places[name] = rank[0]
    return sorted(places, key=places.__getitem__)


def is_named(name: str, column: Values) -> bool:
    """Whether its values are names, not amounts. What is headed as the state is no such thing."""
    return bool(roles.within_observation(name)) and (
        column.texts is not None or roles.is_identifier(name)
    )


def is_personal(name: str, column: Values, owners: Floats | None, kept: bool) -> bool:
    """`owners` has each row's unit or episode. Only what is plainly personal cannot be `kept`."""
    if _holds_contacts(column):
        return True
    if kept or count_of(column) <= _FEW:
        return False
    if _PERSONAL.search(roles.path_of(name)):
        return True
    if owners is None or not is_named(name, column):
        return False
    values = column.coded.at(slice(_SAMPLE))
    there = ~np.isnan(values)
    return bool(np.mean(owners_of_values(values[there], owners[:_SAMPLE][there]) == 1) > 0.5)
