"""A small network of the cascade's form, and its answer worked out without any runtime."""

import numpy as np
import onnx
from onnx import numpy_helper

from boneage.inference.bundle import SHIPPED

SHIPPED_GRAPHS = sorted(path.name for path in SHIPPED.glob("*.onnx"))
SIDE, WIDTH, BINS = 12, 8, 241
_TEXT = f"""
<ir_version: 8, opset_import: ["": 17]>
small (float[N, 1, {SIDE}, {SIDE}] crops, float[N, 1] male)
    => (float[N, {WIDTH}] features, float[N] months, float[N, {BINS}] distribution) {{
    first = Conv(crops, kernels)
    lit = Relu(first)
    mixing = Cast<to = 1>(stored_mixing)
    second = Conv(lit, mixing)
    features = ReduceMean<axes = [2, 3], keepdims = 0>(second)
    joined = Concat<axis = 1>(features, male)
    logits = MatMul(joined, head)
    distribution = Softmax<axis = 1>(logits)
    months = MatMul(distribution, ages)
}}
"""


def weights(seed=0):
    random = np.random.default_rng(seed)
    return {
        "kernels": random.normal(size=(WIDTH, 1, 3, 3)).astype(np.float32),
        "stored_mixing": random.normal(scale=0.3, size=(WIDTH, WIDTH, 1, 1)).astype(np.float16),
        "head": random.normal(size=(WIDTH + 1, BINS)).astype(np.float32),
        "ages": np.arange(BINS, dtype=np.float32),
    }


def write_graph(path, seed=0):
    model = onnx.parser.parse_model(_TEXT)
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights(seed).items())
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path


def batch(size, seed=0):
    random = np.random.default_rng(seed)
    crops = random.random((size, 1, SIDE, SIDE)) * random.uniform(0.2, 1.5, (size, 1, 1, 1))
    return {"crops": crops.astype(np.float32), "male": random.integers(0, 2, (size, 1)).astype(np.float32)}


def expected_months(inputs, seed=0):
    given = {name: value.astype(np.float64) for name, value in weights(seed).items()}
    patches = np.lib.stride_tricks.sliding_window_view(inputs["crops"][:, 0], (3, 3), axis=(1, 2))
    lit = np.maximum(np.einsum("nyxij,kij->nyxk", patches, given["kernels"][:, 0]), 0)
    features = lit.mean(axis=(1, 2)) @ given["stored_mixing"][:, :, 0, 0].T
    return head_months(features, inputs["male"], seed)


def head_months(features, male, seed=0):
    given = weights(seed)
    odds = np.exp(np.hstack([features, male]).astype(np.float64) @ given["head"])
    return odds @ given["ages"] / odds.sum(axis=1)
