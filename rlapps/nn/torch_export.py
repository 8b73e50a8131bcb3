"""A torch module as an ONNX graph with a free batch size, for the operation "onnx"."""

import copy
import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.distributions import Distribution

from rlapps.errors import UserError, require_extra
from rlapps.policy.onnx_model import OnnxModel, onnx_stage
from rlapps.policy.spec import Stage

_OPSET = 18  # The oldest that torch's exporter writes by itself.
_TOLERANCE = 1e-3  # Of the largest output. Rounding stays well below it.


class ExportedModule(NamedTuple):
    graph: bytes
    # The parameters and buffers that the graph reads, by their names in the module.
    weights: dict[str, NDArray[Any]]

    def stage(self, module: torch.nn.Module | None = None) -> Stage:
        """With the weights as they were at the export, or as they are now in `module`."""
        now = self.weights if module is None else _arrays_of(module)
        return onnx_stage(self.graph, {name: now[name] for name in self.weights})


def _arrays_of(module: torch.nn.Module) -> dict[str, NDArray[Any]]:
    named = (
        *module.named_parameters(remove_duplicate=False),
        *module.named_buffers(remove_duplicate=False),
    )
    return {name: tensor.detach().cpu().numpy() for name, tensor in named}


@contextmanager
def _silently() -> Iterator[None]:
    """A distribution's checks of its arguments go too, since they branch on values."""
    level, validates = logging.root.manager.disable, Distribution._validate_args
    logging.disable(logging.CRITICAL)
    Distribution.set_default_validate_args(False)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
        ):
            yield
    finally:
        logging.disable(level)
        Distribution.set_default_validate_args(validates)


def _traced(module: torch.nn.Module, example: torch.Tensor) -> ExportedModule:
    import onnxscript.optimizer
    from onnx import helper, numpy_helper

    from rlapps.policy.onnx_vetting import strip_notes

    program = torch.onnx.export(
        module,
        (example,),
        input_names=["rlapps.input"],
        output_names=["rlapps.output"],
        opset_version=_OPSET,
        dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
        optimize=False,
        verbose=False,
    )
    assert program is not None
    model, own, weights = program.model_proto, _arrays_of(module), {}
    # Weights become inputs first, or the optimiser would fold them together. A policy file's
    # arrays are finite, so a mask of -inf stays in the graph.
    for tensor in list(model.graph.initializer):
        if tensor.name in own and np.isfinite(array := numpy_helper.to_array(tensor)).all():
            weights[tensor.name] = array
            declared = helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
            model.graph.input.append(declared)
            model.graph.initializer.remove(tensor)
    model = onnxscript.optimizer.optimize(model)
    strip_notes(model)
    del model.graph.value_info[:]
    return ExportedModule(model.SerializeToString(), weights)


def export_module(module: torch.nn.Module, examples: NDArray[Any]) -> ExportedModule:
    """`module` as it runs in eval mode, from a batch of one tensor to a batch of another.

    `examples` is a batch of inputs, in the shape and type that it takes. The graph is checked
    against it on these. The module and torch's random numbers are left as they were.
    """
    require_extra("onnx", "onnx", "onnxruntime", "onnxscript")
    name = type(module).__name__
    # An axis of size 1 would be taken for a fixed one.
    batch = torch.tensor(np.concatenate([examples] * (3 if len(examples) < 3 else 1)))
    try:
        with torch.random.fork_rng(devices=[]), _silently():
            module = copy.deepcopy(module).cpu().eval()
            with torch.no_grad():
                expected = module(batch.clone()).reshape(len(batch), -1).double().numpy()
            exported = _traced(module, batch[:2].clone())
    except Exception as error:  # The user's code may fail in any way.
        cause = error.__cause__ or error
        raise UserError(
            f"{name} cannot be exported to ONNX, which is how a policy file holds it "
            f"({type(cause).__name__}: {str(cause).strip().partition(chr(10))[0][:300]}). It must "
            "take a batch of any size, give one tensor, and not branch on its input's values."
        ) from error
    operation = OnnxModel(**exported.stage().arrays)
    rows = batch.reshape(len(batch), -1).double().numpy()
    allowed = _TOLERANCE * (1 + abs(expected[np.isfinite(expected)]).max(initial=0))
    for count in (len(rows), 1):
        outputs = operation(rows[:count])
        if outputs.shape != expected[:count].shape or not np.allclose(
            outputs, expected[:count], 0, allowed, equal_nan=True
        ):
            raise UserError(
                f"{name} gives other outputs as an ONNX graph, which is how a policy file holds "
                "it. In eval mode it must treat each row of a batch by itself, and alike each time."
            )
    return exported
