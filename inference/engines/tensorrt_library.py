"""Loads whichever of NVIDIA's two TensorRT packages is installed, and knows the cards that it serves."""

import functools
import importlib
import importlib.util
import logging
from typing import Any

from boneage.inference.engines.protocol import EngineError

log = logging.getLogger(__name__)

TURING = "SM75"
"""The oldest cards that either package serves."""

# The last is TensorRT for RTX where its wheels are installed without the metapackage.
_MODULES = ("tensorrt", "tensorrt_rtx", "tensorrt_rtx_bindings")
_INSTALL = "In the source folder: pip install '.[tensorrt-rtx]', or '.[tensorrt]' for a card that it lacks"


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


def is_rtx(trt: Any) -> bool:
    """TensorRT for RTX builds with no GPU, and compiles its kernels when an engine is loaded."""
    return hasattr(trt, "ComputeCapability")


def library_name(trt: Any) -> str:
    return f"TensorRT{' for RTX' if is_rtx(trt) else ''} {trt.__version__}"


def targets_for(trt: Any, capability: str, card: str) -> tuple[str, ...]:
    """What an engine for this card is built for. `capability` is its compute capability, such as SM75.

    TensorRT ties an engine to one model of card. TensorRT for RTX needs one for Turing, and one for all later cards.
    """
    if int(capability.removeprefix("SM")) < int(TURING.removeprefix("SM")):
        raise EngineError(
            f"{card} is too old for {library_name(trt)}, which needs {TURING} or later. Use the openvino engine."
        )
    if not is_rtx(trt):
        return (card,)
    served = [name for name in trt.ComputeCapability.__members__ if name.startswith("SM")]
    if capability not in served:
        raise EngineError(
            f"{library_name(trt)} does not serve {card}, only {', '.join(served)}. Use the openvino engine, or "
            "install the full TensorRT. In the source folder: pip install '.[tensorrt]'."
        )
    return (TURING,) if capability == TURING else tuple(name for name in served if name != TURING)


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


def require(trt: Any, result: Any, what: str) -> Any:
    """The result of a TensorRT call. One that fails returns None or False, and tells the logger why."""
    if result is None or result is False:
        raise EngineError(f"TensorRT cannot {what}: {logger(trt).last_error}")
    return result
