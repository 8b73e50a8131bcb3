"""A graph with an action named for each node, whose table of states by actions is nearly empty."""

import csv
import io
import tracemalloc

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

import rlapps
from rlapps.api import UserError, random_policy
from rlapps.api.policies import optimal_policy
from rlapps.evaluation import exact
from rlapps.policy.csv_export import to_csv
from rlapps.policy.onnx_export import to_onnx
from tests.harness import setup_of


def roads(path, count):
    """From a hub to every other node; from the rest to three. The last node is the goal."""
    rng, lines = np.random.default_rng(0), ["state,action,next state,probability,reward"]
    links = {(0, j) for j in range(1, count - 1, 2)}
    links |= {(i, j) for i in range(1, count - 1) for j in (i + 1, *rng.integers(count, size=2))}
    costs = {link: int(rng.integers(1, 50)) for link in sorted(links) if link[0] != link[1]}
    lines += [f"n{i},to n{j},n{j},1,{-cost}" for (i, j), cost in costs.items()]
    path.write_text("\n".join([*lines, f"n{count - 1},,,,"]))
    return costs


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    path = tmp_path_factory.mktemp("town") / "roads.csv"
    costs = roads(path, 600)
    graph = csr_array((list(costs.values()), np.array(list(costs)).T), (600, 600))
    setup = setup_of("classic/mdp", [path], discount=1)
    return setup, costs, dijkstra(graph.T, indices=599)


def test_the_plan_takes_shortest_paths_by_the_users_names(town, tmp_path):
    setup, costs, distances = town
    optimal_policy(setup.problem).save(tmp_path / "plan.safetensors")
    policy = rlapps.load_policy(tmp_path / "plan.safetensors")
    assert (tmp_path / "plan.safetensors").stat().st_size < 100_000
    for node, decision in enumerate(policy.act_batch([f"n{i}" for i in range(599)])):
        there = int(decision.action.removeprefix("to n"))
        assert costs[node, there] + distances[there] == distances[node]
    earned, *_ = exact.expectations(setup.problem, exact.chain_of(setup.problem, policy))
    assert earned == pytest.approx(-distances[0])


def test_a_request_narrows_the_mask_and_exploring_stays_within_it(town):
    setup, costs, _ = town
    policy, rng = optimal_policy(setup.problem), np.random.default_rng(0)
    legal = {f"to n{j}" for i, j in costs if i == 5}
    names = np.array(policy.actions.values)
    for name in legal:
        assert policy.act("n5", names == name).action == name
    with pytest.raises(UserError, match="allows no action"):
        policy.act("n5", ~np.isin(names, list(legal)))
    tried = policy.act_batch(["n5"] * 1000, explore=True, rng=rng)
    assert sum(dict(decision[:2] for decision in tried).values()) == pytest.approx(1)
    assert {decision.action for decision in tried} == legal


def test_random_play_is_scored_as_an_even_choice_among_each_nodes_roads(town):
    setup, costs, _ = town
    chain = exact.chain_of(setup.problem, random_policy(setup.problem))
    for node in (0, 7):
        place = int(setup.problem.observations.encode(f"n{node}")[0])
        assert -chain.rewards[place] == pytest.approx(
            np.mean([c for (i, _), c in costs.items() if i == node])
        )


def test_the_simulator_follows_the_named_road(town):
    setup, costs, _ = town
    problem = setup.problem
    env = problem.env(1)
    env.reset(np.zeros(1, np.uint64))
    assert env.frame.masks[0].sum() == 299
    env.step(problem.actions.encode("to n301")[None])
    assert problem.observations.decode(env.frame.observations[0]) == "n301"
    assert env.frame.rewards[0] == -costs[0, 301]
    offered = {problem.actions.decode([a]) for a in np.flatnonzero(env.frame.masks[0])}
    assert offered == {f"to n{j}" for i, j in costs if i == 301}


def test_it_exports(town):
    setup, costs, distances = town
    policy = optimal_policy(setup.problem)
    assert len(to_onnx(policy)) < 200_000
    rows = list(csv.DictReader(io.StringIO(to_csv(policy).decode("utf-8-sig"))))
    assert len(rows) == len(costs) + 1
    best = {row["state"]: -float(row["value"]) for row in rows if row["best"] == "True"}
    assert [best[f"n{i}"] for i in range(600)] == pytest.approx(distances, abs=1e-6)


def test_memory_grows_with_the_rows_and_not_with_states_times_actions(town, tmp_path):
    optimal_policy(town[0].problem)
    roads(tmp_path / "roads.csv", 12_000)
    tracemalloc.start()
    problem = setup_of("classic/mdp", [tmp_path / "roads.csv"]).problem
    for policy in (optimal_policy(problem), random_policy(problem)):
        exact.chain_of(problem, policy)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12_000**2 / 2  # Half a byte for each cell.
    with pytest.raises(UserError, match="over the limit of 100,000,000 cells"):
        _ = problem.stored_mask
