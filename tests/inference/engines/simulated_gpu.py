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
from cuda.bindings import driver
from onnx.reference import ReferenceEvaluator

from boneage.inference.engines import cuda, tensorrt, tensorrt_library, tensorrt_plan

_STREAM = 7
_PYTHON_TYPES = {"str": str, "tuple": tuple, "SupportsInt": int, "Buffer": bytes}
_BUILD = tensorrt_plan.build_plan


class Driver:
    def __init__(self):
        self.name, self.failing, self.allocations = b"Simulated", None, 0
        self.capability, self.version = (8, 6), 13000
        self.memory, self.pending = {}, []
        self.runs, self.compilations, self.rejects_kernels = [], 0, False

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
        elif name == "cuDeviceGetAttribute":
            return self.capability[arguments[0].name.endswith("MINOR")]
        elif name == "cuStreamSynchronize":
            while self.pending:
                self.pending.pop(0)()
        return {
            "cuDeviceGet": driver.CUdevice(0),
            "cuDeviceGetName": self.name + b"\0  ",
            "cuDriverGetVersion": self.version,
            "cuDevicePrimaryCtxRetain": driver.CUcontext(1),
            "cuStreamCreate": driver.CUstream(_STREAM),
        }.get(name)

    def view(self, address, shape):
        return np.frombuffer(self.memory[address], np.float32, int(np.prod(shape))).reshape(shape)


class Checked:
    """Passes on only what the real class has, with arguments that one of its documented overloads takes."""

    def __init__(self, real_class, stand_in):
        vars(self).update(_real_class=real_class, _stand_in=stand_in)

    def __setattr__(self, name, value):
        assert getattr(self._real_class, name).fset
        setattr(self._stand_in, name, value)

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
    parameters = re.findall(r", \w+: (?:\w+[.:]+)*(\w+)( =)?", overload)
    required = sum(not default for _, default in parameters)
    return required <= len(arguments) <= len(parameters) and all(
        argument._real_class.__name__ == kind
        if isinstance(argument, Checked)
        else isinstance(argument, _PYTHON_TYPES.get(kind, ()))
        for argument, (kind, _) in zip(arguments, parameters, strict=False)
    )


class _Kernels:
    """Plays the runtime configuration and its cache, which holds the batch sizes that have been compiled."""

    def __init__(self, trt, gpu):
        self._trt, self._gpu, self.sizes, self.in_use = trt, gpu, set(), False

    def create_runtime_cache(self):
        return Checked(self._trt.IRuntimeCache, self)

    def set_runtime_cache(self, _):
        self.in_use = True
        return True

    def serialize(self):
        return self._gpu.name + bytes(sorted(self.sizes))

    def deserialize(self, stored):
        fits = stored.startswith(self._gpu.name) and not self._gpu.rejects_kernels
        self.sizes |= set(stored.removeprefix(self._gpu.name) if fits else ())
        return fits


class _Engine:
    def __init__(self, trt, gpu, model):
        self.trt, self.gpu, self.evaluator = trt, gpu, ReferenceEvaluator(model)
        self.inputs = [value.name for value in model.graph.input]
        self.items = {
            value.name: tuple(side.dim_value for side in value.type.tensor_type.shape.dim[1:])
            for value in (*model.graph.input, *model.graph.output)
        }
        self.num_io_tensors = len(self.items)

    def create_runtime_config(self):
        return Checked(self.trt.IRuntimeConfig, _Kernels(self.trt, self.gpu))

    def create_execution_context(self, config=None):
        kernels = config._stand_in if config and config._stand_in.in_use else _Kernels(self.trt, self.gpu)
        return Checked(self.trt.IExecutionContext, _Context(self, kernels))

    def get_tensor_name(self, index):
        return list(self.items)[index]

    def get_tensor_mode(self, name):
        return self.trt.TensorIOMode.INPUT if name in self.inputs else self.trt.TensorIOMode.OUTPUT

    def get_tensor_shape(self, name):
        return self.trt.Dims((-1, *self.items[name]))


class _Context:
    def __init__(self, engine, kernels):
        self._engine, self._kernels, self._shaped, self._addresses = engine, kernels, set(), {}
        self._size = tensorrt_plan.BATCH_SIZES[0]

    def set_optimization_profile_async(self, index, stream):
        self._size, self._shaped = tensorrt_plan.BATCH_SIZES[index], set()
        return stream == _STREAM

    def set_input_shape(self, name, shape):
        self._shaped.add(name)
        return shape == (self._size, *self._engine.items[name])

    def get_tensor_shape(self, name):
        known = self._shaped == set(self._engine.inputs)
        return self._engine.trt.Dims((self._size if known else -1, *self._engine.items[name]))

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return True

    def execute_async_v3(self, stream):
        engine, gpu = self._engine, self._engine.gpu
        views = {name: gpu.view(self._addresses[name], tuple(self.get_tensor_shape(name))) for name in engine.items}
        gpu.compilations += self._size not in self._kernels.sizes
        self._kernels.sizes.add(self._size)
        gpu.runs.append(self._size)

        def compute():
            outputs = engine.evaluator.run(None, {name: views[name] for name in engine.inputs})
            for name, output in zip(engine.evaluator.output_names, outputs, strict=True):
                views[name][:] = output

        gpu.pending.append(compute)
        return stream == _STREAM and self._shaped == set(engine.inputs)


def install(monkeypatch, trt, plans):
    """`plans` keeps each built engine with its targets and its graph, across tests."""
    gpu, builds = Driver(), []

    def build_plan(_, graph, targets):
        builds.append(graph)
        if not tensorrt_library.is_rtx(library):  # the full TensorRT builds for the card at hand
            return keep(graph, ("SM86",), ("SM{}{}".format(*gpu.capability),))
        return keep(graph, targets, targets)

    def keep(graph, targets, runs_on):
        if (key := (graph.read_bytes(), runs_on)) not in plans:
            model = tensorrt_plan.graph_to_build(graph, targets)
            plans[key] = SimpleNamespace(
                plan=_BUILD(trt, graph, targets) + repr(runs_on).encode(), targets=runs_on, model=model
            )
        return plans[key].plan

    def deserialise(plan):
        built = next((built for built in plans.values() if built.plan == plan), None)
        if built and "SM{}{}".format(*gpu.capability) in built.targets:
            return Checked(trt.ICudaEngine, _Engine(trt, gpu, built.model))
        return None

    runtime = Checked(trt.Runtime, SimpleNamespace(deserialize_cuda_engine=deserialise))
    library = type(trt)(trt.__name__)
    vars(library).update(vars(trt), Runtime=lambda _: runtime)
    monkeypatch.setattr(cuda, "driver", gpu)
    for module in (tensorrt, tensorrt_plan):
        monkeypatch.setattr(module, "build_plan", build_plan)
    monkeypatch.setattr(tensorrt, "logger", lambda _: None)
    monkeypatch.setattr(tensorrt_library, "load_library", lambda: library)
    return SimpleNamespace(driver=gpu, builds=builds, library=library)
