"""The operation "onnx": a user's own network, as a graph that onnxruntime runs on one thread.

The graph's first input takes a batch of rows, in its own shape and type, and its first output is
flattened into rows. Each further input is a weight, which the stage keeps as the array
"weight.NAME". So new weights need no new export.
"""

import os
import threading
import time
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rlapps.errors import UserError, require_extra
from rlapps.policy.spec import Stage, stage
from rlapps.spaces import Floats

if TYPE_CHECKING:
    from rlapps.policy.onnx_graph import Graph

MAX_SECONDS = 10.0  # For one run of a graph.
MAX_BYTES = 2**31  # For all of a process's graphs together.
_NUMBERS_AT_ONCE, _ROWS_AT_ONCE = 2**19, 256  # A larger batch is run in parts.
_WEIGHT = "weight."

_deadlines: dict[Any, float] = {}  # By the options of each run in progress.


def onnx_stage(graph: bytes, weights: Mapping[str, NDArray[Any]]) -> Stage:
    arrays = {_WEIGHT + name: np.asarray(array) for name, array in weights.items()}
    return stage("onnx", graph=np.frombuffer(graph, np.uint8), **arrays)


def weights_in(arrays: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Those of `policy.arrays_of("onnx")`, by their own names. A scalar comes back as a vector."""
    return {k.removeprefix(_WEIGHT): v for k, v in arrays.items() if k.startswith(_WEIGHT)}


@cache
def _runtime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime as ort

    ort.disable_telemetry_events()
    memory = ort.OrtMemoryInfo(
        "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
    )
    ort.create_and_register_allocator(memory, ort.OrtArenaCfg({"max_mem": MAX_BYTES}))
    return ort


@cache
def _watch_deadlines(process: int) -> None:
    """One thread in each process, because a timer for each run costs more than a small network."""

    def watch() -> None:
        while True:
            time.sleep(0.5)
            for options, deadline in _deadlines.copy().items():
                options.terminate = time.monotonic() > deadline

    threading.Thread(target=watch, name="onnx-deadlines", daemon=True).start()


def _failure(doing: str, error: Exception) -> UserError:
    cause = str(error)
    if "terminate flag" in cause:
        cause = f"it took more than the limit of {MAX_SECONDS:g} seconds"
    elif "Available memory of" in cause:
        cause = f"it needs more than the limit of {MAX_BYTES >> 20:,} MB"
    return UserError(f"onnxruntime cannot {doing} the ONNX graph: {cause[:400].rstrip('. ')}.")


class OnnxModel:
    def __init__(self, graph: NDArray[np.uint8], **arrays: NDArray[Any]) -> None:
        require_extra("onnx", "onnx", "onnxruntime")
        self.graph, self.arrays, ort = graph, arrays, _runtime()
        model, options = self.model(), ort.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        options.add_session_config_entry("session.use_env_allocators", "1")
        # Higher levels lay weights out for one processor, and folding obeys neither limit.
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        try:
            self._session = ort.InferenceSession(
                model.SerializeToString(),
                options,
                providers=["CPUExecutionProvider"],
                disabled_optimizers={"ConstantFolding"},
                enable_fallback=False,
            )
        except Exception as error:  # Its errors share no class.
            raise _failure("load", error) from error
        self._read_ends(model)

    def _read_ends(self, model: Any) -> None:
        from onnx.helper import tensor_dtype_to_np_dtype

        given = model.graph.input[0]
        sizes = [axis.dim_value for axis in given.type.tensor_type.shape.dim]
        if not sizes or sizes[0] not in (0, 1) or not all(sizes[1:]):
            raise UserError(
                "The ONNX graph's input must have the batch as its first axis, of any size or of "
                "size 1, and a fixed size on each other axis."
            )
        self.input, self.output = given.name, model.graph.output[0].name
        self.shape, self.any_batch = sizes[1:], not sizes[0]
        self.dtype = tensor_dtype_to_np_dtype(given.type.tensor_type.elem_type)
        self.width = int(np.prod(self.shape))
        self._at_once = sizes[0] or min(_ROWS_AT_ONCE, 1 + _NUMBERS_AT_ONCE // self.width)

    def model(self) -> Any:
        """The graph with its weights in it."""
        from onnx import numpy_helper

        from rlapps.policy.onnx_vetting import vetted

        model, weights = vetted(self.graph.tobytes()), weights_in(self.arrays)
        wanted = model.graph.input[1:]
        if sorted(each.name for each in wanted) != sorted(weights):
            raise ValueError("the ONNX graph's weights are not those that it takes")
        for each in wanted:
            shape = [axis.dim_value for axis in each.type.tensor_type.shape.dim]
            array = weights[each.name].reshape(shape)
            model.graph.initializer.append(numpy_helper.from_array(array, each.name))
        del model.graph.input[1:]
        return model

    def _run(self, batch: NDArray[Any]) -> NDArray[Any]:
        _watch_deadlines(os.getpid())
        _deadlines[options := _runtime().RunOptions()] = time.monotonic() + MAX_SECONDS
        try:
            outputs = self._session.run([self.output], {self.input: batch}, options)[0]
        except Exception as error:
            raise _failure("run", error) from error
        finally:
            del _deadlines[options]
        if len(batch) > 1 and np.shape(outputs)[:1] != batch.shape[:1]:
            raise UserError("The ONNX graph's output does not have the batch as its first axis.")
        return np.reshape(outputs, (len(batch), -1))

    def __call__(self, rows: Floats) -> Floats:
        if rows.shape[-1] != self.width:
            raise ValueError(f"the ONNX graph takes {self.width} numbers, not {rows.shape[-1]}")
        batch, count = rows.reshape(-1, *self.shape).astype(self.dtype), self._at_once
        parts = [self._run(batch[first : first + count]) for first in range(0, len(batch), count)]
        return np.concatenate(parts, dtype=np.float64).reshape(*rows.shape[:-1], -1)

    def __reduce__(self) -> tuple[Callable[[], "OnnxModel"], tuple[()]]:
        return partial(OnnxModel, self.graph, **self.arrays), ()


def inlined(graph: "Graph", rows: str, operation: OnnxModel) -> str:
    """The network's own nodes, as part of an exported policy."""
    from onnx import compose, helper

    from rlapps.policy.onnx_graph import DOUBLE
    from rlapps.policy.onnx_versions import for_export

    if not operation.any_batch:
        raise UserError(
            "This policy's ONNX graph takes one observation at a time, and an export takes any "
            "number. Import it with a free batch size, export it as .safetensors, or serve it."
        )
    prefix = f"network_{len(graph.nodes)}/"
    own = compose.add_prefix_graph(for_export(operation.model()).graph, prefix)
    given = graph("Cast", rows, to=helper.np_dtype_to_tensor_dtype(operation.dtype))
    graph.name(graph("Reshape", given, [-1, *operation.shape]), prefix + operation.input)
    graph.nodes += own.node
    graph.constants += own.initializer
    return graph("Cast", graph("Flatten", prefix + operation.output), to=DOUBLE)
