"""A log's lists of candidates, with each distinct candidate and each distinct list held once."""

from array import array
from hashlib import blake2b

import numpy as np
import orjson

from rlapps.errors import shown
from rlapps.logs.gathering import Origin
from rlapps.logs.nesting import Gathered, Parsed
from rlapps.spaces import Floats
from rlapps.spaces.features import MAX_CANDIDATES


class OfferLists:
    def __init__(self) -> None:
        self.categories = {"id"}
        self.described = Gathered(self.categories.__contains__)  # A row for each candidate.
        self.candidates: dict[bytes, int] = {}
        self.lists: dict[bytes, int] = {}
        self.entries, self.starts = array("i"), [0]

    def add(self, cells: Parsed, origin: Origin) -> Floats:
        """The number of each of the distinct values; NaN for an empty one."""
        new, numbers = [], np.full(len(cells.values), np.nan)
        for code, offer in enumerate(cells.values):
            if offer is not None and not (isinstance(offer, list) and len(offer) <= MAX_CANDIDATES):
                origin.batch.refuse(
                    cells.codes == code,
                    f"{origin.heading} is {shown(offer)}, but must be a JSON array of up to "
                    f'{MAX_CANDIDATES:,}, such as ["a", "b"]. If it lists no choices, add '
                    "--column candidates= with no name.",
                )
            if not offer:
                continue
            key = blake2b(orjson.dumps(offer, default=str), digest_size=16).digest()
            for candidate in offer if key not in self.lists else ():
                if (text := orjson.dumps(candidate, default=str)) not in self.candidates:
                    new.append(candidate if isinstance(candidate, dict) else {"id": candidate})
                    if new[-1].get("id") in (None, ""):
                        cause = f"the candidate {shown(candidate)} has no id."
                        origin.batch.refuse(cells.codes == code, cause)
                    self.candidates[text] = len(self.candidates)
                self.entries.append(self.candidates[text])
            if key not in self.lists:
                self.lists[key] = len(self.lists)
                self.starts.append(len(self.entries))
            numbers[code] = self.lists[key]
        first = len(self.candidates) - len(new)
        self.described.add_json("", Parsed(np.arange(len(new)), new), first, origin)
        return numbers
