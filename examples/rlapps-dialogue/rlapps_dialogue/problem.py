"""dialogue/booking: its spaces, and the problem that a table of venues makes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from rlapps.api import Box, Composite, Discrete, Problem, stage, with_view
from rlapps.api.logs import Features
from rlapps_dialogue import TRAIT
from rlapps_dialogue.acts import ACTS, EACH, GENERAL
from rlapps_dialogue.caller import MEASURES, calls, patience_of
from rlapps_dialogue.options import Options
from rlapps_dialogue.rules import Desk
from rlapps_dialogue.scoring import judge, pictures
from rlapps_dialogue.venues import EXAMPLE, Venues, read_venues


def _observations(venues: Venues) -> Features:
    known = {f"{slot}.value": values for slot, values in venues.slots.items()}
    known["answer"] = ("yes", "no")
    names = [f"{slot}.{part}" for slot in venues.slots for part in ("value", "confidence")]
    return Features(
        names=(*names, "answer", "answer_confidence"), categories=tuple(known), known=known
    )


def _actions(venues: Venues) -> Composite:
    parts = {
        "act": ACTS,
        "slot": ("", *venues.slots),
        "value": tuple(venues.words),
        "venue": ("", *venues.names),
    }
    spaces = (Discrete(n=len(values), values=values) for values in parts.values())
    return Composite(parts=tuple(spaces), keys=tuple(parts))


def problem(options: Options, data: Sequence[Path]) -> Problem:
    venues = read_venues(data[0] if data else EXAMPLE, options)
    invented = () if data else ("The venues are invented. Give your own with --data.",)
    slots = list(venues.slots)
    whole = Problem(
        _observations(venues),
        _actions(venues),
        calls(venues, options),
        max_steps=math.ceil(1.5 * patience_of(venues, options)),  # Every caller is gone by then.
        measures=MEASURES,
        example=(venues.arrays["codes"][1], 0.8, *[0.0] * 2 * len(slots)),
        notes=(*venues.notes, *invented, "The callers are simulated; real ones will differ."),
    )
    rates = {"mishearing": options.mishearing, "dont_care": options.dont_care}
    beliefs = stage("dialogue-beliefs", slots=slots, **rates, **venues.arrays)
    choices = Discrete(n=1 + 2 * len(slots))
    acts = stage("dialogue-acts", words=venues.arrays["words"])
    desk = Desk(whole, beliefs, choices, acts, options.tuning_turns)
    return with_view(
        replace(
            whole,
            offers={TRAIT: desk},
            judge=partial(judge, desk),
            pictures=partial(pictures, desk),
        ),
        before=[beliefs],
        features=Box(shape=(GENERAL + EACH * len(slots),)),
        choices=choices,
        after=[acts],
    )
