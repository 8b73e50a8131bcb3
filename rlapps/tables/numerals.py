"""Numbers as people and spreadsheets write them."""

import re
from collections.abc import Iterable

# Currency signs, spaces not between digits, and spaces or apostrophes that group thousands.
_NOISE = re.compile(
    r"[$\u20ac\u00a3\u00a5]|(?<![\d\s])\s+|(?<=\d)\s+(?![\d\s])|(?<=\d)[\s'\u2019](?=\d{3}(?!\d))"
)
# One mark before exactly three digits could group thousands or start the decimals.
_EITHER = re.compile(r"[-+(]?[1-9]\d{0,2}[.,]\d{3}(?:[%)kKMB-]|bn)?")
_MULTIPLES = {"k": "e3", "K": "e3", "M": "e6", "B": "e9", "bn": "e9"}
_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
# Typographic minus signs, and the full-width forms of East Asian keyboards.
_PLAINER = {0x2212: "-", 0x2013: "-"} | {0xFEE0 + ord(c): c for c in "0123456789+-."}


def _bare(text: str) -> str:
    return _NOISE.sub("", text).translate(_PLAINER)


def could_be_either(text: str) -> bool:
    return bool(_EITHER.fullmatch(_bare(text)))


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark that the first telling number uses, if there is one."""
    for text in texts:
        marks = re.findall("[.,]", text)
        if marks and not could_be_either(text):
            repeated = len(marks) > 1 and len(set(marks)) == 1
            return str({".": ",", ",": "."}[marks[0]] if repeated else marks[-1])
    return None


def parse_number(text: str, mark: str) -> float | None:
    """Also 12%, 1/3, $5, (5), 5-, 1.38M and 1 234,5. None if it is not a finite number."""
    bare, scale = _bare(text), 1.0
    if bare == "-" and re.search("[$\u20ac\u00a3]", text):  # Zero, in Excel's format for accounts.
        return 0.0
    if bare.startswith("(") and bare.endswith(")"):
        bare, scale = bare[1:-1], -1.0
    elif bare.endswith("-"):
        bare, scale = bare[:-1], -1.0
    if scale < 0 and bare.startswith(("-", "+")):
        return None
    if bare.endswith("%"):
        bare, scale = bare[:-1], scale * 100
    elif found := re.fullmatch(r"([-+]?[\d.,]+)([kKMB]|bn)", bare):
        bare = found[1] + _MULTIPLES[found[2]]
    if fraction := re.fullmatch(r"([-+]?\d{1,15})/([1-9]\d{0,14})", text.strip()):
        return int(fraction[1]) / int(fraction[2])
    group = "," if mark == "." else "."
    whole = re.split(r"[eE]", bare)[0].partition(mark)[0]
    if group in bare and not re.fullmatch(
        rf"[-+]?[1-9]\d{{0,2}}(\{group}\d{{2,3}})*\{group}\d{{3}}", whole
    ):
        return None
    bare = whole.replace(group, "") + bare[len(whole) :].replace(mark, ".")
    if not _PLAIN.fullmatch(bare) or abs(value := float(bare) / scale) == float("inf"):
        return None
    return value
