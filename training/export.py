"""Writes networks out as a bundle: ONNX graphs, weights, and the probes that engines must answer."""

import copy
import logging
import os
import shutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from safetensors.numpy import save
from torch import nn

from boneage.inference import bundle as names
from boneage.inference.bundle import Bundle, SourceFeatures, digest
from boneage.inference.cascade import Estimate
from boneage.inference.folders import is_vacant, whole_folder
from boneage.inference.manifest import FORMAT_VERSION, Manifest
from boneage.inference.probe import Tensors, probe_name, write_probe
from boneage.inference.radiograph import Pixels
from boneage.inference.regional import RegionEstimate
from boneage.training.cascade.network import Cascade, Served
from boneage.training.errors import TrainingError
from boneage.training.fingerprints import record_training_images
from boneage.training.regional.network import Regional, ServedRegional

_LARGE_TENSOR = 1024


def check_destination(out: Path) -> None:
    """A bundle may be in service, so none is ever written over."""
    if not is_vacant(out):
        raise TrainingError(f"{out} already exists. Choose another folder for the bundle.")
    out.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(out.parent, os.W_OK):
        raise TrainingError(f"Cannot write in {out.parent}. Choose another folder for the bundle.")


@contextmanager
def new_bundle(out: Path, manifest: Manifest) -> Iterator[Path]:
    """A folder to fill with a bundle's files. It becomes `out` only when it is whole."""
    check_destination(out)
    with whole_folder(out) as folder:
        yield folder
        listed = (*names.FILES, *(name for name in names.REGIONAL_FILES if (folder / name).exists()))
        files = {name: digest(folder / name) for name in listed}
        sealed = manifest.model_copy(update={"format_version": FORMAT_VERSION, "files": files})
        (folder / names.MANIFEST).write_text(sealed.model_dump_json(indent=2) + "\n", "utf-8")


def derive_bundle(
    parent: Bundle, out: Path, network: Cascade | None = None, learnt_from: Iterable[Pixels] = (), **changes: Any
) -> Bundle:
    """A child of `parent` with these changes to its manifest and, if one is given, another cascade.

    `learnt_from` are the images whose labels went into it.
    """
    manifest = Manifest.model_validate(
        dict(parent.manifest) | {"parent": parent.model_id, "metrics": {}, "adaptation": None} | changes
    )
    with new_bundle(out, manifest) as folder:
        copy_files(parent, folder, *parent.files)
        record_training_images(folder, learnt_from, parent)
        if network is not None:
            write_cascade(folder, network, parent.tensors(names.CASCADE_PROBE)["crops"][0])
    return Bundle.open(out)


def copy_files(source: Bundle, folder: Path, *files: str) -> None:
    for name in files:
        shutil.copyfile(source.folder / name, folder / name)


def write_detector(folder: Path, network: nn.Module, probe: NDArray[np.float32]) -> None:
    _write_graph(folder / names.DETECTOR_GRAPH, network, {"images": probe[None]}, ("boxes",))


def write_cascade(folder: Path, network: Cascade, probe: NDArray[np.float32]) -> None:
    _write_weights(folder / names.CASCADE_WEIGHTS, network)
    inputs = {"crops": probe[None], "male": np.ones((1, 1), np.float32)}
    _write_graph(folder / names.CASCADE_GRAPH, Served(network), inputs, Estimate._fields)


def write_regional(folder: Path, network: Regional, probe: dict[str, NDArray[np.float32]]) -> None:
    _write_weights(folder / names.REGIONAL_WEIGHTS, network)
    inputs = {name: crops[None] for name, crops in probe.items()} | {"male": np.ones((1, 1), np.float32)}
    _write_graph(folder / names.REGIONAL_GRAPH, ServedRegional(network), inputs, RegionEstimate._fields)


def _write_weights(path: Path, network: nn.Module) -> None:
    path.write_bytes(
        save({name: _compact(tensor.cpu().contiguous().numpy()) for name, tensor in network.state_dict().items()})
    )


def write_source_features(folder: Path, source: SourceFeatures) -> None:
    (folder / names.SOURCE_FEATURES).write_bytes(
        save({name: _compact(part) for name, part in source._asdict().items()})
    )


def _compact(array: NDArray[Any]) -> NDArray[Any]:
    """Large tensors are stored in half precision, which halves a bundle. They are computed with in full."""
    large = array.dtype == np.float32 and array.ndim > 1 and array.size > _LARGE_TENSOR
    return array.astype(np.float16) if large else array


def _write_graph(
    path: Path, network: nn.Module, inputs: dict[str, NDArray[np.float32]], outputs: tuple[str, ...]
) -> None:
    network = copy.deepcopy(network).to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    tensors = [torch.from_numpy(array) for array in inputs.values()]

    @torch.no_grad()
    def run(batch: Tensors) -> Tensors:
        answers = network(*(torch.from_numpy(batch[name]) for name in inputs))
        return {name: answer.numpy() for name, answer in zip(outputs, answers, strict=True)}

    write_probe(path.with_name(probe_name(path.name)), inputs, run)
    for chatty in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    batch = torch.export.Dim("batch")
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            network,
            # An example batch of one would be taken for a constant.
            tuple(torch.cat([tensor, tensor]) for tensor in tensors),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes=[{0: batch} for _ in tensors],
            opset_version=18,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    onnx.save(_compact_graph(program.model_proto), path)


def _compact_graph(model: onnx.ModelProto) -> onnx.ModelProto:
    graph = model.graph
    # The exporter notes stack traces, and with them the paths of the machine that trained.
    parts: list[Any] = [model, graph, *graph.node, *graph.value_info, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    for weight in graph.initializer:
        name, array = weight.name, _compact(onnx.numpy_helper.to_array(weight))
        if array.dtype == np.float16:
            weight.CopyFrom(onnx.numpy_helper.from_array(array, f"{name}.half"))
            graph.node.insert(0, onnx.helper.make_node("Cast", [weight.name], [name], to=onnx.TensorProto.FLOAT))
    return model
