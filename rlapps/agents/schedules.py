"""How a setting changes as training goes on."""


def linear_schedule(start: float, end: float | None, progress: float) -> float:
    """It reaches `end` at a `progress` of 1, and stays there. With no end it is constant."""
    return start if end is None else start + (end - start) * min(progress, 1.0)
