"""The ways in which a date, or a time of day, is written."""

import re
from datetime import date
from functools import lru_cache

CLOCK = (
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?P<half>[ap]\.?m\.?)?|\s*(?P<bare>[ap]m))"
    r"\s*(?P<zone>Z|(?:UTC|GMT)?[-+]\d\d?(?::?\d\d)?|UTC|GMT)?"
)
# How they begin in English, German, French, Spanish, Italian, Portuguese and Dutch.
_MONTHS = (
    *("jan|jän|ene|gen", "feb|f[eé]v", "mar|mär|mrz|maa|mrt", "apr|avr|abr", "ma[yig]|mei"),
    *(
        "jun|juin|giu",
        "jul|juil|lug",
        "aug|ao[uû]|ago",
        "se[pt]",
        "o[cktu]t",
        "nov",
        "d[eé][cz]|dic",
    ),
)
_BETWEEN = r"(?<=\d)(?:st|nd|rd|th|er)\b|\bde\b|[\s,./-]+"


@lru_cache(2**10)
def _month(word: str) -> int:
    return next((n for n, starts in enumerate(_MONTHS, 1) if re.match(starts, word)), 0)


@lru_cache(2**16)
def readings(text: str) -> dict[str, int]:
    """Days since 1970, under each order in which the text is a date."""
    text = re.sub(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W*", "", text.lower())
    if re.fullmatch(r"(19|20)\d{6}", text):
        text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
    words = [word for word in re.split(_BETWEEN, text) if word]
    named = [bool(_month(word[:4])) for word in words]
    if len(words) != 3 or not all(n or w.isdecimal() for n, w in zip(named, words, strict=True)):
        return {}
    a, b, c = (_month(w[:4]) or int(w[:9]) for w in words)
    year = c + (0 if c > 99 else 1900 if c >= 70 else 2000)
    ways = {"day-first": (year, b, a), "month-first": (year, a, b)}
    if a > 99:
        ways = dict.fromkeys(ways, (a, b, c))
    elif any(named) or "." in text:  # Whoever writes dots puts the day first.
        ways = dict.fromkeys(ways, ways["month-first" if named[0] else "day-first"])
    found = {}
    for order, fields in ways.items():
        try:
            found[order] = (date(*fields) - date(1970, 1, 1)).days
        except (ValueError, OverflowError):
            continue
    return found


def is_date(text: str) -> bool:
    return bool(readings(text))
