"""An FP32 graph with its convolutions, and what lies between them, in FP16.

TensorRT has no switch for this: it runs each node in the type that the graph gives it. FP16 counts in steps of an
eighth near 200, so months, the softmax and the boxes' coordinates stay in FP32, as do all inputs and outputs.
So do means and sums: over a whole feature map, the running total can pass FP16's largest value, 65,504.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_FEATURES = "features"
_HALVED_OPERATORS = {
    *("Conv", "Gemm", "MatMul", "BatchNormalization", "Add", "Sub", "Mul", "Div"),
    *("Relu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish"),
    *("MaxPool", "GlobalMaxPool", "ReduceMax", "Resize"),
    *("Concat", "Split", "Slice", "Pad", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Identity"),
}


def to_half_precision(model: onnx.ModelProto) -> onnx.ModelProto:
    model = onnx.shape_inference.infer_shapes(model)
    graph = model.graph
    types = {value.name: value.type.tensor_type.elem_type for value in (*graph.input, *graph.value_info, *graph.output)}
    types |= {weight.name: weight.data_type for weight in graph.initializer}
    floats = {name for name, kind in types.items() if kind == TensorProto.FLOAT}
    chosen = _choose(graph, floats)

    weights = {weight.name: weight for weight in graph.initializer}
    for node in graph.node:
        if node.op_type == "Cast" and node.input[0] in weights:
            weights[node.output[0]] = weights[node.input[0]]
    nodes: list[onnx.NodeProto] = []
    halves: dict[str, str] = {}

    def half_of(name: str) -> str:
        if name not in halves:
            halves[name] = f"{name}.fp16"
            if name in weights:
                values = numpy_helper.to_array(weights[name]).clip(-65504, 65504).astype(np.float16)
                graph.initializer.append(numpy_helper.from_array(values, halves[name]))
            else:
                nodes.append(helper.make_node("Cast", [name], [halves[name]], to=TensorProto.FLOAT16))
        return halves[name]

    for index, node in enumerate(graph.node):
        if index not in chosen:
            nodes.append(node)
            continue
        for position, name in enumerate(node.input):
            if name in floats and not (node.op_type == "Resize" and position > 0):  # its scales are always FP32
                node.input[position] = half_of(name)
        nodes.append(node)
        for position, name in enumerate(node.output):
            if name in floats:
                node.output[position] = halves[name] = f"{name}.fp16"
                nodes.append(helper.make_node("Cast", [halves[name]], [name], to=TensorProto.FLOAT))

    needed = {output.name for output in graph.output}
    kept = []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            kept.append(node)
    used = [weight for weight in graph.initializer if weight.name in needed]
    halved = helper.make_graph(kept[::-1], graph.name, graph.input, graph.output, used)
    return helper.make_model(halved, opset_imports=model.opset_import, ir_version=model.ir_version)


def _choose(graph: onnx.GraphProto, floats: set[str]) -> set[int]:
    """The nodes on a path from one convolution to another that passes neither the features nor a softmax."""
    exact, convolved, candidates = {_FEATURES}, set[str](), []
    for index, node in enumerate(graph.node):
        outputs = floats.intersection(node.output)
        if node.op_type == "Softmax" or exact.intersection(node.input):
            exact |= outputs
        elif outputs and (node.op_type == "Conv" or convolved.intersection(node.input)):
            convolved |= outputs
            candidates.append(index)
    chosen, feeds_convolution = set(), set[str]()
    for index in reversed(candidates):
        node = graph.node[index]
        if node.op_type == "Conv" or feeds_convolution.intersection(node.output):
            feeds_convolution.update(node.input)
            if node.op_type in _HALVED_OPERATORS:
                chosen.add(index)
    return chosen
