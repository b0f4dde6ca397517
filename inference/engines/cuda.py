"""The little of the CUDA driver that an engine needs: a device, a stream, and buffers on both sides of the bus."""

import ctypes
import math
import weakref
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
from cuda.bindings import driver
from cuda.pathfinder import DynamicLibNotFoundError

from boneage.inference.engines.protocol import EngineError, Tensor

_OLDEST_CUDA, _OLDEST_DRIVER = 13_000, 580
_REMEDIES = {
    "CUDA_ERROR_NO_DEVICE": "Check nvidia-smi and CUDA_VISIBLE_DEVICES, and that this user may open /dev/nvidia*.",
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": "The NVIDIA driver has changed since the machine started. Restart it.",
    "CUDA_ERROR_UNKNOWN": "Often the nvidia-uvm module is not loaded. As root, run: nvidia-modprobe -u -c 0",
}


def _call(function: str, *arguments: Any) -> Any:
    try:
        status, *results = getattr(driver, function)(*arguments)
    except RuntimeError as error:
        raise EngineError(
            f"The NVIDIA driver cannot be loaded. Install {_OLDEST_DRIVER} or later. ({error})"
        ) from error
    if status != driver.CUresult.CUDA_SUCCESS:
        raise EngineError(f"The GPU failed in {function}: {status.name}. {_REMEDIES.get(status.name, '')}".strip())
    return results[0] if results else None


def is_present() -> bool:
    """Whether the machine has a GPU for us. One that is there but broken counts, so that its error is seen."""
    try:
        (status,) = driver.cuInit(0)
    except RuntimeError as error:
        return not isinstance(error, DynamicLibNotFoundError)  # a driver too old for the bindings fails otherwise
    return status not in (driver.CUresult.CUDA_ERROR_NO_DEVICE, driver.CUresult.CUDA_ERROR_STUB_LIBRARY)


@dataclass(frozen=True)
class Card:
    name: str
    capability: str
    """Its compute capability, such as SM75."""
    cuda_version: str
    """The newest that its driver runs."""

    def __str__(self) -> str:
        return f"{self.name} ({self.capability})"


def find_card() -> Card:
    """The first visible device. Raises `EngineError` if it, or its driver, cannot be used."""
    version = _call("cuDriverGetVersion")
    cuda_version = f"{version // 1000}.{version % 1000 // 10}"
    if version < _OLDEST_CUDA:
        raise EngineError(
            f"The NVIDIA driver is too old: it runs CUDA {cuda_version}, and TensorRT needs {_OLDEST_CUDA // 1000}. "
            f"Install driver {_OLDEST_DRIVER} or later, or use the openvino engine."
        )
    _call("cuInit", 0)
    device = _call("cuDeviceGet", 0)
    attribute = driver.CUdevice_attribute
    major = _call("cuDeviceGetAttribute", attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)
    minor = _call("cuDeviceGetAttribute", attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)
    name = _call("cuDeviceGetName", 256, device).partition(b"\0")[0].decode()
    return Card(name, f"SM{major}{minor}", cuda_version)


@dataclass(frozen=True)
class Buffer:
    host: Tensor
    """Pinned, so that copies run on the stream. The memory lives as long as its `Gpu`."""
    address: int


class Gpu:
    """The first visible device, with one stream. `CUDA_VISIBLE_DEVICES` gives each worker its own."""

    def __init__(self) -> None:
        self._held = ExitStack()
        # At exit the driver may be gone already, and it frees everything itself.
        weakref.finalize(self, self._held.close).atexit = False
        self.card = find_card()
        device = _call("cuDeviceGet", 0)
        self._context = _call("cuDevicePrimaryCtxRetain", device)
        self._held.callback(driver.cuDevicePrimaryCtxRelease, device)
        self.activate()
        self._stream = _call("cuStreamCreate", driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
        self._held.callback(driver.cuStreamDestroy, self._stream)
        self.stream_handle = int(self._stream)

    def activate(self) -> None:
        """A context is current for each thread apart, so this comes before any other call."""
        _call("cuCtxSetCurrent", self._context)

    def allocate(self, shape: tuple[int, ...]) -> Buffer:
        count = math.prod(shape)
        pinned = _call("cuMemAllocHost", count * 4)
        self._held.callback(driver.cuMemFreeHost, pinned)
        address = _call("cuMemAlloc", count * 4)
        self._held.callback(driver.cuMemFree, address)
        host = np.ctypeslib.as_array((ctypes.c_float * count).from_address(int(pinned))).reshape(shape)
        return Buffer(host, int(address))

    def upload(self, buffer: Buffer, items: int) -> None:
        _call("cuMemcpyHtoDAsync", buffer.address, buffer.host.ctypes.data, buffer.host[:items].nbytes, self._stream)

    def download(self, buffer: Buffer, items: int) -> None:
        _call("cuMemcpyDtoHAsync", buffer.host.ctypes.data, buffer.address, buffer.host[:items].nbytes, self._stream)

    def wait(self) -> None:
        _call("cuStreamSynchronize", self._stream)
