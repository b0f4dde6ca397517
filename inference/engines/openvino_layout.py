"""Rewrites an OpenVINO model so that it moves its tensors about faster. No value changes."""

import openvino
from openvino import opset13


def flatten_channels_last(model: openvino.Model) -> None:
    """Spell out each reshape from [n, c, h, w] to [n, c, h * w], as YOLO's head has them, with transposes.

    Convolutions leave the channels last, and OpenVINO's own reordering takes six times as long as a transpose.
    """
    for node in model.get_ordered_ops():
        if node.get_type_name() == "Reshape" and all(
            each.partial_shape.is_static for each in (node.input_value(0), node.output(0))
        ):
            source, flat = node.input_value(0), list(node.output(0).shape)
            if len(source.shape) == 4 and len(flat) == 3 and flat[:2] == list(source.shape)[:2]:
                items, channels, pixels = flat
                rows = opset13.reshape(opset13.transpose(source, [0, 2, 3, 1]), [items, pixels, channels], False)
                node.output(0).replace(opset13.transpose(rows, [0, 2, 1]).output(0))
