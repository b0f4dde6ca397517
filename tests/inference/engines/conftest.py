import pytest

from boneage.inference.engines import tensorrt_library
from tests.inference.engines.graphs import write_graph


@pytest.fixture
def graph(tmp_path):
    return write_graph(tmp_path / "bundle" / "small.onnx")


@pytest.fixture(scope="session")
def trt():
    if tensorrt_library.installed_module() is None:
        pytest.skip("neither the tensorrt nor the tensorrt-rtx extra is installed")
    return tensorrt_library.load_library()


@pytest.fixture(scope="session")
def has_gpu(trt):
    from boneage.inference.engines import cuda

    return cuda.is_present()


@pytest.fixture
def real_gpu(has_gpu):
    if not has_gpu:
        pytest.skip("running a TensorRT engine needs a GPU")


@pytest.fixture(scope="session")
def rtx_without_gpu(trt, has_gpu):
    if has_gpu or not tensorrt_library.is_rtx(trt):
        pytest.skip("this stands in for a GPU, and needs TensorRT for RTX on a machine that has none")
    return trt


@pytest.fixture(scope="session")
def plans():
    return {}


@pytest.fixture
def simulated_gpu(rtx_without_gpu, plans, monkeypatch):
    from tests.inference.engines import simulated_gpu

    return simulated_gpu.install(monkeypatch, rtx_without_gpu, plans)
