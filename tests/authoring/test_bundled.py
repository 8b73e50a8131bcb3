"""Every bundled plugin passes `rlapps plugin check`. It is taken in parts, to keep each small."""

import pytest

from rlapps.authoring.checking import check_entry, inspect
from rlapps.authoring.findings import Report
from rlapps.plugin.descriptors import Task
from rlapps.plugin.host import host
from rlapps.training.setup import set_up
from tests.harness import ROOT
from tests.plugins.therapy.files import warfarin_table

pytestmark = pytest.mark.slow

PLUGINS = [plugin for plugin in host().plugins if plugin.distribution == "rlapps"]
TASKS = [t.id for plugin in PLUGINS for t in host().offered(plugin, "task") if isinstance(t, Task)]
AGENTS = [agent.id for plugin in PLUGINS for agent in host().offered(plugin, "agent")]

DATA = ROOT / "examples/data"
SMALL = {"net_arch": [4]}
REPLAY = {"settings": SMALL | {"learning_starts": 20, "batch_size": 4, "buffer_size": 500}}
ROLLOUTS = {"settings": SMALL | {"n_envs": 2, "n_steps": 10}}
EVOLVED = {"settings": SMALL | {"population": 4, "episodes": 1}, "steps": 50}
GRID = {"options": {"max_steps": 10, "max_actions": 8}, "steps": 10}
SEARCH = {"n_games": 8, "batch_size": 8, "replays": 1, "training_simulations": 2, "simulations": 2}
# What makes each quick, by its id or by its domain.
GIVEN = {
    "classic/mdp": {"data": DATA / "machine.csv"},
    "classic/pomdp": {"data": DATA / "inspection.pomdp"},
    "robotics": {"steps": 20},
    "robotics/helicopter": {},
    "robotics/pendulum": {},
    "power": {"steps": 170},
    "robotics/mjcf": {"data": DATA / "arm.xml", "options": {"site": "hand"}, "steps": 20},
    "ads/creative-test": {"options": {"impressions": 400}},
    "ads/pacing": {"steps": 100},
    "power/voltage": {"options": {"step_minutes": 60}, "steps": 30},
    "power/topology": GRID,
    "games": {"options": {"referee": "random", "opponent": "random"}, "steps": 10},
    "games/minatar": {"steps": 20},
    "ads/targeting": {"steps": 20},
    "games/atari": {"steps": 10},
    "games/openspiel": {"options": {"referee": "random", "game": "tic_tac_toe"}, "steps": 10},
    "networks/routing": {"options": {"episode_steps": 20}, "steps": 50},
    "networks/elevators": {"options": {"minutes": 1}, "steps": 100},
    "networks/traffic": {"options": {"minutes": 1}, "steps": 20},
    "phase-scoring": {"options": {"minutes": 1}, "settings": {"pairs": 2}, "steps": 10},
    "dispatch-search": {"options": {"minutes": 1}, "settings": {"pairs": 2}},
    "minimax-q": {"options": {"noise": 1}},
    "storage-values": {"settings": SMALL | {"variations": 0}, "steps": 300},
    "storage-front": {"settings": SMALL | {"variations": 0}, "steps": 200},
    "search-imitation": GRID | {"settings": SMALL | {"rounds": 50, "gradient_steps": 2}},
    "skill-index": {"settings": {"population": 4, "episodes": 2}, "options": {"budget": 5}},
    "review-planner": {"settings": {"cards": 100}, "options": {"days": 30}},
    "alphazero": {"settings": SMALL | SEARCH, "steps": 10},
    **dict.fromkeys(["dqn", "rainbow", "sac", "tqc", "td3", "independent-dqn"], REPLAY),
    **dict.fromkeys(["ppo", "a2c", "conditioned-ppo", "mappo", "independent-ppo"], ROLLOUTS),
    **dict.fromkeys(["evolution-strategy", "genetic"], EVOLVED),
}


def given(id):
    usual = {"steps": 60 if id in AGENTS else 400}
    return usual | GIVEN.get(id, GIVEN.get(id.partition("/")[0], {}))


@pytest.fixture(scope="module", autouse=True)
def economies():
    """A PID is not tuned, and a power task, which takes seconds, is built only once."""
    built = {}

    def remembered(task, options, data):
        if not task.id.startswith("power/"):
            return set_up(task, options, data)
        if (key := (task.id, *options.items())) not in built:
            built[key] = set_up(task, options, data)
        return built[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rlapps_ads.pacing.baselines._GENERATIONS", 0)
        patch.setattr("rlapps.authoring.tasks.set_up", remembered)
        yield


def unpassed(report):
    """Only an episode may be too long for so few steps."""
    others = [finding for finding in report.skipped if finding.check != "time limit"]
    return [str(finding) for finding in report.faults + others]


@pytest.mark.parametrize("plugin", PLUGINS, ids=lambda plugin: plugin.id)
def test_a_plugins_entry_passes(plugin):
    check_entry(report := Report(plugin.id), plugin)
    assert unpassed(report) == []


@pytest.mark.parametrize("id", [*TASKS, "gym:CartPole-v1", *AGENTS])
def test_a_task_or_an_agent_passes(id, tmp_path):
    (patients := tmp_path / "warfarin.csv").write_text(warfarin_table(120))
    arguments = {"data": patients} if id == "therapy/warfarin" else {}
    assert unpassed(inspect(id, **given(id) | arguments)) == []


def test_a_family_is_reported_as_unchecked():
    (skipped,) = inspect("gym").skipped
    assert "rlapps plugin check gym:ID" in skipped.message
