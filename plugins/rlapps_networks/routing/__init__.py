"""Routing packets through a network whose nodes have queues."""

from rlapps.api import Agent, Baseline, DataFiles, Limit, Operation, Range, Score, Task

_HERE = "rlapps_networks.routing"
NETWORK = "a packet network"

TASK = Task(
    id="networks/routing",
    summary="Choose each packet's next hop, on a built-in grid or on your own network",
    problem=f"{_HERE}.problem:problem",
    options=f"{_HERE}.problem:Options",
    tuning=f"{_HERE}.problem:tuning",
    data=DataFiles(
        "An edge list: source, target and, if links differ, delay", read=f"{_HERE}.problem:read"
    ),
    baselines=(
        Baseline(
            "shortest-path", "The least delay, ignoring queues", f"{_HERE}.baselines:shortest_path"
        ),
        Baseline(
            "queue-aware",
            "Shortest paths by measured waits, and around long queues; tuned for this load",
            f"{_HERE}.baselines:queue_aware",
        ),
    ),
    score=Score("delivery_time", "steps", higher_is_better=False, relative_margin=0.02),
    limits=(Limit("undelivered", at_most=0),),
    stresses={"load": (1.0, 2.0, 3.0)},
    compared=("hops", "undelivered"),
)

AGENT = Agent(
    id="q-routing",
    summary="Each node learns its delivery times from its neighbours' estimates",
    learner=f"{_HERE}.q_routing:QRouting",
    settings=f"{_HERE}.q_routing:QRoutingSettings",
    steps=20_000_000,
    needs=(NETWORK,),
    handles=("steps of varying length",),
    step_unit="hops",
    example_task=TASK.id,
    ranges={
        "learning_rate": Range(0.05, 0.5, log=True),
        "learning_rate_final": Range(1e-4, 0.02, log=True),
        "queue_weight": Range(0.0, 1.0),
        "toll": Range(0.0, 2.0),
    },
)

OPERATIONS = [
    Operation("routing-costs", 1, f"{_HERE}.operations:Costs"),
    Operation("routing-next-hop", 1, f"{_HERE}.operations:NextHop"),
]
