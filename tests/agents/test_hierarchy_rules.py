"""The update rules on numbers worked out on paper. The kernels run here as plain Python."""

from dataclasses import replace

import numpy as np
import pytest

from rlapps.agents.hierarchy import hq, maxq, options
from rlapps.agents.hierarchy.settings import HqSettings, MaxqSettings, OptionsSettings
from rlapps.api import Discrete, Job, Model, model_problem
from rlapps.api.hierarchy import Call, Subtask, with_subtasks

pytestmark = pytest.mark.usefixtures("interpreted")

LEFT, RIGHT = 0, 1
# The calls: the root's of the subtask and of RIGHT, then the subtask's own.
GO, STEP, INNER_LEFT, INNER_RIGHT = range(4)
HALVES = {"gamma": 0.5, "learning_rate": 0.5}


def corridor():
    """Cells 0 to 3, with a door in cell 2."""
    states, actions = np.divmod(np.arange(8), 2)
    reached = (states + 2 * actions - 1).clip(0, 3)
    model = Model.from_outcomes(
        states=states,
        actions=actions,
        successors=reached,
        probabilities=np.ones(8),
        rewards=np.full(8, -1),
        ends=reached == 3,
        start=[1, 0, 0, 0],
        action_count=2,
    )
    problem = model_problem(model, Discrete(n=4), Discrete(n=2), max_steps=9)
    door = Subtask("door", [LEFT, RIGHT], ends=np.arange(4) >= 2, pseudo_rewards=[0, 0, 8, 0])
    return Job(with_subtasks(problem, [Subtask("all", ["door", RIGHT]), door]), 100, 0)


def put(ts, table, entries):
    for (here, call), value in entries.items():
        getattr(ts, table)[ts.links.cells[here, call]] = value


def at(ts, table, *places):
    return [getattr(ts, table)[ts.links.cells[place]] for place in places]


def on_the_way_to_the_door(ts):
    """It has gone from cell 0 through cell 1, for rewards of -1 and -2."""
    ts.stack[:], ts.began[:] = (GO, INNER_RIGHT), (0, 1)
    ts.trail[:2], ts.earned[:2] = (0, 1), (-1, -2)
    ts.now.depth, ts.now.length, ts.now.here = 2, 2, 1
    return ts


def option_state():
    return options.Options(corridor(), OptionsSettings(primitives=False, **HALVES)).train_state


def test_smdp_q_learning_discounts_by_the_options_length():
    ts = on_the_way_to_the_door(option_state())
    put(ts, "values", {(0, GO): 1, (2, STEP): 12})
    options.smdp(ts, 1, False)
    assert at(ts, "values", (0, GO)) == [1]  # It has not ended in cell 1.
    options.smdp(ts, 2, False)
    # The target is -1 - 2 / 2 + 12 / 4 = 1, and then -2 where the episode ends.
    assert at(ts, "values", (0, GO), (1, GO)) == [1, 0]
    options.smdp(ts, 2, True)
    assert at(ts, "values", (0, GO)) == [-0.5]


def test_intra_option_learning_teaches_each_option_that_agrees_with_the_step():
    ts = option_state()
    put(ts, "values", {(0, INNER_RIGHT): 1, (1, GO): 4, (1, STEP): 10})
    options.intra_option(ts, 0, RIGHT, -1.0, 1, False)
    # The option goes on: -1 + 4 / 2. The action ends, and the best follows: -1 + 10 / 2.
    assert at(ts, "values", (0, GO), (0, STEP)) == [0.5, 2]
    put(ts, "values", {(0, INNER_LEFT): 2})
    options.intra_option(ts, 0, RIGHT, -1.0, 1, False)
    assert at(ts, "values", (0, GO), (0, STEP)) == [0.5, 3]


def test_an_option_learns_its_policy_from_its_pseudo_reward():
    ts = option_state()
    put(ts, "values", {(2, STEP): 100})
    options.learn_options(ts, 1, RIGHT, -1.0, 2, False)  # -1 + 8 / 2
    options.learn_options(ts, 0, RIGHT, -1.0, 1, False)  # -1 + 1.5 / 2
    assert at(ts, "values", (1, INNER_RIGHT), (0, INNER_RIGHT)) == [1.5, -0.125]


@pytest.mark.parametrize(("all_states", "passed"), [(True, 2.5), (False, 0)])
def test_maxq_keeps_pseudo_rewards_from_the_caller(all_states, passed):
    learner = maxq.Maxq(corridor(), MaxqSettings(all_states=all_states, **HALVES))
    ts = on_the_way_to_the_door(learner.train_state)
    ts.rewards[ts.links.reward_cells[2, RIGHT]] = 4
    put(ts, "values", {(2, STEP): 6})
    put(ts, "completions", {(2, STEP): 2})
    maxq.learn(ts, RIGHT, -2.0, 2, False)
    assert ts.rewards[ts.links.reward_cells[1, RIGHT]] == -1
    assert at(ts, "values", (1, INNER_RIGHT)) == [2]  # Half way to 8 / 2.
    assert at(ts, "completions", (1, INNER_RIGHT)) == [0]
    # What follows is worth 4 + 6 inside the root, and 4 + 2 outside: after two steps, or one.
    assert at(ts, "values", (0, GO), (1, GO)) == [1.25, passed]
    assert at(ts, "completions", (0, GO), (1, GO)) == [0.75, passed * 0.6]


def test_maxq_chooses_by_the_inner_completion_and_reports_the_outer():
    ts = maxq.Maxq(corridor(), MaxqSettings(**HALVES)).train_state
    ts.rewards[ts.links.reward_cells[0]] = -1, -3
    put(ts, "values", {(0, INNER_LEFT): 1, (0, INNER_RIGHT): 5})
    put(ts, "completions", {(0, INNER_LEFT): 9, (0, INNER_RIGHT): -4})
    maxq.evaluate(ts, 0, 1)
    assert ts.node_values[3] == -3 - 4


@pytest.fixture
def trial():
    """Subagent 0 takes one step, 1 takes two, and 2 takes the last."""
    settings = HqSettings(subagents=3, trace_decay=0.5, subgoal_learning_rate=0.5, **HALVES)
    ts = hq.Hq(replace(corridor(), steps=9), settings).train_state
    ts.subagents[:5], ts.observations[:5] = (0, 1, 1, 2, 2), (0, 1, 0, 2, 3)
    ts.actions[:4], ts.rewards[:4] = (RIGHT, LEFT, RIGHT, RIGHT), (1, 2, 4, 16)
    ts.subgoals[:], ts.masks[:] = (1, 2, 0), True
    return ts


@pytest.mark.parametrize(
    ("terminated", "targets"), [(True, [3.625, 4.5, 10, 16]), (False, [3.6875, 4.75, 11, 20])]
)
def test_hq_values_pass_from_each_subagent_to_the_one_before(trial, terminated, targets):
    trial.values[2, 3, LEFT] = trial.values[2, 2, LEFT] = 8
    trial.values[1, 1, RIGHT], trial.values[0, 1, LEFT] = 6, 99
    hq.learn_actions(trial, 4, terminated)
    # Backwards: 16, then 4 + (8 + 16) / 4, then 2 + (0 + 10) / 4, then 1 + (6 + 4.5) / 4.
    taken = trial.values[trial.subagents[:4], trial.observations[:4], trial.actions[:4]]
    assert taken.tolist() == [target / 2 for target in targets]


def test_hq_subgoals_learn_from_whole_turns(trial):
    trial.subgoal_values[1, 3], trial.subgoal_values[2, 3] = 20, 99
    hq.learn_subgoals(trial, 4)
    # The last turn earns 16, the one before 2 + 4 / 2 + 16 / 4, and the first 1 + (20 + 8) / 4.
    assert trial.subgoal_values[[0, 1, 2], trial.subgoals].tolist() == [4, 4, 8]


def test_options_take_an_action_only_where_some_subtask_may():
    job, low = corridor(), np.arange(4) < 2
    subtasks = [Subtask("all", ["back", RIGHT]), Subtask("back", [Call(LEFT, where=low)])]
    job = replace(job, problem=with_subtasks(job.problem, subtasks))
    allowed = options.Options(job, OptionsSettings()).train_state.links.allowed
    assert allowed[:, :3].T.tolist() == [low.tolist(), low.tolist(), [True] * 4]
