"""The games' targets. Name parts to run only those: games.py speed othello

`connect_four` needs bitbully, and the folder of Pascal Pons's test sets (Test_L3_R1 and the others):
games.py connect_four FOLDER. These runs are long, so each is from one seed that tuning never used.
"""

import sys
import time
from pathlib import Path
from typing import Any

from measuring import report, run_parts, spread

import numpy as np  # isort: skip

import rlapps
from rlapps.api import Job
from rlapps.api.games import game_task, player_of, uct_player
from rlapps.plugin.descriptors import load
from rlapps.plugin.host import host

SEED = 0
PONS = {
    "Test_L3_R1": ("easy, from the end", "1%"),
    "Test_L2_R1": ("easy, from the middle", "1%"),
    "Test_L1_R2": ("medium", "7%"),
    "Test_L1_R3": ("hard", "20%"),
}


def told(result: Any) -> str:
    score, metrics = result.score, result.metrics
    facts = [f"{score.mean:.4g} ({score.low:.4g} to {score.high:.4g})"]
    if "games_won" in metrics:
        won, lost, count = metrics["games_won"], metrics["games_lost"], result.evaluation.count
        facts.append(f"won {won:.3f} and lost {lost:.3f} of {count:,} games")
    if "random" in result.baselines:
        facts.append(f"random {result.baselines['random'].mean:.4g}")
    return "; ".join(facts)


def trained(game: str, target: str = "", /, seed: int = SEED, **keywords: Any) -> Any:
    """The time is that of the whole run, with its validation and its scoring."""
    began, wall = time.process_time(), time.perf_counter()
    result = rlapps.train(f"games/{game}", seed=seed, **keywords)
    minutes = f"{(time.process_time() - began) / 60:.1f} CPU min"
    minutes += f" ({(time.perf_counter() - wall) / 60:.1f} by the clock)"
    what = f"`games/{game}` {keywords or ''}, `{result.agent}`, {result.steps:,} steps"
    report(what, f"{told(result)}; {minutes}", target)
    return result.policy


def against(policy: str, referee: str, target: str, games: int | None = None) -> None:
    result = rlapps.evaluate(policy, episodes=games, options={"referee": referee})
    report(f"Against `{referee}`", told(result), target)


def backgammon() -> None:
    policy = trained("backgammon")
    against(policy, "pubeval", "0.62", 5000)
    against(policy, "gnubg", "0.40", 5000)


def othello() -> None:
    """Its seed 0 had a part in tuning."""
    against(trained("othello", "0.85", seed=1), "heur", "0.85")


def connect_four() -> None:
    import bitbully

    folder = next((Path(word) for word in sys.argv[1:] if Path(word).is_dir()), None)
    if folder is None:
        sys.exit("Name the folder that holds Pons's test sets.")
    policy, solver = rlapps.load_policy(trained("connect-four")), bitbully.BitBully()
    for name, (kind, target) in PONS.items():
        rows = [line.split() for line in (folder / name).read_text().splitlines()]
        # Where the game is already lost, no move can worsen the outcome.
        open_rows = [(moves, np.sign(int(score))) for moves, score in rows if int(score) >= 0]
        decisions = policy.act_batch(
            [moves for moves, _ in open_rows], options={"simulations": 600}
        )
        mistakes = 0
        for (moves, outcome), decision in zip(open_rows, decisions, strict=True):
            board = bitbully.Board([int(move) - 1 for move in moves])
            after = np.sign(solver.score_move(board, int(decision.action) - 1))
            assert after <= outcome, "The solver and the file disagree."
            mistakes += int(after < outcome)
        rates = f"{mistakes / len(rows):.1%} of {len(rows):,}; {mistakes / len(open_rows):.1%} of"
        report(f"Mistakes, {kind}", f"{rates} the {len(open_rows)} not already lost", target)


def tic_tac_toe() -> None:
    """Against every reply that there is, and so against perfect play."""
    player = player_of(rlapps.load_policy(trained("tic-tac-toe")))
    game, rng, lost, ended = player.game, np.random.default_rng(0), 0, 0
    for side in (0, 1):
        states = game.start(1)
        while len(states):
            if game.status(states).sides[0] == side:
                states = game.play(states, player.moves(states, rng))
            else:
                moves = game.legal(states)
                states = game.play(states[moves.owners], moves.codes)
            over = np.diff(game.legal(states).starts) == 0
            lost += int((game.status(states).outcomes * (1 - 2 * side) < 0).sum())
            ended, states = ended + int(over.sum()), states[~over]
    report("Against every line of play, with both colours", f"lost {lost} of {ended}", "0")


def checkers() -> None:
    """Its seed 0 had a part in tuning."""
    trained("checkers", "0.70", seed=1)


def go() -> None:
    trained("go", "0.70")


def chess() -> None:
    against(trained("chess", seed=1), "random", "")


def minatar() -> None:
    trained("minatar", "12")


def atari() -> None:
    for game in ("breakout", "ms_pacman"):
        trained("atari", steps=8192, options={"game": game})


def _rate(work: Any, count: int) -> float:
    began = time.process_time()
    work()
    return count / (time.process_time() - began)


def _playout_rates(task: str, name: str, simulations: int) -> None:
    """One search of the first position, with one playout a leaf, and no solver on either side."""
    import pyspiel

    game, options = pyspiel.load_game(name), {"simulations": simulations}
    policy, ours, theirs = uct_player(game_task(task)[0]), [], []
    policy.act([], options=options)
    for seed in range(5):
        playouts = pyspiel.RandomRolloutEvaluator(1, seed)
        bot = pyspiel.MCTSBot(game, playouts, 1.4, simulations, 1000, False, seed, False)
        theirs.append(_rate(lambda bot=bot: bot.step(game.new_initial_state()), simulations))
        ours.append(_rate(lambda: policy.act([], options=options), simulations))
    rates = f"{spread(ours, ',.0f')} simulations/s against OpenSpiel's {spread(theirs, ',.0f')}"
    report(f"`mcts` on {name}", f"{rates}: {np.median(ours) / np.median(theirs):.1f}x", "2x")


def speed() -> None:
    _playout_rates("games/connect-four", "connect_four", 10_000)
    _playout_rates("games/othello", "othello", 2000)
    agent, task = host().agents["td-self-play"], host().task("games/backgammon")
    settings = load(agent.settings)(**task.tuning.recipes[agent.id].settings)
    learner = load(agent.learner)(Job(game_task(task.id)[0], 400_000, SEED), settings)
    learner.advance(5000)  # This compiles, and gets past the long games of an untrained network.
    rates = [_rate(lambda: learner.advance(4000), 4000) for _ in range(5)]
    report("`td-self-play` on backgammon", f"{spread(rates, ',.0f')} games/s", "2,000")


if __name__ == "__main__":
    run_parts(
        speed, tic_tac_toe, othello, backgammon, connect_four, checkers, go, minatar, chess, atari
    )
