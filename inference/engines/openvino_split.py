"""Cuts an OpenVINO model after its convolutions, so that each part can be compiled in a precision of its own.

bfloat16 counts in whole steps near 200, which is too coarse for months and for the boxes' coordinates.
"""

import openvino
from openvino import opset13, passes


def split_after_convolutions(model: openvino.Model) -> tuple[openvino.Model, openvino.Model]:
    """The backbone and the head. The head takes the model's inputs, and then the backbone's outputs."""
    # Folded, the arithmetic on shapes cannot cross the cut and make the head's shapes dynamic.
    folding = passes.Manager()
    folding.register_pass(passes.ConstantFolding())
    folding.run_passes(model)

    nodes, inputs = model.get_ordered_ops(), model.get_parameters()
    sources = {node.name: {value.get_node().name for value in node.input_values()} for node in nodes}
    variable, past_softmax = {node.name for node in inputs}, set[str]()
    for node in nodes:
        if sources[node.name] & variable:
            variable.add(node.name)
        if sources[node.name] & past_softmax or node.get_type_name() == "Softmax":
            past_softmax.add(node.name)
    backbone = {node.name for node in nodes if "Convolution" in node.get_type_name()} - past_softmax
    for node in reversed(nodes):
        if node.name in backbone:
            backbone |= sources[node.name]

    computed = (backbone & variable) - {node.name for node in inputs}
    cuts, joints = [], []
    for output in (output for node in nodes if node.name in computed for output in node.outputs()):
        if readers := [reader for reader in output.get_target_inputs() if reader.get_node().name not in backbone]:
            cuts.append(output)
            joints.append(opset13.parameter(output.partial_shape, output.element_type))
            for reader in readers:
                reader.replace_source_output(joints[-1].output(0))
    return openvino.Model(cuts, inputs), openvino.Model(model.get_results(), inputs + joints)
