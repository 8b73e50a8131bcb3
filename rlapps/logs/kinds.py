"""Whether a column holds amounts or names, once all its cells are known."""

import re
from typing import Any

import numpy as np

from rlapps.errors import shown
from rlapps.logs import roles
from rlapps.logs.gathering import Raw, Values, blank, matching
from rlapps.logs.sheets import Sheets
from rlapps.spaces.features import FLAG_SPELLINGS, TRUTHS

MOST_LEVELS = 50
MOST_WHOLE_ACTIONS = 1000
_MOST_BANDS = 200  # Beside so many numbers, a band is a limit of measurement, as in <0.5.
_LEAST_ROWS = 3  # A word in fewer is a slip of the keys.

_AMOUNT = r"[$€£]?\d[\d.,]*[kKM%]?"
_BAND = (
    rf"(?i)^(({_AMOUNT}\s*(\+|plus|(and|or|&) (over|above|up|more|older|under|below|less|younger)))"
    rf"|([<>≤≥]=?|under|over|below|above|up to|(less|more) than)\s*{_AMOUNT}"
    rf"|{_AMOUNT}\s*(-|\x{{2013}}|to)\s*{_AMOUNT})$"
)
_PADDED = r"^\d+\.\d*[1-9]0+$"  # 1.10
_MULTIPLE = r"^\d+([kKMB]|bn)$"  # 4K, 3M


def _refuse_words(sheets: Sheets, raw: Raw, words: Any, heading: str, way_out: str) -> None:
    rows, which = raw.rows_with(words)
    if len(rows):
        word = shown(words[which[0]].as_py())
        raise sheets.fault(int(rows[0]), f"{heading} {word} is not a number. {way_out}")


def amounts(sheets: Sheets, raw: Raw, heading: str, way_out: str = "Mend the cell.") -> Values:
    """True and false count as 1 and 0."""
    if raw.error:
        raise raw.error
    words, numbers = raw.words()
    _refuse_words(sheets, raw, words.filter(np.isinf(numbers)), heading, way_out)
    return raw.as_numbers(sheets.count)


def _tells_zeros_apart(raw: Raw) -> bool:
    """As versions do, whose 1.10 comes beside 1.1. Two files may differ only in their format."""
    for _, _, numbers, words in raw.pieces:
        if words is not None and numbers is not None and (padded := matching(words, _PADDED)).any():
            others = numbers[~padded & matching(words, r"^\d+\.\d+$")]
            if np.isin(numbers[padded], others).any():
                return True
    return False


def _bound(band: str) -> float:
    bounds = [float(text.replace(",", "")) for text in re.findall(r"\d[\d,]*(?:\.\d+)?", band)]
    return sum(bounds) / len(bounds)


def _among_words(sheets: Sheets, raw: Raw, odd: Any, heading: str) -> Values:
    """For numbers beside some `odd` words."""
    count, bands, example = raw.count_of_numbers(), matching(odd, _BAND), shown(odd[0].as_py())
    if len(odd) > count:
        return raw.as_names(sheets.count)
    if (
        count > _MOST_BANDS
        and bands.all()
        and matching(odd, r"^[^\d,]*\d+(\.\d+)?[^\d,kKM]*$").all()
    ):
        sheets.notes.append(f"In {heading}, a band such as {example} counts as its bound.")
        return raw.as_numbers(sheets.count, _bound)
    rare = np.bincount(raw.rows_with(odd)[1], minlength=len(odd)) < _LEAST_ROWS
    slips = ~bands & rare if count <= _MOST_BANDS else np.ones(len(odd), bool)
    way_out = (
        f"Mend or empty the cell. If the column holds names, add --option categories={heading}."
    )
    _refuse_words(sheets, raw, odd.filter(slips), heading, way_out)
    sheets.notes.append(f"{heading} is read as categories, since it has {example} among numbers.")
    return raw.as_names(sheets.count)


def _column(sheets: Sheets, raw: Raw, heading: str) -> Values:
    if raw.kind == "names" or (raw.has_codes and raw.pieces):
        return raw.as_names(sheets.count)
    (words, numbers), count = raw.words(), raw.count_of_numbers()
    if not count and not np.isinf(numbers).any():  # All are such as none, NA or null.
        return (raw.as_names if matching(words, ".").any() else raw.as_numbers)(sheets.count)
    if raw.error:
        raise type(raw.error)(f"{raw.error} If it holds names, add --option categories={heading}.")
    if len(odd := words.filter(np.isinf(numbers))):
        return _among_words(sheets, raw, odd, heading)
    multiples = matching(words, _MULTIPLE)
    if count <= MOST_LEVELS // 2 and multiples.any() and not matching(words, r"[.,$€£]").any():
        example = shown(words.filter(multiples)[0].as_py())
        sheets.notes.append(
            f"{heading} is read as categories, since it has a few such as {example}."
        )
        return raw.as_names(sheets.count)
    if count <= _MOST_BANDS and _tells_zeros_apart(raw):
        sheets.notes.append(f"{heading} is read as categories, since it tells 1.10 from 1.1.")
        return raw.as_names(sheets.count)
    return raw.as_numbers(sheets.count)


def feature(sheets: Sheets, raw: Raw, heading: str) -> Values:
    """A flag that files spell in several ways gets one spelling."""
    column = _column(sheets, raw, heading)
    if not column.texts or len(column.texts) > 2 * len(TRUTHS):
        return column
    words = {text.lower() for text in column.texts.values()}
    if not words <= TRUTHS.keys():
        return column
    is_mixed = not any(words <= {*pair} for pair in FLAG_SPELLINGS)
    # Sizes or grades may be T, N and F. Spellings of a flag come in pairs, or in full.
    is_mixed &= sum(len(word) == 1 for word in words) != 3 or bool(words & {"true", "false"})
    if (is_mixed and len({TRUTHS[word] for word in words}) == 2) or words <= {"true", "false"}:
        return column.renamed(lambda text: str(TRUTHS[text.lower()]).lower())
    return column


def action(sheets: Sheets, raw: Raw, heading: str) -> Values:
    """One of a few choices keeps its spelling, whatever that looks like."""
    if raw.kind == "names" or raw.error or (count := raw.count_of_numbers()) > MOST_WHOLE_ACTIONS:
        return _column(sheets, raw, heading)
    (words, numbers), is_named = raw.words(), roles.names_choices(heading)
    few = count <= MOST_LEVELS or is_named
    if few or not (numbers[np.isfinite(numbers)] % 1).any():
        odd = (blank(words) & matching(words, ".")) | (np.isinf(numbers) & is_named)
        if odd.any() or (few and matching(words, rf"^\d+[eE]\d+$|{_MULTIPLE}").any()):
            return raw.as_names(sheets.count)
    padded = matching(words, r"^\d+\.\d*0$" if is_named else _PADDED)
    decimals = {len(w.partition(".")[2]) for w in words[: 2 * MOST_LEVELS].to_pylist() if "." in w}
    is_choice = is_named or "propensity" in sheets.plain or (len(decimals) > 1 and count <= 12)
    if few and is_choice and padded.any() and (numbers[np.isfinite(numbers)] % 1).any():
        return raw.as_names(sheets.count)
    column = _column(sheets, raw, heading)
    return column.renamed(str) if is_named and not column.is_whole else column
