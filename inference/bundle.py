"""A trained model on disk: a manifest, ONNX graphs, and tensors. It holds no pickles."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from boneage.inference.manifest import FORMAT_VERSION, Manifest

SHIPPED = Path(__file__).with_name("shipped")

MANIFEST = "manifest.json"
DETECTOR_GRAPH = "detector.onnx"
DETECTOR_PROBE = "detector-probe.safetensors"
CASCADE_GRAPH = "cascade.onnx"
CASCADE_PROBE = "cascade-probe.safetensors"
CASCADE_WEIGHTS = "cascade.safetensors"
REGIONAL_GRAPH = "regional.onnx"
REGIONAL_PROBE = "regional-probe.safetensors"
REGIONAL_WEIGHTS = "regional.safetensors"
SOURCE_FEATURES = "source-features.safetensors"
FILES = (DETECTOR_GRAPH, DETECTOR_PROBE, CASCADE_GRAPH, CASCADE_PROBE, CASCADE_WEIGHTS, SOURCE_FEATURES)
"""Every bundle has these."""
REGIONAL_FILES = (REGIONAL_GRAPH, REGIONAL_PROBE, REGIONAL_WEIGHTS)

REFERENCE_HANDS = "reference-hands.zip"
TRAINING_IMAGES = "training-images.safetensors"
OPTIONAL_FILES = (REFERENCE_HANDS, TRAINING_IMAGES)
"""They change no age, so they stand outside the manifest and the model's ID."""


class BundleError(Exception):
    """A folder is no bundle that this program can trust."""


class SourceFeatures(NamedTuple):
    """The backbone's features for a sample of the training images, with their labels."""

    features: NDArray[np.float32]
    months: NDArray[np.float32]
    male: NDArray[np.float32]


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path | str | None = None) -> "Bundle":
        """Open a bundle, by default the shipped one, after checking its format and every file's hash."""
        folder = Path(folder or SHIPPED)
        try:
            stated = json.loads((folder / MANIFEST).read_bytes())
            if stated["format_version"] > FORMAT_VERSION:
                raise BundleError(
                    f"{folder} has bundle format {stated['format_version']}, and this program reads "
                    f"formats up to {FORMAT_VERSION}. Upgrade boneage to use it."
                )
            manifest = Manifest.model_validate(stated)
            listed = dict.fromkeys(
                (*FILES, *(REGIONAL_FILES if manifest.calibration.regional else ()), *manifest.files)
            )
            altered = [name for name in listed if digest(folder / name) != manifest.files.get(name)]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise BundleError(f"{folder} is not a model bundle: {error}") from error
        if altered:
            raise BundleError(
                f"{folder}: the hash of {', '.join(altered)} is not the manifest's. Copy the bundle again."
            )
        return cls(folder, manifest)

    @property
    def model_id(self) -> str:
        return self.manifest.model_id

    @property
    def files(self) -> tuple[str, ...]:
        """The names of all that a copy needs, with the manifest last."""
        return (*self.manifest.files, *(name for name in OPTIONAL_FILES if (self.folder / name).exists()), MANIFEST)

    def tensors(self, name: str) -> dict[str, NDArray[Any]]:
        return {key: tensor.astype(np.float32) for key, tensor in load_file(self.folder / name).items()}

    def source_features(self) -> SourceFeatures:
        return SourceFeatures(**self.tensors(SOURCE_FEATURES))
