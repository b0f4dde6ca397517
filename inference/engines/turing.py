"""Rewrites a graph for Turing cards (SM75), on which TensorRT for RTX has no matrix product in FP32."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def without_fp32_matmul(model: onnx.ModelProto) -> onnx.ModelProto:
    """The same graph, with each FP32 Gemm and MatMul as a Mul and a ReduceSum."""
    model = onnx.shape_inference.infer_shapes(model)
    graph = model.graph
    tensors = {value.name: value.type.tensor_type for value in (*graph.input, *graph.value_info, *graph.output)}
    ranks = {name: len(tensor.shape.dim) for name, tensor in tensors.items()}
    ranks |= {weight.name: len(weight.dims) for weight in graph.initializer}
    nodes = _Nodes(graph)
    for node in graph.node:
        if node.op_type not in ("Gemm", "MatMul") or tensors[node.output[0]].elem_type != TensorProto.FLOAT:
            nodes.listed.append(node)
            continue
        settings = {setting.name: helper.get_attribute_value(setting) for setting in node.attribute}
        left, right, *bias = filter(None, node.input)
        product = nodes.product(
            nodes.add("Transpose", left) if settings.get("transA") else left,
            nodes.add("Transpose", right) if settings.get("transB") else right,
            ranks[left],
            ranks[right],
        )
        result = nodes.scaled(product, settings.get("alpha", 1))
        if bias:
            nodes.add("Add", result, nodes.scaled(bias[0], settings.get("beta", 1)))
        nodes.listed[-1].output[0] = node.output[0]
    rewritten = helper.make_graph(nodes.listed, graph.name, graph.input, graph.output, graph.initializer)
    return helper.make_model(rewritten, opset_imports=model.opset_import, ir_version=model.ir_version)


class _Nodes:
    """A list of nodes in the making. Each method takes and returns the names of tensors."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._weights = graph.initializer
        self.listed: list[onnx.NodeProto] = []

    def add(self, operator: str, *inputs: str | np.ndarray, keepdims: int | None = None) -> str:
        output = f"turing.{len(self.listed)}"
        names = [each if isinstance(each, str) else f"{output}.constant" for each in inputs]
        self._weights.extend(
            numpy_helper.from_array(each, f"{output}.constant") for each in inputs if not isinstance(each, str)
        )
        self.listed.append(helper.make_node(operator, names, [output], keepdims=keepdims))
        return output

    def scaled(self, tensor: str, factor: float) -> str:
        return tensor if factor == 1 else self.add("Mul", tensor, np.array(factor, np.float32))

    def product(self, left: str, right: str, left_rank: int, right_rank: int) -> str:
        if right_rank > 1:
            left = self.add("Unsqueeze", left, np.array([-1], np.int64))
        if right_rank > 2 and left_rank > 1:
            right = self.add("Unsqueeze", right, np.array([-3], np.int64))
        shared_axis = np.array([-2 if right_rank > 1 else -1], np.int64)
        return self.add("ReduceSum", self.add("Mul", left, right), shared_axis, keepdims=0)
