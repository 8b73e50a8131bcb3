import ast
import inspect
import re
from importlib import import_module
from pkgutil import iter_modules

from rlapps import api
from tests.harness import ROOT

MODULES = [api, *(import_module(f"rlapps.api.{each.name}") for each in iter_modules(api.__path__))]


def test_the_guide_lists_each_modules_names():
    section = (ROOT / "docs/plugins.md").read_text().partition("\n## The API\n")[2]
    listed = {}
    for first, rest in re.findall(r"(?m)^\| ([^|]+) \|(.*)$", section):
        module = f"rlapps.api.{first.strip('`')}" if first.startswith("`") else "rlapps.api"
        listed.setdefault(module, []).extend(re.findall(r"`(\w+)`", rest))
    assert {name: sorted(its) for name, its in listed.items()} == {
        module.__name__: module.__all__ for module in MODULES
    }


def test_every_class_and_function_has_a_docstring_of_its_own():
    named = [getattr(module, name) for module in MODULES for name in module.__all__]
    code = [inspect.unwrap(each) for each in named if callable(each)]
    ours = [c for c in code if type(c) is not type(list[int]) and c.__module__.startswith("rlapps")]
    assert len(ours) > 100
    lacking = [c for c in ours if not ast.get_docstring(ast.parse(inspect.getsource(c)).body[0])]
    assert [each.__name__ for each in lacking] == []


def test_the_package_answers_for_its_submodules_names():
    from rlapps.envs import game
    from rlapps.envs.game import Game

    assert Game is game.Game and not hasattr(api, "Novelty")
