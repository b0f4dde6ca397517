"""The CPU engine."""

import io
import json
import os
import platform
import threading
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from boneage.inference.engines.cache import EngineCache
from boneage.inference.engines.protocol import EngineError, Tensor, batch_size

# Without this, importing OpenVINO reports to Google Analytics.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import openvino

_Names = dict[str, list[str]]
_CACHE_FORMAT = "names, then the model"
_MOST_STREAMS = 4
_ITEMS_BEFORE_STREAMS = 32
"""Loading the streams takes as long as they save on about this many items."""


class _Lane:
    """One item at a time, through buffers that stay in place."""

    def __init__(self, compiled: openvino.CompiledModel, names: _Names) -> None:
        self.request = request = compiled.create_infer_request()
        self.inputs = {name: request.get_input_tensor(at).data for at, name in enumerate(names["inputs"])}
        self.outputs = {name: request.get_output_tensor(at).data for at, name in enumerate(names["outputs"])}

    def load(self, inputs: Mapping[str, Tensor], item: int) -> None:
        for name, buffer in self.inputs.items():
            buffer[0] = inputs[name][item]

    def unload(self, outputs: Mapping[str, Tensor], item: int) -> None:
        for name, buffer in self.outputs.items():
            outputs[name][item] = buffer[0]


class OpenVinoEngine:
    """Gives a lone item every core, and runs a batch's items side by side, which wastes less on waiting.

    On a CPU a graph of fixed shape is faster than a batched one, and an image's result cannot then depend on
    the images that it was queued with.
    """

    name = "openvino"

    def __init__(self, graph: Path, cache_dir: Path | None, threads: int | None) -> None:
        self._core = openvino.Core()
        self._settings: dict[str, Any] = {
            "PERFORMANCE_HINT": "LATENCY",
            # The default on newer CPUs is bfloat16, whose steps near 200 months are a whole month.
            "INFERENCE_PRECISION_HINT": "f32",
            # Pinned, every worker on a machine would sit on the same first cores.
            "ENABLE_CPU_PINNING": False,
            "ENABLE_HYPER_THREADING": True,
        }
        try:
            device = self._core.get_property("CPU", "FULL_DEVICE_NAME")
            abilities = self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
            identity = (
                _CACHE_FORMAT,
                openvino.__version__,
                platform.platform(),
                device,
                *abilities,
                repr(self._settings),
            )
            self._settings["INFERENCE_NUM_THREADS"] = threads or 0  # set on loading, so no part of the key
            cache = EngineCache(graph, cache_dir, self.name, *identity)
            compiled = cache.load(self._deserialise) or self._deserialise(self._compile(graph, cache))
            self._lane = _Lane(compiled, self._names)
        except RuntimeError as error:
            raise EngineError(f"OpenVINO cannot compile {graph.name}: {error}") from error
        self._item_shapes = {name: buffer.shape[1:] for name, buffer in self._lane.inputs.items()}
        self._stream_count = min(compiled.get_property("INFERENCE_NUM_THREADS"), _MOST_STREAMS)
        self._batched_items = 0
        self._turn = threading.Lock()

    @cached_property
    def _streams(self) -> list[_Lane]:
        compiled = self._core.import_model(self._model, "CPU", self._settings | {"NUM_STREAMS": self._stream_count})
        return [_Lane(compiled, self._names) for _ in range(self._stream_count)]

    def _deserialise(self, plan: bytes) -> openvino.CompiledModel:
        names, _, model = plan.partition(b"\n")
        # From a tensor, weights are used where they lie, so the streams need no second copy.
        self._names: _Names = json.loads(names)
        self._model = openvino.Tensor(np.frombuffer(model, np.uint8))
        try:
            return self._core.import_model(self._model, "CPU", self._settings)
        except RuntimeError as error:
            raise EngineError(str(error)) from error

    def _compile(self, graph: Path, cache: EngineCache) -> bytes:
        model = self._core.read_model(graph)
        model.reshape({port: openvino.PartialShape([1, *list(port.partial_shape)[1:]]) for port in model.inputs})
        # Compiling merges tensors, and an output may then answer to an inner tensor's name. Their order is kept.
        names = {side: [port.any_name for port in getattr(model, side)] for side in ("inputs", "outputs")}
        exported = io.BytesIO()
        self._core.compile_model(model, "CPU", self._settings).export_model(exported)
        plan = json.dumps(names).encode() + b"\n" + exported.getvalue()
        cache.store(plan)
        return plan

    def run(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        size = batch_size(inputs, self._item_shapes)
        outputs = {name: np.empty((size, *each.shape[1:]), np.float32) for name, each in self._lane.outputs.items()}
        with self._turn:
            side_by_side = 1 < self._stream_count <= size
            self._batched_items += size * side_by_side
            try:
                if side_by_side and self._batched_items > _ITEMS_BEFORE_STREAMS:
                    self._run_side_by_side(inputs, outputs, size)
                else:
                    self._run_in_turn(inputs, outputs, size)
            except RuntimeError as error:
                raise EngineError(f"OpenVINO failed: {error}") from error
        return outputs

    def _run_in_turn(self, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor], size: int) -> None:
        for item in range(size):
            self._lane.load(inputs, item)
            self._lane.request.infer(share_outputs=True)
            self._lane.unload(outputs, item)

    def _run_side_by_side(self, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor], size: int) -> None:
        lanes = self._streams
        for item in range(size + len(lanes)):
            lane = lanes[item % len(lanes)]
            if item >= len(lanes):
                lane.request.wait()
                lane.unload(outputs, item - len(lanes))
            if item < size:
                lane.load(inputs, item)
                lane.request.start_async()
