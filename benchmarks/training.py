"""The main job: start-up, sepsis, PPO beside Stable-Baselines3, and memory. About 6 minutes."""

from statistics import median

from measuring import SEEDS, command, report, run_parts, spread

import rlapps


def start_up() -> None:
    for name in ("--help", "list"):
        report(
            f"`rlapps {name}`", spread((command(name)[1] for _ in range(9)), ".2f") + " s", "0.3 s"
        )


def sepsis() -> None:
    command("train", "therapy/sepsis", "--steps", 100)
    runs = [command("train", "therapy/sepsis", "--seed", seed, "--json") for seed in SEEDS]
    report("Sepsis survival", spread(run[0]["score"]["mean"] for run in runs), "0.873")
    report("Sepsis, the whole command", spread((run[1] for run in runs), ".1f") + " s", "15 s")


def memory() -> None:
    for task, budgets in (
        ("therapy/sepsis", (10**6, 10**8)),
        ("classic/cartpole", (30_000, 3_000_000)),
    ):
        command("train", task, "--steps", 100)
        peaks = [
            f"{command('train', task, '--steps', n)[2]:.0f} MB at {n:,} steps" for n in budgets
        ]
        report(f"Peak memory, `{task}`", ", ".join(peaks), "1 GB, flat")


def ppo_speed() -> None:
    import peers

    settings = peers.PPO_CARTPOLE | {"n_envs": 8, "net_arch": (64, 64), "learning_rate": 1e-3}
    targets = {"classic/cartpole": "10x", "gym:CartPole-v1": "4x"}
    theirs, ours = [], {task: [] for task in targets}
    for seed in SEEDS:
        theirs.append(peers.steps_per_second(peers.tuned_ppo(seed), 10_240))
        for task, rates in ours.items():
            result = rlapps.train(task, "ppo", steps=51_200, seed=seed, settings=settings)
            rates.append(result.steps / result.train_seconds)
    report("SB3's PPO on CartPole", spread(theirs, ",.0f") + " steps/s")
    for task, rates in ours.items():
        measured = f"{spread(rates, ',.0f')} steps/s: {median(rates) / median(theirs):.1f}x"
        report(f"`ppo` on `{task}`, equal settings", measured, targets[task])


def ppo_defaults() -> None:
    ours = [rlapps.train("classic/cartpole", seed=seed) for seed in range(10)]
    report(
        "`classic/cartpole` by default, seeds at 475",
        f"{sum(r.score.mean >= 475 for r in ours)} of 10",
        "9",
    )


def acrobot() -> None:
    scores = [rlapps.train("gym:Acrobot-v1", "ppo", seed=seed).score.mean for seed in SEEDS]
    report("`ppo` on `gym:Acrobot-v1` by default", spread(scores, ".1f"), "-90")


if __name__ == "__main__":
    run_parts(start_up, sepsis, memory, ppo_speed, ppo_defaults, acrobot)
