"""How platforms write that an answer was right."""

import re
from collections.abc import Mapping

from rlapps.api.tables import FLAGS

RIGHT, WRONG, UNGRADED, UNREADABLE = 1, 0, -1, -2

_WORDS = {word: int(flag) for word, flag in FLAGS.items() if word.isalpha() and word != "x"}
_WORDS |= dict.fromkeys(["correct", "right"], RIGHT)
# Asking for a hint before answering counts as wrong, in DataShop as in ASSISTments.
_WORDS |= dict.fromkeys(["incorrect", "wrong", "hint"], WRONG)
# Carnegie Learning's outcomes. A bug, or a just-in-time message, is a foreseen mistake.
_WORDS |= {"ok": RIGHT} | dict.fromkeys(["error", "bug", "jit", "freebie_jit"], WRONG)
_WORDS |= dict.fromkeys(["initial_hint", "hint_level_change"], WRONG)
_WORDS |= dict.fromkeys(["study", "unknown", "ungraded"], UNGRADED)
_WORDS |= dict.fromkeys(["not yet graded", "requires grading", "absent"], UNGRADED)


def mark_of(text: str) -> float | None:
    """No mark is in the thousands, so a comma starts the decimals."""
    is_number = re.fullmatch(r"[-+]?\d*[.,]?\d+([eE][-+]\d\d)?", text)
    return float(text.replace(",", ".")) if is_number else None


def coded(text: str, words: Mapping[str, int], count: int) -> int:
    """A whole number below `count`, or a word for one; or else UNREADABLE."""
    if (value := mark_of(text)) is None:
        return words.get(text.lower(), UNREADABLE)
    return int(value) if value in range(count) else UNREADABLE


def grade_of(text: str) -> int:
    return coded(text, _WORDS, 2)


def are_grades(cells: list[str]) -> bool:
    return 2 * sum(grade_of(cell) != UNREADABLE for cell in cells) >= len(cells)


def are_marks(cells: list[str]) -> bool:
    """Most of an essay's marks may be still to come, in any language."""
    marked = sum(mark_of(cell) is not None or cell.lower() in _WORDS for cell in cells)
    return marked > 0 and (len({*cells}) <= marked + 3)
