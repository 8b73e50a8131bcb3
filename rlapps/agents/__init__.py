"""The built-in agents. This module declares them, like any plugin."""

from rlapps.plugin.descriptors import Agent
from rlapps.plugin.hooks import hookimpl


def _tabular(id: str, settings: str, summary: str) -> Agent:
    return Agent(
        id=id,
        summary=summary,
        learner="rlapps.agents.tabular.learner:TabularLearner",
        settings=f"rlapps.agents.tabular.settings:{settings}",
        steps=2_000_000,
        needs=("one discrete action", "a small observation"),
        family="tabular",
        reports=("training_return",),
    )


def _planner(id: str, learner: str, settings: str, need: str, unit: str, summary: str) -> Agent:
    return Agent(
        id=id,
        summary=summary,
        learner=f"rlapps.agents.planning.{learner}",
        settings=f"rlapps.agents.planning.settings:{settings}",
        steps=100_000 if unit == "sweeps" else 3000,
        needs=("a known model", need),
        family="planning",
        step_unit=unit,
        reports=("start_value",),
        improves_steadily=True,
    )


@hookimpl
def rlapps_agents() -> list[Agent]:
    visible, hidden = "a visible state", "a hidden state"
    return [
        _planner(
            "value-iteration",
            "mdp:ValueIteration",
            "Planning",
            visible,
            "sweeps",
            "The optimal policy of a known model, by Bellman backups",
        ),
        _planner(
            "policy-iteration",
            "mdp:PolicyIteration",
            "Planning",
            visible,
            "rounds",
            "The optimal policy of a known model, by evaluating and improving in turn",
        ),
        _planner(
            "qmdp",
            "pomdp:Qmdp",
            "Planning",
            hidden,
            "sweeps",
            "Acts on a belief as if the state will be visible from the next step on",
        ),
        _planner(
            "perseus",
            "pomdp:Perseus",
            "PointBased",
            hidden,
            "rounds",
            "Point-based planning over beliefs; it pays for information",
        ),
        _tabular("monte-carlo", "MonteCarlo", "Learns action values from whole returns"),
        _tabular("q-learning", "QLearning", "Learns the greedy policy's values while exploring"),
        _tabular("double-q", "DoubleQ", "Q-learning with two tables, against overestimation"),
        _tabular("sarsa", "Sarsa", "Learns the values of the policy that it follows"),
        _tabular("expected-sarsa", "ExpectedSarsa", "SARSA, averaged over the next action"),
        _tabular("qv-learning", "QvLearning", "Learns action values from state values"),
        _tabular("actor-critic", "ActorCritic", "Learns preferences from a critic's errors"),
        _tabular("dyna-q", "DynaQ", "Q-learning that also practises on a learned model"),
        _tabular(
            "prioritized-sweeping",
            "PrioritizedSweeping",
            "Plans on a learned model, where values have changed most",
        ),
        Agent(
            id="ppo",
            summary="Proximal policy optimisation, for discrete, masked or continuous actions",
            learner="rlapps.agents.deep.ppo:Ppo",
            settings="rlapps.agents.deep.settings:PpoSettings",
            steps=500_000,
            family="deep",
            devices=("cpu", "cuda"),
        ),
    ]
