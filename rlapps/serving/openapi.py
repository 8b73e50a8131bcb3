"""The OpenAPI document, with each served policy's own shapes, names and ranges."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from rlapps.policy.runtime import Policy
from rlapps.serving import fields
from rlapps.serving.disclosure import disclosure_of
from rlapps.spaces.schemas import TEXT, RequestField, Schema, number_schema, object_schema

_FLAG = {"type": ["boolean", "null"]}


def _request_fields(policy: Policy) -> dict[str, RequestField]:
    """The spaces speak for themselves here, since only their disclosed form may be shown."""
    public, manifest = disclosure_of(policy), policy.manifest
    example = public.example(manifest.example or manifest.opening)
    return {
        "observation": RequestField(public.observations.json_schema(), True, example),
        **public.actions.request_fields(),
        **policy.request_fields(),
        "explore": RequestField(_FLAG),
        "start": RequestField(_FLAG, example=None if policy.initial_state() is None else True),
    }


def example_request(policy: Policy) -> dict[str, Any]:
    examples = {name: field.example for name, field in _request_fields(policy).items()}
    return {name: example for name, example in examples.items() if example is not None}


def _content(description: str, schema: Schema, **extra: Any) -> Schema:
    return {
        "description": description,
        "content": {"application/json": {"schema": schema, **extra}},
    }


def _error(description: str) -> Schema:
    return _content(description, object_schema({"detail": TEXT}))


def _many(items: Schema) -> Schema:
    return {"type": "array", "items": items, "maxItems": fields.MAX_BATCH}


def _one_or_batch(form: fields.Form, schemas: Mapping[str, Schema], needed: list[str]) -> Schema:
    given = {**schemas, "terminated": _FLAG, "truncated": _FLAG}
    shared = {name: given.pop(name) for name in form.shared}
    arrays = {form.plurals[name]: _many(schema) for name, schema in given.items()}
    batch = object_schema(arrays | shared, [form.plurals[name] for name in needed])
    return {"oneOf": [object_schema(given | shared, needed), batch]}


def _act(policy: Policy) -> Schema:
    own = _request_fields(policy)
    given = {name: field.schema for name, field in own.items()}
    needed, state = [name for name, field in own.items() if field.required], given["state"]
    given["options"] = given["options"] | {"type": ["object", "null"]}
    length = {"minLength": 1, "maxLength": fields.MAX_ID_LENGTH}
    given["episode"] = {"type": ["string", "integer", "null"], **length}
    given["unit"] = given["episode"] | {"description": "Whom it is for, such as a user's id"}
    given["step"] = {"type": ["integer", "null"], "minimum": 0, "maximum": fields.MAX_STEP}

    action = disclosure_of(policy).actions.json_schema(by_element=False)
    prob = {"type": ["number", "null"]}
    id = {"type": ["string", "null"], "description": "Null unless the decision was logged"}
    reply = {"action": action, "probability": prob, "state": state, "decision_id": id}
    replies = {"actions": _many(action), "probabilities": _many(prob), "states": _many(state)}
    replies["decision_ids"] = _many(id)
    if policy.informs:
        reply["info"] = {"type": "object"}
        replies["infos"] = _many(reply["info"])
    either = {"oneOf": [object_schema(parts | {"policy": TEXT}) for parts in (reply, replies)]}
    request = _one_or_batch(fields.ACT, given, needed)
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
    reward = number_schema("number", -fields.MAX_REWARD, fields.MAX_REWARD)
    last = {"description": "What was observed after the episode's last decision"}
    given = {"decision_id": TEXT, "reward": reward, "final_observation": last}
    request = _one_or_batch(fields.REWARD, given, list(fields.REWARD.required))
    example = {"decision_id": "from a decision's reply", "reward": 1}
    status = {"enum": ["stored", "repeated", "unknown", "conflict", "invalid"]}
    reply = object_schema({"status": status, "statuses": _many(status), "detail": TEXT}, [])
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
    text = {"description": "Prometheus text", "content": {"text/plain": {"schema": TEXT}}}
    paths["/metrics"] = {"get": {"summary": "Prometheus metrics", "responses": {"200": text}}}
    for operation in (each for path_item in paths.values() for each in path_item.values()):
        if secured:
            operation["security"] = [{"token": []}]
            operation["responses"]["401"] = _error("The bearer token is missing or wrong")
        else:
            operation["responses"]["403"] = _error("The Origin or the Host is not allowed")
    paths["/health"] = get("Whether the server is up, and up to date")
    info = {"title": "rlapps", "version": version("rlapps")}
    security = {"components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}}}
    return {"openapi": "3.1.0", "info": info, "paths": paths} | (security if secured else {})
