"""Fuzz the reading path, from one sound file in each encoding. It needs atheris, and is no part of the test suite.

python -m tests.inference.reading.fuzz CORPUS_FOLDER -max_total_time=600
"""

import io
import sys
import warnings
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["boneage", "pydicom.filereader", "pydicom.values", "pydicom.charset", "PIL"]):
    from PIL import Image

    from boneage.inference.reading import dicom, pictures, read_radiograph  # noqa: F401

from boneage.inference.refusal import Refusal
from tests.inference.reading.files import ENCODINGS, as_bytes, dataset, encode, hand
from tests.inference.reading.presentations import PRESENTATIONS


def sow(corpus):
    corpus.mkdir(parents=True, exist_ok=True)
    for encoding in ENCODINGS:
        encode(dataset(hand(64, 64) >> 8, 12), encoding, corpus)
    encode(dataset(hand(2000, 64)), "jpeg-2000", corpus).rename(corpus / "reducible.dcm")
    encode(dataset(hand(64, 64) >> 8, 12), "jpeg-2000", corpus)
    for name, present in PRESENTATIONS.items():
        (corpus / f"{name}.dcm").write_bytes(as_bytes(present(hand(12, 10))))
    for suffix in ("png", "jpg"):
        Image.fromarray(hand(24, 20, bits=8)).save(corpus / f"picture.{suffix}")


def read(data):
    result = read_radiograph(io.BytesIO(data))
    assert isinstance(result, Refusal) or (result.pixels.ndim, result.pixels.dtype.kind) == (2, "u")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sow(Path(sys.argv[1]))
    atheris.Setup([*sys.argv, "-timeout=30", "-rss_limit_mb=2048"], read)
    atheris.Fuzz()
