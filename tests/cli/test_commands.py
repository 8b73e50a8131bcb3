import importlib.util

import pytest

import rlapps
from rlapps.cli.evaluate import command as evaluate_command
from rlapps.plugin.host import host
from tests.harness import learn

pytestmark = pytest.mark.usefixtures("home")


def test_train_prints_the_designed_json_and_nothing_else_on_stdout(cli):
    result = cli("train", "gym:tests.envs:Unrepeatable-v0", "--steps", 64, "--json")
    assert result.json.keys() >= {
        "run",
        "policy",
        "task",
        "agent",
        "steps",
        "train_seconds",
        "metrics",
    }
    assert result.json["policy"] == "gym-tests.envs-unrepeatable-v0:1"
    assert result.json["score"] == {"name": "return", "mean": 3, "low": 3, "high": 3}
    assert result.json["baselines"] == {"random": {"mean": 3, "low": 3, "high": 3}}
    assert "auto on gym:tests.envs:Unrepeatable-v0 for up to 64 steps" in result.err


def test_train_ends_with_the_table_the_verdict_and_the_next_command(cli):
    out = cli("train", "therapy/sepsis", "--steps", "1e6").out
    for expected in (
        "clinicians",
        "0.7818",
        "Better than clinicians",
        "research only",
        "rlapps serve therapy-sepsis:1",
    ):
        assert expected in out
    assert "WORSE than controller" in cli("train", "classic/cartpole", "--agent", "random").out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("trian", "Did you mean train?"),
        ("train sepsis", "Did you mean therapy/sepsis?"),
        ("train gym:Cartpole-v1", "Did you mean CartPole-v1?"),
        ("train gym:no_such_module:Env-v0", "no_such_module"),
        ("train gym:phys2d/CartPole-v1", "Cannot make phys2d/CartPole-v1"),
        ("train gym:CartPole-v1 --option gravity=3", "has no option gravity"),
        ("train classic/cliff --agent q-lerning", "Did you mean q-learning?"),
        ("train classic/cliff --set epsilom=1", "Did you mean epsilon?"),
        ("train classic/cliff --set epsilon=2", "less than or equal to 1"),
        ("train classic/cliff --set epsilon=NaN", "finite"),
        ("train classic/cliff --set epsilon", "NAME=VALUE"),
        ("train classic/maze --option sise=9", "Did you mean size?"),
        ("train classic/cliff --steps 0", "from 1 to"),
        ("train classic/cliff --seed -1", "from 0 to"),
        ("train classic/cliff --name a/b", "cannot be a policy's name"),
        ("train classic/cliff --device cuda", "runs only on: cpu"),
        ("train classic/cartpole --device cuda:99", "finds no GPU"),
        ("train gym:Pendulum-v1 --agent sarsa", "has continuous ones.\nAgents that fit: ppo"),
        ("train classic/cartpole --agent value-iteration", "needs a known model"),
        ("train classic/tiger --agent value-iteration", "needs a visible state"),
        (
            "train classic/cliff --agent sac",
            "sac needs continuous actions, and classic/cliff has 4 discrete ones",
        ),
        (
            "train classic/cartpole --agent dqn --set buffer_size=1e12",
            "replay buffer of 1,000,000,000,000",
        ),
        ("train classic/cartpole --set network=cnn", "needs an image"),
        ("train robotics/pendulum --set hindsight=true", "goal environment"),
        ("train classic/mdp", "needs --data"),
        ("train classic/mdp --data nowhere.csv", "no data file"),
        ("train classic/cliff --data README.md", "takes no --data"),
        ("train classic/cliff --config nowhere.toml", "nowhere.toml: No such file"),
        ("evaluate nothing", "No policy is registered as nothing"),
        ("evaluate therapy/sepsis", "Did you mean the policy therapy-sepsis?"),
        ("serve nowhere.safetensors --port 0", "no policy file"),
        ("resume abcdef", "no run"),
        ("export nothing -o policy.pt", ".safetensors, .onnx, .csv"),
        ("describe sarso", "Did you mean sarsa?"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing_behind(cli, arguments, cause):
    result = cli(*arguments.split(), ok=False)
    assert cause in result.err
    assert (result.out, result.err.count("Error:")) == ("", 1)
    assert cli("runs", "--json").json == cli("policies", "--json").json == []


def test_a_missing_extra_gives_the_install_command(cli, monkeypatch):
    real = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util,
        "find_spec",
        lambda name: None if name in ("onnx", "psycopg") else real(name),
    )
    assert 'pip install ".[onnx]"' in cli("export", "p", "-o", "p.onnx", ok=False).err
    monkeypatch.setenv("RLAPPS_DATABASE_URL", "postgresql:///db")
    assert 'pip install ".[postgres]"' in cli("runs", ok=False).err


def test_flags_go_before_the_config_file_and_both_before_the_tasks_schedule(cli, tmp_path):
    (tmp_path / "m.txt").write_text("S.G")
    config = 'agent = "sarsa"\nsteps = 1e3\nseed = 5\ndata = "m.txt"\n[settings]\nepsilon = 0.3\ngamma = 0.5'
    (tmp_path / "run.toml").write_text(config)
    cli(
        "train",
        "classic/maze",
        "--config",
        tmp_path / "run.toml",
        "--seed",
        0,
        "--set",
        "gamma=0.7",
    )
    (version,) = cli("policies", "--json").json
    assert (version["agent"], version["seed"], version["data"][0]["name"]) == ("sarsa", 0, "m.txt")
    assert (
        version["settings"].items() >= {"epsilon": 0.3, "epsilon_final": None, "gamma": 0.7}.items()
    )


def test_an_export_scores_the_same_and_can_be_scored_on_another_task(cli, tmp_path):
    trained = cli(
        "train", "classic/cartpole", "--steps", 5000, "--set", "net_arch=16,16", "--json"
    ).json
    cli("export", "classic-cartpole", "-o", tmp_path / "p.safetensors")
    assert cli("evaluate", tmp_path / "p.safetensors", "--json").json["score"] == trained["score"]
    assert (
        cli(
            "evaluate", "classic-cartpole", "--task", "gym:CartPole-v1", "--episodes", 1, "--json"
        ).json["score"]["low"]
        is None
    )
    assert (
        "does not fit classic/cliff"
        in cli("evaluate", "classic-cartpole", "--task", "classic/cliff", ok=False).err
    )
    assert (
        "No such file"
        in cli("export", "classic-cartpole", "-o", tmp_path / "no/p.onnx", ok=False).err
    )


def test_a_gym_task_gets_an_agent_and_a_budget_that_suit_it(cli):
    chosen = [
        cli("describe", f"gym:{id}", "--json").json
        for id in ("FrozenLake-v1", "Blackjack-v1", "Acrobot-v1")
    ]
    budgets = [(task["agent"], task["agents"][task["agent"]]["steps"]) for task in chosen]
    assert budgets == [("q-learning", 10_000_000), *[("auto", 1_500_000)] * 2]


def test_every_task_and_agent_is_described(cli):
    for id in [*host().agents, *(id for id in host().tasks if "/" in id)]:
        assert cli("describe", id).out.startswith(id)
        assert cli("describe", id, "--json").json["id"] == id


def test_the_python_api_names_its_mistakes():
    with pytest.raises(rlapps.UserError, match="function that makes"):
        rlapps.train(object())
    with pytest.raises(rlapps.UserError, match=r"not a gymnasium\.Env"):
        rlapps.train(lambda: 3)


def test_a_simulated_rival_keeps_its_interval_beside_an_exact_score(cli, tmp_path):
    learn("classic/tiger", "random").policy.save(path := tmp_path / "blind.safetensors")
    out = cli("evaluate", path, "--episodes", 40).out
    assert "Scored exactly, on the task's model, but qmdp on 40 episodes." in out
    assert "95% interval" in out


def test_the_help_of_evaluate_says_what_video_does():
    helps = {option.name: getattr(option, "help", "") for option in evaluate_command.params}
    assert helps["video"] == "Film the first episode."
