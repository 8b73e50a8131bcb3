"""Games in which two players move once, at the same time. This module declares them."""

from rlapps.api import Agent, Baseline, DataFiles, Range, Recipe, Score, Task, Tuning

PAYOFFS, ZERO_SUM = "a payoff table", "a zero-sum game"
_HERE = "rlapps_classic.matrix_game"

TASK = Task(
    id="classic/matrix-game",
    summary="Find an equilibrium of a two-player game, built in or from your payoff table",
    problem=f"{_HERE}.problem:problem",
    options=f"{_HERE}.problem:Options",
    data=DataFiles("a payoff table: a number or a pair in each cell", read=f"{_HERE}.problem:read"),
    tuning=Tuning("regret-matching", {"teams": Recipe(20_000)}),
    baselines=(
        Baseline("uniform", "Every action equally often", f"{_HERE}.problem:uniform_policy"),
        Baseline(
            "equilibrium", "A zero-sum game's, by linear programming", f"{_HERE}.problem:solved"
        ),
    ),
    score=Score("exploitability", higher_is_better=False, sample="game", margin=0.001),
    ends_at_horizon=True,
)


def _agent(id: str, name: str, steps: int, summary: str, *needs: str, **ranges: object) -> Agent:
    return Agent(
        id=id,
        summary=summary,
        learner=f"{_HERE}.learners:{name}",
        settings=f"{_HERE}.learners:{name}Settings",
        steps=steps,
        needs=(PAYOFFS, *needs),
        family="matrix",
        step_unit="games",
        handles=("several members",),
        ranges=ranges,  # type: ignore[arg-type]
    )


AGENTS = [
    _agent(
        "regret-matching",
        "RegretMatching",
        5_000_000,
        "Plays each action as much as it regrets not having played it",
        plus=(True, False),
    ),
    _agent(
        "wolf-phc",
        "WolfPhc",
        30_000_000,
        "Climbs towards its best action, slowly while winning and fast while losing",
        learning_rate=Range(0.005, 0.1, log=True),
        win_rate=Range(1e-5, 1e-3, log=True),
        lose_ratio=Range(1.5, 4.0),
    ),
    _agent(
        "minimax-q",
        "MinimaxQ",
        100_000,
        "Learns the payoffs of joint actions, and plays the mix that is safest under them",
        ZERO_SUM,
        epsilon=Range(0.1, 1.0),
    ),
]
