from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlapps.api import UserError, play, seeds
from rlapps.api.kernels import compiled
from rlapps.api.scoring import TEST, Sample
from rlapps.policy.onnx_export import to_onnx
from rlapps_networks.routing import NETWORK, TASK, baselines, edge_list
from rlapps_networks.routing.network import irregular_grid
from rlapps_networks.routing.q_routing import rule_out_loops
from rlapps_networks.routing.simulator import Router
from tests.harness import ROOT, learn, setup_of, stopped_and_resumed

BACKBONE = ROOT / "examples/data/networks/backbone.csv"
FEW = Sample(TEST, 0, 10)
SHORT = {"episode_steps": 40}


@pytest.fixture
def edges(tmp_path):
    def write(text):
        (tmp_path / "edges.csv").write_text(text)
        return tmp_path / "edges.csv"

    return write


def links_of(path, directed=False, step_length=1.0):
    network = edge_list.read_network(path, directed, step_length)
    return {
        (network.names[node], network.names[network.neighbours[node, port]]): delay
        for (node, port), delay in np.ndenumerate(network.delays)
        if delay
    }


def fixed(problem, remaining, queue_weight=0.0):
    inner = problem.offers[NETWORK].policy(problem.viewed, Router(remaining, queue_weight))
    return problem.enclose(inner)


def test_the_grid_has_fifty_links_of_which_two_join_its_halves():
    links = np.argwhere(np.triu(irregular_grid().matrix().toarray()))
    assert len(links) == 50
    assert [(a, b) for a, b in links.tolist() if (a % 6 < 3) != (b % 6 < 3)] == [(20, 21), (32, 33)]


def test_two_nodes_are_two_queues_with_the_textbook_wait(edges):
    # With Poisson arrivals of r a step and one departure, the mean wait is r / (2 (1 - r)).
    problem = setup_of(
        TASK.id, edges("from,to,delay\na,b,3"), load=1.2, episode_steps=20_000
    ).problem
    score = problem.judge(baselines.shortest_path(problem), FEW).score
    assert score.mean == pytest.approx(3 + 0.6 / 0.8, abs=0.02)


def test_a_packet_that_loops_counts_until_the_end(edges):
    problem = setup_of(TASK.id, edges("a,b\n0,1\n1,2\n2,3"), load=0.01, episode_steps=500).problem
    remaining = problem.offers[NETWORK].network.distances.copy()
    remaining[3, 2] = 99  # So 0 and 1 pass packets for 3 back and forth: two of the 12 pairs.
    looping = problem.judge(fixed(problem, remaining), Sample(TEST, 0, 400))
    assert looping.metrics["undelivered"] == pytest.approx(2 / 12, abs=0.03)
    assert looping.score.mean > 500 * looping.metrics["undelivered"]


def test_the_compiled_score_is_that_of_the_policy_file():
    problem = setup_of(TASK.id, BACKBONE, load=4.0, **SHORT).problem
    noise = np.random.default_rng(0).uniform(0, 3, (11, 11))
    policy = fixed(problem, problem.offers[NETWORK].network.distances + noise, 0.7)
    played, judged = play(problem, policy, seeds(10, TEST, 0)), problem.judge(policy, FEW)
    totals = {name: values.sum() for name, values in played.measures.items()}
    assert judged.score.mean == pytest.approx(totals["time"] / totals["packets"], rel=1e-12)
    assert judged.metrics["hops"] == totals["hops"] / totals["packets"]
    assert -played.returns.sum() == pytest.approx(totals["time"] / (4 * 40))
    assert to_onnx(policy)  # It is checked against the runtime.


@given(st.integers(0, 1000))
def test_an_exported_table_leads_every_packet_home(grid, seed):
    routing, remaining = grid.offers[NETWORK], np.random.default_rng(seed).uniform(0, 30, (36, 36))
    np.fill_diagonal(remaining, 0)
    compiled(rule_out_loops)(routing.net, remaining)
    policy, rows = fixed(grid, remaining), np.zeros((36 * 35, 6))
    rows[:, :2] = list(permutations(range(36), 2))
    for _ in range(35):
        rows[:, :1] = policy.decide(rows, None, None, None).actions
    assert (rows[:, 0] == rows[:, 1]).all()


@pytest.fixture(scope="module")
def grid():
    return setup_of(TASK.id).problem


def test_frozen_q_routing_carries_a_load_that_jams_shortest_paths(grid):
    trained = learn(TASK.id, steps=1_500_000, options={"episode_steps": 500}).policy
    ours, shortest = (grid.judge(p, FEW) for p in (trained, baselines.shortest_path(grid)))
    assert ours.score.mean < 9 < 30 < shortest.score.mean
    assert ours.metrics["undelivered"] == 0
    assert grid.pictures(trained, FEW)["load"].axes[1].get_title().startswith("This policy")


def test_q_routing_resumes_bit_for_bit(tmp_path):
    resumed, whole = stopped_and_resumed(tmp_path, TASK.id, steps=30_000, options=SHORT)
    assert resumed == whole


def test_a_request_names_nodes_and_only_the_queue_aware_router_minds_a_queue():
    problem = setup_of(TASK.id, BACKBONE, **SHORT).problem
    shortest, aware = baselines.shortest_path(problem), baselines.queue_aware(problem)
    request = {"node": "Seattle", "destination": "Kansas City", "queues": [0, 0]}
    assert shortest.act(request).action == aware.act(request).action == "Denver"
    request["queues"] = [90, 0]
    assert (shortest.act(request).action, aware.act(request).action) == ("Denver", "San Jose")
    assert aware.act(request | {"destination": "Denver"}).action == "Denver"
    assert aware.act(request | {"destination": "Seattle"}).action == "Seattle"


def test_a_policy_is_not_scored_on_other_links(edges):
    line, other = (
        setup_of(TASK.id, edges(f"from,to\n{rows}")).problem for rows in ("a,b\nb,c", "a,c\nb,c")
    )
    with pytest.raises(UserError, match="other links"):
        other.judge(baselines.shortest_path(line), FEW)


def test_an_untidy_edge_list_gives_the_same_links(edges):
    text = "Our links\n\nFrom;To;Latency (ms)\nOslo;Bergen;5,0\n bergen ;OSLO;2,5\nOslo;Oslo;\n"
    assert links_of(edges(text), step_length=0.5) == {("Oslo", "Bergen"): 5, ("Bergen", "Oslo"): 5}


def test_accents_match_in_either_form_and_an_empty_delay_column_is_none(edges):
    assert links_of(edges("from,to,delay\nOrle\u0301ans,b,\nb,Orl\u00e9ans,")) == {
        ("Orl\u00e9ans", "b"): 1,
        ("b", "Orl\u00e9ans"): 1,
    }


def test_a_link_between_nodes_named_by_letters_is_not_taken_for_the_header(edges):
    with pytest.raises(UserError, match="line 1: this may be a header or a link"):
        links_of(edges("A B 3\nB C 1\nC A 1\n"))
    with pytest.raises(UserError, match="has no header"):
        links_of(edges("C D 2\nD A 1\nA B 3\nB C 1\nC A 1\n"))
    assert len(links_of(edges("# Nodes: 2\n# FromNodeId\tToNodeId\n0\t1\n"))) == 2


def test_ports_follow_the_names_and_numbers_go_by_value(edges):
    network = edge_list.read_network(edges("u,v\nb,10\nb,A\n9.0,b"), False, 1.0)
    assert [network.names[i] for i in network.neighbours[3]] == ["9", "10", "A"]


def test_one_way_links_keep_their_own_delays(edges):
    assert links_of(edges("from,to,delay\na,b,1\nb,a,4"), True) == {("a", "b"): 1, ("b", "a"): 4}


@pytest.mark.parametrize(
    ("rows", "directed", "message"),
    [
        ("a,b,1\nc,d,1", False, "no path from .a. to .c."),
        ("a,b,1\nb,c,1\nc,b,1", True, "no path from .b. to .a."),
        ("a,b,1\nc,c,1", False, "no path from .a. to .c."),
        ("a,a,1", False, "no link between two different nodes"),
        ("a,b,1\nb,,1", False, "line 3.*target is empty"),
        ("a,b,1\nb,c,", False, "line 3.*delay is empty"),
        ("a,b,-1", False, "negative"),
        ("a,b,5000", False, "step_length"),
        ("\n".join(f"{i},{i + 1},1" for i in range(1000)), False, "1,001 nodes"),
        ("\n".join(f"hub,{i},1" for i in range(257)), False, "257 neighbours"),
    ],
    ids=range(10),
)
def test_a_bad_edge_list_is_refused_with_its_cause(edges, rows, directed, message):
    with pytest.raises(UserError, match=message):
        links_of(edges(f"source,target,delay\n{rows}"), directed)
