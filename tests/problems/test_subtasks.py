import numpy as np
import pytest

from rlapps.api import Box, Discrete, MultiDiscrete, Problem, UserError, with_view
from rlapps.api.hierarchy import Call, Subtask, with_subtasks
from rlapps.tasks.subtasks import SUBTASKS, hierarchy_of

PLAIN = Problem(Discrete(n=4, start=10), Discrete(n=2), None, 10)
WALK = Subtask("walk", [0, 1], ends=np.arange(4) == 3)
LADDER = [
    Subtask(f"{side}{i}", [f"a{i + 1}", f"b{i + 1}"] if i < 20 else [0])
    for i in range(21)
    for side in "ab"
]


@pytest.mark.parametrize(
    ("subtasks", "cause"),
    [
        ([], "at least one subtask"),
        ([Subtask("all", ["walk", 0]), WALK, WALK], "a name of its own"),
        ([Subtask("all", [])], "all needs at least one child"),
        ([Subtask("all", [0, Call(0)])], "none twice"),
        ([Subtask("all", ["wlak"]), WALK], "Did you mean walk.*child of all"),
        ([Subtask("all", [2])], "all names the action 2, outside 0 to 1"),
        ([Subtask("all", [0]), WALK], "Nothing calls the subtask walk"),
        (
            [Subtask("all", ["a"]), Subtask("a", ["b"]), Subtask("b", ["c"]), Subtask("c", ["a"])],
            "cycle: a calls b calls c calls a",
        ),
        ([Subtask("all", [0], ends=[True, False])], r"all's ends has shape \[2\].* each of the 4"),
        ([Subtask("all", [0], ends=[0, 1, 2, 3])], "ends must be true or false"),
        ([Subtask("all", [0], pseudo_rewards=np.nan)], "pseudo_rewards must be finite"),
        ([Subtask("all", [Call(0, alike=0.5)])], "call of 0: alike must be whole numbers"),
        ([Subtask("all", ["walk"]), WALK], "nothing to call at the observation 13"),
        ([Subtask("all", ["a0", "b0"]), *LADDER], "more than the limit of 10,000 ways"),
    ],
)
def test_a_faulty_hierarchy_is_refused_by_its_cause(subtasks, cause):
    with pytest.raises(UserError, match=cause):
        with_subtasks(PLAIN, subtasks)


@pytest.mark.parametrize(
    ("problem", "cause"),
    [
        (Problem(Box(shape=(2,)), Discrete(n=2), None, 10), "need a discrete observation"),
        (
            Problem(Discrete(n=4), Discrete(n=2), None, 10, masked=True),
            "give each Call its `where`",
        ),
    ],
)
def test_a_problem_that_cannot_have_subtasks_is_refused(problem, cause):
    with pytest.raises(UserError, match=cause):
        with_subtasks(problem, [Subtask("all", [0])])


def test_a_subtask_ends_where_it_has_nothing_to_call_and_arrays_may_have_the_spaces_shape():
    space = MultiDiscrete(shape=(2,), sizes=(2, 3), start=(0, 0))
    where = np.array([[True, False, False], [True, True, False]])
    subtasks = [Subtask("all", ["step", 1]), Subtask("step", [Call(0, where)], alike=0)]
    whole = Problem(Box(shape=(1,)), Discrete(n=2), None, 10)
    seen = with_subtasks(with_view(whole, features=space), subtasks).viewed
    links = hierarchy_of(seen, seen.offers[SUBTASKS]).links
    assert links.ends[:, 3].tolist() == [False, True, True, False, False, True]
    assert links.allowed[:, 0].tolist() == where.ravel().tolist()
    assert len(set(links.cells[where.ravel(), 2])) == 1
