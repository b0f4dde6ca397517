"""One image of a training or evaluation folder, with what its label file says."""

from dataclasses import dataclass
from pathlib import Path

from boneage.inference.radiograph import Sex


@dataclass(frozen=True)
class Case:
    path: Path
    sex: Sex
    months: float | None
    patient: str
    """Splits go by this. Without a patient column, each image is its own child."""
    site: str | None = None
