"""A torch module from observations to scores or actions, as stages."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import distributions, nn

from rlapps.errors import UserError
from rlapps.importing.feeds import Feed, Input, Wrapping
from rlapps.importing.forms import guesses
from rlapps.importing.layers import (
    Unpacked,
    exported,
    outputs_of,
    own_stages,
    require_finite,
    unnested,
)
from rlapps.importing.outputs import Output, Outputs, acting, inferred, with_ending
from rlapps.importing.sources import Converted, Episode
from rlapps.policy.onnx_model import OnnxModel
from rlapps.spaces import Composite, Floats
from rlapps.tasks.problem import Problem


class _FirstOutput(nn.Module):
    """An actor-critic gives its value too, and some actors give a distribution."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, observations: Any) -> Any:
        output = self.module(observations)
        output = output[0] if isinstance(output, tuple | list) else output
        if isinstance(output, distributions.Categorical):
            return output.logits
        return output.mean if isinstance(output, distributions.Distribution) else output


def _feed_for(
    module: nn.Module, problem: Problem, wrapping: Wrapping, episodes: Sequence[Episode]
) -> tuple[Feed, Unpacked]:
    space, errors = problem.observations, []
    form = tuple if isinstance(space, Composite) and not space.keys else dict
    for layout, inputs in guesses(space, wrapping):
        unpacked = Unpacked(inputs, form)
        try:
            feed = layout.feed(inputs)
            rows = feed.examples(episodes[:1])[[0] * 7]  # So that no other axis passes for a batch.
            with torch.no_grad():
                if len(_FirstOutput(module)(unpacked(torch.tensor(rows).float()))) != len(rows):
                    raise ValueError("its output's first axis is not the batch")
            return feed, unpacked
        except Exception as error:  # The user's code may fail in any way.
            errors.append(error)
    if isinstance(errors[0], UserError):
        raise errors[0]
    cause = str(errors[0]).strip().partition("\n")[0][:200]
    raise UserError(
        f"{type(module).__name__} fails on the task's observations ({type(errors[0]).__name__}: "
        f"{cause}). Its forward must take a batch of them, each {space.describe()}, and give a "
        "batch of scores or actions."
    ) from errors[0]


def _by_graph(
    modules: list[nn.Module], feed: Feed, problem: Problem, stated: Output | None, examples: Floats
) -> tuple[Converted, Outputs]:
    """Its code may do anything, so its ONNX graph has to show what."""
    whole = feed.inputs.get("")
    if whole and whole.columns.ndim == 1 and not whole.whole:  # The graph may then be an MLP.
        stage = exported(modules[1:], examples[:, whole.columns])
    else:
        stage = exported(modules, examples)
        feed = feed._replace(inputs={"": Input(np.arange(feed.width))})

    from rlapps.importing import (  # They need the extra, which `exported` asked for.
        graphs,
        onnx_files,
    )

    model = OnnxModel(**stage.arrays).model()
    model = graphs.ending_at(model, model.graph.output[0].name)
    return onnx_files.from_graph(model, feed, problem.actions, stated, examples)


def converted(
    given: nn.Module,
    problem: Problem,
    wrapping: Wrapping,
    stated: Output | None,
    episodes: Sequence[Episode],
) -> Converted:
    require_finite(given)
    try:
        module = copy.deepcopy(given).cpu().float().eval()
    except Exception as error:  # As where it keeps a tensor that has a gradient's history.
        cause = str(error).strip().partition("\n")[0][:200]
        raise UserError(
            f"{type(given).__name__} cannot be copied ({cause}). Load its state_dict into a new "
            "one, and import that."
        ) from error
    with torch.random.fork_rng(devices=[]):
        feed, unpacked = _feed_for(module, problem, wrapping, episodes)
        modules, examples = [unpacked, _FirstOutput(module)], feed.examples(episodes)
        run, layers = partial(outputs_of, modules), [*unnested([module])]
        if not np.allclose(numbers := run(examples), run(examples), equal_nan=True):
            raise UserError(
                f"{type(given).__name__} gives other outputs each time. Import one that gives its "
                "logits, or its mean action, and does not sample."
            )
    squashed = len(layers) > 1 and type(layers[-1]) is nn.Tanh
    own = None
    if layers and own_stages(feed, layers[: len(layers) - squashed]):
        outputs = inferred(problem.actions, numbers, stated, squashed)
        ending = with_ending(layers, outputs)
        own = own_stages(feed, ending.layers)
    if own:
        result = Converted("", [*feed.stages, *own, *ending.stages], ending.head)
    else:
        result, outputs = _by_graph(modules, feed, problem, stated, examples)
    about = f"the torch module {type(given).__name__}"
    return result._replace(about=about, original=partial(acting, run, feed, outputs))
