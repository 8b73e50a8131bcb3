"""A user's graph in the operator set of our exports."""

import onnx
from onnx import helper, inliner, version_converter

from rlapps.errors import UserError

OPSET = 17
# Later sets only add options to these, which the converter takes for a change of meaning.
_LATER_DEFAULTS: dict[str, dict[str, object]] = {
    "Split": {"num_outputs": None},
    "Pad": {},
    "Resize": {"antialias": 0, "keep_aspect_ratio_policy": b"stretch"},
    "ScatterND": {},
    "ScatterElements": {},
}
_ASIDE = "rlapps.aside"
_DEFINED_BY_OTHERS = [("", "Mish"), ("", "Gelu")]  # Newer, but the standard spells them out.


def for_export(model: onnx.ModelProto) -> onnx.ModelProto:
    version = max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
    if version == OPSET:
        return model
    model = inliner.inline_selected_functions(model, _DEFINED_BY_OTHERS, False, True)
    for node in model.graph.node:
        if version > OPSET and node.op_type in _LATER_DEFAULTS:
            node.domain, defaults = _ASIDE, _LATER_DEFAULTS[node.op_type]
            for attribute in [each for each in node.attribute if each.name in defaults]:
                if defaults[attribute.name] in (None, helper.get_attribute_value(attribute)):
                    node.attribute.remove(attribute)
    model.opset_import.append(helper.make_opsetid(_ASIDE, 1))
    try:
        model = version_converter.convert_version(model, OPSET)
        for node in model.graph.node:
            node.domain = ""
        onnx.checker.check_model(model)
    except (RuntimeError, version_converter.ConvertError, onnx.checker.ValidationError) as error:
        cause = str(error).rpartition("failed: ")[2].partition("\n")[0][:200]
        raise UserError(
            f"This policy's network is in ONNX's operator set {version}, and cannot be put in "
            f"set {OPSET} ({cause}). Export it as .safetensors, or serve it."
        ) from error
    return model
