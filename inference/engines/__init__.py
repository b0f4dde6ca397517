"""The runtimes that execute a bundle's ONNX graphs, behind one protocol."""

from pathlib import Path
from typing import Literal

from boneage.inference.engines import tensorrt_plan
from boneage.inference.engines.cache import BUNDLE_CACHE
from boneage.inference.engines.protocol import Engine, EngineError, Tensor

__all__ = ["BUNDLE_CACHE", "Engine", "EngineError", "EngineKind", "Tensor", "open_engine"]

EngineKind = Literal["auto", "openvino", "tensorrt"]


def open_engine(
    graph: Path, kind: EngineKind = "auto", *, cache_dir: Path | None = None, threads: int | None = None
) -> Engine:
    """Compile a graph, or load it from `cache_dir` (by default, the user's cache folder).

    `threads` limits the CPU engine, which otherwise takes every core.
    """
    if not graph.is_file():
        raise EngineError(f"There is no graph at {graph}.")
    if kind == "auto":
        kind = "tensorrt" if _has_tensorrt_and_gpu() else "openvino"
    if kind == "openvino":
        from boneage.inference.engines.openvino import OpenVinoEngine

        return OpenVinoEngine(graph, cache_dir, threads)
    if kind == "tensorrt":
        library = tensorrt_plan.load_library()
        from boneage.inference.engines.tensorrt import TensorRtEngine

        return TensorRtEngine(library, graph, cache_dir)
    raise EngineError(f"There is no engine named {kind!r}. Choose auto, openvino or tensorrt.")


def _has_tensorrt_and_gpu() -> bool:
    """Once both are there, any fault is an error, and never a quiet return to the CPU."""
    if tensorrt_plan.installed_module() is None:
        return False
    try:
        from boneage.inference.engines import cuda
    except ImportError:
        return False  # TensorRT came with something else than our extra, so nobody has asked for it
    return cuda.is_present()
