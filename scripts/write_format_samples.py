"""Write samples of today's stored formats, which every later version must still open.

Run it from the project's root when a format, an operation or a learner is new, with a new folder:
python -m scripts.write_format_samples tests/formats/4

A sample whose name is in an earlier folder is left out, so give a changed one a new name.
"""

import json
import os
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np

import rlapps
from rlapps.policy.assembly import assemble
from rlapps.policy.manifest import ContinuousHead
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import stage
from rlapps.serving.openapi import example_request
from rlapps.spaces import plain
from rlapps.spaces.features import Candidates
from rlapps.training.plan import make_plan
from rlapps.training.runner import Runner
from tests.harness import serving, setup_of
from tests.logs.worlds import clicks, corridor, saved
from tests.plugins.therapy.files import warfarin_table


class Run(NamedTuple):
    task: Any
    agent: str
    steps: int = 1
    settings: dict[str, Any] = {}  # noqa: RUF012
    options: dict[str, Any] = {}  # noqa: RUF012
    data: str = ""


def tiny_screen() -> gymnasium.Env[Any, Any]:
    pixels = gymnasium.spaces.Box(0, 255, (5, 5), np.uint8)
    env = gymnasium.make("CartPole-v1")
    return gymnasium.wrappers.TransformObservation(env, lambda _: np.eye(5, dtype=np.uint8), pixels)


def masked_pole() -> gymnasium.Env[Any, Any]:
    env, spaces = gymnasium.make("CartPole-v1"), gymnasium.spaces
    seen = spaces.Dict(observation=env.observation_space, action_mask=spaces.MultiBinary(2))
    return gymnasium.wrappers.TransformObservation(
        env, lambda row: {"observation": row, "action_mask": np.ones(2, np.int8)}, seen
    )


def baselines(task: str, *ids: str, data: str = "", **options: Any) -> dict[str, Run]:
    return {f"{task.partition('/')[2]}-{id}": Run(task, id, 1, {}, options, data) for id in ids}


SMALL = {"net_arch": [4]}
REPLAY = SMALL | {"buffer_size": 50, "learning_starts": 20, "batch_size": 4}
ROLLOUTS = SMALL | {"n_envs": 2, "n_steps": 10}
EVOLVED = {"net_arch": [2], "population": 4, "episodes": 2}
SEARCH = {"n_games": 8, "batch_size": 8, "replays": 1, "training_simulations": 2, "simulations": 2}
ES, PATIENT = "evolution-strategy", {"days": 1, "patient": "adult#001"}
COURSE = {"budget": 5, "forgetting": True, "skills": "addition,subtraction"}
SEA = "classic/deep-sea-treasure"
# Between them, these use every operation and every kind of learner.
RUNS = {
    "table": Run("classic/cliff", "q-learning", 2000, {"replay_steps": 1, "buffer_size": 20}),
    "tiles": Run("classic/mountain-car", "sarsa", 2000, {"resolution": 2, "tilings": 2}),
    "rbf": Run("classic/mountain-car", "sarsa", 2000, {"features": "rbf", "resolution": 2}),
    "plan": Run("gym:FrozenLake-v1", "value-iteration", 40),
    "sparse-plan": Run("classic/mdp", "value-iteration", 40, data="ring.csv"),
    "belief": Run("classic/tiger", "perseus", 40),
    "lstm": Run("classic/t-maze", "ppo", 400, ROLLOUTS | {"lstm_size": 2}),
    "rainbow": Run(
        "gym:CartPole-v1", "rainbow", 400, REPLAY | {"n_quantiles": 3, "frame_stack": 2}
    ),
    "sac": Run("robotics/pendulum", "sac", 200, REPLAY),
    "genetic": Run("classic/cartpole", "genetic", 3000, SMALL | {"population": 4}),
    "options": Run("classic/four-rooms", "options", 200),
    "maxq": Run("classic/four-rooms", "maxq", 200),
    "hq": Run("classic/key-and-door", "hq-learning", 200, {"subagents": 2, "restart_steps": 80}),
    "cnn": Run(tiny_screen, "ppo", 1, SMALL | {"network": "cnn"}),
    "constant": Run("classic/cliff", "random"),
    "log-bandit": Run("ads/targeting", "linear-thompson", 80, data="clicks.csv"),
    "online-bandit": Run("ads/targeting", "thompson", 100),
    "counts": Run("logs/episodes", "count-model", 20, data="corridor.csv"),
    "iql": Run("logs/episodes", "iql", 20, SMALL, {"one_step": True}, "clicks.csv"),
    "creative-test": Run("ads/creative-test", ES, 1, EVOLVED, {"impressions": 400}),
    "pacing": Run("ads/pacing", ES, 1, EVOLVED, {"auctions": 1000, "budget": 0.5}),
    **baselines("ads/targeting", "even"),
    **baselines("ads/creative-test", "test-then-commit", "thompson-sampling", impressions=400),
    "insulin": Run("therapy/insulin", ES, 1, EVOLVED, PATIENT | {"announced": True, "clock": True}),
    "propofol": Run("therapy/propofol", ES, 1, EVOLVED),
    "titration": Run("therapy/titration", ES, 800, EVOLVED),
    "regime": Run("therapy/regime", "regime-q", 120, {}, {"participants": 300}),
    **baselines("therapy/insulin", "pd", "basal-bolus", announced=True, **PATIENT),
    **baselines("therapy/propofol", "pid"),
    **baselines("therapy/titration", "nomogram"),
    **baselines("therapy/warfarin", "iwpc-genetic", data="warfarin.csv"),
    "routing": Run("networks/routing", "q-routing", 3000, {}, {"episode_steps": 20}),
    "elevators": Run("networks/elevators", "dispatch-search", 1500, {"pairs": 2}, {"minutes": 1}),
    "elevators-ppo": Run("networks/elevators", "ppo", 1, ROLLOUTS, {"minutes": 1}),
    "arbitrage": Run("power/arbitrage", "storage-values", 30_000, SMALL | {"variations": 0}),
    "home": Run("power/home", "ppo", 1, ROLLOUTS),
    "home-front": Run(
        "power/home", "storage-front", 30_000, SMALL | {"variations": 0, "points": 2}
    ),
    "voltage": Run("power/voltage", "ppo", 1, ROLLOUTS, {"step_minutes": 60}),
    "topology": Run(
        "power/topology",
        "search-imitation",
        300,
        SMALL | {"rounds": 2, "gradient_steps": 20},
        {"max_steps": 30},
    ),
    **baselines("power/arbitrage", "forecast-lp", "clock"),
    **baselines("power/home", "mpc", "time-of-use", "self-consumption"),
    **baselines("power/voltage", "droop", "power-factor", step_minutes=60),
    "next-skill": Run(
        "tutoring/next-skill", "skill-index", 400, {"population": 4, "episodes": 2}, COURSE
    ),
    "mastery": Run(
        "tutoring/mastery", "mastery-planner", 6, {}, {"skills": "addition", "most_activities": 12}
    ),
    "review": Run("tutoring/review", "review-planner", 4, {"cards": 100}, {"days": 30}),
    **baselines("tutoring/next-skill", "fixed-order", **COURSE),
    **baselines("tutoring/mastery", "threshold", skills="addition"),
    "alphazero": Run(
        "games/tic-tac-toe", "alphazero", 64, SMALL | SEARCH | {"blocks": 1, "filters": 2}
    ),
    "n-tuples": Run("games/tic-tac-toe", "td-self-play", 64, {"network": "n-tuples", "n_games": 4}),
    "td": Run(
        "games/tic-tac-toe", "td-self-play", 64, {"network": "mlp", "hidden": 4, "n_games": 4}
    ),
    "mcts": Run("games/connect-four", "mcts", 1, {"simulations": 8}, {"referee": "random"}),
    "mappo": Run("classic/matrix-game", "mappo", 200, ROLLOUTS),
    "independent-dqn": Run("classic/matrix-game", "independent-dqn", 200, REPLAY),
    "independent-q": Run("classic/matrix-game", "independent-q", 200, {"shared": True}),
    "regret-matching": Run("classic/matrix-game", "regret-matching", 200),
    "wolf-phc": Run("classic/matrix-game", "wolf-phc", 200),
    "minimax-q": Run("classic/matrix-game", "minimax-q", 4000),
    **baselines("games/tic-tac-toe", "perfect"),
    **baselines("games/othello", "heur"),
    **baselines("games/backgammon", "pubeval", "gnubg"),
    **baselines("games/checkers", "random", referee="random"),
    **baselines("games/go", "random", referee="random", size=3),
    **baselines("games/chess", "material", referee="random"),
    **baselines("games/openspiel", "openspiel-mcts", referee="random", game="tic_tac_toe"),
    "exposure": Run("trading/exposure", "walk-forward", 4, {"penalties": [4], "refit_months": 36}),
    **baselines("trading/exposure", "volatility-target"),
    **baselines("dialogue/booking", "tuned-rules", tuning_turns=0),
    "pareto-q": Run(SEA, "pareto-q", 200),
    "conditioned-ppo": Run(SEA, "conditioned-ppo", 100, ROLLOUTS | {"points": 2}),
    "hybrid-tables": Run(SEA, "hybrid-reward", 100, {"n_envs": 2}),
    "hybrid-network": Run(SEA, "hybrid-reward", 100, REPLAY | {"n_envs": 2, "heads": "network"}),
    **baselines("classic/pellet-maze", "nearest-pellet"),
    "traffic": Run("networks/traffic", "phase-scoring", 1000, {"pairs": 2}, {"minutes": 1}),
    **baselines("networks/traffic", "fixed-time", "actuated", minutes=1),
    "observed-mask": Run(masked_pole, "ppo", 1, SMALL),
    "dqn-in-units": Run("gym:CartPole-v1", "dqn", 400, REPLAY),
    "sac-under-a-view": Run("therapy/propofol", "sac", 200, REPLAY),
    "learned-records": Run("ads/targeting", "squarecb", 80, data="clicks.csv"),
}


def write_sample(folder: Path, name: str, run: Run) -> dict[str, Any]:
    """Its policy, and a checkpoint from half way if it trains. It gives what the policy does."""
    setup = setup_of(run.task, [folder / run.data] if run.data else [], **run.options)
    plan = make_plan(setup, run.agent, run.steps, 0, name, run.settings, "cpu")
    with Runner(setup, plan) as runner:
        for _ in runner.slices():
            if not runner.standing.finished and runner.standing.steps <= run.steps / 2:
                runner.save(folder / f"{name}.checkpoint")
                stored = plan.model_copy(update={"paths": ()}).model_dump_json(indent=2)
                (folder / f"{name}.plan.json").write_text(stored)
    (folder / f"{name}.safetensors").write_bytes(runner.best_file)
    return what_it_does(rlapps.load_policy(folder / f"{name}.safetensors"))


def write_import(path: Path) -> dict[str, Any]:
    """With the operations that only a model from another library has."""
    stages = stage("padded-stack", frames=2, width=3), stage("clip", limit=0.5)
    layer = stage("mlp", activation="relu", weight0=np.ones((6, 1), "f"), bias0=np.ones(1, "f"))
    problem, head = setup_of("gym:Pendulum-v1").problem, ContinuousHead(noise=(0.1,))
    path.write_bytes(assemble(problem, [stages[0], layer, stages[1]], head).to_bytes())
    return what_it_does(rlapps.load_policy(path))


def what_it_does(policy: Policy) -> dict[str, Any]:
    request = example_request(policy)
    decision = policy.act(**request, explore=False, rng=np.random.default_rng(0))
    then = {"request": request, "action": plain(decision.action)}
    if policy.slow:
        return then | {"value": decision.info.get("value")}
    row = policy.observations.encode(request["observation"])
    if isinstance(policy.actions, Candidates):
        row = np.append(row, policy.actions.offer(request.get("candidates")).rows)
    scores = policy.scores(row[None], policy.initial_states(1))[0]
    return then | {"row": row.tolist(), "scores": scores.ravel().tolist()}


def write_tables(folder: Path, home: Path) -> None:
    os.environ.update(RLAPPS_HOME=str(home), RLAPPS_USER="sample")
    rlapps.train("gym:FrozenLake-v1", "value-iteration", name="plan")
    rlapps.promote("plan", "production")
    rlapps.train("ads/targeting", data=saved(clicks(100), home / "clicks.csv"), name="clicks")
    with serving("plan", "--log-decisions") as client:
        reply = client.post("/v1/policies/plan/act", json={"observation": 0, "unit": "a"}).json()
        client.post("/v1/rewards", json={"decision_id": reply["decision_id"], "reward": 0.5})
    with closing(sqlite3.connect(home / "rlapps.db")) as database:
        (folder / "rlapps.sql").write_text("\n".join(database.iterdump()) + "\n")


def main(folder: Path, home: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    saved(clicks(100).assign(age=np.arange(100) % 9 + 20.5), folder / "clicks.csv")
    saved(corridor(30), folder / "corridor.csv")
    (folder / "warfarin.csv").write_text(warfarin_table(120))
    ring = "".join(f"{i},{(i + 1) % 501},{(i + 1) % 501},1,{i % 2}\n" for i in range(501))
    (folder / "ring.csv").write_text(f"state,action,next state,probability,reward\n{ring}")
    index = folder / "policies.json"
    expected = json.loads(index.read_text()) if index.exists() else {}
    for name, run in RUNS.items():
        if name not in expected and not [
            p for p in folder.parent.glob(f"*/{name}.safetensors") if p.parent != folder
        ]:
            expected[name] = write_sample(folder, name, run)
            index.write_text(json.dumps(expected) + "\n")
    if not [*folder.parent.glob("*/imported.safetensors")]:
        expected["imported"] = write_import(folder / "imported.safetensors")
        index.write_text(json.dumps(expected) + "\n")
    for path in folder.glob("*.csv"):
        if all(RUNS[name].data != path.name for name in expected):
            path.unlink()
    write_tables(folder, home)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]).absolute(), Path(scratch))
