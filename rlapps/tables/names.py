"""Telling when two cells name the same thing, such as a state or a node."""

import re
from unicodedata import normalize


def name_key(name: str) -> str:
    """Case, repeated spaces and Unicode's forms do not count, nor a spreadsheet's 7.0 for 7.

    Nothing else is taken for a number: 1.10 is not 1.1, and 007 is not 7.
    """
    key = " ".join(normalize("NFKC", name).casefold().split())
    return re.sub(r"^(-?[0-9]+)[.,]00?$", r"\1", key)


def is_integer(key: str) -> bool:
    """Whether it would be written the same again, once read as an integer."""
    return bool(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", key))
