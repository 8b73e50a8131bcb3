"""The zip that Stable-Baselines3 saves: its readable fields and its tensors, and no pickle.

A layer's sizes come from its weights, and all else from `policy_kwargs` or from the defaults of the
policy's class, which must be one of the library's own.
"""

import base64
import io
import json
import re
import warnings
import zipfile
from collections import OrderedDict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import nn

from rlapps.errors import UserError, shown
from rlapps.importing.layers import NATURE_CNN, Joined, linear
from rlapps.importing.pickles import Call, array_of, items_of, parsed
from rlapps.importing.sb3 import Sb3Model
from rlapps.importing.sb3_spaces import Part, parts_in
from rlapps.importing.sources import require_size
from rlapps.spaces import Floats

KIND = "a Stable-Baselines3 zip"
# By the module of the policy's class.
_ALGORITHMS = {
    "stable_baselines3.common.policies": "A2C",
    "stable_baselines3.dqn.policies": "DQN",
    "stable_baselines3.sac.policies": "SAC",
    "stable_baselines3.td3.policies": "TD3",
    "sb3_contrib.ars.policies": "ARS",
    "sb3_contrib.common.maskable.policies": "MaskablePPO",
    "sb3_contrib.common.recurrent.policies": "RecurrentPPO",
    "sb3_contrib.crossq.policies": "CrossQ",
    "sb3_contrib.qrdqn.policies": "QRDQN",
    "sb3_contrib.tqc.policies": "TQC",
}
_ACTOR_CRITICS = ("A2C", "MaskablePPO", "RecurrentPPO")
_STOCK_EXTRACTOR = re.compile(
    r"<class 'stable_baselines3\.common\.torch_layers\."
    r"(FlattenExtractor|NatureCNN|CombinedExtractor)'>"
)
_NOT_FOR_ACTING = re.compile(
    r"(actor|q_net|quantile_net)_target\.|critic|lstm_critic\.|value_net\.|"
    r"mlp_extractor\.value_net\.|(vf_)?features_extractor\.|(actor\.)?log_std$|.*\.steps$"
)
_MAX_JSON_BYTES = 2**27


def _untold(what: str) -> UserError:
    return UserError(
        f"The zip does not tell {what}, and rlapps runs no code from it. If you trust it, load it "
        "with Stable-Baselines3, and pass the model to rlapps.import_policy, or name it as "
        "rlapps import FILE.py:NAME."
    )


class _Layers:
    """Takes tensors out of a state dict, so that any that are left over show."""

    def __init__(
        self, tensors: dict[str, torch.Tensor], kwargs: Mapping[str, Any], tanh: bool
    ) -> None:
        self.tensors, self.kwargs = tensors, kwargs
        self.activation: type[nn.Module] = nn.Tanh if tanh else nn.ReLU
        if (named := kwargs.get("activation_fn")) is not None:
            found = re.fullmatch(r"<class 'torch\.nn\.modules\.activation\.(\w+)'>", str(named))
            if not (found and found[1] in nn.modules.activation.__all__):
                raise _untold(f"what the activation {shown(named)} computes")
            self.activation = getattr(nn, found[1])
        named = kwargs.get("features_extractor_class")
        if named is not None and not _STOCK_EXTRACTOR.fullmatch(str(named)):
            raise _untold(f"what the features extractor {shown(named)} computes")

    def filled(self, module: nn.Module, prefix: str, names: Mapping[str, str] = {}) -> Any:
        own = {
            name: self.tensors.pop(prefix + names.get(name, name)) for name in module.state_dict()
        }
        module.load_state_dict({name: each.float() for name, each in own.items()}, assign=True)
        return module.eval()

    def linear(self, prefix: str) -> nn.Linear:
        bias = self.tensors.pop(f"{prefix}bias", None)
        weight = self.tensors.pop(f"{prefix}weight").float().numpy()
        return linear(weight, None if bias is None else bias.float().numpy())

    def mlp(self, prefix: str, ends_in_outputs: bool = False) -> nn.Sequential:
        numbered = (re.match(rf"{re.escape(prefix)}(\d+)\.", name) for name in self.tensors)
        modules: list[nn.Module] = []
        for index in sorted({int(found[1]) for found in numbered if found}):
            if f"{(own := f'{prefix}{index}.')}ra_mean" in self.tensors:
                modules.append(self._renormalisation(own))
            elif self.tensors[f"{own}weight"].ndim == 2:
                modules += [self.linear(own), self.activation()]
        return nn.Sequential(*modules[: -1 if ends_in_outputs else None])

    def _renormalisation(self, prefix: str) -> Any:
        """In eval mode, CrossQ's is a batch normalisation."""
        size, epsilon = (
            len(self.tensors[f"{prefix}ra_mean"]),
            self.kwargs.get("batch_norm_eps", 1e-3),
        )
        layer = nn.BatchNorm1d(size, float(epsilon))
        names = {"weight": "scale", "running_mean": "ra_mean", "running_var": "ra_var"}
        return self.filled(layer, prefix, names | {"num_batches_tracked": "steps"})

    def extractor(self, prefix: str, parts: Mapping[str, Part]) -> nn.Module:
        if "" not in parts:
            return Joined(
                {k: self.extractor(f"{prefix}extractors.{k}.", {"": v}) for k, v in parts.items()}
            )
        if f"{prefix}cnn.0.weight" not in self.tensors:
            return nn.Flatten()
        modules: list[nn.Module] = []
        channels = parts[""].shape[0]
        for i, (filters, size, stride) in enumerate(NATURE_CNN):
            layer = nn.Conv2d(channels, filters, size, stride, device="meta")
            modules += [self.filled(layer, f"{prefix}cnn.{2 * i}."), nn.ReLU()]
            channels = filters
        dense = nn.Sequential(self.linear(f"{prefix}linear.0."), nn.ReLU())
        return nn.Sequential(OrderedDict(cnn=nn.Sequential(*modules, nn.Flatten()), linear=dense))

    def lstm(self, prefix: str) -> Any:
        gates, inputs = self.tensors[f"{prefix}weight_ih_l0"].shape
        depth = sum(bool(re.fullmatch(rf"{prefix}weight_ih_l\d+", name)) for name in self.tensors)
        biased = f"{prefix}bias_ih_l0" in self.tensors
        return self.filled(nn.LSTM(inputs, gates // 4, depth, biased, device="meta"), prefix)


def _actor_critic(layers: _Layers, parts: Mapping[str, Part]) -> dict[str, Any]:
    """Before version 1.7 there was one extractor, and before 1.8 layers could be shared."""
    apart = any(name.startswith("pi_features_extractor.") for name in layers.tensors)
    hidden = (layers.mlp(f"mlp_extractor.{name}_net.") for name in ("shared", "policy"))
    recurrent = "lstm_actor.weight_ih_l0" in layers.tensors
    return {
        "pi_features_extractor": layers.extractor("pi_" * apart + "features_extractor.", parts),
        "lstm_actor": layers.lstm("lstm_actor.") if recurrent else nn.Identity(),
        "mlp_extractor": nn.Sequential(*hidden),
        "action_net": layers.linear("action_net."),
        "log_std": layers.tensors.get("log_std"),
        "squash_output": layers.kwargs.get("squash_output", False),
    }


def _stand_in(family: str, layers: _Layers, data: Any, parts: Mapping[str, Part]) -> dict[str, Any]:
    """The attributes of the live policy that acting needs."""
    if family in _ACTOR_CRITICS:
        return _actor_critic(layers, parts)
    if family == "ARS":
        # Of its two classes, only the docstring tells the linear one.
        usual = "Linear" not in data["policy_class"]["__doc__"]
        squashes = layers.kwargs.get("squash_output", usual) and "low" in data["action_space"]
        network = nn.Sequential(layers.mlp("action_net.", True), *[nn.Tanh()] * bool(squashes))
        extractor = layers.extractor("features_extractor.", parts)
        return {"features_extractor": extractor, "action_net": network, "squash_output": squashes}
    name = {"DQN": "q_net", "QRDQN": "quantile_net"}.get(family, "actor")
    own = SimpleNamespace(features_extractor=layers.extractor(f"{name}.features_extractor.", parts))
    if name != "actor":
        setattr(own, name, layers.mlp(f"{name}.{name}.", True))
    elif family == "TD3":
        own.mu = nn.Sequential(layers.mlp("actor.mu.", True), nn.Tanh())
    else:
        own.latent_pi = layers.mlp("actor.latent_pi.")
        own.log_std = None if "actor.log_std" in layers.tensors else layers.linear("actor.log_std.")
        if "actor.mu.weight" in layers.tensors:
            own.mu = layers.linear("actor.mu.")
        else:
            limit = float(layers.kwargs.get("clip_mean", 2.0))
            own.mu = nn.Sequential(layers.linear("actor.mu.0."), nn.Hardtanh(-limit, limit))
    return {name: own}


def _algorithm(family: str, data: Mapping[str, Any]) -> str:
    if family == "A2C":
        return "TRPO" if "cg_max_steps" in data else "PPO" if "clip_range" in data else family
    plain = data.get("policy_delay") == 1 and not data.get("target_noise_clip")
    return "DDPG" if family == "TD3" and plain else family


def _observation(fields: Any) -> dict[str, Floats] | None:
    """Its numbers are only a hint, so any that cannot be read are done without."""
    if fields is None:
        return None
    with suppress(Exception):
        value = parsed(base64.b64decode(fields[":serialized:"]))
        whole = isinstance(value, Call) and not value.items
        return {k: array_of(v) for k, v in ({"": value} if whole else items_of(value)).items()}
    return {}


def _contents(path: Path) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
    with zipfile.ZipFile(path) as archive:
        # Zipping the unpacked folder again puts its files one level down.
        entries = {each.filename: each for each in archive.infolist()}
        found = [n for n in entries if n.rpartition("/")[2] == "policy.pth"]
        if any(name.endswith("data.pkl") for name in entries):
            raise UserError(
                f"{path} was saved by torch, and only code can say what its weights mean. Build "
                "the module, and pass it to rlapps.import_policy, or name it as FILE.py:NAME."
            )
        if len(found) != 1:
            raise UserError(f"{path} is not {KIND}, which holds data and one policy.pth.")
        fields, weights = entries[found[0].removesuffix("policy.pth") + "data"], entries[found[0]]
        require_size(fields.file_size, f"The data in {path}", _MAX_JSON_BYTES)
        require_size(weights.file_size, f"The policy in {path}")
        data, saved = json.loads(archive.read(fields)), io.BytesIO(archive.read(weights))
    if zipfile.is_zipfile(saved):
        unpacked = sum(each.file_size for each in zipfile.ZipFile(saved).infolist())
        require_size(unpacked, f"The policy in {path}")
    saved.seek(0)
    try:
        with warnings.catch_warnings(action="ignore"):
            tensors = torch.load(saved, map_location="cpu", weights_only=True)
    except Exception as error:  # Its message would advise loading without that guard.
        raise UserError(f"The policy in {path} is damaged, or holds more than tensors.") from error
    require_size(4 * sum(tensor.numel() for tensor in tensors.values()), f"The policy in {path}")
    return data, {name: tensor.detach() for name, tensor in tensors.items()}


def read_zip(path: Path) -> Sb3Model:
    data, tensors = _contents(path)
    module = data["policy_class"]["__module__"]
    if (family := _ALGORITHMS.get(module)) is None:
        raise _untold(f"what the policy's class from {shown(module)} computes")
    if "policy_kwargs" not in data:
        raise _untold("its policy_kwargs, which name the activation")
    parts, kwargs = parts_in(data["observation_space"]), data["policy_kwargs"]
    layers = _Layers(tensors, kwargs, tanh=family in _ACTOR_CRITICS)
    policy = SimpleNamespace(**_stand_in(family, layers, data, parts))
    policy.normalize_images = kwargs.get("normalize_images", True)
    for name in tensors:
        if not _NOT_FOR_ACTING.match(name):
            raise _untold(f"what the weights {shown(name)} are for")
    last = (_observation(data.get(name)) for name in ("_last_obs", "_last_original_obs"))
    actions = parts_in(data["action_space"])
    return Sb3Model(
        _algorithm(family, data), policy, parts, actions, family == "MaskablePPO", *last
    )
