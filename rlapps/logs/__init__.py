"""Learning from logs of past decisions. This module declares their task, like any plugin."""

from rlapps.plugin.descriptors import Baseline, DataFiles, Score, Task
from rlapps.plugin.hooks import hookimpl

RLAPPS_API = 2

EPISODES = Task(
    id="logs/episodes",
    summary="Learn offline from your own logged episodes, in any domain",
    problem="rlapps.logs.problem:episodes",
    problem_for="rlapps.logs.problem:episodes",
    problem_from="rlapps.logs.problem:episodes_from",
    options="rlapps.logs.options:EpisodeOptions",
    data=DataFiles(
        "a log (a table, JSON Lines, DSJSON, a Minari folder or log:NAME)",
        1,
        1000,
        "rlapps.logs.example:random_walks",
        read="rlapps.logs.problem:read_episodes",
    ),
    tuning="rlapps.logs.problem:tuning",
    baselines=(Baseline("logged", "What the logged decisions really earned"),),
    score=Score(relative_margin=0.02),
)


@hookimpl
def rlapps_tasks() -> list[Task]:
    return [EPISODES]
