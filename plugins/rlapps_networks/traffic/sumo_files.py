"""A user's SUMO files: finding them, checking them, and making the copies that SUMO is given.

Its inputs can ask for outputs, to any path or to a host and port, so it never sees the originals.
"""

import gzip
import math
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BufferedIOBase
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from rlapps.api import Settings, UserError
from rlapps.api.errors import shown

_MOST_MB = 300
_CONFIGURATION = "configuration"
_ROOTS = {"net": "net-file", "routes": "route-files", "additional": "additional-files"}
_SYNONYMS = {"n": "net-file", "net": "net-file", "r": "route-files", "routes": "route-files"}
_SYNONYMS |= {"a": "additional-files", "additional": "additional-files", "b": "begin", "e": "end"}
_READ = ("begin", "end", "scale", *_ROOTS.values())
# Options that only say how vehicles behave. None names a file, or takes a vehicle off the road.
_PASSED_ON = re.compile(
    r"step-length|step-method\.ballistic|extrapolate-departpos|lateral-resolution|junction-taz"
    r"|no-internal-links|ignore-(junction-blocker|route-errors|accidents)|(sloppy|eager)-insert"
    r"|time-to-(impatience|teleport(\.highways|\.disconnected)?)|routing-algorithm"
    r"|collision\.(mingap-factor|check-junctions)|tls\.(yellow\.min-decel|actuated\.jam-threshold)"
    r"|(default|lanechange|weights|pedestrian\.striping)\.[\w.-]+"
    r"|device\.rerouting\.(probability|deterministic|(pre-)?period|adaptation-\w+|with-taz)"
)
_OUTPUTS = ("timedEvent", "edgeData", "laneData", "vTypeProbe")
_INCLUDERS = ("include", "variableSpeedSign", "rerouter", "calibrator")
_OUTPUT_PARAMETER = re.compile(r".*(files?|output|\.ssm\..*)", re.IGNORECASE)
_TRAVELLERS = ("vehicle", "trip", "flow")


@contextmanager
def _opened(path: Path) -> Iterator[BufferedIOBase]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            yield stream
    except (ElementTree.ParseError, OSError, EOFError, LookupError, ValueError, zlib.error) as e:
        raise UserError(f"{path} cannot be read as SUMO's XML: {e}.") from None


def _kind(path: Path) -> str:
    with _opened(path) as stream:
        tag = next(ElementTree.iterparse(stream, ["start"]))[1].tag
    if tag.lower().endswith(_CONFIGURATION):
        return _CONFIGURATION
    return _ROOTS.get("additional" if tag == "add" else tag, "")


def _parsed(path: Path) -> Element:
    with _opened(path) as stream:
        text = stream.read(_MOST_MB * 2**20 + 1)
        if len(text) <= _MOST_MB * 2**20:
            return ElementTree.fromstring(text)
    raise UserError(f"{path} holds over {_MOST_MB} MB. Cut it down to the signals' area.")


def _settings(path: Path) -> dict[str, str]:
    values = (
        (e.tag, e.get("value", e.get("v", (e.text or "").strip()))) for e in _parsed(path).iter()
    )
    return {_SYNONYMS.get(name, name): value for name, value in values if value}


def _roles(paths: Sequence[Path]) -> dict[Path, str]:
    """The files given, and then the others that a configuration names, each with its option."""
    roles = {path: _kind(path) for path in paths}
    configurations = [path for path, role in roles.items() if role == _CONFIGURATION]
    if len(configurations) > 1:
        raise UserError("Give only one .sumocfg.")
    for configuration in configurations:
        settings, given = _settings(configuration), [p for p in roles if p != configuration]
        for role in _ROOTS.values():
            for name in filter(None, map(str.strip, settings.get(role, "").split(","))):
                # SUMO saves a space in a name as %20.
                path = configuration.parent / unquote(name).replace("\\", "/")
                # A given file stands for one of its name, as on a worker that has other folders.
                if alike := [other for other in given if other.name == path.name]:
                    given.remove(path := path if path in alike else alike[0])
                elif not path.is_file():
                    raise UserError(f"{configuration} names {shown(name)}, which is not there.")
                roles[path] = role
    return roles


def completed(paths: Sequence[Path]) -> list[Path]:
    return list(_roles(paths) if all(map(Path.is_file, paths)) else paths)


def seconds_of(text: str) -> float:
    """SUMO writes a time as seconds, or as [days:]hours:minutes:seconds. Other words give NaN."""
    try:
        parts = zip(reversed(text.split(":")), (1, 60, 3600, 86400), strict=False)
        return sum(float(part) * unit for part, unit in parts)
    except ValueError:
        return math.nan


def _silence(root: Element, path: Path) -> None:
    for parent in root.iter():
        if parent.tag in _INCLUDERS and (other := parent.get("href") or parent.get("file")):
            raise UserError(
                f"{path} has a <{parent.tag}> that reads {shown(other)}. Move that file's contents "
                "into it, or name the file in the .sumocfg."
            )
        for name in {"file", "output"} & parent.attrib.keys():
            parent.set(name, "NUL")
        parent[:] = [
            child
            for child in parent
            if child.tag not in _OUTPUTS
            and not (child.tag == "param" and _OUTPUT_PARAMETER.fullmatch(child.get("key", "")))
        ]


def _sort_by_departure(root: Element) -> None:
    """SUMO reads routes as it goes, and drops a vehicle that comes out of order."""
    times, last = {}, 0.0
    for child in root:
        time = seconds_of(child.get("depart") or child.get("begin") or "0")
        times[child] = last = last if math.isnan(time) else time
    root[:] = sorted(root, key=times.__getitem__)


def _require_known_edges(root: Element, path: Path, edges: set[str], network: Path) -> None:
    for element in root.iter():
        if element.tag in (*_TRAVELLERS, "route"):
            named = " ".join(element.get(key, "") for key in ("from", "via", "to", "edges"))
            for edge in named.split():
                if edge not in edges:
                    raise UserError(
                        f"{path.name} uses the edge {shown(edge)}, which {network.name} lacks. "
                        "Are they for the same network?"
                    )


@dataclass
class Scenario:
    arguments: list[str] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)
    unused: list[str] = field(default_factory=list)
    first_departure_s: float = math.inf
    last_departure_s: float = -math.inf
    switches_plans: bool = False
    signals: set[str] = field(default_factory=set)

    def number(self, name: str, default: float) -> float:
        value = seconds_of(self.settings[name]) if name in self.settings else default
        if not math.isfinite(value):
            raise UserError(f"The .sumocfg's {name} is {shown(self.settings[name])}, not a number.")
        return value


def prepared(paths: Sequence[Path], folder: Path) -> Scenario:
    """Writes the copies to `folder`."""
    roles, scenario = _roles(paths), Scenario()
    for path, role in roles.items():
        if not role:
            raise UserError(f"{path} is not a .sumocfg, nor SUMO's network, routes or additions.")
        if role == _CONFIGURATION:
            scenario.settings = _settings(path)
    for name, value in scenario.settings.items():
        if _PASSED_ON.fullmatch(name):
            scenario.arguments.append(f"--{name}={value}")
        elif name not in _READ:
            scenario.unused.append(name)
    files = {role: [path for path in roles if roles[path] == role] for role in _ROOTS.values()}
    if len(files["net-file"]) != 1:
        raise UserError(f"SUMO needs one network, and --data has {len(files['net-file'])}.")
    edges: set[str] = set()
    for role, originals in files.items():
        copies = [folder / f"{role}-{number}.xml" for number in range(len(originals))]
        for path, copy in zip(originals, copies, strict=True):
            root = _parsed(path)
            _silence(root, path)
            if role == "net-file":
                edges = {edge.get("id", "") for edge in root.iter("edge")}
            else:
                _require_known_edges(root, path, edges, files["net-file"][0])
            if role == "route-files":
                _sort_by_departure(root)
            for element in root.iter():
                scenario.switches_plans |= element.tag == "WAUT"
                if element.tag == "tlLogic":
                    scenario.signals.add(element.get("id", ""))
                if element.tag in _TRAVELLERS:
                    time = seconds_of(element.get("depart") or element.get("begin") or "0")
                    scenario.first_departure_s = min(scenario.first_departure_s, time)
                    last = seconds_of(element.get("depart") or element.get("end") or "inf")
                    scenario.last_departure_s = max(scenario.last_departure_s, last)
            ElementTree.ElementTree(root).write(copy, "utf-8")
        if copies:
            scenario.arguments.append(f"--{role}={','.join(map(str, copies))}")
    if math.isinf(scenario.first_departure_s):
        raise UserError("These files hold no vehicles. Give a route file too, or a .sumocfg.")
    return scenario


def read(options: Settings, paths: Sequence[Path]) -> list[str]:
    with TemporaryDirectory() as folder:
        scenario = prepared(paths, Path(folder))
    first, last = scenario.first_departure_s, scenario.last_departure_s
    until = f"until {last:,.0f} s" if math.isfinite(last) else "with no end"
    unused = [f"These settings are not used: {', '.join(scenario.unused)}."] * bool(scenario.unused)
    return [
        f"A SUMO network with {len(scenario.signals):,} signal(s), "
        f"and departures from {first:,.0f} s {until}.",
        *unused,
    ]
