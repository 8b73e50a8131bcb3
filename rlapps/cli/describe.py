import json
import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import click

from rlapps.cli.arguments import task_options
from rlapps.errors import unknown
from rlapps.output import json_option, print_json, print_table
from rlapps.plugin.descriptors import AUTO, Agent, Code, Task, load
from rlapps.plugin.host import host
from rlapps.sweeps.ranges import checked_span, in_words
from rlapps.training.spelling import spelled

_BOUNDS = {"minimum": ">=", "exclusiveMinimum": ">", "maximum": "<=", "exclusiveMaximum": "<"}


def _fields(model: Code) -> list[dict[str, Any]]:
    fields = []
    for name, schema in load(model).model_json_schema()["properties"].items():
        rule = {**schema.get("anyOf", [{}])[0], **schema}
        bounds = [f"{sign} {rule[key]:g}" for key, sign in _BOUNDS.items() if key in rule]
        allowed = ", ".join(map(str, rule.get("enum", bounds)))
        about = schema.get("description", "")
        fields.append(
            {"name": name, "default": schema.get("default"), "allowed": allowed, "about": about}
        )
    return fields


def _print_fields(flag: str, fields: list[dict[str, Any]]) -> None:
    if fields:
        click.echo()
        rows = [
            [
                f["name"],
                spelled(f["default"]),
                f["about"] + (f" ({f['allowed']})" if f["allowed"] else ""),
            ]
            for f in fields
        ]
        print_table([flag, "default", ""], rows)


def _agent(agent: Agent, as_json: bool) -> None:
    settings = _fields(agent.settings)
    ranges = {k: in_words(checked_span(agent, k, span)) for k, span in agent.ranges.items()}
    if as_json:
        facts = {key: getattr(agent, key) for key in ("id", "summary", "needs", "steps", "devices")}
        print_json(facts | {"settings": settings, "ranges": ranges})
        return
    click.echo(f"{agent.id}: {agent.summary}")
    click.echo(f"Needs {' and '.join(agent.needs) or 'only a simulator'}.")
    click.echo(
        f"A task may tune these defaults, and the budget of {agent.steps:,} {agent.step_unit}."
    )
    _print_fields("--set", settings)
    if ranges:
        click.echo()
        print_table(["--range", "what `rlapps sweep --trials` searches"], ranges.items())


def _built(task: Task, options: Mapping[str, Any], data: tuple[str, ...]) -> dict[str, Any]:
    """What is known only once the problem is built."""
    from rlapps.serving.disclosure import Disclosure
    from rlapps.tasks.matching import fitting
    from rlapps.training.plan import recipe_for, tuning_of
    from rlapps.training.setup import set_up

    setup = set_up(task, options, data)
    problem, tuning = setup.problem, tuning_of(setup)
    recipes = {
        id: recipe_for(tuning, host().agents[id]) for id in fitting(problem, host().agents.values())
    }
    recipes = ({AUTO.id: (AUTO.steps, {})} if tuning.untuned else {}) | recipes
    public = Disclosure(problem.observations, problem.actions, from_data=bool(data))
    seen = json.loads(public.observations.model_dump_json(exclude={"values"}))
    done = json.loads(public.actions.model_dump_json())
    return {
        "observations": seen | {"summary": public.observations.describe()},
        "actions": done | {"summary": public.actions.describe()},
        "masked": problem.masked,
        "discount": problem.discount,
        "max_steps": problem.max_steps,
        "exact": problem.exact_model is not None,
        "hidden_state": not problem.lacks("a hidden state"),
        "agent": AUTO.id if tuning.untuned else tuning.agent,
        "agents": {
            id: {"steps": steps, "settings": tuned} for id, (steps, tuned) in recipes.items()
        },
    }


def _task(task: Task, options: Mapping[str, Any], data: tuple[str, ...], as_json: bool) -> None:
    built = _built(task, options, data) if len(data) >= task.data.at_least else {}
    fields, score = _fields(task.options), task.score
    if as_json:
        facts: dict[str, Any] = {
            "id": task.id,
            "summary": task.summary,
            "notice": task.notice,
            "score": asdict(score),
        }
        facts |= {"baselines": {baseline.id: baseline.summary for baseline in task.baselines}}
        facts |= {"limits": [asdict(limit) for limit in task.limits], "data": asdict(task.data)}
        print_json(facts | {"options": fields} | built)
        return
    click.echo(f"{task.id}: {task.summary}\n{task.notice}".strip())
    margins = [f"{score.margin:g}"] * bool(score.margin) + [f"{score.relative_margin:.0%}"] * bool(
        score.relative_margin
    )
    direction = "higher" if score.higher_is_better else "lower"
    rows = [
        ["score", f"{score.heading}, {direction} is better"],
        ["margin", f"a promotion may lose {' + '.join(margins) or 'nothing'}"],
        *(
            ["limit", f"{limit.metric} {sign} {bound:g}"]
            for limit in task.limits
            for sign, bound in ((">=", limit.at_least), ("<=", limit.at_most))
            if math.isfinite(bound)
        ),
        *(["baseline", f"{baseline.id}: {baseline.summary}"] for baseline in task.baselines),
    ]
    if task.data.at_most:
        rows.append(["--data", task.data.summary + ("" if task.data.at_least else " (optional)")])
    if built:
        names = ", ".join(built["observations"].get("names", ()))
        rows += [
            ["observation", built["observations"]["summary"] + (f": {names}" if names else "")],
            ["action", built["actions"]["summary"] + ", masked" * built["masked"]],
            [
                "episodes",
                f"up to {built['max_steps']:,} steps, discount {built['discount']:g}"
                + ", scored exactly" * (built["exact"] or built["hidden_state"])
                + " unless the policy keeps a belief or a history" * built["hidden_state"],
            ],
        ]
    click.echo()
    print_table(["", ""], rows)
    _print_fields("--option", fields)
    if built:
        click.echo()
        print_table(
            ["agents that fit", "budget", "tuned settings"],
            [
                [
                    id + " (default)" * (id == built["agent"]),
                    f"{recipe['steps']:,}",
                    " ".join(f"{name}={spelled(v)}" for name, v in recipe["settings"].items()),
                ]
                for id, recipe in built["agents"].items()
            ],
        )


@click.command()
@click.argument("id", metavar="TASK|AGENT")
@task_options
@json_option
def command(id: str, options: Mapping[str, Any], data: tuple[str, ...], as_json: bool) -> None:
    """Show a task's score, baselines, options and agents, or an agent's settings."""
    if agent := {AUTO.id: AUTO, **host().agents}.get(id):
        _agent(agent, as_json)
    elif "/" in id or ":" in id or id.endswith(".py"):
        from rlapps.training.own_tasks import task_of

        _task(task_of(id), options, data, as_json)
    else:
        raise unknown("task or agent", id, [*host().tasks, *host().agents], "See `rlapps list`.")
