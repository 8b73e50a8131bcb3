"""An ONNX graph from observations to scores or actions, as stages."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import onnx

from rlapps.importing import graphs
from rlapps.importing.feeds import Feed, Wrapping, through
from rlapps.importing.forms import matched
from rlapps.importing.layers import Unpacked, last_stage, outputs_of, own_stages
from rlapps.importing.outputs import Output, Outputs, acting, action_leaf, inferred, with_ending
from rlapps.importing.sources import Converted, Episode
from rlapps.policy.onnx_model import onnx_stage
from rlapps.policy.spec import Stage
from rlapps.spaces import Discrete, Floats, Space
from rlapps.tasks.problem import Problem

# The names of the weights in the squashed actors of Stable-Baselines3.
_SB3_ACTOR = ("latent_pi.0.weight", "actor.mu.0.weight", "mlp_extractor.policy_net.0.weight")


def _same(run: Callable[[Floats], Floats], rows: Floats, expected: Floats) -> bool:
    with suppress(ValueError, RuntimeError):  # A wrong guess may not even run.
        outputs, allowed = run(rows), 1e-4 * abs(expected).max() + 1e-7
        return outputs.shape == expected.shape and np.allclose(outputs, expected, 0, allowed)
    return False


def _as_stage(model: onnx.ModelProto, feed: Feed, examples: Floats) -> Stage:
    """One that was exported for a single row takes any number, where that changes nothing."""
    single = graphs.is_for_one_row(model)
    whole = onnx_stage(graphs.on_rows(model, feed, not single), {})
    if single:
        free = onnx_stage(graphs.on_rows(graphs.with_free_batch(model), feed, True), {})
        if _same(partial(through, [free]), examples, through([whole], examples)):
            return free
    return whole


def from_graph(
    model: onnx.ModelProto, feed: Feed, actions: Space, stated: Output | None, examples: Floats
) -> tuple[Converted, Outputs]:
    """With what the graph's own outputs mean. An MLP becomes rlapps's own layers."""
    whole = _as_stage(model, feed, examples)
    given = through([whole], examples)
    squashed = next((node.op_type == "Tanh" for node in graphs.last_steps(model)), False)
    outputs = original = inferred(actions, given, stated, squashed)
    reference = partial(acting, partial(through, [whole]), feed, original)
    if isinstance(action_leaf(actions).space, Discrete):  # Masks and exploring need scores.
        shorter, after = graphs.scores_in(model)
        scoring = _as_stage(shorter, feed, examples) if after else whole
        scores = through([scoring], examples)
        best = Outputs(actions, "values" if after == ["ArgMax"] else "logits", scores.shape[1])
        fits = after and best.width == actions.columns.sizes[0]
        if fits and (best.as_actions(scores) == original.as_actions(given)).mean() > 0.99:
            model, whole, given, outputs = shorter, scoring, scores, best
    modules = graphs.as_modules(model)
    if modules and _same(partial(outputs_of, [Unpacked(feed.inputs), *modules]), examples, given):
        ending = with_ending(modules, outputs)
        if own := own_stages(feed, ending.layers):
            stages = [*feed.stages, *own, *ending.stages]
            return Converted("an ONNX graph", stages, ending.head, reference), original
    ending = outputs.ending()
    stages = [*feed.stages, whole, *last_stage(ending.layers), *ending.stages]
    return Converted("an ONNX graph", stages, ending.head, reference), original


def converted(
    model: onnx.ModelProto,
    problem: Problem,
    wrapping: Wrapping,
    stated: Output | None,
    episodes: Sequence[Episode],
) -> Converted:
    layout, inputs = matched(problem.observations, wrapping, graphs.inputs_of(model))
    feed, names = layout.feed(inputs), [each.name for each in model.graph.initializer]
    last = next((node.op_type for node in graphs.last_steps(model)), "")
    if not stated and last == "Tanh" and any(name.endswith(_SB3_ACTOR) for name in names):
        stated = None if action_leaf(problem.actions).is_discrete else "unit"
    return from_graph(model, feed, problem.actions, stated, feed.examples(episodes))[0]
