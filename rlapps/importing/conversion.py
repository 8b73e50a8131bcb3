"""Any kind of model as a policy for a problem, checked against the original where that can run."""

import os
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from torch import nn

from rlapps.errors import UserError, require_extra, shown
from rlapps.importing import sb3, sb3_zip, torch_modules
from rlapps.importing.agreement import episodes_of, require_agreement
from rlapps.importing.continuing import continuation
from rlapps.importing.feeds import MAX_FRAMES, Wrapping, leaves_by_key
from rlapps.importing.normalisers import normaliser_of
from rlapps.importing.outputs import Output, action_leaf, output_named
from rlapps.importing.sources import Converted, Episode, existing, reading
from rlapps.plugin.user_code import file_of_code, named_in, names_code
from rlapps.policy.assembly import assemble, random_policy
from rlapps.policy.runtime import Policy
from rlapps.tasks.problem import Problem

_Convert = Callable[[Problem, Wrapping, Output | None, Sequence[Episode]], Converted]
_KINDS = "a Stable-Baselines3 model or its zip, a torch module, or an ONNX file"


class Source(NamedTuple):
    convert: _Convert
    file: Path | None = None
    name: str = ""  # As the user gave it, but with no folder.


class Import(NamedTuple):
    policy: Policy
    about: str
    checked_steps: int  # On which it acts as the original does. A zip cannot be run.
    notes: tuple[str, ...]
    further: dict[str, Any]  # Its `continuation`.


def _without_output(convert: Callable[..., Converted]) -> _Convert:
    def converted(
        problem: Problem, wrapping: Wrapping, output: Output | None, episodes: Sequence[Episode]
    ) -> Converted:
        if output:
            raise UserError("A Stable-Baselines3 model says what it gives. Leave --output out.")
        return convert(problem, wrapping, episodes)

    return converted


def _guarded(path: Path, kind: str, convert: _Convert) -> _Convert:
    """Some faults of a file show only when its parts are put together."""

    def converted(*arguments: Any) -> Converted:
        with reading(path, kind):
            return convert(*arguments)

    return converted


def _from_file(path: Path) -> Source:
    with_ending = path.with_name(f"{path.name}.zip")  # As the library's own `load` adds it.
    path = existing(with_ending if not path.is_file() and with_ending.is_file() else path)
    with path.open("rb") as file:
        start = file.read(9)
    if start.startswith(b"\x80"):
        raise UserError(
            f"{path} is a pickle, and rlapps runs no code from a file. A saved VecNormalize goes "
            f"after --normaliser, and the model must be {_KINDS}."
        )
    if start[8:] == b"{" and path.suffix == ".safetensors":
        raise UserError(
            f"{path} holds no network to import. If it is a policy of rlapps, every command takes "
            f"it as it is. Otherwise the model must be {_KINDS}."
        )
    if start.startswith(b"PK") or path.suffix.lower() == ".zip" or zipfile.is_zipfile(path):
        with reading(path, kind := sb3_zip.KIND):
            convert = _without_output(partial(sb3.converted, sb3_zip.read_zip(path)))
    else:
        require_extra("onnx", "onnx", "onnxruntime")
        from rlapps.importing import graphs, onnx_files

        with reading(path, kind := graphs.KIND):
            convert = partial(onnx_files.converted, graphs.read_graph(path))
    return Source(_guarded(path, kind, convert), path, path.name)


def _from_code(text: str) -> Source:
    model, file = named_in(text), file_of_code(text)
    if callable(model) and not isinstance(model, nn.Module):
        if isinstance(model, type):
            raise UserError(
                f"{text} is a class, so it has no trained weights. Name a model, or a function "
                "that loads one."
            )
        try:
            model = model()
        except Exception as error:  # The user's code may fail in any way.
            raise UserError(f"{text} failed: {type(error).__name__}: {error}") from error
    return _from_object(model)._replace(file=file, name=Path(text).name)


def _from_object(model: Any) -> Source:
    if any(kind.__module__.startswith("stable_baselines3.") for kind in type(model).__mro__) and (
        hasattr(model, "predict") and hasattr(model, "action_space")
    ):
        from rlapps.importing import sb3_live

        return Source(_without_output(partial(sb3_live.converted, model)))
    if isinstance(model, nn.Module):
        return Source(partial(torch_modules.converted, model))
    raise UserError(f"The model is {shown(model)}, but must be {_KINDS}.")


def source_of(model: Any) -> Source:
    """A model, a file, or FILE.py:NAME for a model or for a function that loads one."""
    if not isinstance(model, str | os.PathLike):
        return _from_object(model)
    text = os.fspath(model)
    is_file = os.path.isfile(text) and not file_of_code(text)  # noqa: PTH113 (Path's raises on a long name)
    return (
        _from_code(text)
        if names_code(text) and not is_file
        else _from_file(Path(text).expanduser())
    )


def wrapping_of(normaliser: Any, frame_stack: int | None) -> Wrapping:
    if frame_stack is not None and frame_stack not in range(1, MAX_FRAMES + 1):
        raise UserError(f"frame_stack must be a whole number from 1 to {MAX_FRAMES}.")
    found = None if normaliser is None else normaliser_of(normaliser)
    return Wrapping(found, frame_stack and int(frame_stack))


def imported(source: Source, problem: Problem, wrapping: Wrapping, output: str | None) -> Import:
    kind = None if output is None else output_named(output)
    leaves_by_key(problem.observations), action_leaf(problem.actions)
    episodes = episodes_of(problem, random_policy(problem))
    found = source.convert(problem, wrapping, kind, episodes)
    policy, steps = assemble(problem, found.stages, found.head), 0
    if found.original:
        episodes += episodes_of(problem, policy)
        if not found.obeys_masks:
            episodes = [episode._replace(masks=None) for episode in episodes]
        unguarded = assemble(replace(problem, guards=()), found.stages, found.head)
        steps = require_agreement(unguarded, found.original, episodes)
    notes = found.notes
    if problem.masked and not found.obeys_masks:
        notes += ("Unlike the model, it keeps to the task's mask.",)
    if problem.guards:
        notes += ("Unlike the model, it keeps to the task's guards.",)
    further = continuation(problem, policy, found.extractor)
    if obstacle := further.get("obstacle"):
        notes += (f"It cannot be trained further with --from: {obstacle}.",)
    elif further["network"] == found.extractor:
        notes += (f"To train it further, give --from with --set network={found.extractor}",)
    return Import(policy, found.about, steps, notes, further)
