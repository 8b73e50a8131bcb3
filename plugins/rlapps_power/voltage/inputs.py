"""A network and its profiles: from the user's files, or synthetic."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rlapps.api import UserError
from rlapps_power.series.periods import findings, split_by_time
from rlapps_power.series.reading import Series
from rlapps_power.voltage import rural
from rlapps_power.voltage.feeder import Feeder, feeder_of
from rlapps_power.voltage.options import Options
from rlapps_power.voltage.profiles import profiles_of, read_profiles
from rlapps_power.voltage.tables import read_network

_OTHER_FORMATS = (".p", ".pkl", ".pickle", ".sqlite", ".db", ".mat")


def inputs(options: Options, data: Sequence[Path], zone: str = "") -> tuple[Feeder, Series]:
    networks = [path for path in data if path.suffix.lower() == ".json"]
    for path in data:
        if path.suffix.lower() in _OTHER_FORMATS:
            raise UserError(
                f"{path} is not read. Save a network with pandapower.to_json, and profiles as CSV."
            )
    if len(networks) > 1:
        raise UserError(f"Give one network, not both {networks[0]} and {networks[1]}.")
    feeder = feeder_of(read_network(networks[0]) if networks else rural.network())
    if not networks:
        feeder = replace(feeder, notes=(rural.NETWORK_NOTE,))
    if profiles := [path for path in data if path not in networks]:
        return feeder, read_profiles(profiles, feeder, options, zone)
    return feeder, rural.profiles().at_step(options.step_minutes)


def read(options: Options, data: Sequence[Path]) -> list[str]:
    feeder, series = inputs(options, data)
    size = f"The network has {len(feeder.names):,} buses and {len(feeder.generators)} generators."
    found = findings(series, lambda: split_by_time(series, 0, options))
    return [size, *feeder.notes, profiles_of(feeder, series)[1], *found]
