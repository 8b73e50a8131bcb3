"""The user's own torch module as a network's torso. Its weights lie in the network's flat array."""

import inspect
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor
from torch.func import functional_call

from rlapps.errors import UserError
from rlapps.nn.parts import EntitySet, Image
from rlapps.nn.torch_export import export_module
from rlapps.policy.onnx_model import onnx_stage, weights_in
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import Stage
from rlapps.spaces import Box, Composite, Discrete, Float32Array, MultiDiscrete, Space
from rlapps.spaces.nested import slices_of

_TRIAL_ROWS = 5


class Leaf(NamedTuple):
    """Where the inputs hold all frames of a space that is no Dict or Tuple."""

    place: slice
    part: Image | EntitySet | None


class _Form(NamedTuple):
    """How the module is told of a space, and how it is given that space's inputs."""

    space: spaces.Space[Any]
    read: Callable[[Tensor], Any]


def _form(space: Space, frames: int, leaves: Iterator[Leaf]) -> _Form:
    """As in Stable-Baselines3, where frames are stacked on the channels or on the last axis."""
    if isinstance(space, Composite):
        told, readers = zip(*(_form(part, frames, leaves) for part in space.parts), strict=True)
        if not (keys := space.keys):
            return _Form(spaces.Tuple(told), lambda rows: tuple(read(rows) for read in readers))
        named = list(zip(keys, readers, strict=True))
        whole = spaces.Dict(list(zip(keys, told, strict=True)))
        return _Form(whole, lambda rows: {key: read(rows) for key, read in named})
    (place, part), columns = next(leaves), space.columns
    if isinstance(part, Image):
        order = (0, 1, 4, 2, 3) if part.channels_last else (0, 1, 2, 3, 4)
        return _Form(
            spaces.Box(0, 255, (frames * part.channels, part.height, part.width), np.uint8),
            lambda rows: rows[:, place].unflatten(1, part.shape).permute(order).flatten(1, 2) / 255,
        )
    if part:
        slots = (frames * part.slots, part.width)

        def filled(rows: Tensor) -> Tensor:
            values: Tensor = rows[:, place].unflatten(1, slots)
            return values * values[..., :1]

        return _Form(spaces.Box(-np.inf, np.inf, slots), filled)
    if isinstance(space, Box):
        shape = space.shape or (1,)
        low, high = (np.tile(end.reshape(shape), frames) for end in (columns.low, columns.high))
        return _Form(
            spaces.Box(np.float32(low), np.float32(high)),
            lambda rows: rows[:, place].unflatten(1, (frames, *shape)).movedim(1, -2).flatten(-2),
        )
    width = place.stop - place.start
    if isinstance(space, MultiDiscrete) and set(space.sizes) == {2}:  # Gymnasium's MultiBinary.
        flags = (*space.shape[:-1], -1) if frames == 1 else (-1,)
        told = spaces.MultiBinary(np.empty(width // 2).reshape(flags).shape)
        return _Form(told, lambda rows: rows[:, place][:, 1::2].unflatten(1, flags))
    told = spaces.Box(-np.inf, np.inf, (width,))
    if isinstance(space, Discrete) and frames == 1:
        told = spaces.Discrete(space.n)
    elif columns.sizes.all():
        told = spaces.MultiDiscrete(np.tile(columns.sizes, frames))
    return _Form(told, lambda rows: rows[:, place])


def _first_parameter(kind: Any) -> str:
    """What its constructor wants first: "space", "shape", "size", or "nothing"."""
    if not (isinstance(kind, type) and issubclass(kind, torch.nn.Module)):
        name = getattr(kind, "__name__", f"this {type(kind).__name__}")
        raise UserError(f"network must name a subclass of torch.nn.Module, and {name} is not one.")
    first = next(iter(inspect.signature(kind).parameters.values()), None)
    words = "" if first is None else f"{first.name} {first.annotation}".lower()
    if "space" in words or (first and hasattr(kind, "features_dim") and "_dim" not in words):
        return "space"
    if first is None or first.default is not first.empty or first.kind >= first.VAR_POSITIONAL:
        return "nothing"
    return "shape" if "shape" in words else "size"


def takes_space(kind: Any) -> bool:
    return _first_parameter(kind) == "space"


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Torch's global generator, which dropout draws from, is put back afterwards."""
    on_gpu = device.type == "cuda"
    generator = torch.cuda.default_generators[device.index] if on_gpu else torch.default_generator
    before = generator.get_state()
    generator.manual_seed(seed)
    try:
        yield
    finally:
        generator.set_state(before)


class _OnRows(torch.nn.Module):
    """The module, from flat rows to flat features."""

    def __init__(self, module: torch.nn.Module, read: Callable[[Tensor], Any]) -> None:
        super().__init__()
        self.module, self.read = module, read

    def forward(self, rows: Tensor) -> Tensor:
        features = self.module(self.read(rows))
        if not isinstance(features, Tensor):
            raise TypeError(f"it must give one tensor, not a {type(features).__name__}")
        return features.flatten(1) if features.ndim > 1 else features[:, None]


def _tensors(module: torch.nn.Module) -> dict[str, Tensor]:
    return dict(module.named_parameters()) | dict(module.named_buffers())


def _flat(value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value.flatten(1)
    return torch.cat([*map(_flat, value.values() if isinstance(value, dict) else value)], dim=1)


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_shown(item)}" for key, item in value.items()) + "}"
    if isinstance(value, tuple):
        return f"({', '.join(map(_shown, value))})"
    return str(["batch", *value.shape[1:]]).replace("'", "")


class OwnModule:
    """It is tried and exported as it is made, so that any fault shows before training."""

    def __init__(self, kind: Any, space: Space, frames: int, leaves: Sequence[Leaf]) -> None:
        self.kind, self._device = kind, torch.device("cpu")
        form, wanted = _form(space, frames, iter(leaves)), _first_parameter(kind)
        rng = np.random.default_rng(0)
        examples = rng.random((_TRIAL_ROWS, max(leaf.place.stop for leaf in leaves)), np.float32)
        for leaf in leaves:
            examples[:, leaf.place] *= 255 if isinstance(leaf.part, Image) else 1
        rows = torch.tensor(examples)

        def flat(rows: Tensor) -> Tensor:
            return _flat(form.read(rows))

        given = {"space": form.space, "shape": form.space.shape, "size": flat(rows).shape[1]}
        self._arguments = [given[wanted]] if wanted in given else []
        readers = [form.read] * (wanted != "size") + [flat] * (wanted in ("size", "nothing"))
        self._example = rows
        self._module = self._first_that_fits(readers)
        with _seeded(0, self._device), torch.no_grad():
            self.features = self._module(rows.clone()).shape[1]
        # A mask of -inf can only be a constant, and stays in the module.
        tensors = {k: v for k, v in _tensors(self._module).items() if v.isfinite().all()}
        lengths = [tensor.numel() for tensor in tensors.values()]
        self._tensors, self._lengths, self.size = tensors, lengths, sum(lengths)
        self._places = dict(zip(tensors, slices_of(lengths), strict=True))
        self._buffers = {name for name, _ in self._module.named_buffers()}
        # The export's messages go by the name of the class.
        named = type(kind.__name__, (_OnRows,), {})(self._module.module, self._read)
        self._exported = export_module(named, examples)
        first = {id(tensor): name for name, tensor in tensors.items()}
        aliases = (*named.named_parameters("", True, False), *named.named_buffers("", True, False))
        # By a name in the graph, the one here. A weight that layers share has several.
        self._names = {k: first[id(v)] for k, v in aliases if k in self._exported.weights}
        self.train(torch.tensor(self._flattened(self._module)), rows[:, :0], rows, 0)

    @contextmanager
    def _faults(self, when: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The user's code may fail in any way.
            lines = [
                f" (line {line})"
                for frame, line in traceback.walk_tb(error.__traceback__)
                if frame.f_globals.get("__name__") == self.kind.__module__
            ]
            raise UserError(
                f"The network {self.kind.__name__} fails {when}. "
                f"{type(error).__name__}: {str(error)[:400]}{''.join(lines[-1:])}"
            ) from error

    def _first_that_fits(self, readers: list[Callable[[Tensor], Any]]) -> _OnRows:
        errors = []
        for read in readers:
            self._read = read
            try:
                return self._built(0)
            except UserError as error:
                errors.append(error)
        raise errors[0]

    def _built(self, seed: int) -> _OnRows:
        """A new module, run once, since a lazy layer has no weights until then."""
        rows, told = self._example, "".join(map(str, self._arguments))[:200]
        with _seeded(seed, rows.device):
            with self._faults(f"when it is made as {self.kind.__name__}({told})"):
                module = _OnRows(self.kind(*self._arguments), self._read).float().eval()
            with self._faults(f"on the input {_shown(self._read(rows))}"), torch.no_grad():
                features = module(rows.clone())
                if len(features) != len(rows) or not features.shape[1]:
                    raise ValueError(
                        f"it gave the shape {list(features.shape)} for {len(rows)} rows"
                    )
        return module

    def _flattened(self, module: torch.nn.Module) -> Float32Array:
        tensors = _tensors(module)
        pieces = [tensors[name].detach().cpu().numpy().ravel() for name in self._tensors]
        return np.concatenate([[], *pieces], dtype=np.float32)

    def first_weights(self, rng: np.random.Generator) -> Float32Array:
        """As its own constructor sets them, which may be by loading trained ones."""
        return self._flattened(self._built(int(rng.integers(2**63))))

    def _call(
        self, weights: Tensor, pixels: Tensor, numbers: Tensor, training: bool
    ) -> tuple[Tensor, dict[str, Tensor]]:
        if weights.device != self._device:
            self._module, self._device = self._module.to(weights.device), weights.device
        if self._module.training != training:
            self._module.train(training)
        tensors = {}
        for (name, like), piece in zip(
            self._tensors.items(), weights.split(self._lengths), strict=False
        ):
            piece = piece.view(like.shape)
            # A batch norm writes to its buffers, so those are copies.
            tensors[name] = (
                piece if like.requires_grad else piece.detach().to(like.dtype, copy=True)
            )
        rows = torch.cat([pixels.float(), numbers], dim=1)
        return functional_call(self._module, tensors, (rows,)), tensors

    def run(self, weights: Tensor, pixels: Tensor, numbers: Tensor) -> Tensor:
        with self._faults("on an observation"):
            return self._call(weights, pixels, numbers, False)[0]

    def train(
        self, weights: Tensor, pixels: Tensor, numbers: Tensor, seed: int
    ) -> tuple[Tensor, list[tuple[slice, Tensor]]]:
        with _seeded(seed, weights.device), self._faults("in training mode"):
            # A batch norm cannot train on the single row that may end an epoch.
            features, tensors = self._call(weights, pixels, numbers, len(numbers) > 1)
        moved = [name for name in tensors if name in self._buffers]
        return features, [(self._places[name], tensors[name].detach().ravel()) for name in moved]

    def stage(self, weights: Float32Array) -> Stage:
        arrays = {
            name: weights[self._places[self._names[name]]].reshape(like.shape).astype(like.dtype)
            for name, like in self._exported.weights.items()
        }
        return onnx_stage(self._exported.graph, arrays)

    def weights_of(self, policy: Policy) -> Float32Array:
        """What the graph does not read, such as a count of batches, stays as in a new module."""
        theirs, ours = weights_in(policy.arrays_of("onnx")), self._exported.weights
        for name in sorted({*theirs, *ours}):
            if name not in theirs or name not in ours or theirs[name].size != ours[name].size:
                raise UserError(
                    f"Cannot start from {policy.name}: its network is not a {self.kind.__name__}. "
                    f"They differ in {name.removeprefix('module.')}."
                )
        weights = self._flattened(self._module)
        for name, array in theirs.items():
            weights[self._places[self._names[name]]] = array.ravel()
        return weights
