"""The CPU engine."""

import io
import json
import os
import platform
import threading
from collections.abc import Mapping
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


class OpenVinoEngine:
    """Runs a batch item by item.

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
            compiled, names = cache.load(self._deserialise) or self._compile(graph, cache)
            self._request = compiled.create_infer_request()
        except RuntimeError as error:
            raise EngineError(f"OpenVINO cannot compile {graph.name}: {error}") from error
        self._inputs = {name: self._request.get_input_tensor(at).data for at, name in enumerate(names["inputs"])}
        self._outputs = {name: self._request.get_output_tensor(at).data for at, name in enumerate(names["outputs"])}
        self._item_shapes = {name: buffer.shape[1:] for name, buffer in self._inputs.items()}
        self._turn = threading.Lock()

    def _deserialise(self, plan: bytes) -> tuple[openvino.CompiledModel, _Names]:
        names, _, model = plan.partition(b"\n")
        try:
            return self._core.import_model(io.BytesIO(model), "CPU", self._settings), json.loads(names)
        except RuntimeError as error:
            raise EngineError(str(error)) from error

    def _compile(self, graph: Path, cache: EngineCache) -> tuple[openvino.CompiledModel, _Names]:
        model = self._core.read_model(graph)
        model.reshape({port: openvino.PartialShape([1, *list(port.partial_shape)[1:]]) for port in model.inputs})
        # Compiling merges tensors, and an output may then answer to an inner tensor's name. Their order is kept.
        names = {side: [port.any_name for port in getattr(model, side)] for side in ("inputs", "outputs")}
        compiled = self._core.compile_model(model, "CPU", self._settings)
        plan = io.BytesIO()
        compiled.export_model(plan)
        cache.store(json.dumps(names).encode() + b"\n" + plan.getvalue())
        return compiled, names

    def run(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        size = batch_size(inputs, self._item_shapes)
        outputs = {name: np.empty((size, *buffer.shape[1:]), np.float32) for name, buffer in self._outputs.items()}
        with self._turn:
            for item in range(size):
                for name, buffer in self._inputs.items():
                    buffer[0] = inputs[name][item]
                try:
                    self._request.infer(share_outputs=True)
                except RuntimeError as error:
                    raise EngineError(f"OpenVINO failed: {error}") from error
                for name, buffer in self._outputs.items():
                    outputs[name][item] = buffer[0]
        return outputs
