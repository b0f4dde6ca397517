"""An ONNX graph to a serialised TensorRT engine, with either of NVIDIA's two packages."""

import functools
import importlib
import importlib.util
import logging
from pathlib import Path
from typing import Any

from boneage.inference.engines.protocol import EngineError

log = logging.getLogger(__name__)

MAX_BATCH = 8
RECIPE = f"fp16, batch {MAX_BATCH}, revision 1"
"""Part of the cache key. It changes whenever the same graph would be built differently."""

# The last is TensorRT for RTX where its wheels are installed without the metapackage.
_MODULES = ("tensorrt", "tensorrt_rtx", "tensorrt_rtx_bindings")
_INSTALL = "In the source folder: pip install '.[tensorrt]', or '.[tensorrt-rtx]' for an RTX card"


def installed_module() -> str | None:
    return next((name for name in _MODULES if importlib.util.find_spec(name)), None)


def load_library() -> Any:
    name = installed_module()
    if name is None:
        raise EngineError(f"TensorRT is not installed. {_INSTALL}.")
    try:
        for needed in ("onnx", "cuda.bindings.driver"):
            if importlib.util.find_spec(needed) is None:
                raise ModuleNotFoundError(needed)
        return importlib.import_module(name)
    except ImportError as error:
        raise EngineError(f"TensorRT cannot be loaded ({error}). {_INSTALL}.") from error


@functools.cache
def logger(trt: Any) -> Any:
    """TensorRT keeps the first logger that it is given for the life of the process."""

    class Logger(trt.ILogger):
        last_error = "it gave no reason"

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.ERROR):
                self.last_error = message
            if int(severity) <= int(trt.ILogger.Severity.WARNING):
                log.warning("TensorRT: %s", message)

    return Logger()


def failure(trt: Any, what: str) -> EngineError:
    """TensorRT's calls return None or False, and tell the logger why."""
    return EngineError(f"TensorRT cannot {what}: {logger(trt).last_error}")


def build_plan(trt: Any, graph: Path, *, for_this_gpu: bool = True) -> bytes:
    """TensorRT for RTX can also build with no GPU, for all the cards that it supports."""
    import onnx
    from google.protobuf.message import DecodeError

    from boneage.inference.engines.half_precision import to_half_precision

    try:
        model = to_half_precision(onnx.load(graph))
    except (DecodeError, onnx.shape_inference.InferenceError) as error:
        raise EngineError(f"{graph.name} is not an ONNX graph: {error}") from error
    builder = trt.Builder(logger(trt))
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger(trt))
    if not parser.parse(model.SerializeToString()):
        errors = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise EngineError(f"TensorRT cannot parse {graph.name}: {errors}")
    profile = builder.create_optimization_profile()
    for index in range(network.num_inputs):
        tensor = network.get_input(index)
        item = tuple(tensor.shape)[1:]
        # Tuned for one image, which is what somebody is waiting for.
        profile.set_shape(tensor.name, (1, *item), (1, *item), (MAX_BATCH, *item))
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    # TF32 keeps no more digits than FP16, and is on by default for the layers that were left in FP32.
    config.clear_flag(trt.BuilderFlag.TF32)
    if for_this_gpu and hasattr(trt, "ComputeCapability"):
        config.num_compute_capabilities = 1
        config.set_compute_capability(trt.ComputeCapability.CURRENT, 0)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise failure(trt, f"build {graph.name}")
    return bytes(plan)
