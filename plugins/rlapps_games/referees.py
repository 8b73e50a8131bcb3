"""The fixed players that rate a policy, each as a policy."""

from importlib.util import find_spec

from rlapps.api import Policy, Problem, stage
from rlapps.api.games import game_policy
from rlapps.api.policies import DiscreteHead, RequestOption
from rlapps_games import published

_VALUES, _PROBS = DiscreteHead(scores="values"), DiscreteHead(scores="probabilities")


def perfect(problem: Problem) -> Policy:
    return game_policy(problem, [stage("tic-tac-toe-perfect")], _PROBS, mixed=True)


def bench(problem: Problem) -> Policy:
    return game_policy(problem, [stage("othello-square-weights", weights=published.BENCH)], _VALUES)


def heur(problem: Problem) -> Policy:
    return game_policy(problem, [stage("othello-square-weights", weights=published.HEUR)], _VALUES)


def pubeval(problem: Problem) -> Policy:
    weights = {"contact": published.PUBEVAL_CONTACT, "race": published.PUBEVAL_RACE}
    return game_policy(problem, [stage("backgammon-pubeval", **weights)], _VALUES)


def required_gnubg(problem: Problem) -> Policy:
    return game_policy(problem, [stage("backgammon-gnubg")], _PROBS)


def gnubg(problem: Problem) -> Policy | None:
    return required_gnubg(problem) if find_spec("gnubg_nn") else None


def openspiel_mcts(problem: Problem) -> Policy:
    budget = RequestOption(default=100, low=2, high=10_000, description="The search's budget")
    return game_policy(problem, [stage("openspiel-mcts")], _PROBS, options={"simulations": budget})


def material(problem: Problem) -> Policy:
    return game_policy(problem, [stage("chess-material")], _PROBS, mixed=True)
