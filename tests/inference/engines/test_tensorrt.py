"""The GPU engine's life: cards, drivers, caches and faults, on a simulated GPU."""

import gc

import pytest

from boneage.inference import Assessor
from boneage.inference.engines import (
    BUNDLE_CACHE,
    EngineError,
    check_gpu,
    copy_exported_engines,
    open_engine,
    tensorrt_library,
)
from boneage.inference.engines.ahead_of_time import build_for
from tests.inference.engines.graphs import batch, expected_months, write_graph


def test_the_shipped_bundle_passes_its_probe_on_the_gpu(real_gpu, tmp_path):
    assert Assessor(engine="tensorrt", cache_dir=tmp_path).engine_name == "tensorrt"


def test_buffers_are_allocated_once_and_freed_with_the_engine(simulated_gpu, graph, tmp_path):
    engine = open_engine(graph, "tensorrt", cache_dir=tmp_path)
    for size in (1, 20, 8):
        engine.run(batch(size))
    assert simulated_gpu.driver.allocations == 2 * 5
    del engine
    gc.collect()
    assert not simulated_gpu.driver.memory


@pytest.mark.parametrize(("size", "runs"), [(1, [1]), (2, [1, 1]), (3, [8]), (8, [8]), (17, [8, 8, 1])])
def test_a_lone_image_runs_alone_and_a_queue_in_full_batches(simulated_gpu, graph, tmp_path, size, runs):
    engine = open_engine(graph, "tensorrt", cache_dir=tmp_path)
    simulated_gpu.driver.runs.clear()
    engine.run(batch(size))
    assert simulated_gpu.driver.runs == runs


def test_only_what_a_change_of_card_driver_or_library_outdates_is_compiled_again(simulated_gpu, graph, tmp_path):
    gpu = simulated_gpu.driver

    def plans_and_kernels_compiled():
        simulated_gpu.builds.clear()
        gpu.compilations = 0
        engine = open_engine(graph, "tensorrt", cache_dir=tmp_path)
        for size in range(1, 10):
            engine.run(batch(size))
        return len(simulated_gpu.builds), gpu.compilations

    assert [plans_and_kernels_compiled(), plans_and_kernels_compiled()] == [(1, 2), (0, 0)]
    gpu.name, gpu.capability = b"Another", (8, 9)
    assert plans_and_kernels_compiled() == (0, 2)
    gpu.version = 13020
    assert plans_and_kernels_compiled() == (0, 2)
    gpu.rejects_kernels = True
    assert plans_and_kernels_compiled() == (0, 2)
    gpu.rejects_kernels, gpu.capability = False, (7, 5)
    assert plans_and_kernels_compiled() == (1, 2)
    simulated_gpu.library.__version__ = "99"
    assert [plans_and_kernels_compiled(), plans_and_kernels_compiled()] == [(1, 2), (0, 0)]


@pytest.mark.parametrize(("typed", "capability"), [("SM75", (7, 5)), ("sm_86", (8, 6)), ("12.0", (12, 0))])
def test_a_worker_uses_what_was_built_for_its_card_with_no_gpu(simulated_gpu, graph, tmp_path, typed, capability):
    simulated_gpu.driver.failing = "cuInit"
    build_for(typed, [graph], graph.parent / BUNDLE_CACHE)
    simulated_gpu.driver.failing, simulated_gpu.driver.capability = None, capability
    simulated_gpu.builds.clear()
    copy_exported_engines(graph.parent, tmp_path / "node")
    for path, cache in ((graph, "own"), (write_graph(tmp_path / "copy" / graph.name), "node")):
        months = open_engine(path, "auto", cache_dir=tmp_path / cache).run(batch(3))["months"]
        assert months == pytest.approx(expected_months(batch(3)), abs=0.1)
    assert not simulated_gpu.builds


@pytest.mark.parametrize(
    ("typed", "complaint"), [("T4", "no compute capability"), ("SM90", "does not serve SM90"), ("SM70", "too old")]
)
def test_no_engine_is_built_for_a_card_that_cannot_run_it(rtx_without_gpu, graph, tmp_path, typed, complaint):
    with pytest.raises(EngineError, match=complaint):
        build_for(typed, [graph], tmp_path / "engines")
    assert not (tmp_path / "engines").exists()


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"version": 12040}, r"driver is too old: it runs CUDA 12\.4.* 580 or later"),
        ({"capability": (9, 0)}, r"for RTX .* does not serve Simulated \(SM90\).*'\.\[tensorrt\]'"),
        ({"capability": (6, 1)}, r"Simulated \(SM61\) is too old"),
        ({"failing": "cuInit"}, "failed in cuInit"),
    ],
)
def test_an_unusable_gpu_is_named_and_auto_never_falls_back(simulated_gpu, graph, tmp_path, change, complaint):
    assert check_gpu("auto").startswith("Simulated (SM86), with a driver for CUDA 13.0, and TensorRT for RTX")
    vars(simulated_gpu.driver).update(change)
    with pytest.raises(EngineError, match=complaint):
        check_gpu("auto")
    with pytest.raises(EngineError, match=complaint):
        open_engine(graph, "auto", cache_dir=tmp_path)
    assert check_gpu("openvino") == "not used: the engine is openvino"


def test_the_full_tensorrt_serves_an_h100_and_takes_no_runtime_cache(simulated_gpu, graph, tmp_path):
    del simulated_gpu.library.ComputeCapability
    simulated_gpu.driver.capability = (9, 0)
    engine = open_engine(graph, "auto", cache_dir=tmp_path / "cache")
    assert engine.run(batch(3))["months"] == pytest.approx(expected_months(batch(3)), abs=0.1)
    assert [path.suffix for path in (tmp_path / "cache").iterdir()] == [".tensorrt"]
    with pytest.raises(EngineError, match="builds only on the card itself"):
        build_for("SM90", [graph], tmp_path)


def test_a_gpu_fault_is_an_engine_error(simulated_gpu, graph, tmp_path):
    engine = open_engine(graph, "auto", cache_dir=tmp_path)
    simulated_gpu.driver.failing = "cuStreamSynchronize"
    with pytest.raises(EngineError, match="ECC_UNCORRECTABLE"):
        engine.run(batch(1))


def test_without_a_gpu_auto_takes_the_cpu_and_tensorrt_is_an_error(rtx_without_gpu, graph, tmp_path):
    assert open_engine(graph, "auto", cache_dir=tmp_path).name == "openvino"
    assert check_gpu("auto") == "not used: none was found"
    with pytest.raises(EngineError, match=r"NVIDIA driver|NO_DEVICE"):
        open_engine(graph, "tensorrt", cache_dir=tmp_path)


def test_without_the_package_the_error_says_what_to_install(graph, monkeypatch):
    monkeypatch.setattr(tensorrt_library, "installed_module", lambda: None)
    with pytest.raises(EngineError, match=r"pip install '\.\[tensorrt-rtx\]'"):
        open_engine(graph, "tensorrt")
