"""Traffic signals, on a built-in grid or on the user's own SUMO network."""

from rlapps.api import Agent, Baseline, DataFiles, Operation, Range, Score, Task

_HERE = "rlapps_networks.traffic"
SIGNALS = "traffic signals"

TASKS = [
    Task(
        id="networks/traffic",
        summary="Control traffic signals, on a grid of six or on your own SUMO network",
        problem=f"{_HERE}.task:problem",
        options=f"{_HERE}.options:Options",
        tuning=f"{_HERE}.task:tuning",
        data=DataFiles(
            "a .sumocfg, or a SUMO network with its route and additional files",
            at_most=200,
            completed=f"{_HERE}.sumo_files:completed",
            read=f"{_HERE}.sumo_files:read",
        ),
        baselines=(
            Baseline(
                "fixed-time",
                "A SUMO network's own plan; on the grid, tuned splits and offsets",
                f"{_HERE}.baselines:fixed_time",
            ),
            Baseline(
                "actuated",
                "Each green lasts until a gap in its traffic; tuned",
                f"{_HERE}.baselines:actuated",
            ),
            Baseline(
                "max-pressure",
                "Green for the most vehicles, less the queues beyond them; tuned",
                f"{_HERE}.baselines:max_pressure",
            ),
            Baseline("own-program", "SUMO's own control, where fixed-time is not the same"),
        ),
        score=Score("time_lost", "s per vehicle", higher_is_better=False, relative_margin=0.02),
        episodes=10,
        stresses={"disruptions": (2.0,), "demand": (1.25,)},
        compared=("unfinished", "never_entered", "teleports"),
    )
]

AGENTS = [
    Agent(
        id="phase-scoring",
        summary="Scores each signal phase by its lanes' detectors, with weights that all share",
        learner=f"{_HERE}.search:PhaseScoring",
        settings=f"{_HERE}.search:SearchSettings",
        steps=2_160_000,
        needs=(SIGNALS,),
        handles=("several members",),
        ranges={"sigma": Range(0.3, 3.0, log=True), "learning_rate": Range(0.15, 1.5, log=True)},
    )
]

OPERATIONS = [
    Operation("traffic-fixed-time", 1, f"{_HERE}.operations:FixedTime"),
    Operation("traffic-actuated", 1, f"{_HERE}.operations:Actuated"),
    Operation("traffic-phase-scores", 1, f"{_HERE}.operations:PhaseScores"),
    Operation("traffic-timing", 1, f"{_HERE}.operations:KeepTiming"),
]
