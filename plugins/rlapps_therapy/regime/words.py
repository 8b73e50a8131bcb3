"""A plan in words."""

import numpy as np

from rlapps.api import Floats, Policy
from rlapps_therapy.regime.design import Design, Situation
from rlapps_therapy.regime.learner import RULE


def _sum(design: Design, effect: Floats, bounds: Floats | None) -> list[str]:
    lines = []
    for number in (0, *np.flatnonzero(effect[1:]) + 1):
        words = ""
        if number:
            term = design.terms[number - 1]
            words = f"{'x' if term.level is None else 'if'} {term.words()}"
        line = f"    {effect[number]:+9.3g} {words}"
        if bounds is not None:
            low, high = bounds[:, number]
            line = f"{line:<48} ({low:.3g} to {high:.3g}){' *' * bool(low > 0 or high < 0)}"
        lines.append(line.rstrip())
    return lines


def _situation(
    design: Design, situation: Situation, weights: Floats, bounds: Floats | None
) -> list[str]:
    conditions = " and ".join(design.terms[n - 1].words(holds) for n, holds in situation.flags)
    opening = f"Stage {situation.stage}" + f", if {conditions}" * bool(conditions)
    (first, *others), names = situation.treatments, design.treatments
    if not others:
        return [f"{opening}: {names[first]}, the only treatment that the data support."]
    if not weights[1:, others].any():
        best = names[max(situation.treatments, key=lambda option: weights[0, option])]
        lines = [f"{opening}: {best} for everyone."]
    elif len(others) == 1:
        lines = [f"{opening}: {names[others[0]]} if its gain is above 0, or else {names[first]}."]
    else:
        lines = [
            f"{opening}: the treatment with the highest gain, or {names[first]} if none is above 0."
        ]
    for option in others:
        lines.append(f"  The gain from {names[option]} over {names[first]} is")
        lines += _sum(design, weights[:, option], None if bounds is None else bounds[:, :, option])
    return lines


def explain(policy: Policy) -> str:
    if not (arrays := policy.arrays_of(RULE)):
        return ""
    design = Design.model_validate(policy.manifest.operations[0].config["design"])
    bounds = arrays.get("bounds")
    lines = [""]
    for i, situation in enumerate(design.situations):
        lines += _situation(
            design, situation, arrays["weights"][i], None if bounds is None else bounds[:, i]
        )
    if bounds is not None:
        lines.append("In brackets are 95% bootstrap intervals, and * marks one that excludes 0.")
    return "\n".join([*lines, ""])
