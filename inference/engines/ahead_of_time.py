"""Builds TensorRT engines for a named kind of card, on a machine that need have no GPU."""

import re
from collections.abc import Iterable
from pathlib import Path

from boneage.inference.engines import tensorrt_library
from boneage.inference.engines.protocol import EngineError
from boneage.inference.engines.tensorrt_library import is_rtx, library_name, targets_for


def build_for(gpu: str, graphs: Iterable[Path], folder: Path) -> str:
    """Put the graphs' engines in `folder`, and say what can use them. `gpu` is a compute capability: SM75 or 7.5."""
    digits = re.fullmatch(r"(?:sm[ _]?)?(\d\d?)\.?(\d)", gpu.strip(), re.IGNORECASE)
    if not digits:
        raise EngineError(
            f"{gpu!r} is no compute capability. Give one such as SM75, which is a T4's. On the machine with the "
            "card, this prints it: nvidia-smi --query-gpu=compute_cap --format=csv"
        )
    trt = tensorrt_library.load_library()
    if not is_rtx(trt):
        raise EngineError(
            f"{library_name(trt)} builds only on the card itself. Leave --gpu out and export there, or use the "
            "tensorrt-rtx extra in its place, here and on the workers."
        )
    from boneage.inference.engines.tensorrt_plan import build_plan, plan_cache

    capability = f"SM{digits[1]}{digits[2]}"
    targets = targets_for(trt, capability, capability)
    for graph in graphs:
        plan_cache(trt, graph, folder, targets).write(build_plan(trt, graph, targets))
    return f"{library_name(trt)} on {', '.join(targets)}"
