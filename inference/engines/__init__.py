"""The runtimes that execute a bundle's ONNX graphs, behind one protocol."""

from pathlib import Path
from typing import Literal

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
    if kind in ("auto", "openvino"):
        from boneage.inference.engines.openvino import OpenVinoEngine

        return OpenVinoEngine(graph, cache_dir, threads)
    raise EngineError(f"There is no engine named {kind!r}. Choose auto, openvino or tensorrt.")
