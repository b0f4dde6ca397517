import gc

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from boneage.inference import Assessor
from boneage.inference.bundle import CASCADE_GRAPH, DETECTOR_GRAPH, SHIPPED
from boneage.inference.engines import EngineError, open_engine, tensorrt_plan
from boneage.inference.engines.half_precision import to_half_precision
from tests.inference.engines.graphs import batch


@pytest.mark.parametrize("name", [DETECTOR_GRAPH, CASCADE_GRAPH])
def test_the_shipped_networks_build_without_a_gpu(rtx_without_gpu, name):
    plan = tensorrt_plan.build_plan(rtx_without_gpu, SHIPPED / name, for_this_gpu=False)
    weights = sum(np.prod(weight.dims) for weight in onnx.load(SHIPPED / name).graph.initializer)
    assert len(plan) > weights


def test_the_shipped_bundle_passes_its_probe_on_the_gpu(real_gpu, tmp_path):
    assert Assessor(engine="tensorrt", cache_dir=tmp_path).engine_name == "tensorrt"


@pytest.mark.parametrize("name", [DETECTOR_GRAPH, CASCADE_GRAPH])
def test_convolutions_are_fp16_and_all_that_follows_them_fp32(name):
    halved = to_half_precision(onnx.load(SHIPPED / name))
    graph = onnx.shape_inference.infer_shapes(halved, check_type=True, strict_mode=True).graph
    types = {value.name: value.type.tensor_type.elem_type for value in (*graph.value_info, *graph.input, *graph.output)}
    exact = {"features"}
    for node in graph.node:
        if node.op_type == "Softmax" or exact.intersection(node.input):
            exact.update(node.output)
    assert {types[value.name] for value in (*graph.input, *graph.output)} == {TensorProto.FLOAT}
    assert TensorProto.FLOAT16 not in {types.get(tensor) for tensor in exact}
    convolutions = [node.output[0] for node in graph.node if node.op_type == "Conv" and node.output[0] not in exact]
    assert len(convolutions) > 20
    assert {types[tensor] for tensor in convolutions} == {TensorProto.FLOAT16}


def test_buffers_are_allocated_once_and_freed_with_the_engine(simulated_gpu, graph, tmp_path):
    engine = open_engine(graph, "tensorrt", cache_dir=tmp_path)
    for size in (1, 20, 8):
        engine.run(batch(size))
    assert simulated_gpu.driver.allocations == 2 * 5
    del engine
    gc.collect()
    assert not simulated_gpu.driver.memory


def test_another_gpu_or_version_rebuilds_the_engine(simulated_gpu, graph, tmp_path):
    def builds_after_opening():
        open_engine(graph, "tensorrt", cache_dir=tmp_path)
        return len(simulated_gpu.builds)

    assert [builds_after_opening(), builds_after_opening()] == [1, 1]
    simulated_gpu.driver.name = b"Another"
    assert builds_after_opening() == 2
    simulated_gpu.library.__version__ = "99"
    assert builds_after_opening() == 3


def test_a_gpu_fault_is_an_engine_error(simulated_gpu, graph, tmp_path):
    engine = open_engine(graph, "auto", cache_dir=tmp_path)
    simulated_gpu.driver.failing = "cuStreamSynchronize"
    with pytest.raises(EngineError, match="ECC_UNCORRECTABLE"):
        engine.run(batch(1))


def test_auto_never_falls_back_from_a_broken_gpu(simulated_gpu, graph, tmp_path):
    simulated_gpu.driver.failing = "cuInit"
    with pytest.raises(EngineError, match="cuInit"):
        open_engine(graph, "auto", cache_dir=tmp_path)


def test_without_a_gpu_auto_takes_the_cpu_and_tensorrt_is_an_error(rtx_without_gpu, graph, tmp_path):
    assert open_engine(graph, "auto", cache_dir=tmp_path).name == "openvino"
    with pytest.raises(EngineError, match=r"NVIDIA driver|NO_DEVICE"):
        open_engine(graph, "tensorrt", cache_dir=tmp_path)


def test_without_the_package_the_error_says_what_to_install(graph, monkeypatch):
    monkeypatch.setattr(tensorrt_plan, "installed_module", lambda: None)
    with pytest.raises(EngineError, match=r"pip install '\.\[tensorrt\]'"):
        open_engine(graph, "tensorrt")
