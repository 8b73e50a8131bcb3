"""Power: batteries in markets and homes, voltage on a feeder, and a grid's topology."""

from dataclasses import replace

from rlapps.api import (
    Agent,
    Baseline,
    DataFiles,
    Operation,
    Range,
    Recipe,
    Score,
    Task,
    Tuning,
    hookimpl,
)

RLAPPS_API = 2

_PERFECT = Baseline("perfect-foresight", "The best schedule in hindsight")
_BATTERY = {
    "ppo": Recipe(3_000_000, {"n_envs": 256, "n_steps": 48, "batch_size": 1024, "n_epochs": 4}),
}
_BATTERY["conditioned-ppo"] = _BATTERY["ppo"]

_ARBITRAGE = Task(
    id="power/arbitrage",
    summary="Trade a battery against market prices",
    problem="rlapps_power.arbitrage.task:problem",
    problem_for="rlapps_power.arbitrage.task:problem_for",
    problem_from="rlapps_power.arbitrage.task:problem",
    options="rlapps_power.arbitrage.options:Options",
    data=DataFiles(
        "prices, such as those of ENTSO-E, ERCOT or AEMO",
        at_most=200,
        read="rlapps_power.arbitrage.prices:read",
    ),
    tuning=Tuning("storage-values", _BATTERY),
    baselines=(
        Baseline(
            "day-ahead-lp",
            "An LP on the prices known ahead, if known_hours is above 0",
            "rlapps_power.arbitrage.baselines:day_ahead_lp",
        ),
        Baseline(
            "forecast-lp",
            "An LP replanned at every step, on a forecast fitted by regression",
            "rlapps_power.arbitrage.baselines:forecast_lp",
        ),
        Baseline(
            "mean-day-lp",
            "The same LP, on last week's mean day shifted to the present price",
            "rlapps_power.arbitrage.baselines:mean_day_lp",
        ),
        Baseline(
            "clock",
            "Charge and discharge at the same hours every day",
            "rlapps_power.arbitrage.baselines:clock",
        ),
        Baseline("day-foresight", "The LP if a day of prices were known, where none is"),
        _PERFECT,
    ),
    score=Score("share_of_optimum", sample="week", margin=0.01),
    compared=("profit", "cycles"),
    explores=False,
)

_HOME = Task(
    id="power/home",
    summary="Run a home battery with solar and load, under a tariff",
    problem="rlapps_power.home.task:problem",
    problem_for="rlapps_power.home.task:problem_for",
    problem_from="rlapps_power.home.task:problem",
    options="rlapps_power.home.options:Options",
    data=DataFiles(
        "a home's meter exports, and perhaps PVGIS and price files",
        at_most=200,
        read="rlapps_power.home.homes:read",
    ),
    tuning=Tuning("storage-values", _BATTERY),
    baselines=(
        Baseline(
            "time-of-use",
            "Self-consumption, topped up from the grid before the dear hours",
            "rlapps_power.home.baselines:time_of_use",
        ),
        Baseline(
            "self-consumption",
            "Store any surplus, and cover any load",
            "rlapps_power.home.baselines:self_consumption",
        ),
        Baseline(
            "mpc",
            "An LP replanned at every step, on a forecast of load and sun",
            "rlapps_power.home.baselines:mpc",
        ),
        Baseline(
            "steered-mpc",
            "The same LP, at the price of wear that each request sets",
            "rlapps_power.home.wear_front:steered_mpc",
            steerable=True,
        ),
        _PERFECT,
    ),
    score=Score("share_of_optimum", sample="week", margin=0.01),
    compared=("bill", "cycles"),
    explores=False,
)

_VOLTAGE = Task(
    id="power/voltage",
    summary="Keep a feeder's voltages within limits, by reactive power, taps and curtailment",
    problem="rlapps_power.voltage.task:problem",
    problem_for="rlapps_power.voltage.task:problem_for",
    problem_from="rlapps_power.voltage.task:problem",
    options="rlapps_power.voltage.options:Options",
    data=DataFiles(
        "a radial pandapower network in JSON, and profiles",
        at_most=200,
        read="rlapps_power.voltage.inputs:read",
    ),
    tuning=Tuning(
        "ppo",
        {
            "ppo": Recipe(
                2_000_000,
                {
                    "n_envs": 256,
                    "n_steps": 16,
                    "batch_size": 512,
                    "n_epochs": 4,
                    "gamma": 0.8,
                    "gae_lambda": 0.5,
                    "log_std_init": -1.3,
                },
            )
        },
    ),
    baselines=(
        Baseline(
            "droop",
            "Q(V) at each inverter, and a tap that centres the extreme voltages",
            "rlapps_power.voltage.baselines:droop",
        ),
        Baseline(
            "power-factor",
            "Every inverter absorbs at a fixed power factor",
            "rlapps_power.voltage.baselines:power_factor",
        ),
        Baseline("none", "No control", "rlapps_power.voltage.baselines:none"),
    ),
    score=Score("within_limits", sample="week", margin=0.002, chosen_by="training_cost"),
    compared=("energy_lost_mwh", "tap_moves"),
    explores=False,
)

_TOPOLOGY = Task(
    id="power/topology",
    summary="Keep a transmission grid alive by switching its substations (Grid2Op)",
    problem="rlapps_power.topology.task:problem",
    problem_from="rlapps_power.topology.task:problem",
    options="rlapps_power.topology.folder:Options",
    data=DataFiles(
        "the config.py of a Grid2Op environment's folder, which is run",
        read="rlapps_power.topology.folder:read",
    ),
    tuning=Tuning("search-imitation", {"deep": Recipe(100_000)}),
    baselines=(
        Baseline("do-nothing", "Never switch", "rlapps_power.topology.task:do_nothing"),
        Baseline("greedy-search", "Near overload, simulate every action and take the best"),
    ),
    score=Score("survived", sample="scenario", margin=0.02),
    compared=("switchings", "simulations"),
    episodes=30,
    explores=False,
)


@hookimpl
def rlapps_tasks() -> list[Task]:
    return [_ARBITRAGE, _HOME, _VOLTAGE, _TOPOLOGY]


@hookimpl
def rlapps_agents() -> list[Agent]:
    values = Agent(
        id="storage-values",
        summary="Learns what stored energy is worth, by fitted value iteration on a series",
        learner="rlapps_power.battery.values:StorageValues",
        settings="rlapps_power.battery.values:ValueSettings",
        steps=1_500_000,
        needs=("a battery's history",),
        # Its weights are a running average, and a few weeks of validation are mostly noise.
        improves_steadily=True,
        uses_view=False,
        ranges={
            "learning_rate": Range(3e-4, 1e-2, log=True),
            "weight_decay": Range(0.05, 5.0, log=True),
            "td_lambda": Range(0.5, 0.95),
        },
    )
    return [
        values,
        replace(
            values,
            id="storage-front",
            summary="storage-values for every price of wear at once, which each request may set",
            learner="rlapps_power.home.wear_front:StorageFront",
            settings="rlapps_power.home.wear_front:FrontSettings",
            needs=(*values.needs, "several objectives"),
            improves_steadily=False,
        ),
        Agent(
            id="search-imitation",
            summary="Learns to foresee what simulating each switching action would show",
            learner="rlapps_power.topology.imitation:SearchImitation",
            settings="rlapps_power.topology.imitation:ImitationSettings",
            steps=20_000,
            needs=("a grid to search",),
            step_unit="power flows",
            uses_view=False,
            ranges={
                "actions": Range(8, 48, log=True),
                "exploration": Range(0.0, 0.4),
                "learning_rate": Range(3e-4, 1e-2, log=True),
                "weight_decay": Range(0.005, 1.0, log=True),
            },
        ),
    ]


@hookimpl
def rlapps_operations() -> list[Operation]:
    operations = {
        "battery-limit": "battery.physics:Limiter",
        "dispatch": "battery.dispatch:Dispatch",
        "market-features": "arbitrage.operations:Features",
        "market-plan": "arbitrage.operations:Plan",
        "clock": "arbitrage.operations:Clock",
        "home-features": "home.operations:Features",
        "home-modes": "home.operations:Modes",
        "home-plan": "home.operations:Plan",
        "self-consumption": "home.operations:SelfConsumption",
        "time-of-use": "home.operations:TimeOfUse",
        "feeder-limit": "voltage.operations:Limiter",
        "feeder-features": "voltage.operations:Features",
        "feeder-controls": "voltage.operations:Controls",
        "fixed-factor": "voltage.operations:PowerFactor",
        "droop": "voltage.operations:Droop",
        "grid-features": "topology.operations:Features",
        "grid-safest": "topology.operations:Safest",
        "grid-switching": "topology.operations:Switching",
    }
    return [
        Operation(f"power-{name}", 1, f"rlapps_power.{build}") for name, build in operations.items()
    ]
