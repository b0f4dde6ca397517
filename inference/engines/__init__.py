"""The runtimes that execute a bundle's ONNX graphs, behind one protocol."""

from pathlib import Path
from typing import Literal

from boneage.inference.engines import tensorrt_library
from boneage.inference.engines.cache import BUNDLE_CACHE, copy_exported_engines
from boneage.inference.engines.protocol import CompiledEngine, Engine, EngineError, Tensor

__all__ = [
    "BUNDLE_CACHE",
    "CompiledEngine",
    "Engine",
    "EngineError",
    "EngineKind",
    "Tensor",
    "check_gpu",
    "copy_exported_engines",
    "open_engine",
]

EngineKind = Literal["auto", "openvino", "openvino-fp32", "tensorrt"]


def open_engine(
    graph: Path,
    kind: EngineKind = "auto",
    *,
    cache_dir: Path | None = None,
    threads: int | None = None,
    allow_bf16: bool = False,
) -> CompiledEngine:
    """Compile a graph, or load it from `cache_dir` (by default, the user's cache folder).

    `threads` limits the CPU engine, which otherwise takes every core. With `allow_bf16`, "openvino" runs its
    convolutions in bfloat16 on a CPU that has it.
    """
    if not graph.is_file():
        raise EngineError(f"There is no graph at {graph}.")
    if kind == "auto":
        kind = "tensorrt" if _has_tensorrt_and_gpu() else "openvino"
    if kind in ("openvino", "openvino-fp32"):
        from boneage.inference.engines.openvino import OpenVinoEngine

        return OpenVinoEngine(graph, cache_dir, threads, allow_bf16 and kind == "openvino")
    if kind == "tensorrt":
        library = tensorrt_library.load_library()
        from boneage.inference.engines.tensorrt import TensorRtEngine

        return TensorRtEngine(library, graph, cache_dir)
    raise EngineError(f"There is no engine named {kind!r}. Choose auto, openvino, openvino-fp32 or tensorrt.")


def check_gpu(kind: EngineKind) -> str:
    """Say which GPU this kind of engine would use, or raise an `EngineError` that says what to mend."""
    if kind not in ("auto", "tensorrt"):
        return f"not used: the engine is {kind}"
    if kind == "auto" and not _has_tensorrt_and_gpu():
        return f"not used: {'none was found' if tensorrt_library.installed_module() else 'TensorRT is not installed'}"
    trt = tensorrt_library.load_library()
    from boneage.inference.engines.cuda import find_card

    card = find_card()
    tensorrt_library.targets_for(trt, card.capability, str(card))
    return f"{card}, with a driver for CUDA {card.cuda_version}, and {tensorrt_library.library_name(trt)}"


def _has_tensorrt_and_gpu() -> bool:
    """Once both are there, any fault is an error, and never a quiet return to the CPU."""
    if tensorrt_library.installed_module() is None:
        return False
    try:
        from boneage.inference.engines import cuda
    except ImportError:
        return False  # TensorRT came with something else than our extra, so nobody has asked for it
    return cuda.is_present()
