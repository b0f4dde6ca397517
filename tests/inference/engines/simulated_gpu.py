"""A stand-in for a GPU, so that the TensorRT engine's own code runs where there is none.

Engines are built by the real TensorRT for RTX, and every other call is first checked against the real bindings.
Work on the stream is put off until the stream is waited for, as on a device. No GPU kernel runs: the arithmetic is
ONNX's reference evaluator on the FP16 graph.
"""

import ctypes
import re
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import onnx
from cuda.bindings import driver
from onnx.reference import ReferenceEvaluator

from boneage.inference.engines import cuda, tensorrt, tensorrt_plan
from boneage.inference.engines.half_precision import to_half_precision

_STREAM = 7
_PYTHON_TYPES = {"str": str, "tuple": tuple, "SupportsInt": int, "Buffer": bytes}


class Driver:
    def __init__(self):
        self.name, self.failing, self.allocations = b"Simulated", None, 0
        self.memory, self.pending = {}, []

    def __getattr__(self, name):
        real = getattr(driver, name)
        if not name.startswith("cu"):
            return real

        def call(*arguments):
            with suppress(RuntimeError):
                real(*arguments)  # converts its arguments, and only then looks for the driver
            if name == self.failing:
                return (driver.CUresult.CUDA_ERROR_ECC_UNCORRECTABLE,)
            result = self._perform(name, *arguments)
            return (driver.CUresult.CUDA_SUCCESS,) + (() if result is None else (result,))

        return call

    def _perform(self, name, *arguments):
        if name in ("cuMemAlloc", "cuMemAllocHost"):
            block = ctypes.create_string_buffer(b"\xff" * arguments[0], arguments[0])
            self.memory[ctypes.addressof(block)] = block
            self.allocations += 1
            return (driver.CUdeviceptr if name == "cuMemAlloc" else int)(ctypes.addressof(block))
        if name in ("cuMemFree", "cuMemFreeHost"):
            del self.memory[int(arguments[0])]
        elif name in ("cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync"):
            target, source, size, stream = map(int, arguments)
            assert stream == _STREAM
            assert size <= min(len(self.memory[target]), len(self.memory[source]))
            self.pending.append(lambda: ctypes.memmove(target, source, size))
        elif name == "cuStreamSynchronize":
            while self.pending:
                self.pending.pop(0)()
        return {
            "cuDeviceGet": driver.CUdevice(0),
            "cuDeviceGetAttribute": 8,
            "cuDeviceGetName": self.name + b"\0  ",
            "cuDriverGetVersion": 13000,
            "cuDevicePrimaryCtxRetain": driver.CUcontext(1),
            "cuStreamCreate": driver.CUstream(_STREAM),
        }.get(name)

    def view(self, address, shape):
        return np.frombuffer(self.memory[address], np.float32, int(np.prod(shape))).reshape(shape)


class Checked:
    """Passes on only what the real class has, with arguments that one of its documented overloads takes."""

    def __init__(self, real_class, stand_in):
        self._real_class, self._stand_in = real_class, stand_in

    def __getattr__(self, name):
        real = getattr(self._real_class, name)
        if isinstance(real, property):
            return getattr(self._stand_in, name)

        def call(*arguments):
            overloads = re.findall(rf"{name}\(self: [\w.]+(.*)\) -> ", real.__doc__)
            assert any(_takes(overload, arguments) for overload in overloads), (name, arguments, overloads)
            return getattr(self._stand_in, name)(*arguments)

        return call


def _takes(overload, arguments):
    required = [kind for kind, default in re.findall(r", \w+: (?:\w+\.)*(\w+)( =)?", overload) if not default]
    return len(required) == len(arguments) and all(
        isinstance(argument, _PYTHON_TYPES.get(kind, ())) for argument, kind in zip(arguments, required, strict=True)
    )


class _Network:
    """Plays both the engine and its execution context."""

    def __init__(self, trt, gpu, model):
        self._trt, self._gpu, self._evaluator = trt, gpu, ReferenceEvaluator(model)
        self._inputs = [value.name for value in model.graph.input]
        self._items = {
            value.name: tuple(side.dim_value for side in value.type.tensor_type.shape.dim[1:])
            for value in (*model.graph.input, *model.graph.output)
        }
        self._batch, self._addresses, self.num_io_tensors = {}, {}, len(self._items)

    def create_execution_context(self):
        return Checked(self._trt.IExecutionContext, self)

    def get_tensor_name(self, index):
        return list(self._items)[index]

    def get_tensor_mode(self, name):
        return self._trt.TensorIOMode.INPUT if name in self._inputs else self._trt.TensorIOMode.OUTPUT

    def get_tensor_shape(self, name):
        return self._trt.Dims(
            (self._batch.get(name if name in self._inputs else self._inputs[0], -1), *self._items[name])
        )

    def set_input_shape(self, name, shape):
        self._batch[name] = shape[0]
        return 1 <= shape[0] <= tensorrt_plan.MAX_BATCH and shape[1:] == self._items[name]

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return True

    def execute_async_v3(self, stream):
        views = {
            name: self._gpu.view(self._addresses[name], tuple(self.get_tensor_shape(name))) for name in self._items
        }

        def compute():
            outputs = self._evaluator.run(None, {name: views[name] for name in self._inputs})
            for name, output in zip(self._evaluator.output_names, outputs, strict=True):
                views[name][:] = output

        self._gpu.pending.append(compute)
        return stream == _STREAM and len(set(self._batch.values())) == 1


def install(monkeypatch, trt, plans):
    """`plans` keeps the built engines by graph, across tests."""
    gpu, builds = Driver(), []

    def build_plan(_, graph):
        builds.append(graph)
        if graph.read_bytes() not in plans:
            plans[graph.read_bytes()] = tensorrt_plan.build_plan(trt, graph, for_this_gpu=False)
        return plans[graph.read_bytes()]

    def deserialise(plan):
        graph = next((graph for graph, built in plans.items() if built == plan), None)
        return graph and Checked(trt.ICudaEngine, _Network(trt, gpu, to_half_precision(onnx.load_from_string(graph))))

    runtime = Checked(trt.Runtime, SimpleNamespace(deserialize_cuda_engine=deserialise))
    monkeypatch.setattr(cuda, "driver", gpu)
    monkeypatch.setattr(tensorrt, "build_plan", build_plan)
    monkeypatch.setattr(tensorrt, "logger", lambda _: None)
    monkeypatch.setattr(tensorrt_plan, "load_library", lambda: library)
    library = type(trt)(trt.__name__)
    vars(library).update(vars(trt), Runtime=lambda _: runtime)
    return SimpleNamespace(driver=gpu, builds=builds, library=library)
