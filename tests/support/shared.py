"""Real radiographs, from a folder named `shared` beside the checkout. Tests that need them skip without it."""

import csv
import zipfile
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import pytest
from PIL import Image

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


class Labelled(NamedTuple):
    path: Path
    sex: str
    bone_age_months: float


def shared_file(name):
    if not (DATA / name).exists():
        pytest.skip(f"needs the real radiographs in ../shared/data/{name}")
    return DATA / name


def full_size(folder):
    """The 64 validation images at their original size, written out as PNG."""
    labels = {row["id"]: row for row in csv.DictReader(shared_file("rsna.csv").read_text().splitlines())}
    images = []
    with zipfile.ZipFile(shared_file("full-size.zip")) as archive:
        for name in sorted(archive.namelist()):
            row = labels[Path(name).stem]
            path = folder / f"{row['id']}.png"
            Image.open(BytesIO(archive.read(name))).convert("L").save(path, compress_level=0)
            images.append(Labelled(path, "M" if row["male"] == "True" else "F", float(row["boneage"])))
    return images
