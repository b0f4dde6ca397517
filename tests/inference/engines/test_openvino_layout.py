"""The rewrites that OpenVINO's models get before they are compiled."""

import numpy as np
import pytest

from boneage.inference.engines.openvino import openvino
from boneage.inference.engines.openvino_layout import flatten_channels_last, opset13


@pytest.mark.parametrize(("shape", "transposes"), [((2, 3, 20), 2), ((2, 12, 5), 0), ((2, 60), 0)])
def test_only_a_flattened_feature_map_is_rewritten_and_no_value_moves(shape, transposes):
    maps = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5)
    given = opset13.parameter(maps.shape, np.float32)
    model = openvino.Model(opset13.reshape(given, list(shape), False), [given])
    flatten_channels_last(model)
    assert [node.get_type_name() for node in model.get_ops()].count("Transpose") == transposes
    np.testing.assert_array_equal(openvino.compile_model(model, "CPU")(maps)[0], maps.reshape(shape))
