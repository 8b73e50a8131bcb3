"""A network's tables, as pandapower names them, and reading them from its JSON file.

pandapower's own loaders import the modules that a file names, or unpickle it. This reads the same
file as plain JSON, so nothing in it can run, and pandapower need not be installed.
"""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rlapps.api import UserError
from rlapps.api.errors import shown
from rlapps.api.tables import open_text

MAX_BYTES = 200 * 2**20
_UNSUPPORTED = (
    "gen trafo3w impedance ward xward dcline motor asymmetric_load asymmetric_sgen svc ssc tcsc vsc"
)

Positive = Annotated[float, Field(ge=1e-9, le=1e9)]
Size = Annotated[float, Field(ge=0, le=1e9)]
Signed = Annotated[float, Field(ge=-1e9, le=1e9)]
Position = Annotated[int, Field(ge=-100, le=100)]


class Element(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    name: str = ""
    in_service: bool = True


class Bus(Element):
    vn_kv: Positive


class Source(Element):
    bus: int
    vm_pu: float = Field(1.0, ge=0.5, le=1.5)


class Line(Element):
    from_bus: int
    to_bus: int
    length_km: Positive
    r_ohm_per_km: Size
    x_ohm_per_km: Signed
    c_nf_per_km: Size = 0.0
    g_us_per_km: Size = 0.0
    parallel: Positive = 1


class Transformer(Element):
    hv_bus: int
    lv_bus: int
    sn_mva: Positive
    vn_hv_kv: Positive
    vn_lv_kv: Positive
    vk_percent: Positive
    vkr_percent: Size
    pfe_kw: Size = 0.0
    i0_percent: Size = 0.0
    shift_degree: Signed = 0.0
    parallel: Positive = 1
    tap_side: Literal["hv", "lv", ""] = ""
    tap_neutral: Position | None = None
    tap_min: Position = 0
    tap_max: Position = 0
    tap_pos: Position | None = None
    tap_step_percent: float = Field(0.0, ge=-20, le=20)
    tap_step_degree: Signed = 0.0
    tap_changer_type: str = ""
    leakage_resistance_ratio_hv: float = Field(0.5, ge=0, le=1)
    leakage_reactance_ratio_hv: float = Field(0.5, ge=0, le=1)


class Injection(Element):
    """A load, a static generator or a storage unit."""

    bus: int
    p_mw: Signed
    q_mvar: Signed = 0.0
    sn_mva: Size = 0.0
    scaling: Size = 1.0
    type: str = ""


class Shunt(Injection):
    vn_kv: Positive | None = None
    step: Size = 1


class Switch(Element):
    bus: int
    element: int
    et: str
    closed: bool = True
    z_ohm: Size = 0.0


class Network(BaseModel):
    f_hz: Positive = 50.0
    bus: dict[int, Bus]
    ext_grid: dict[int, Source]
    line: dict[int, Line] = {}
    trafo: dict[int, Transformer] = {}
    load: dict[int, Injection] = {}
    sgen: dict[int, Injection] = {}
    storage: dict[int, Injection] = {}
    shunt: dict[int, Shunt] = {}
    switch: dict[int, Switch] = {}


def _unwrapped(value: Any) -> Any:
    inner = value["_object"]
    return json.loads(inner) if isinstance(inner, str) else inner


def _rows(table: Any) -> dict[Any, dict[str, Any]]:
    split = _unwrapped(table)
    return {
        index: {str(k): v for k, v in zip(split["columns"], row, strict=True) if v is not None}
        for index, row in zip(split["index"], split["data"], strict=True)
    }


def _beyond_the_model(tables: dict[str, dict[Any, dict[str, Any]]]) -> str:
    for kind, rows in tables.items():
        for index, row in rows.items():
            varying = (v for k, v in row.items() if k.startswith("const_") or k == "tap2_pos")
            tabled = row.get("tap_dependency_table") or row.get("step_dependency_table")
            if row.get("in_service", True):
                if kind in _UNSUPPORTED.split():
                    return f"{kind} {index}, a kind of element"
                if tabled or any(varying):
                    return f"{kind} {index}, with a dependence on voltage or steps"
    return ""


def read_network(path: Path) -> Network:
    try:
        with open_text(path, MAX_BYTES) as file:
            net = {**_unwrapped(json.load(file))}
        kinds = [*Network.model_fields, *_UNSUPPORTED.split()]
        tables = {kind: _rows(net[kind]) for kind in kinds if kind in net and kind != "f_hz"}
    except UserError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise UserError(f"{path} is not a network as pandapower.to_json writes it.") from None
    if what := _beyond_the_model(tables):
        raise UserError(f"{path} has {what} that this power flow lacks. Take it out of service.")
    for row in tables.get("trafo", {}).values():
        if "tap_phase_shifter" in row:  # Before pandapower 3.
            row["tap_changer_type"] = "Ideal" if row["tap_phase_shifter"] else "Ratio"
    try:
        return Network.model_validate(tables | {"f_hz": net.get("f_hz", 50.0)})
    except ValidationError as error:
        fault = error.errors()[0]
    given = "" if fault["type"] == "missing" else f" is {shown(fault['input'])}"
    raise UserError(f"{path}: {' '.join(map(str, fault['loc']))}{given}: {fault['msg']}.")
