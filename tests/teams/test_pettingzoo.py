import json
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from mpe2 import simple_speaker_listener_v4

from rlapps.api import UserError, play, random_policy, seeds, table_policy
from rlapps.api.scoring import TEST, Sample, steps_of
from rlapps.evaluation.sides import scored_by
from rlapps.policy.team import assemble_team
from rlapps.spaces import plain
from rlapps.tasks.pettingzoo import parallel_problem
from rlapps.training.own_tasks import task_of
from tests.harness import serving, setup_of
from tests.teams.shifts import BEST, Shifts, answer

SHIFTS = "pettingzoo:tests.teams.shifts"


@pytest.mark.parametrize("continuous", [False, True])
def test_an_episode_is_the_one_that_pettingzoo_itself_gives(continuous):
    options = {"continuous_actions": continuous, "max_cycles": 6}
    problem = setup_of("pettingzoo:mpe2.simple_speaker_listener_v4", **options).problem
    env, start = simple_speaker_listener_v4.parallel_env(**options), seeds(1, 0)
    seen, _ = env.reset(seed=int(np.random.default_rng(int(start[0] % 2**31)).integers(2**31)))
    for step in steps_of(problem, random_policy(problem), start):
        assert plain(problem.observations.decode(step.observations[0])) == plain(seen)
        seen, rewards, *_ = env.step(problem.actions.decode(step.decisions.actions[0]))
        frame = step.env.frame
        assert frame.measures[0].tolist() == list(rewards.values())
        assert frame.rewards[0] == pytest.approx(np.mean(list(rewards.values())))
    assert (step.number, frame.truncated[0], env.agents) == (5, True, [])


def test_a_team_takes_pettingzoos_observations_with_the_masks_inside():
    team, env = random_policy(setup_of(SHIFTS, masks="observation").problem), Shifts("observation")
    assert team.manifest.mask == "none"
    for seed in range(5):
        seen, _ = env.reset(seed)
        while env.agents:  # It refuses an action that its mask forbids.
            decision = team.act({name: seen[name] for name in env.agents})
            assert decision.probability == 0.5 ** len(env.agents)
            seen, *_ = env.step(decision.action)


def test_a_game_in_turns_is_played_by_its_rules():
    problem = setup_of("pettingzoo:tests.teams.turns").problem
    played = play(problem, random_policy(problem), seeds(48, 0))
    first, second = (played.measures[f"return/player_{n}"] for n in (1, 2))
    assert (first == -second).all()  # An illegal move would cost only the one who made it.
    assert (played.lengths.min(), played.lengths.max()) == (5, 9)
    assert (played.lengths[first != 0] % 2 == (first[first != 0] > 0)).all()


def test_a_side_is_scored_against_random_others():
    problem = setup_of(SHIFTS, side="ea").problem
    best = {
        name: table_policy(member, np.eye(3)[answer(name, np.arange(3))])
        for name, member in problem.members.items()
    }
    measured = problem.judge(assemble_team(problem, best), Sample(TEST, 0, 96))
    assert measured.score.mean == BEST["early"]
    assert measured.metrics["return/steady"] == pytest.approx(BEST["steady"] / 3, abs=0.35)


@pytest.mark.slow
def test_a_worker_steps_a_team_as_this_process_does(monkeypatch):
    problem, frames = setup_of(SHIFTS, continuous=True, masks="info").problem, []
    for workers in (1, 2):
        monkeypatch.setenv("RLAPPS_WORKERS", str(workers))
        with closing(problem.env(2, 100)) as env:
            assert len(env.workers) == workers - 1
            frame, rng = env.reset(seeds(2, 0)), np.random.default_rng(0)
            for _ in range(7):
                env.step(random_policy(problem).decide(*frame[:2], None, rng).actions)
            frames.append([frame.observations.tolist(), frame.measures.tolist()])
    assert frames[0] == frames[1]


@pytest.mark.parametrize(
    ("module", "options", "message"),
    [
        ("simple_spread_v4", {}, "Name it in full, as in pettingzoo:mpe2.simple_spread_v4"),
        ("mpe2/simple", {}, "is no module's name"),
        ("pettingzoo.classic.tictactoe_v3", {}, r"move in turn \(AEC\)"),
        ("pettingzoo.test.example_envs.generated_agents_parallel_v0", {}, "possible_agents"),
        ("mpe2.simple_spread_v4", {"agents": 2}, "has no option agents"),
        ("tests.teams.shifts", {"objective_weights": (1, 2)}, "does not apply"),
        ("tests.teams.shifts", {"side": "x"}, "No member's name starts with the side 'x'"),
        ("tests.teams.shifts", {"fault": "stranger"}, "agent 'stranger' not in possible_agents"),
        ("tests.teams.shifts", {"fault": "nan"}, "a return/steady of NaN"),
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_environment_that_cannot_be_used_gets_one_message(module, options, message):
    with pytest.raises(UserError, match=message):
        problem = setup_of(f"pettingzoo:{module}", **options).problem
        play(problem, random_policy(problem), seeds(1, 0))


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(UserError, match=r'pip install ".\[teams\]"'):
        setup_of("pettingzoo:mpe2.simple_spread_v4")


def test_a_policy_file_may_name_only_the_published_environments():
    modules = ("mpe2.simple_tag_v4", "pettingzoo.sisl.pursuit_v6", "mine_v1", "mpe2.all_modules")
    assert [task_of(f"pettingzoo:{m}").runs_user_code for m in modules] == [0, 0, 1, 1]


@pytest.mark.slow
def test_a_team_goes_from_training_to_logged_decisions(cli, home, tmp_path):
    trained = cli("train", "classic/matrix-game", "--steps", 10**6, "--name", "rps", "--json").json
    probs = trained["strategies"]
    cli("promote", "rps", "--to", "production")
    cli("export", "rps", "--member", "row", "-o", tmp_path / "row.safetensors")
    with serving("rps@production", tmp_path / "row.safetensors", "--log-decisions") as client:
        example = client.get("/v1/policies/rps").json()["example"]
        assert example == {"observation": {"row": 0, "column": 0}}
        request = {"observations": [{"column": 0}] * 60, "explore": False}
        reply = client.post("/v1/policies/rps/act", json=request).json()
        alone = client.post("/v1/policies/row/act", json={"observation": 0}).json()
        reward = {"decision_id": reply["decision_ids"][0], "reward": 1}
        assert client.post(
            "/v1/rewards", json=reward | {"final_observation": {"row": 0}}
        ).is_success
        assert "/v1/policies/rps/act" in client.get("/openapi.json").json()["paths"]
    hands = [action["column"] for action in reply["actions"]]
    assert len(set(hands)) > 1
    assert reply["probabilities"] == pytest.approx([probs["column"][hand] for hand in hands])
    assert alone["probability"] == pytest.approx(probs["row"][alone["action"]])
    cli("decisions", "export", "rps", "-o", log := tmp_path / "log.parquet")
    assert [*map(json.loads, pd.read_parquet(log)["action"])] == reply["actions"]
    assert "the log of a team" in cli("estimate", "rps", "--log", log, ok=False).err


def test_a_zero_sum_team_is_scored_against_random_play():
    class Duel:
        """The higher number wins the difference. Always 2 gains 1 on an even draw from 0 to 2."""

        possible_agents = ("a", "b")
        observation_space = action_space = staticmethod(lambda _: spaces.Discrete(3))

        def reset(self, seed=None):
            self.agents = ["a", "b"]
            return {"a": 0, "b": 0}, {}

        def step(self, actions):
            self.agents, lead = [], actions["a"] - actions["b"]
            return {}, {"a": lead, "b": -lead}, {"a": True, "b": True}, {}, {}

        def close(self):
            pass

    problem = scored_by(parallel_problem(Duel), "")
    highest = {k: table_policy(m, np.tile([0.0, 1, 2], (3, 1))) for k, m in problem.members.items()}
    score = problem.judge(assemble_team(problem, highest), Sample(TEST, 0, 400)).score
    assert score.mean == pytest.approx(1, abs=0.12)
