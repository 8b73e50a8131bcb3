"""The OpenAPI document, with each served policy's own shapes, names and ranges."""

import math
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from rlapps.policy.heads import Chooser
from rlapps.policy.runtime import Policy
from rlapps.policy.team import TeamPolicy, needs_mask
from rlapps.policy.trade_offs import TradeOff
from rlapps.serving import fields
from rlapps.serving.disclosure import Withheld, disclosure_of
from rlapps.spaces import LARGEST, Box, Composite, Discrete, Space
from rlapps.spaces.features import MAX_CANDIDATES, Candidates, Features
from rlapps.spaces.nested import Team
from rlapps.spaces.notation import Notation

Schema = dict[str, Any]

_NULL, _TEXT = {"type": "null"}, {"type": "string"}
_FLAG = {"type": ["boolean", "null"]}
_MOST_LISTED = 200  # Beyond this many elements or names, a schema describes them together.


def _open_mask(policy: Policy) -> Any:
    if isinstance(policy, TeamPolicy):
        return {name: _open_mask(its) for name, its in policy.members.items() if needs_mask(its)}
    return [True] * policy.head.width


def example_request(policy: Policy) -> dict[str, Any]:
    public = disclosure_of(policy)
    request = {"observation": public.example(policy.manifest.example or policy.manifest.opening)}
    if policy.manifest.mask == "required":
        request["mask"] = _open_mask(policy)
    if isinstance(public.actions, Candidates) and not public.actions.usual:
        features = public.actions.features
        ids = list(dict.fromkeys([*features.known.get("id", ())[:2], "a", "b"]))[:2]
        request["candidates"] = [features.decode(features.example) | {"id": id} for id in ids]
    if trade_off := policy.manifest.trade_off:
        weights = dict(zip(trade_off.objectives, trade_off.weights, strict=True))
        request |= {} if trade_off.chosen else {"options": {"weights": weights}}
    return request | ({} if policy.initial_state() is None else {"start": True})


def _object(properties: Mapping[str, Schema], required: list[str] | None = None) -> Schema:
    wanted = list(properties) if required is None else required
    return {
        "type": "object",
        "properties": properties,
        "required": wanted,
        "additionalProperties": False,
    }


def _array(items: Schema | list[Schema], count: int) -> Schema:
    kind = "prefixItems" if isinstance(items, list) else "items"
    return {"type": "array", kind: items, "minItems": count, "maxItems": count}


def _number(kind: str, low: float, high: float, unit: str = "") -> Schema:
    bounds = {key: v for key, v in (("minimum", low), ("maximum", high)) if math.isfinite(v)}
    return {"type": kind, **bounds} | ({"description": unit} if unit else {})


def schema_of(space: Space, by_element: bool = True) -> Schema:
    if isinstance(space, Team):
        members = zip(space.keys, space.parts, strict=True)
        schemas = {name: schema_of(part, by_element) for name, part in members}
        return _object(schemas, []) | {"minProperties": 1}
    if isinstance(space, Composite):
        parts = [schema_of(part) for part in space.parts]
        return (
            _object(dict(zip(space.keys, parts, strict=True)))
            if space.keys
            else _array(parts, len(parts))
        )
    if isinstance(space, Withheld):
        return {"type": ["string", "integer"], "description": space.describe()}
    if isinstance(space, Discrete):
        if not space.values:
            return _number("integer", space.start, space.start + space.n - 1, space.name)
        return (
            {"enum": list(space.values)}
            if space.n <= _MOST_LISTED
            else {"type": ["string", "integer"]}
        )
    if isinstance(space, Notation):
        moves = {"type": "array", "items": {"type": ["string", "integer"]}}
        forms = [_TEXT, moves, _object({"position": _TEXT, "moves": moves}, [])]
        return ({"anyOf": forms} if space.of == "positions" else _TEXT) | {
            "description": space.summary
        }
    if isinstance(space, Candidates):
        return {"type": ["string", "number", "boolean"]}
    if isinstance(space, Features):
        kinds = {True: ["string", "integer", "boolean", "null"], False: ["number", "null"]}
        return _object({n: {"type": kinds[n in space.categories]} for n in space.names}, [])
    if isinstance(space, Box):
        kind, lows, highs = "number", space.columns.low.tolist(), space.columns.high.tolist()
    else:
        kind, lows = "integer", list(space.start)
        highs = [start + size - 1 for start, size in zip(space.start, space.sizes, strict=True)]
    if isinstance(space, Box) and space.padding is not None:
        return _array(_number(kind, min(lows), max(highs)), len(lows)) | {"minItems": 1}
    if not by_element or len(space.shape) != 1 or len(lows) > _MOST_LISTED:
        schema = _number(kind, min(lows), max(highs))
        for length in reversed(space.shape):
            schema = _array(schema, length)
        return schema
    units = getattr(space, "units", ()) or [""] * len(lows)
    items = [_number(kind, *element) for element in zip(lows, highs, units, strict=True)]
    if names := getattr(space, "names", ()):
        return {"anyOf": [_array(items, len(items)), _object(dict(zip(names, items, strict=True)))]}
    return _array(items, len(items))


def _content(description: str, schema: Schema, **extra: Any) -> Schema:
    return {
        "description": description,
        "content": {"application/json": {"schema": schema, **extra}},
    }


def _error(description: str) -> Schema:
    return _content(description, _object({"detail": _TEXT}))


def _many(items: Schema) -> Schema:
    return {"type": "array", "items": items, "maxItems": fields.MAX_BATCH}


def _one_or_batch(
    form: fields.Form, given: Mapping[str, Schema], needed: list[str], **shared: Schema
) -> Schema:
    given = {**given, "terminated": _FLAG, "truncated": _FLAG}
    arrays = {form.plurals[name]: _many(schema) for name, schema in given.items()}
    batch = _object(arrays | shared, [form.plurals[name] for name in needed])
    return {"oneOf": [_object(given | shared, needed), batch]}


def _trade_off(trade_off: TradeOff) -> Schema:
    def for_each(number: Schema) -> list[Schema]:
        names = trade_off.objectives
        return [_array(number, len(names)), _object(dict.fromkeys(names, number))]

    place = _number("integer", 0, len(trade_off.front) - 1)
    weights = {
        "anyOf": for_each(_number("number", 0, LARGEST)),
        "description": f"What a unit is worth, of each of {', '.join(trade_off.objectives)}",
    }
    point = {
        "anyOf": [place, *for_each(_number("number", -LARGEST, LARGEST))],
        "description": "A place on the policy's front, or the values that it should lie nearest",
    }
    return _object({"weights": weights, "point": point}, []) | {"maxProperties": 1}


def _state(policy: Policy) -> Schema:
    if isinstance(policy, TeamPolicy):
        states = {name: _state(member) for name, member in policy.members.items()}
        return {"anyOf": [_object(states, []), _NULL]}
    start = policy.initial_state()
    return _NULL if start is None else {"anyOf": [_array({"type": "number"}, len(start)), _NULL]}


def _mask(policy: Policy) -> Schema | None:
    if isinstance(policy, TeamPolicy):
        return _object({name: _mask(its) or _NULL for name, its in policy.members.items()}, [])
    takes = isinstance(policy.head, Chooser) and not policy.deliberator
    return _array({"enum": [True, False, 1, 0]}, policy.head.width) if takes else None


def _act(policy: Policy) -> Schema:
    state, public = _state(policy), disclosure_of(policy)
    given = {"observation": schema_of(public.observations), "state": state}
    needed = ["observation", "mask"] if policy.manifest.mask == "required" else ["observation"]
    if isinstance(policy.actions, Candidates):
        features = schema_of(policy.actions.features) | {"required": ["id"]}
        each = {"anyOf": [schema_of(policy.actions), features]}
        given["candidates"] = _many(each) | {"minItems": 1, "maxItems": MAX_CANDIDATES}
        needed += [] if policy.actions.usual else ["candidates"]
    elif mask := _mask(policy):
        given["mask"] = mask
    length = {"minLength": 1, "maxLength": fields.MAX_ID_LENGTH}
    given["episode"] = {"type": ["string", "integer", "null"], **length}
    given["unit"] = given["episode"] | {"description": "Whom it is for, such as a user's id"}
    given["step"] = {"type": ["integer", "null"], "minimum": 0, "maximum": fields.MAX_STEP}

    action, prob = schema_of(public.actions, by_element=False), {"type": ["number", "null"]}
    id = {"type": ["string", "null"], "description": "Null unless the decision was logged"}
    reply = {"action": action, "probability": prob, "state": state, "decision_id": id}
    replies = {"actions": _many(action), "probabilities": _many(prob), "states": _many(state)}
    replies["decision_ids"] = _many(id)
    if policy.informs:
        reply["info"] = {"type": "object"}
        replies["infos"] = _many(reply["info"])
    either = {"oneOf": [_object(parts | {"policy": _TEXT}) for parts in (reply, replies)]}
    options = {
        name: _number("integer", option.low, option.high, option.description)
        | {"default": option.default}
        for name, option in policy.manifest.options.items()
    }
    chosen = _object(options, [])
    if policy.manifest.trade_off:
        chosen = _trade_off(policy.manifest.trade_off)
    chosen |= {"type": ["object", "null"]}
    request = _one_or_batch(fields.ACT, given, needed, explore=_FLAG, start=_FLAG, options=chosen)
    if policy.manifest.opening is not None:
        request["oneOf"][0]["required"] = needed[1:]
    body = _content("One observation, or a batch", request, example=example_request(policy))
    return {
        "summary": f"Decide with {policy.name}",
        "description": policy.manifest.notice,
        "requestBody": body | {"required": True},
        "responses": {
            "200": _content("The decision, or a batch of them", either),
            "413": _error("The body is too large"),
            "422": _error("The request does not fit the policy; detail says why"),
        },
    }


def _rewards() -> Schema:
    reward = _number("number", -fields.MAX_REWARD, fields.MAX_REWARD)
    last = {"description": "What was observed after the episode's last decision"}
    given = {"decision_id": _TEXT, "reward": reward, "final_observation": last}
    request = _one_or_batch(fields.REWARD, given, list(fields.REWARD.required))
    example = {"decision_id": "from a decision's reply", "reward": 1}
    status = {"enum": ["stored", "repeated", "unknown", "conflict", "invalid"]}
    reply = _object({"status": status, "statuses": _many(status), "detail": _TEXT}, [])
    meanings = {
        "200": "It is stored, now or by an earlier request",
        "404": "No logged decision has this id",
        "409": "The decision already has another reward, which stays",
        "413": "The body is too large",
        "422": "The request is not valid; detail says why",
        "503": "The log cannot be reached; send it again later",
    }
    return {
        "summary": "Attach a reward to a logged decision",
        "description": "It may come late or twice. A decision keeps its first reward.",
        "requestBody": _content("One reward, or a batch", request, example=example)
        | {"required": True},
        "responses": {code: _content(meaning, reply) for code, meaning in meanings.items()},
    }


def document(policies: Mapping[str, Policy], secured: bool, logging: bool) -> Schema:
    def get(summary: str, kind: str = "object") -> Schema:
        return {
            "get": {"summary": summary, "responses": {"200": _content(summary, {"type": kind})}}
        }

    paths: dict[str, Schema] = {}
    for name, policy in policies.items():
        path = f"/v1/policies/{quote(name, safe='')}"
        paths[f"{path}/act"] = {"post": _act(policy)}
        paths[path] = get(f"Spaces, names, units and an example request for {policy.name}")
    if logging:
        paths["/v1/rewards"] = {"post": _rewards()}
    paths["/v1/policies"] = get("The policies that are served", "array")
    text = {"description": "Prometheus text", "content": {"text/plain": {"schema": _TEXT}}}
    paths["/metrics"] = {"get": {"summary": "Prometheus metrics", "responses": {"200": text}}}
    security: Schema = {}
    for operation in (each for path_item in paths.values() for each in path_item.values()):
        if secured:
            operation["security"] = [{"token": []}]
            operation["responses"]["401"] = _error("The bearer token is missing or wrong")
        else:
            operation["responses"]["403"] = _error("The Origin or the Host is not allowed")
    if secured:
        security = {
            "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}}
        }
    paths["/health"] = get("Whether the server is up, and up to date")
    info = {"title": "rlapps", "version": version("rlapps")}
    return {"openapi": "3.1.0", "info": info, "paths": paths} | security
