"""Headings and values that may identify a person."""

import re
from collections.abc import Sequence
from functools import lru_cache

from rlapps.logs.paths import within_observation
from rlapps.tasks.dataset import MANY_VALUES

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
    rf"(^|\.)({_CONTACTS}|{_STAFF}|(first|last|full|given|family|middle|sur|nick|{_STAFF}"
    r"|patient|participant|subject|driver|operator|agent|rep|owner|manager|seller)\.?name"
    r"|(tele)?phone(\.?(number|no))?"
    r"|mobile\.?(number|no)|address|ip|ssn|nhs\.?(number|no)|iban"
    r"|passport(\.?(number|no))?|dob|birth\.?(date|day)|date\.of\.birth)$|^(name|who)$"
)
EMAIL = r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)*\.[^\W\d_]{2,}"
CONTACT = re.compile(
    rf"{EMAIL}|^\+\d[\d ().-]{{7,}}$|^\(?\d{{3}}\)?[ .-]\d{{2,3}}[ .-]\d{{4}}$"
    r"|^(\d{1,3}\.){3}\d{1,3}$"
)
_SERIAL = re.compile(r"\d[\d ]{6,}|(?=.*\d)[0-9a-f:-]{16,}", re.I)
# Under these headings, New York is not somebody's name.
_THING = re.compile(
    r"\b(city|country|state|region|town|site|store|market|product|item|brand|plan|tier|category"
    r"|segment|type|group|channel|source|campaign|device|browser|os|platform|language|genre|skill"
    r"|department|diagnosis|race|ethnicity|status|stage)\b"
)
FEW = 5  # Values, as of a customer who is new or returning, or of a flag for an e-mail.


@lru_cache(2**16)
def unit_rank(heading: str) -> tuple[int, int] | None:
    """Its place among headings that may be the unit, and how many values it then must exceed."""
    path = _path(heading)
    if re.fullmatch(rf"unit(\.?({_IDS}))?", path):
        return 0, 2 * FEW + 2 if path == "unit" else 0
    for place, noun in enumerate(_PEOPLE, 1):
        if re.search(rf"(^|\.){noun}\.?({_IDS}|name|number|num|no|nr|ref)$", path):
            return place, 0 if path.endswith("id") and noun in _ALONE else FEW
        if path == noun and noun in _ALONE:
            return place, FEW
    if re.fullmatch(rf"(({'|'.join(_PEOPLE)})\.)?({_CONTACTS})", path):
        return len(_PEOPLE) + 1, FEW
    for place, noun in enumerate(_STAND_INS, len(_PEOPLE) + 2):
        if re.search(rf"(^|\.){noun}\.?({_IDS})$", path):
            return place, MANY_VALUES
    return None


def _path(heading: str) -> str:
    return within_observation(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading))


def is_personal_heading(heading: str) -> bool:
    """Whether it suggests values that identify a person, such as `email`."""
    return bool(_PERSONAL.search(_path(heading)))


def is_about_people(heading: str) -> bool:
    return _path(heading) in _PEOPLE or is_personal_heading(heading)


def is_about_things(heading: str) -> bool:
    return bool(_THING.search(_path(heading)))


def _is_full_name(text: str) -> bool:
    words = [word for word in re.split(r"[ ,]+", text) if not word.isdecimal()]
    return 2 <= len(words) <= 4 and all(word[:1].isupper() for word in (words[0], words[-1]))


def look_like_people(heading: str, texts: Sequence[str]) -> bool:
    """Mostly full names or serial numbers, under a heading that does not say otherwise."""
    named = sum(bool(_SERIAL.fullmatch(text)) or _is_full_name(text) for text in texts)
    return 2 * named > len(texts) and not is_about_things(heading)
