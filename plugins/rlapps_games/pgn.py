"""One game in PGN's import format (Edwards, 1994), or in PDN, which draughts derived from it."""

import re
from collections.abc import Collection
from typing import NamedTuple

from rlapps.api import UserError
from rlapps.api.errors import shown

_TOKEN = re.compile(
    r"""
      (?P<blank> ^%.* | [\s,\ufeff] | ;.* | \{[^}]*\} | \$\d+ | (?:\d{1,5}\s?)? [.\u2026]+ )
    | (?P<tag> \[ \s* (?P<name>\w+) \s* " (?P<value>.*?) " [ \t]* \] )
    | (?P<open> \( )
    | (?P<close> \) )
    | (?P<word> e\.p\.? | \* | [^\s,;.$(){}\[\]*\u2026]+ (?:\*(?<=\d\*))? )
    """,
    re.MULTILINE | re.VERBOSE,
)
# What people and programs write for a NAG, when it stands apart from its move.
_GLYPH = re.compile(
    r"[!?+=/~#\u00b1\u2213\u221e\u2a71\u2a72-]*[!?+=~#\u00b1\u2213\u221e\u2a71\u2a72]-*|e\.p\.?|N"
)
_RESULTS = ("1-0", "0-1", "1/2-1/2", "\u00bd-\u00bd", "1/2", "*")
_DASHES = str.maketrans("\u2010\u2011\u2013\u2014\u2212", "-----")
_UNMATCHED = {
    "{": "a comment opens with { and never closes",
    "[": 'a tag pair must look like [Event "Open"]',
}


class Record(NamedTuple):
    tags: dict[str, str]  # By their names in lower case.
    moves: list[str]  # The main line.


def read_record(text: str, results: Collection[str] = ()) -> Record:
    """Comments, variations and annotations are left out. `results` are endings besides PGN's."""
    text = re.sub(r"\r\n?", "\n", text).translate(_DASHES)
    record, place, ended = Record({}, []), 0, False
    variations: list[int] = []  # Where each one that is still open began.

    def fault(at: int, cause: str) -> UserError:
        return UserError(f"In line {text.count(chr(10), 0, at) + 1} of the game, {cause}.")

    while place < len(text):
        if not (token := _TOKEN.match(text, place)):
            raise fault(place, _UNMATCHED.get(text[place], f"{shown(text[place])} is out of place"))
        at, place, kind, word = place, token.end(), token.lastgroup, token[0]
        if kind == "open":
            variations.append(at)
        elif kind == "close":
            if not variations:
                raise fault(at, "a ) closes no variation")
            variations.pop()
        elif kind == "tag" and variations:
            break
        elif kind == "blank" or variations or _GLYPH.fullmatch(word):
            continue
        elif ended or (kind == "tag" and (record.moves or token["name"].lower() in record.tags)):
            raise UserError(
                f"The text holds several games: a second begins in line "
                f"{text.count(chr(10), 0, at) + 1}. Give one at a time."
            )
        elif kind == "tag":
            record.tags[token["name"].lower()] = token["value"].strip()
        elif word in _RESULTS or word in results:
            ended = True
        else:
            record.moves.append(word)
    if variations:
        raise fault(variations[0], "a variation opens with ( and never closes")
    return record


def setup_of(record: Record) -> str:
    """The FEN that the game starts from; empty for the usual start.

    Many programs leave SetUp out, so the FEN tag alone decides.
    """
    fen = record.tags.get("fen", "")
    if record.tags.get("setup") == "1" and not fen:
        raise UserError('The game has [SetUp "1"], but no FEN tag to say where it starts.')
    return fen
