"""The GPU engine."""

import platform
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from boneage.inference.engines.cache import EngineCache
from boneage.inference.engines.cuda import Buffer, Gpu
from boneage.inference.engines.protocol import Tensor, batch_size
from boneage.inference.engines.tensorrt_plan import MAX_BATCH, RECIPE, build_plan, failure, logger


class TensorRtEngine:
    name = "tensorrt"
    precision = "FP16"

    def __init__(self, trt: Any, graph: Path, cache_dir: Path | None) -> None:
        self._trt = trt
        # The device comes first: TensorRT can crash where it finds no driver.
        self._gpu = Gpu()
        self.description = f"TensorRT in FP16 on {self._gpu.description}"
        self._runtime = trt.Runtime(logger(trt))
        identity = (trt.__name__, trt.__version__, self._gpu.description, platform.system(), platform.machine(), RECIPE)
        cache = EngineCache(graph, cache_dir, self.name, *identity)
        self._engine: Any = cache.load(self._deserialise)
        if self._engine is None:
            plan = build_plan(trt, graph)
            self._engine = self._deserialise(plan)
            cache.store(plan)
        self._context = self._engine.create_execution_context()
        if self._context is None:
            raise failure(trt, "make an execution context")
        self._inputs: dict[str, Buffer] = {}
        self._outputs: dict[str, Buffer] = {}
        self._allocate()
        self.item_shapes = {name: buffer.host.shape[1:] for name, buffer in self._inputs.items()}
        self._turn = threading.Lock()

    def __del__(self) -> None:
        # Each of these must go before the one that made it, and all of them before the GPU's context.
        for name in ("_context", "_engine", "_runtime"):
            self.__dict__.pop(name, None)

    def _deserialise(self, plan: bytes) -> Any:
        engine = self._runtime.deserialize_cuda_engine(plan)
        if engine is None:
            raise failure(self._trt, f"load an engine on the {self._gpu.description}")
        return engine

    def _allocate(self) -> None:
        """Buffers for the largest batch, whose first part serves any smaller one."""
        names = [self._engine.get_tensor_name(index) for index in range(self._engine.num_io_tensors)]
        inputs = [name for name in names if self._engine.get_tensor_mode(name) == self._trt.TensorIOMode.INPUT]
        for name in inputs:
            self._set_shape(name, (MAX_BATCH, *tuple(self._engine.get_tensor_shape(name))[1:]))
        for name in names:
            buffer = self._gpu.allocate(tuple(self._context.get_tensor_shape(name)))
            (self._inputs if name in inputs else self._outputs)[name] = buffer
            if not self._context.set_tensor_address(name, buffer.address):
                raise failure(self._trt, f"bind {name}")

    def _set_shape(self, name: str, shape: tuple[int, ...]) -> None:
        if not self._context.set_input_shape(name, shape):
            raise failure(self._trt, f"give {name} the shape {shape}")

    def run(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        size = batch_size(inputs, self.item_shapes)
        outputs = {name: np.empty((size, *held.host.shape[1:]), np.float32) for name, held in self._outputs.items()}
        with self._turn:
            self._gpu.activate()
            for start in range(0, size, MAX_BATCH):
                items = min(MAX_BATCH, size - start)
                for name, buffer in self._inputs.items():
                    buffer.host[:items] = inputs[name][start : start + items]
                    self._set_shape(name, (items, *self.item_shapes[name]))
                    self._gpu.upload(buffer, items)
                if not self._context.execute_async_v3(self._gpu.stream_handle):
                    raise failure(self._trt, "run its engine")
                for buffer in self._outputs.values():
                    self._gpu.download(buffer, items)
                self._gpu.wait()
                for name, buffer in self._outputs.items():
                    outputs[name][start : start + items] = buffer.host[:items]
        return outputs
